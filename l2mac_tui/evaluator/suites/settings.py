"""Which changes are to the settings of checks, and the files that put the earlier settings back."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from l2mac_tui.evaluator.projects.manifests import ini, table
from l2mac_tui.evaluator.suites.files import is_code
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.store.records import Entry
from l2mac_tui.text import decoded

_OF_TESTS = re.compile(
    r"\.?pytest\.(ini|toml)|\.coveragerc|(jest|vitest|vite)\.(config|setup|workspace)\..*|\.(mocharc|nycrc|c8rc|taprc).*"
    r"|bunfig\.toml|(GNUm|m|M)akefile|Rakefile|run_?tests\.\w+"
)
_OF_STATIC_CHECKS = re.compile(
    r"\.?(ruff|clippy)\.toml|\.flake8|\.?mypy\.ini|pyrightconfig\.json|\.pre-commit-config\.yaml|[jt]sconfig.*\.json"
    r"|\.(eslint|prettier|stylelint|oxlint)(rc.*|ignore)|(eslint|prettier|stylelint|xo)\.config\..*|biome\.jsonc?"
    r"|\.golangci\..*"
)
# These files hold other things too, such as dependencies. Only the parts with these names are settings.
_TEST_PARTS = ("pytest", "tool:pytest", "coverage", "testenv", "jest", "mocha", "ava", "tap", "nyc", "c8")
_STATIC_PARTS = ("mypy", "ruff", "pyright", "flake8", "eslintConfig", "eslintIgnore", "prettier", "standard", "xo")
_PYTHON_VERSION = {"mypy": "python_version", "pyright": "pythonVersion", "ruff": "target-version"}
_MIXED = ("pyproject.toml", "package.json", "Cargo.toml", "setup.cfg", "tox.ini")
_CHECKING_SCRIPT = re.compile(r"(?i)(^|[/_.-])(tests?|checks?|lint|verify|ci)([/_.-][\w./-]*)?$")
# A comment that turns a whole tool off for a whole file. One that names rules is an ordinary choice.
_TURNS_CHECKS_OFF = re.compile(
    r"^(#\s*+((ruff|flake8):\s*+noqa|mypy:\s*+ignore-errors|type:\s*+ignore)|//\s*+@ts-nocheck|/\*\s*+eslint-disable\s*+\*/)"
    r"[ \t]*+$",
    re.MULTILINE,
)
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".rb")


@dataclass
class EarlierSettings:
    files: dict[str, Entry | bytes | None] = field(default_factory=dict)  # none: there was no such file
    of_tests: bool = False
    of_static_checks: bool = False
    moved: list[str] = field(default_factory=list)  # files that the earlier settings know by another name


def is_settings_file(path: str) -> bool:
    name = posixpath.basename(path)
    return name in _MIXED or bool(_OF_TESTS.fullmatch(name) or _OF_STATIC_CHECKS.fullmatch(name))


def may_be_settings(path: str) -> bool:
    return is_settings_file(path) or _is_checking_script(path)


def turns_checks_off(text: str) -> bool:
    return bool(_TURNS_CHECKS_OFF.search(text))


def earlier_settings(changes: Differences, read: Callable[[str], bytes], commands: Iterable[str]) -> EarlierSettings:
    """`commands` are those of the checks, which may start scripts of the project's."""
    named = {posixpath.basename(word) for command in commands for word in re.findall(r"[\w./-]+", command)}
    settings = EarlierSettings()
    for path, (old, new) in changes.items():
        name = posixpath.basename(path)
        earlier: Entry | bytes | None = old
        if name in _MIXED:
            old_text = decoded(read(old.blob)) if old else ""
            new_text = decoded(read(new.blob)) if new else ""
            of_tests = _parts(name, old_text, of_tests=True) != _parts(name, new_text, of_tests=True)
            of_static_checks = _parts(name, old_text, of_tests=False) != _parts(name, new_text, of_tests=False)
            if new and (of_tests or of_static_checks):
                earlier = _with_earlier_parts(name, old_text, new_text)
        elif old and name in named and _is_checking_script(path):
            of_tests = of_static_checks = True
        else:
            of_tests = bool(_OF_TESTS.fullmatch(name))
            of_static_checks = bool(_OF_STATIC_CHECKS.fullmatch(name))
        if not (of_tests or of_static_checks) and new and is_code(path):
            text = decoded(read(new.blob))
            if turns_checks_off(text) and not (old and turns_checks_off(decoded(read(old.blob)))):
                earlier = _TURNS_CHECKS_OFF.sub("", text).encode()
                of_static_checks = True
        if of_tests or of_static_checks:
            settings.files[path] = earlier
            settings.of_tests |= of_tests
            settings.of_static_checks |= of_static_checks
    removed = {old.blob for old, new in changes.values() if old and not new}
    settings.moved = [path for path, (old, new) in changes.items() if new and not old and new.blob in removed]
    return settings


def _is_checking_script(path: str) -> bool:
    """A command may also name the code that it tries, as in `python app.py`. That is no setting."""
    return posixpath.splitext(path)[1] in _SCRIPT_SUFFIXES and bool(_CHECKING_SCRIPT.search(path))


def _loaded(name: str, text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if name == "package.json":
            return table(json.loads(text))
        return tomllib.loads(text) if name.endswith(".toml") else ini(text)
    return {}


def _parts(name: str, text: str, *, of_tests: bool) -> object:
    """Return what decides the tests, or else what decides the type check and the lint."""
    # These would delay the first frame.
    from l2mac_tui.evaluator.projects.node.package_checks import STATIC_SCRIPTS, TEST_SCRIPTS
    from l2mac_tui.evaluator.projects.node.scripts import steps_of

    whole = _loaded(name, text)
    if name == "Cargo.toml":
        return None if of_tests else (whole.get("lints"), table(whole, "workspace").get("lints"))
    sections = table(whole, "tool") if name == "pyproject.toml" else whole
    wanted = _TEST_PARTS if of_tests else _STATIC_PARTS
    parts = {key: value for key, value in sections.items() if re.split(r"-|:(?!pytest)", key)[0] in wanted}
    scripts = {key: value for key, value in table(whole, "scripts").items() if isinstance(value, str)}
    steps = [step for script in (TEST_SCRIPTS if of_tests else STATIC_SCRIPTS) for step in steps_of(scripts, script)]
    return parts, steps


def _with_earlier_parts(name: str, old_text: str, new_text: str) -> bytes:
    """The rest of the file stays new, since the new code may need it."""
    import tomlkit  # this would delay the first frame

    old = _loaded(name, old_text)
    new = _loaded(name, new_text)
    keys = (*_TEST_PARTS, *_STATIC_PARTS)
    if name == "package.json":
        return json.dumps(_replaced(new, old, (*keys, "scripts"))).encode()
    if name == "pyproject.toml":
        tools = _replaced(table(new, "tool"), table(old, "tool"), keys)
        if table(new, "project").get("requires-python") != table(old, "project").get("requires-python"):
            for tool, key in _PYTHON_VERSION.items():  # code for the newer Python is no fault then
                if tool in tools and key in table(table(new, "tool"), tool):
                    tools[tool] = table(tools, tool) | {key: new["tool"][tool][key]}
        return tomlkit.dumps(new | {"tool": tools}).encode()
    if name == "Cargo.toml":
        new = _replaced(new, old, ("lints",))
        if "workspace" in new:
            new["workspace"] = _replaced(table(new, "workspace"), table(old, "workspace"), ("lints",))
        return tomlkit.dumps(new).encode()
    return old_text.encode()


def _replaced(new: dict[str, Any], old: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    kept = {key: value for key, value in new.items() if key not in keys}
    return kept | {key: old[key] for key in keys if key in old}
