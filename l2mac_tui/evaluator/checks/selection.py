"""Narrows a check to some of its tests. Python's and Node's runners are told through hooks, the others by arguments."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import replace

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES, Check

PYTEST_OPTIONS = ("-p", "l2mac_only", "--continue-on-collection-errors", "--maxfail=0")
# For the script that stands in for node. Its own test runner cannot be told from inside.
FOR_NODE = (
    'case "${L2MAC_ONLY_NAMES:+ $* }" in *" --test "*) set -- "--test-name-pattern=$L2MAC_ONLY_NAMES" "$@";; esac'
)
_LONGEST_VARIABLE = 100_000
_SUFFIXES = {"python": ("py",), "cargo": ("rs",), "node": NODE_SUFFIXES}


def file_of(test: str) -> str:
    """Empty where the id names no file."""
    start = test.partition("::")[0]
    return start if any(start.rpartition(".")[2] in suffixes for suffixes in _SUFFIXES.values()) else ""


def unnumbered(test: str) -> str:
    """Return the id without the number that tells namesakes apart."""
    return re.sub(r" #\d+$", "", test)


def function_of(test: str) -> str:
    """Return the id without the parameters of one case, and without a namesake's number."""
    test = unnumbered(test)
    file, separator, name = test.partition("::")
    if not separator or not name.endswith("]"):
        return test
    return f"{file}::{name.partition('[')[0]}"


def values_of(test: str) -> set[str]:
    """Return the words in the parameters of one case."""
    return set(re.findall(r"\w+", unnumbered(test).removeprefix(function_of(test))))


def title_of(test: str) -> str:
    """Return the name that the test has in its source: without its file, groups and parameters."""
    return bare_name(function_of(test))


def bare_name(test: str) -> str:
    """Return the id without its file, its groups and a namesake's number."""
    return unnumbered(test).rpartition("::")[2].rpartition(" > ")[2]


def variables(tests: Collection[str]) -> dict[str, str]:
    functions = sorted({(posixpath.basename(file_of(test)), title_of(test)) for test in tests})
    titles = sorted({re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", bare_name(test)) for test in tests})
    chosen = {"L2MAC_ONLY": json.dumps(functions), "L2MAC_ONLY_NAMES": rf"(^|\W)({'|'.join(titles)})$"}
    return {name: value for name, value in chosen.items() if len(value.encode(errors="replace")) < _LONGEST_VARIABLE}


def _pytest(check: Check, tests: list[str]) -> list[str]:
    """Naming the files spares collecting the others."""
    files = sorted({file_of(test) for test in tests})
    if "" in files or " -- " in check.command:
        return []
    return ["--", *(posixpath.relpath(file, check.folder or ".") for file in files)]


def _cargo(check: Check, tests: list[str]) -> list[str]:
    return ["--", "--exact", *(unnumbered(test).rpartition(".rs::")[2] for test in tests)]


def _go(check: Check, tests: list[str]) -> list[str]:
    return ["-run", f"^({'|'.join(sorted({bare_name(test).partition('/')[0] for test in tests}))})$"]


def _methods(tests: list[str]) -> list[tuple[str, str]]:
    """Each with its class. A test that is reported under a display name stands for all of its class."""
    found = (re.search(r"([\w.$]+)::(?:(\w+)(?:[(\[].*)?|[^:]*)$", test) for test in tests)
    return sorted({(each[1], each[2] or "*") for each in found if each})


def _maven(check: Check, tests: list[str]) -> list[str]:
    return [f"-Dtest={','.join(map('#'.join, _methods(tests)))}", "-Dsurefire.failIfNoSpecifiedTests=false"]


def _gradle(check: Check, tests: list[str]) -> list[str]:
    return [word for method in _methods(tests) for word in ("--tests", ".".join(method))]


_ARGUMENTS: dict[str, Callable[[Check, list[str]], list[str]]] = {
    "pytest": _pytest,
    "cargo test": _cargo,
    "go test": _go,
    "mvn test": _maven,
    "gradle test": _gradle,
}


def narrowed(check: Check, toolchain: str, tests: Collection[str]) -> Check | None:
    """To those of the tests that it may have, going by their ids. `toolchain` is empty for a user's command."""
    from l2mac_tui.evaluator.tree import within  # it loads the store, which would delay `status` and `log`

    def may_have(test: str) -> bool:
        file = file_of(test)
        is_its_language = toolchain in ("", "make") or file.rpartition(".")[2] in _SUFFIXES.get(toolchain, ())
        return within(test.partition("::")[0], check.folder) and (not file or is_its_language)

    if not (own := sorted(filter(may_have, tests))):
        return None
    words = _ARGUMENTS[check.tool](check, own) if toolchain and check.tool in _ARGUMENTS else []
    return replace(check, command=f"{check.command} {shlex.join(words)}".rstrip(" "), only=tuple(own))
