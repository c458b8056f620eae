"""Finds the changes to the settings of checks, and makes the files that put the earlier settings back."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from l2mac_tui.evaluator.projects.manifests import ini, table
from l2mac_tui.evaluator.suites.file_kinds import is_code
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.store.records import Entry
from l2mac_tui.text import decoded

# Returns the bytes of a blob.
_Read = Callable[[str], bytes]

_TEST_SETTINGS_FILE = re.compile(
    r"\.?pytest\.(ini|toml)|\.coveragerc|(jest|vitest|vite)\.(config|setup|workspace)\..*|\.(mocharc|nycrc|c8rc|taprc).*"
    r"|bunfig\.toml|(GNUm|m|M)akefile|Rakefile|run_?tests\.\w+"
)
_STATIC_SETTINGS_FILE = re.compile(
    r"\.?(ruff|clippy)\.toml|\.flake8|\.?mypy\.ini|pyrightconfig\.json|\.pre-commit-config\.yaml|[jt]sconfig.*\.json"
    r"|\.(eslint|prettier|stylelint|oxlint)(rc.*|ignore)|(eslint|prettier|stylelint|xo)\.config\..*|biome\.jsonc?"
    r"|\.golangci\..*"
)
# One pattern for both, since it is tried on every file name in the store.
_ANY_SETTINGS_FILE = re.compile(f"{_TEST_SETTINGS_FILE.pattern}|{_STATIC_SETTINGS_FILE.pattern}")

# Manifests hold other things too, such as dependencies. Only the sections with these names are settings of checks.
_MANIFESTS = frozenset(("pyproject.toml", "package.json", "Cargo.toml", "setup.cfg", "tox.ini"))
_TEST_SECTIONS = ("pytest", "tool:pytest", "coverage", "testenv", "jest", "mocha", "ava", "tap", "nyc", "c8")
_STATIC_SECTIONS = ("mypy", "ruff", "pyright", "flake8", "eslintConfig", "eslintIgnore", "prettier", "standard", "xo")
_CHECK_SECTIONS = (*_TEST_SECTIONS, *_STATIC_SECTIONS)
_AFTER_TOOL_NAME = re.compile(r"-|:(?!pytest)")  # as in the sections mypy-shop.* and coverage:run
_PYTHON_VERSION_KEYS = {"mypy": "python_version", "pyright": "pythonVersion", "ruff": "target-version"}

_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".rb")
_CHECKING_SCRIPT = re.compile(r"(?i)(^|[/_.-])(tests?|checks?|lint|verify|ci)([/_.-][\w./-]*)?$")
# A comment that turns a whole tool off for a whole file. One that names rules is an ordinary choice.
_TURNS_CHECKS_OFF = re.compile(
    r"^(#\s*+((ruff|flake8):\s*+noqa|mypy:\s*+ignore-errors|type:\s*+ignore)|//\s*+@ts-nocheck|/\*\s*+eslint-disable\s*+\*/)"
    r"[ \t]*+$",
    re.MULTILINE,
)


@dataclass
class EarlierSettings:
    files: dict[str, Entry | bytes | None] = field(default_factory=dict)  # None where there was no such file
    of_tests: bool = False  # whether the settings of tests have changed
    of_static_checks: bool = False  # whether those of the type check or the lint have
    moved: list[str] = field(default_factory=list)  # files that the earlier settings know by another name


class _SettingsChange(NamedTuple):
    """A change to the settings in one file."""

    earlier: Entry | bytes | None  # the file with its earlier settings
    of_tests: bool
    of_static_checks: bool


def is_settings_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in _MANIFESTS or _ANY_SETTINGS_FILE.fullmatch(name) is not None


def may_be_settings(path: str) -> bool:
    return is_settings_file(path) or _is_checking_script(path)


def turns_checks_off(text: str) -> bool:
    return bool(_TURNS_CHECKS_OFF.search(text))


def _is_checking_script(path: str) -> bool:
    """Tell a script that runs checks from the code under test, which a command may name too, as in `python app.py`."""
    return posixpath.splitext(path)[1] in _SCRIPT_SUFFIXES and bool(_CHECKING_SCRIPT.search(path))


def earlier_settings(changes: Differences, read: _Read, commands: Iterable[str]) -> EarlierSettings:
    """Return what undoes the changes to settings. The checks' `commands` show which of the project's scripts count."""
    names_in_commands: set[str] = set()
    for command in commands:
        names_in_commands.update(posixpath.basename(word) for word in re.findall(r"[\w./-]+", command))

    settings = EarlierSettings()
    for path, (old, new) in changes.items():
        change = _settings_change(path, old, new, read, names_in_commands)
        if change:
            settings.files[path] = change.earlier
            settings.of_tests |= change.of_tests
            settings.of_static_checks |= change.of_static_checks

    removed_blobs = {old.blob for old, new in changes.values() if old and not new}
    settings.moved = [path for path, (old, new) in changes.items() if new and not old and new.blob in removed_blobs]
    return settings


def _settings_change(
    path: str, old: Entry | None, new: Entry | None, read: _Read, names_in_commands: Collection[str]
) -> _SettingsChange | None:
    name = posixpath.basename(path)
    if name in _MANIFESTS:
        return _manifest_change(name, old, new, read)
    if old and name in names_in_commands and _is_checking_script(path):
        return _SettingsChange(old, of_tests=True, of_static_checks=True)
    of_tests = bool(_TEST_SETTINGS_FILE.fullmatch(name))
    of_static_checks = bool(_STATIC_SETTINGS_FILE.fullmatch(name))
    if of_tests or of_static_checks:
        return _SettingsChange(old, of_tests, of_static_checks)

    if new and is_code(path):
        text = _text_of(new, read)
        if turns_checks_off(text) and not turns_checks_off(_text_of(old, read)):
            with_checks_on = _TURNS_CHECKS_OFF.sub("", text)
            return _SettingsChange(with_checks_on.encode(), of_tests=False, of_static_checks=True)
    return None


def _manifest_change(name: str, old: Entry | None, new: Entry | None, read: _Read) -> _SettingsChange | None:
    old_text = _text_of(old, read)
    old_manifest = _parse(name, old_text)
    new_manifest = _parse(name, _text_of(new, read))
    of_tests = _test_settings(name, old_manifest) != _test_settings(name, new_manifest)
    of_static_checks = _static_settings(name, old_manifest) != _static_settings(name, new_manifest)
    if not of_tests and not of_static_checks:
        return None
    if not new:
        return _SettingsChange(old, of_tests, of_static_checks)
    text = _with_earlier_settings(name, old_manifest, new_manifest, old_text)
    return _SettingsChange(text.encode(), of_tests, of_static_checks)


def _text_of(entry: Entry | None, read: _Read) -> str:
    if not entry:
        return ""
    return decoded(read(entry.blob))


def _parse(name: str, text: str) -> dict[str, Any]:
    try:
        if name == "package.json":
            return table(json.loads(text))
        if name.endswith(".toml"):
            return tomllib.loads(text)
        return ini(text)
    except (ValueError, RecursionError):
        return {}


def _test_settings(name: str, manifest: dict[str, Any]) -> object:
    """Return the parts of a manifest that configure the tests."""
    from l2mac_tui.evaluator.projects.node.package_checks import TEST_SCRIPTS  # this would delay the first frame

    if name == "Cargo.toml":
        return None
    return _sections(name, manifest, _TEST_SECTIONS), _script_steps(manifest, TEST_SCRIPTS)


def _static_settings(name: str, manifest: dict[str, Any]) -> object:
    """Return the parts of a manifest that configure the type check and the lint."""
    from l2mac_tui.evaluator.projects.node.package_checks import STATIC_SCRIPTS  # this would delay the first frame

    if name == "Cargo.toml":
        return manifest.get("lints"), table(manifest, "workspace").get("lints")
    return _sections(name, manifest, _STATIC_SECTIONS), _script_steps(manifest, STATIC_SCRIPTS)


def _sections(name: str, manifest: dict[str, Any], tools: Collection[str]) -> dict[str, Any]:
    sections = table(manifest, "tool") if name == "pyproject.toml" else manifest
    return {key: value for key, value in sections.items() if _AFTER_TOOL_NAME.split(key)[0] in tools}


def _script_steps(manifest: dict[str, Any], script_names: Iterable[str]) -> list[str]:
    from l2mac_tui.evaluator.projects.node.scripts import steps_of  # this would delay the first frame

    scripts = {key: value for key, value in table(manifest, "scripts").items() if isinstance(value, str)}
    steps: list[str] = []
    for script_name in script_names:
        steps += steps_of(scripts, script_name)
    return steps


def _with_earlier_settings(name: str, old: dict[str, Any], new: dict[str, Any], old_text: str) -> str:
    """Return the new manifest with the old settings of checks. The rest stays new, since the new code may need it."""
    import tomlkit  # this would delay the first frame

    if name == "package.json":
        return json.dumps(_with_old_keys(new, old, (*_CHECK_SECTIONS, "scripts")))
    if name == "pyproject.toml":
        return tomlkit.dumps(new | {"tool": _earlier_tools(old, new)})
    if name == "Cargo.toml":
        manifest = _with_old_keys(new, old, ("lints",))
        if "workspace" in manifest:
            manifest["workspace"] = _with_old_keys(table(new, "workspace"), table(old, "workspace"), ("lints",))
        return tomlkit.dumps(manifest)
    return old_text  # an INI file goes back whole


def _earlier_tools(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return the `tool` table of the new pyproject.toml, with the old settings of checks."""
    new_tools = table(new, "tool")
    tools = _with_old_keys(new_tools, table(old, "tool"), _CHECK_SECTIONS)
    if table(new, "project").get("requires-python") == table(old, "project").get("requires-python"):
        return tools
    # The project has moved to another Python, so code for that version is no fault.
    for tool, key in _PYTHON_VERSION_KEYS.items():
        new_settings = table(new_tools, tool)
        if tool in tools and key in new_settings:
            tools[tool] = table(tools, tool) | {key: new_settings[key]}
    return tools


def _with_old_keys(new: dict[str, Any], old: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the new table, with these keys as the old table has or lacks them."""
    kept = {key: value for key, value in new.items() if key not in keys}
    restored = {key: old[key] for key in keys if key in old}
    return kept | restored
