"""Reads the diagnostics of compilers, type checkers and linters, in a form that stays the same when lines move."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

_MAX_LINE_LENGTH = 1000

_FILE = r"(?P<file>[^\s:\"'][^:\"']*?\.\w{1,8})"
_ONE_LINE_FORMS = (
    re.compile(rf"^\s*(?:\[ERROR\] )?{_FILE}(?::\d+(?::\d+)?:?|\(\d+,\d+\):|:\[\d+,\d+\]) +(?:- )?(?P<message>\S.*)"),
    re.compile(rf"^(?P<message>\[warn\]|[Ww]ould reformat:?) {_FILE}$"),  # formatters
    re.compile(rf"^{_FILE}: (?P<message>error: .*)"),
    re.compile(r"^make\S*: \[(?P<file>[^:]+):\d+: (?P<message>.*) \(ignored\)$"),
)
# ESLint names a file, then lists its problems.
_HEADING = re.compile(rf"^{_FILE}$")
_UNDER_HEADING = re.compile(r"^\s+\d+:\d+\s+(?P<message>(?:error|warning|✖|⚠)\s.*)")
# rustc and ruff give the message, then point to the file on the next line.
_BEFORE_ARROW = re.compile(r"^(?P<message>(?:error(?:\[\w+\])?:|[A-Z]+\d{3,}|invalid-syntax:) .*)")
_ARROW = re.compile(rf"^\s*--> {_FILE}:\d+")

_HARMLESS = re.compile(r"(note|info|information|help|hint)\b|\w+Warning:|in \S+$", re.IGNORECASE)
_WARNING = re.compile(r"warning\b|⚠", re.IGNORECASE)
_MYPY_GAVE_UP = "(errors prevented further checking)"
_POSITION = re.compile(r"\b(line|column) \d+|(?<=\w):\d+(:\d+)?\b|━+")


class Diagnostic(NamedTuple):
    key: str  # "file: message", without line numbers
    line: str  # as it was printed

    @property
    def file(self) -> str:
        return self.key.partition(": ")[0]

    @property
    def message(self) -> str:
        return _message_of(self.key)

    def is_in(self, paths: Collection[str], folder: str) -> bool:
        """Tell whether this is about one of these paths of the store. `folder` is where the tool ran."""
        file = posixpath.normpath(posixpath.join(folder, self.file))
        if file.startswith("/"):
            return any(file.endswith(f"/{path}") for path in paths)
        return file in paths


class _Printed(NamedTuple):
    file: str
    message: str
    line: str


def diagnostics_in(output: str, *, warnings: bool = False) -> list[Diagnostic]:
    """Return the errors in a tool's output, and on request its warnings.

    A tool that gave up has none, since what it printed then says nothing about the rest of the code.
    """
    if _MYPY_GAVE_UP in output:
        return []
    diagnostics = []
    for printed in _parse(output):
        if not printed.message or _HARMLESS.match(printed.message):
            continue
        if not warnings and _WARNING.match(printed.message):
            continue
        words = _POSITION.sub("", printed.message).split()
        diagnostics.append(Diagnostic(f"{printed.file}: {' '.join(words)}", printed.line))
    return diagnostics


def _parse(output: str) -> Iterator[_Printed]:
    current_file = ""
    previous_line = ""
    for whole_line in output.splitlines():
        line = whole_line[:_MAX_LINE_LENGTH]
        if found := _match_one_line_form(line):
            yield _Printed(found["file"], found["message"], line.strip())
        elif found := _HEADING.match(line):
            current_file = found["file"]
        elif current_file and (found := _UNDER_HEADING.match(line)):
            yield _Printed(current_file, found["message"], f"{current_file}:{' '.join(line.split())}")
        elif arrow := _ARROW.match(line):
            found = _BEFORE_ARROW.match(previous_line)
            if found:
                yield _Printed(arrow["file"], found["message"], f"{previous_line} {line.strip()}")
        previous_line = line


def _match_one_line_form(line: str) -> re.Match[str] | None:
    for form in _ONE_LINE_FORMS:
        found = form.match(line)
        if found:
            return found
    return None


def new_among(now: list[Diagnostic], before: Collection[str]) -> list[Diagnostic]:
    """Return the diagnostics that are new, given the keys of the earlier ones.

    Where a file has more of one diagnostic than it had, all of them count: there is no telling which is the new one.
    """
    present = Counter(diagnostic.key for diagnostic in now)
    earlier = Counter(before)
    added = present - earlier
    removed = earlier - present
    removed_messages = Counter(_message_of(key) for key in removed.elements())

    new_keys = set()
    for key, number in added.items():
        message = _message_of(key)
        if message and removed_messages[message] >= number:  # it has moved here from another file, with its code
            removed_messages[message] -= number
        else:
            new_keys.add(key)
    return [diagnostic for diagnostic in now if diagnostic.key in new_keys]


def _message_of(key: str) -> str:
    """Return the key's message, or "" if the key only says how a command ended."""
    return key.partition(": ")[2]
