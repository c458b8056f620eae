"""Reads what `git diff` prints."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from l2mac_tui.text import shorten

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)")
_MODES = {"100755": "now a program", "100644": "no longer a program"}
_NEW_KINDS = {"100755": "a program", "120000": "a symbolic link", "160000": "a submodule"}
_LONGEST_LINE = 10_000


class Line(NamedTuple):
    sign: str  # "+", "-" or " "
    old: int  # its number, or that of the next line that the old file has
    new: int
    text: str


@dataclass(eq=False)
class Hunk:
    heading: str  # the definition that it is in
    lines: list[Line] = field(default_factory=list)


@dataclass(eq=False)
class FileDiff:
    path: str
    mark: Literal["A", "M", "D", "R"] = "M"
    version: str = ""  # the mode and the content that it has now
    remarks: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)
    added: int = 0
    removed: int = 0


def _unquoted(name: str) -> str:
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace") if name.startswith('"') else name


def _path_in(header: str) -> str:
    """Both halves are the same path, unless a later line says that it was renamed."""
    half = header[len(header) // 2 + 1 :]
    return _unquoted(half).removeprefix("b/") if half.startswith(("b/", '"b/')) else half


def _note(file: FileDiff, line: str) -> None:
    match line.split(" "):
        case ["new", "file", "mode", mode]:
            file.mark = "A"
            file.version = mode
            file.remarks += [_NEW_KINDS[mode]] if mode in _NEW_KINDS else []
        case ["deleted", "file", *_]:
            file.mark = "D"
        case ["new", "mode", mode] if mode in _MODES:
            file.version = mode
            file.remarks.append(_MODES[mode])
        case ["rename", "from", *words]:
            file.remarks.append(f"was {_unquoted(' '.join(words))}")
        case ["rename", "to", *words]:
            file.mark = "R"
            file.path = _unquoted(" ".join(words))
        case ["index", blobs, *same_mode]:
            file.version = "".join([file.version, *same_mode, blobs.partition("..")[2]])
        case ["Binary", *_]:
            file.remarks.append("binary")


def _visible(file: FileDiff) -> FileDiff:
    """Says what its lines cannot show."""
    lines = [line for hunk in file.hunks for line in hunk.lines]
    old, new = ({line.text.endswith("\r") for line in lines if line.sign == sign} for sign in "-+")
    if old and new and old != new:
        file.remarks.append("line ends changed")
    if any(len(line.text) > _LONGEST_LINE for line in lines):
        file.remarks.append("long lines are cut")
    for hunk in file.hunks:
        for at, line in enumerate(hunk.lines):
            if len(line.text) > _LONGEST_LINE or not line.text.isprintable():
                text = shorten(line.text, _LONGEST_LINE).removesuffix("\r").replace("\x1b", "␛")
                hunk.lines[at] = line._replace(text=text)
    return file


def parse(patch: str) -> list[FileDiff]:
    files: list[FileDiff] = []
    hunk = None
    old = 0
    new = 0
    for line in patch.split("\n"):
        sign = line[:1]
        if hunk and sign and sign in "+- ":
            hunk.lines.append(Line(sign, old, new, line[1:]))
            old = old + (sign != "+")
            new = new + (sign != "-")
            files[-1].added += sign == "+"
            files[-1].removed += sign == "-"
        elif line.startswith("diff --git "):
            hunk = None
            files.append(FileDiff(_path_in(line.removeprefix("diff --git "))))
        elif files and (found := _HUNK.match(line)):
            old = max(int(found[1]), 1)
            new = max(int(found[2]), 1)
            files[-1].hunks.append(hunk := Hunk(found[3]))
        elif files and sign == "[":  # ours, about a diff that was cut
            files[-1].remarks.append(line)
        elif files and sign == "\\" and hunk and hunk.lines and hunk.lines[-1].sign != " ":
            files[-1].remarks.append(f"{'no' if hunk.lines[-1].sign == '+' else 'it had no'} newline at the end")
        elif files and not hunk:
            _note(files[-1], line)
    return list(map(_visible, files))
