"""Takes test ids apart, and narrows a check to some of its tests.

An id looks like `file::group > title[parameters] #2`, where only the title is sure to be there. Python's and Node's
runners are told which tests to run through hooks, and the others through arguments.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import replace

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES, Check
from l2mac_tui.evaluator.projects.project import ANY_LANGUAGE

PYTEST_OPTIONS = ("-p", "l2mac_only", "--continue-on-collection-errors", "--maxfail=0")
# This goes into the script that wraps node, since no hook can tell Node's own test runner what to run.
NODE_WRAPPER_LINE = (
    'case "${L2MAC_ONLY_NAMES:+ $* }" in *" --test "*) set -- "--test-name-pattern=$L2MAC_ONLY_NAMES" "$@";; esac'
)

_MAX_VARIABLE_BYTES = 100_000
_SUFFIXES_BY_TOOLCHAIN = {"python": ("py",), "cargo": ("rs",), "node": NODE_SUFFIXES}
_SPECIAL_IN_JAVASCRIPT_PATTERN = re.compile(r"[\\^$.*+?()[\]{}|/]")
_JAVA_TEST = re.compile(r"(?P<class>[\w.$]+)::(?:(?P<method>\w+)(?:[(\[].*)?|[^:]*)$")


def file_of(test: str) -> str:
    """Return the file that the id names, or "" if it names none."""
    start = test.partition("::")[0]
    suffix = start.rpartition(".")[2]
    for suffixes in _SUFFIXES_BY_TOOLCHAIN.values():
        if suffix in suffixes:
            return start
    return ""


def unnumbered(test: str) -> str:
    """Return the id without the number that tells tests of the same name apart."""
    return re.sub(r" #\d+$", "", test)


def function_of(test: str) -> str:
    """Return the id without its number, and without the parameters of one case."""
    test = unnumbered(test)
    file, separator, name = test.partition("::")
    if not separator or not name.endswith("]"):
        return test
    return f"{file}::{name.partition('[')[0]}"


def values_of(test: str) -> set[str]:
    """Return the words in the parameters of one case."""
    parameters = unnumbered(test).removeprefix(function_of(test))
    return set(re.findall(r"\w+", parameters))


def title_of(test: str) -> str:
    """Return the name that the test has in its source: without its file, groups and parameters."""
    return bare_name(function_of(test))


def bare_name(test: str) -> str:
    """Return the id without its file, its groups and its number."""
    without_file = unnumbered(test).rpartition("::")[2]
    return without_file.rpartition(" > ")[2]


def narrowed(check: Check, toolchain: str, tests: Collection[str]) -> Check | None:
    """Narrow the check to those of the tests that it may have, going by their ids. Return None if it has none.

    `toolchain` is empty for a user's command.
    """
    from l2mac_tui.evaluator.tree import within  # it loads the store, which would delay `status` and `log`

    in_folder = [test for test in tests if within(test.partition("::")[0], check.folder)]
    own = sorted(test for test in in_folder if _may_run(toolchain, test))
    if not own:
        return None
    arguments: list[str] = []
    if toolchain and check.tool in _ARGUMENTS_BY_TOOL:
        arguments = _ARGUMENTS_BY_TOOL[check.tool](check, own)
    command = f"{check.command} {shlex.join(arguments)}".rstrip(" ")
    return replace(check, command=command, only=tuple(own))


def _may_run(toolchain: str, test: str) -> bool:
    file = file_of(test)
    if not file or toolchain in ("", *ANY_LANGUAGE):
        return True
    return file.rpartition(".")[2] in _SUFFIXES_BY_TOOLCHAIN.get(toolchain, ())


def variables(tests: Collection[str]) -> dict[str, str]:
    """Return the environment variables that tell our hooks which tests to run. One that is too long is left out."""
    functions = {(posixpath.basename(file_of(test)), title_of(test)) for test in tests}
    patterns = {_SPECIAL_IN_JAVASCRIPT_PATTERN.sub(r"\\\g<0>", bare_name(test)) for test in tests}
    any_title = "|".join(sorted(patterns))
    values = {
        "L2MAC_ONLY": json.dumps(sorted(functions)),
        "L2MAC_ONLY_NAMES": rf"(^|\W)({any_title})$",
    }
    return {name: value for name, value in values.items() if len(value.encode(errors="replace")) < _MAX_VARIABLE_BYTES}


def _pytest_arguments(check: Check, tests: list[str]) -> list[str]:
    """Name the files, so that pytest need not collect the others."""
    files = sorted({file_of(test) for test in tests})
    if "" in files or " -- " in check.command:
        return []
    paths = [posixpath.relpath(file, check.folder or ".") for file in files]
    return ["--", *paths]


def _cargo_arguments(check: Check, tests: list[str]) -> list[str]:
    names = [unnumbered(test).rpartition(".rs::")[2] for test in tests]
    return ["--", "--exact", *names]


def _go_arguments(check: Check, tests: list[str]) -> list[str]:
    without_subtests = {bare_name(test).partition("/")[0] for test in tests}
    any_name = "|".join(sorted(without_subtests))
    return ["-run", f"^({any_name})$"]


def _maven_arguments(check: Check, tests: list[str]) -> list[str]:
    methods = ",".join(f"{class_name}#{method}" for class_name, method in _java_methods(tests))
    return [f"-Dtest={methods}", "-Dsurefire.failIfNoSpecifiedTests=false"]


def _gradle_arguments(check: Check, tests: list[str]) -> list[str]:
    arguments = []
    for class_name, method in _java_methods(tests):
        arguments += ["--tests", f"{class_name}.{method}"]
    return arguments


def _java_methods(tests: list[str]) -> list[tuple[str, str]]:
    """Return each test's class and method. A test that is reported under a display name selects its whole class."""
    methods = set()
    for test in tests:
        found = _JAVA_TEST.search(test)
        if found:
            methods.add((found["class"], found["method"] or "*"))
    return sorted(methods)


_ARGUMENTS_BY_TOOL: dict[str, Callable[[Check, list[str]], list[str]]] = {
    "pytest": _pytest_arguments,
    "cargo test": _cargo_arguments,
    "go test": _go_arguments,
    "mvn test": _maven_arguments,
    "gradle test": _gradle_arguments,
}
