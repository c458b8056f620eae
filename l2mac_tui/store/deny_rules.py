"""What a team has forbidden its agents. `deny_files.py` reads the rules. Paths are relative to the repository's top."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from l2mac_tui.globs import Glob

_BETWEEN_COMMANDS = re.compile(r"[;|&\n()`{}]")
_HERE_DOCUMENT = re.compile(r"""<<-? ?['"]?(\w++)['"]?([^\n]*+)\n.*?(?:^[ \t]*+\1$|\Z)""", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(r"""(\b(?:ba|z)?sh -\w{0,3}c )?('[^']*+'|"(?>(?:[^"\\]|\\.)*)")""", re.DOTALL)
# What may stand before a command's own name.
_BEFORE_A_COMMAND = re.compile(
    r"(\w+=\S*|!|if|then|else|elif|do|while|until|time|nohup|env|exec|command|xargs|nice|timeout \S+) "
)


class Rule(NamedTuple):
    text: str  # as it was written
    source: str  # the file that has it

    def __str__(self) -> str:
        return f"{self.text} in {self.source}"


class PathRule(NamedTuple):
    rule: Rule
    glob: Glob
    above: str = ""  # what stands between the glob's start and the repository's top, with a slash
    below: str = ""  # the folder in the repository at which the glob starts, with a slash
    is_exception: bool = False

    def matches(self, path: str) -> bool:
        return path.startswith(self.below) and self.glob.matches(self.above + path.removeprefix(self.below))


class Denial(NamedTuple):
    path: str  # the file itself, or the outermost folder above it that is denied
    rule: Rule


class PathRules:
    """Each list is one file's. As in .gitignore, its last rule that matches decides, and a folder covers its files."""

    def __init__(self, lists: Iterable[Sequence[PathRule]] = ()) -> None:
        self._lists = [rules for rules in lists if rules]
        self._known: dict[str, Denial | None] = {}

    def __bool__(self) -> bool:
        return bool(self._lists)

    def denial_of(self, path: str) -> Denial | None:
        if not self._lists or path in ("", "."):
            return None
        if path not in self._known:
            folder = path.rpartition("/")[0]
            self._known[path] = self.denial_of(folder) or self._own_denial(path)
        return self._known[path]

    def _own_denial(self, path: str) -> Denial | None:
        for rules in self._lists:
            last = next((rule for rule in reversed(rules) if rule.matches(path)), None)
            if last and not last.is_exception:
                return Denial(path, last.rule)
        return None


class NameRule(NamedTuple):
    """A rule about a command or a tool, in which * stands for anything."""

    rule: Rule
    pattern: str

    def matches(self, text: str) -> bool:
        pattern = self.pattern.replace("[", "[[]").replace("?", "[?]")
        return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.removesuffix(" *"))


@dataclass(frozen=True)
class DenyRules:
    unreadable: PathRules = field(default_factory=PathRules)
    read_only: PathRules = field(default_factory=PathRules)
    # These come from files such as .cursorignore. As in the tools that they are for, they do not bind commands.
    ignored: PathRules = field(default_factory=PathRules)
    sources: tuple[str, ...] = ()  # the files that have the rules. No agent may change them
    named_paths: tuple[str, ...] = ()  # the read-only paths that a rule names with no glob
    commands: tuple[NameRule, ...] = ()
    tools: tuple[NameRule, ...] = ()  # of MCP servers
    used: tuple[Rule, ...] = ()
    unused: tuple[Rule, ...] = ()

    def against_reading(self, path: str) -> Rule | None:
        denial = self.unreadable.denial_of(path) or self.ignored.denial_of(path)
        return denial.rule if denial else None

    def against_editing(self, path: str) -> Rule | None:
        return self.against_reading(path) or self.against_changes_by_commands(path)

    def against_changes_by_commands(self, path: str) -> Rule | None:
        if path in self.sources:
            return Rule("the deny rules", path)
        denial = self.unreadable.denial_of(path) or self.read_only.denial_of(path)
        return denial.rule if denial else None

    def against_command(self, command: str) -> Rule | None:
        """Go by the command's words. That stops a slip, but a script can still do the same thing."""
        if not self.commands:
            return None
        for text in (" ".join(command.split()), *_simple_commands(command)):
            for each in self.commands:
                if each.matches(text):
                    return each.rule
        return None

    def against_tool(self, name: str) -> Rule | None:
        """The name is mcp__SERVER__TOOL, or mcp__SERVER__ for the server as a whole."""
        return next((each.rule for each in self.tools if each.matches(name)), None)


def _simple_commands(command: str) -> list[str]:
    commands = []
    script = _HERE_DOCUMENT.sub(r"\2", command.replace("\\\n", " "))
    for part in _BETWEEN_COMMANDS.split(_QUOTED.sub(_only_if_run, script)):
        text = " ".join(part.split())
        start = 0
        while before := _BEFORE_A_COMMAND.match(text, start):
            start = before.end()
        commands.append(text[start:])
    return commands


def _only_if_run(found: re.Match[str]) -> str:
    """Keep the marks between commands in a quoted text only if a shell will run that text."""
    shell, quoted = found.groups()
    if shell:
        return f";{quoted[1:-1]};"
    if quoted.startswith('"') and "$(" in quoted:
        return quoted
    return _BETWEEN_COMMANDS.sub(" ", quoted)
