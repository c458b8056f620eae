"""Reads what `git diff` prints.

The `unidiff` package (1.0.1) cannot do this job. It raises an error on a diff that is cut inside a hunk, as a very long
one is here. It raises an error on, or misnames, a path that contains " b/", such as "plan b/notes.md". It takes an
emptied file for a deleted one, and it gives neither unquoted names nor blob ids. Working round all that would keep
most of this module. tests/reports/test_patches.py has the cases.
"""

import codecs
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from l2mac_tui.text import shorten

_FILE_HEADER = "diff --git "
_HUNK_HEADER = re.compile(r"@@ -(?P<old>\d+)(?:,\d+)? \+(?P<new>\d+)(?:,\d+)? @@ ?(?P<heading>.*)")
_QUOTED = re.compile(r'"((?>(?:[^"\\]|\\.)*))"')
_MODE_CHANGES = {"100755": "now a program", "100644": "no longer a program"}
_NEW_FILE_KINDS = {"100755": "a program", "120000": "a symbolic link", "160000": "a submodule"}
_LONGEST_LINE = 10_000


class Line(NamedTuple):
    sign: str  # "+", "-" or " "
    old: int  # its number in the old file; for an added line, the number of the next line there
    new: int  # the same for the new file
    text: str


@dataclass(eq=False)
class Hunk:
    heading: str  # the definition that the hunk is in
    lines: list[Line] = field(default_factory=list)


@dataclass(eq=False)
class FileDiff:
    path: str
    mark: Literal["A", "M", "D", "R"] = "M"
    old_path: str = ""  # set if it was renamed
    version: str = ""  # identifies the mode and the content that the file has now
    remarks: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)
    added: int = 0
    removed: int = 0


def parse(patch: str) -> list[FileDiff]:
    readers: list[_FileReader] = []
    for line in patch.split("\n"):  # splitlines would also split at form feeds and carriage returns
        if line.startswith(_FILE_HEADER):
            readers.append(_FileReader(_path_in(line)))
        elif readers:
            readers[-1].read(line)
    files = [reader.file for reader in readers]
    for file in files:
        _remark_on_what_is_invisible(file)
        _make_lines_safe_to_show(file)
    return files


class _FileReader:
    """Reads the lines that follow one file's `diff --git` line."""

    def __init__(self, path: str) -> None:
        self.file = FileDiff(path)
        self._hunk: Hunk | None = None
        self._old_number = 0
        self._new_number = 0

    def read(self, line: str) -> None:
        if self._hunk and line.startswith(("+", "-", " ")):
            self._add_line(self._hunk, line)
        elif header := _HUNK_HEADER.match(line):
            self._start_hunk(header)
        elif line.startswith("["):  # our own note that the diff was cut
            self.file.remarks.append(line)
        elif not self._hunk:
            self._read_header(line)
        elif line.startswith("\\") and self._hunk.lines:
            self._note_missing_newline(self._hunk.lines[-1])

    def _start_hunk(self, header: re.Match[str]) -> None:
        # An empty side starts at line 0.
        self._old_number = max(int(header["old"]), 1)
        self._new_number = max(int(header["new"]), 1)
        self._hunk = Hunk(header["heading"])
        self.file.hunks.append(self._hunk)

    def _add_line(self, hunk: Hunk, line: str) -> None:
        sign = line[0]
        hunk.lines.append(Line(sign, self._old_number, self._new_number, line[1:]))
        if sign == "+":
            self.file.added += 1
            self._new_number += 1
        elif sign == "-":
            self.file.removed += 1
            self._old_number += 1
        else:
            self._old_number += 1
            self._new_number += 1

    def _note_missing_newline(self, line: Line) -> None:
        if line.sign == "+":
            self.file.remarks.append("no newline at the end")
        elif line.sign == "-":
            self.file.remarks.append("it had no newline at the end")

    def _read_header(self, line: str) -> None:
        file = self.file
        match line.split(" "):
            case ["new", "file", "mode", mode]:
                file.mark = "A"
                file.version = mode
                if mode in _NEW_FILE_KINDS:
                    file.remarks.append(_NEW_FILE_KINDS[mode])
            case ["deleted", "file", *_]:
                file.mark = "D"
            case ["new", "mode", mode] if mode in _MODE_CHANGES:
                file.version = mode
                file.remarks.append(_MODE_CHANGES[mode])
            case ["rename", "from", *words]:
                file.old_path = _unquote(" ".join(words))
                file.remarks.append(f"was {file.old_path}")
            case ["rename", "to", *words]:
                file.mark = "R"
                file.path = _unquote(" ".join(words))
            case ["index", blobs, *unchanged_mode]:
                new_blob = blobs.partition("..")[2]
                file.version += "".join(unchanged_mode) + new_blob
            case ["Binary", *_]:
                file.remarks.append("binary")


def _path_in(header: str) -> str:
    """Return the path in a `diff --git` line. Both halves name it, unless a later line says that it was renamed."""
    both_paths = header.removeprefix(_FILE_HEADER)
    second_half = both_paths[len(both_paths) // 2 + 1 :]
    if second_half.startswith(("b/", '"b/')):
        return _unquote(second_half).removeprefix("b/")
    return second_half


def _unquote(name: str) -> str:
    """Undo git's quoting of an unusual name. One that lost its end where the diff was cut stays as it is."""
    quoted = _QUOTED.fullmatch(name)
    if not quoted:
        return name
    data, _ = codecs.escape_decode(quoted[1].encode())
    return data.decode(errors="replace")


def _remark_on_what_is_invisible(file: FileDiff) -> None:
    lines = []
    for hunk in file.hunks:
        lines += hunk.lines
    old_ends = {line.text.endswith("\r") for line in lines if line.sign == "-"}
    new_ends = {line.text.endswith("\r") for line in lines if line.sign == "+"}
    if old_ends and new_ends and old_ends != new_ends:
        file.remarks.append("line ends changed")
    if any(len(line.text) > _LONGEST_LINE for line in lines):
        file.remarks.append("long lines are cut")


def _make_lines_safe_to_show(file: FileDiff) -> None:
    for hunk in file.hunks:
        for index, line in enumerate(hunk.lines):
            if len(line.text) > _LONGEST_LINE or not line.text.isprintable():
                text = shorten(line.text, _LONGEST_LINE)
                text = text.removesuffix("\r").replace("\x1b", "␛")
                hunk.lines[index] = line._replace(text=text)
