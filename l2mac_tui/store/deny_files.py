"""Reads deny rules from the files in which other tools keep them. Nothing there that would allow more is read."""

import json
import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from l2mac_tui.errors import Halt
from l2mac_tui.globs import Glob, anywhere_if_bare
from l2mac_tui.store.deny_rules import DenyRules, NameRule, PathRule, PathRules, Rule
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, one_line

_SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json", ".cursor/cli.json")
_IGNORE_FILES = (
    ".cursorignore", ".aiignore", ".aiexclude", ".aiderignore", ".claudeignore", ".clineignore", ".codeiumignore",
    ".geminiignore", ".rooignore",
)  # fmt: skip
_USERS_SETTINGS = "~/.claude/settings.json"
_READING_TOOLS = ("Read", "Grep")
_EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_ALL_INSIDE = re.compile(r"(?<=[^/*])(/\*\*?)+$")
_UNUSED_KEYS = ("hooks", "env", "enableAllProjectMcpServers", "enabledMcpjsonServers", "enabledPlugins")
_UNUSED_PERMISSIONS = ("allow", "ask", "additionalDirectories")


class _File(NamedTuple):
    name: str  # from the repository's top
    folder: str  # at which its globs start, with a slash
    real_name: str  # where it leads, if it is a link
    text: str


def load_deny_rules(top: Path, prefix: str) -> DenyRules:
    """Read the rules from the repository's top down to the store, and the user's own, as they are on disk."""
    files = [_read(top, _USERS_SETTINGS, prefix)]
    for folder in ("", *(f"{above}/" for above in disk.folders_above(prefix))):
        files += [_read(top, folder + name, folder) for name in (*_SETTINGS_FILES, *_IGNORE_FILES)]
    return _rules_in(tuple(file for file in files if file), top)


def _read(top: Path, name: str, folder: str) -> _File | None:
    path = f"{top}/{name}"
    if name == _USERS_SETTINGS:
        path = str(Path(name).expanduser())
    if not os.access(path, os.F_OK):
        return None
    real_path = Path(os.path.realpath(path))
    text = decoded(disk.bytes_at(real_path.parent, real_path.name))
    return _File(name, folder, os.path.relpath(real_path, top), text)


@lru_cache(maxsize=4)  # the files are read at every turn, and the rules remember their answers
def _rules_in(files: tuple[_File, ...], top: Path) -> DenyRules:
    reader = _Reader(top)
    for file in files:
        used_before = len(reader.used)
        if file.name.endswith(".json"):
            reader.add_settings(file)
        else:
            reader.add_ignore_file(file)
        if len(reader.used) > used_before and file.name != _USERS_SETTINGS:
            reader.sources += dict.fromkeys([file.name, file.real_name])
    return reader.rules()


class _Reader:
    def __init__(self, top: Path) -> None:
        self._top = top
        self._unreadable: defaultdict[str, list[PathRule]] = defaultdict(list)
        self._read_only: defaultdict[str, list[PathRule]] = defaultdict(list)
        self._ignored: defaultdict[str, list[PathRule]] = defaultdict(list)
        self._named_paths: list[str] = []
        self._commands: list[NameRule] = []
        self._tools: list[NameRule] = []
        self._unused: list[Rule] = []
        self.used: list[Rule] = []
        self.sources: list[str] = []

    def rules(self) -> DenyRules:
        return DenyRules(
            unreadable=PathRules(self._unreadable.values()),
            read_only=PathRules(self._read_only.values()),
            ignored=PathRules(self._ignored.values()),
            sources=tuple(self.sources),
            named_paths=tuple(self._named_paths),
            commands=tuple(self._commands),
            tools=tuple(self._tools),
            used=tuple(self.used),
            unused=tuple(self._unused),
        )

    def add_ignore_file(self, file: _File) -> None:
        for line in map(str.strip, file.text.splitlines()):
            if not line or line.startswith("#"):
                continue
            rule = Rule(one_line(line), file.name)
            glob = anywhere_if_bare(line.removeprefix("!"))
            if glob.endswith("/**"):  # this leaves out the folder itself, so that an exception can follow
                glob = glob.removesuffix("*")
            self._ignored[file.name].append(PathRule(rule, Glob(glob), "", file.folder, line.startswith("!")))
            self.used.append(rule)

    def add_settings(self, file: _File) -> None:
        settings = self._parse(file)
        permissions = _table(settings, "permissions")
        filesystem = _table(_table(settings, "sandbox"), "filesystem")
        texts = _texts(permissions, "deny")
        texts += [f"Read({_as_in_a_rule(path)})" for path in _texts(filesystem, "denyRead")]
        texts += [f"Edit({_as_in_a_rule(path)})" for path in _texts(filesystem, "denyWrite")]
        texts += [f"mcp__{server}" for server in _texts(settings, "disabledMcpjsonServers")]
        has_exceptions = any("(!" in text for text in texts)
        for text in texts:
            self._add_rule(text.strip(), file, has_exceptions=has_exceptions)

        unused = [key for key in _UNUSED_KEYS if settings.get(key)]
        unused += [f"permissions.{key}" for key in _UNUSED_PERMISSIONS if permissions.get(key)]
        self._unused += [Rule(key, file.name) for key in unused]

    def _parse(self, file: _File) -> dict[str, Any]:
        try:
            settings = json.loads(file.text.strip() or "{}")
        except (ValueError, RecursionError) as error:
            if "deny" in file.text:  # going on would drop the rules in silence
                reason = f"{file.name} has deny rules, but is not valid JSON ({error}). Fix that, then go on."
                raise Halt("permission", reason) from error
            self._unused.append(Rule("invalid JSON", file.name))
            return {}
        return settings if isinstance(settings, dict) else {}

    def _add_rule(self, text: str, file: _File, *, has_exceptions: bool) -> None:
        rule = Rule(one_line(text), file.name)
        tool, _, rest = text.partition("(")
        pattern = rest.removesuffix(")").strip()
        if tool in ("Bash", "Shell"):
            self._commands.append(NameRule(rule, _command_pattern(tool, pattern or "*")))
        elif tool.startswith("mcp__"):
            is_whole_server = tool.count("__") == 1 and not tool.endswith("*")
            self._tools.append(NameRule(rule, f"{tool}__*" if is_whole_server else tool))
        # With no path, such a rule only turns off one of that product's tools, in favour of another.
        elif tool in _READING_TOOLS and pattern:
            self._unreadable[file.name].append(self._path_rule(rule, pattern, file, has_exceptions=has_exceptions))
        elif tool in _EDITING_TOOLS and pattern:
            path_rule = self._path_rule(rule, pattern, file, has_exceptions=has_exceptions)
            self._read_only[file.name].append(path_rule)
            path = _ALL_INSIDE.sub("", pattern).removeprefix("./").strip("/")
            self._named_paths.append(file.folder + path)
        else:
            self._unused.append(rule)
            return
        self.used.append(rule)

    def _path_rule(self, rule: Rule, pattern: str, file: _File, *, has_exceptions: bool) -> PathRule:
        """`//` starts at the root of the disk, `~/` at home, and anything else beside the folder of the settings."""
        is_exception = pattern.startswith("!")
        glob = pattern.removeprefix("!")
        above = ""
        below = file.folder
        if glob.startswith("~/"):
            glob = f"/{Path.home().resolve()}/{glob[2:]}"
        if glob.startswith("//"):
            above = f"{self._top}/".lstrip("/")
            below = ""
        # A folder that is denied as a whole takes one mount, and so do the files that are added to it.
        glob = _ALL_INSIDE.sub("/*" if has_exceptions else "", anywhere_if_bare(glob))
        return PathRule(rule, Glob(glob), above, below, is_exception)


def _as_in_a_rule(path: str) -> str:
    """In the settings for a sandbox, one slash is enough for an absolute path."""
    if path.startswith("/") and not path.startswith("//"):
        return f"/{path}"
    return path


def _command_pattern(tool: str, pattern: str) -> str:
    if pattern.endswith(":*"):
        return pattern.removesuffix(":*") + " *"
    if tool == "Shell":  # Cursor's rules name a program
        return f"{pattern} *"
    return pattern


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _texts(settings: dict[str, Any], key: str) -> list[str]:
    value = settings.get(key)
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, str)]
