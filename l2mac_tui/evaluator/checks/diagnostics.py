"""The complaints of compilers, type checkers and linters, in a form that stays the same when lines move."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

_FILE = r"(?P<file>[^\s:\"'][^:\"']*?\.\w{1,8})"
_WITH_FILE = (
    re.compile(rf"^\s*(?:\[ERROR\] )?{_FILE}(?::\d+(?::\d+)?:?|\(\d+,\d+\):|:\[\d+,\d+\]) +(?:- )?(?P<message>\S.*)"),
    re.compile(rf"^(?P<message>\[warn\]|[Ww]ould reformat:?) {_FILE}$"),  # formatters
    re.compile(rf"^{_FILE}: (?P<message>error: .*)"),
    re.compile(r"^make\S*: \[(?P<file>[^:]+):\d+: (?P<message>.*) \(ignored\)$"),
)
_HEADING = re.compile(rf"^{_FILE}$")  # ESLint names a file, then lists its problems
_UNDER_HEADING = re.compile(r"^\s+\d+:\d+\s+(?P<message>(?:error|warning|✖|⚠)\s.*)")
_BEFORE_ARROW = re.compile(r"^(?P<message>(?:error(?:\[\w+\])?:|[A-Z]+\d{3,}|invalid-syntax:) .*)")  # rustc, ruff
_ARROW = re.compile(rf"^\s*--> {_FILE}:\d+")
_HARMLESS = re.compile(r"(note|info|information|help|hint)\b|\w+Warning:|in \S+$", re.IGNORECASE)
_WARNING = re.compile(r"warning\b|⚠", re.IGNORECASE)
_GAVE_UP = "(errors prevented further checking)"  # mypy
_PLACE = re.compile(r"\b(line|column) \d+|(?<=\w):\d+(:\d+)?\b|━+")


class Diagnostic(NamedTuple):
    key: str  # its file and message
    line: str  # as it was printed

    @property
    def file(self) -> str:
        return self.key.partition(": ")[0]

    @property
    def message(self) -> str:
        return _message(self.key)

    def is_in(self, paths: Collection[str], folder: str) -> bool:
        """`paths` are the store's, and `folder` is where the tool ran."""
        file = posixpath.normpath(posixpath.join(folder, self.file))
        return any(file.endswith(f"/{path}") for path in paths) if file.startswith("/") else file in paths


def diagnostics_in(output: str, *, warnings: bool = False) -> list[Diagnostic]:
    """None from a tool that gave up, since its complaints then say nothing of the rest."""
    if _GAVE_UP in output:
        return []
    found = []
    heading = ""
    last = ""
    for line in (line[:1000] for line in output.splitlines()):
        file = message = ""
        shown = line.strip()
        if match := next(filter(None, (form.match(line) for form in _WITH_FILE)), None):
            file = match["file"]
            message = match["message"]
        elif match := _HEADING.match(line):
            heading = match["file"]
        elif heading and (match := _UNDER_HEADING.match(line)):
            file = heading
            message = match["message"]
            shown = f"{heading}:{' '.join(line.split())}"
        elif (arrow := _ARROW.match(line)) and (match := _BEFORE_ARROW.match(last)):
            file = arrow["file"]
            message = match["message"]
            shown = f"{last} {shown}"
        if message and not _HARMLESS.match(message) and (warnings or not _WARNING.match(message)):
            found.append(Diagnostic(f"{file}: {' '.join(_PLACE.sub('', message).split())}", shown))
        last = line
    return found


def new_among(now: list[Diagnostic], before: Collection[str]) -> list[Diagnostic]:
    """Where a file has more of one complaint than it had, all of them: there is no telling which is the new one."""
    present = Counter(diagnostic.key for diagnostic in now)
    earlier = Counter(before)
    more = present - earlier
    gone = Counter(map(_message, (earlier - present).elements()))
    for key, number in list(more.items()):
        if _message(key) and gone[_message(key)] >= number:  # it moved to another file, with its code
            gone[_message(key)] -= more.pop(key)
    return [diagnostic for diagnostic in now if diagnostic.key in more]


def _message(key: str) -> str:
    """Empty for a key that only says how a command ended."""
    return key.partition(": ")[2]
