"""The complaints of compilers, type checkers and linters, in a form that stays the same when lines move."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

_FILE = r"(?P<file>[^\s:()\"']+\.\w{1,8})"
_WITH_FILE = (
    re.compile(rf"^\s*(?:\[ERROR\] )?{_FILE}(?::\d+(?::\d+)?:?|\(\d+,\d+\):|:\[\d+,\d+\]) +(?:- )?(?P<message>\S.*)"),
    re.compile(rf"^(?P<message>\[warn\]|[Ww]ould reformat:?) {_FILE}$"),  # formatters
    re.compile(rf"^{_FILE}: (?P<message>error: .*)"),
)
_HEADING = re.compile(r"^(?P<file>\S*/[^\s:]+\.\w{1,8})$")  # ESLint names a file, then lists its problems
_UNDER_HEADING = re.compile(r"^\s+\d+:\d+\s+(?P<message>(?:error|✖)\s.*)")
_BEFORE_ARROW = re.compile(r"^(?P<message>(?:error(?:\[\w+\])?:|[A-Z]+\d{3,}|invalid-syntax:) .*)")  # rustc, ruff
_ARROW = re.compile(rf"^\s*--> {_FILE}:\d+")
_HARMLESS = re.compile(r"(note|warning|info|information|help|hint)\b|\w*Warning:|in \S+$", re.IGNORECASE)
_PLACE = re.compile(r"\b(line|column) \d+|(?<=\w):\d+(:\d+)?\b|━+")


class Diagnostic(NamedTuple):
    key: str  # its file and message
    line: str  # as it was printed


def diagnostics_in(output: str) -> list[Diagnostic]:
    found, heading, last = [], "", ""
    for line in (line[:1000] for line in output.splitlines()):
        file = message = ""
        shown = line.strip()
        if match := next(filter(None, (form.match(line) for form in _WITH_FILE)), None):
            file, message = match["file"], match["message"]
        elif match := _HEADING.match(line):
            heading = match["file"]
        elif heading and (match := _UNDER_HEADING.match(line)):
            file, message, shown = heading, match["message"], f"{heading}:{' '.join(line.split())}"
        elif (arrow := _ARROW.match(line)) and (match := _BEFORE_ARROW.match(last)):
            file, message, shown = arrow["file"], match["message"], f"{last} {shown}"
        if message and not _HARMLESS.match(message):
            found.append(Diagnostic(f"{file}: {' '.join(_PLACE.sub('', message).split())}", shown))
        last = line
    return found


def new_among(now: list[Diagnostic], before: Collection[str]) -> list[Diagnostic]:
    """Where a file has more of one complaint than it had, all of them: there is no telling which is the new one."""
    more = Counter(diagnostic.key for diagnostic in now) - Counter(before)
    return [diagnostic for diagnostic in now if diagnostic.key in more]
