"""A file's bytes as text that a model can read and edit, leaving every other byte as it was."""

import codecs
import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.text import RAW_BYTE, sendable, unescape_bytes, unix_lines

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ANY_NEWLINE = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|$)")


class Replacement(NamedTuple):
    """Its places are in the text with LF line ends."""

    start: int
    end: int
    text: str


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc"))


def _usual_end(text: str) -> str:
    ends: list[str] = re.findall(_ANY_NEWLINE, text)
    return Counter(ends).most_common(1)[0][0] if ends else ""


@dataclass(frozen=True)
class Document:
    mark: bytes
    text: str  # a byte that is not UTF-8 is a lone surrogate here, and \xNN to the model

    @classmethod
    def of(cls, data: bytes, path: str) -> "Document":
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        try:
            text = data[len(mark) :].decode(_MARKS.get(mark, "utf-8"), "surrogateescape")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise CallError(f"{path} is a binary file of {len(data):,} bytes. It cannot be read or edited as text.")
        return cls(mark, text)

    @cached_property
    def is_legacy(self) -> bool:
        return bool(RAW_BYTE.search(self.text))

    @property
    def legend(self) -> str:
        return "\n[Not UTF-8: \\xNN stands for one byte, here and in what you write.]" if self.is_legacy else ""

    @cached_property
    def _line_end(self) -> str:
        return _usual_end(self.text)

    @cached_property
    def shown(self) -> str:
        return sendable(unix_lines(self.text))

    def _encoded(self, text: str) -> bytes:
        return self.mark + text.encode(_MARKS.get(self.mark, "utf-8"), "surrogateescape")

    def _in_own_style(self, text: str, replaced: str = "") -> str:
        """A line that was in `replaced` keeps its very bytes. A new line takes the usual line end."""
        is_legacy = self.is_legacy
        if is_legacy and (foreign := {c for c in set(text) if not c.isascii() and c not in self.text}):
            raise CallError(
                f"This file is not UTF-8, so {min(foreign)} would garble it. "
                "Write such characters as bytes of the file's own encoding, in the form \\xe9."
            )
        usual = _usual_end(replaced) or self._line_end
        originals: defaultdict[str, deque[tuple[str, str]]] = defaultdict(deque)
        for line, end in _LINE.findall(replaced):
            originals[sendable(line)].append((line, end))
        pieces = []
        for line, end in _LINE.findall(text):
            new = (unescape_bytes(line) if is_legacy else line, "")
            raw, old_end = originals[line].popleft() if originals[line] else new
            pieces += [raw, old_end or usual or end if end == "\n" else end]
        return "".join(pieces)

    def rewritten(self, content: str) -> bytes:
        return self._encoded(self._in_own_style(content.removeprefix("\ufeff"), self.text))

    def extended(self, new: str, *, as_paragraph: bool) -> bytes:
        """What is appended starts on a line of its own. Prose needs a blank line too, unless it is a list item."""
        end = unix_lines(self.text[-4:])
        start = unix_lines(new[:4])
        breaks = len(end) - len(end.rstrip("\n")) + len(start) - len(start.lstrip("\n"))
        wanted = 2 if as_paragraph and not start.startswith(("- ", "* ", " ")) else 1
        gap = "\n" * (wanted - breaks) if end and new else ""
        return self._encoded(self.text + self._in_own_style(gap + new))

    def sought(self, old: str) -> str:
        """Text that was copied from `shown`, as it is in the file."""
        return unix_lines(unescape_bytes(old) if self.is_legacy and old not in self.text else old)

    def edited(self, replacements: Sequence[Replacement]) -> bytes:
        # Each CRLF before a place moves it on by one.
        crlfs = [found.start() - number for number, found in enumerate(re.finditer("\r\n", self.text))]
        pieces = []
        done = 0
        for start, end, text in replacements:
            start = start + bisect_left(crlfs, start)
            end = end + bisect_left(crlfs, end)
            pieces += [self.text[done:start], self._in_own_style(text, self.text[start:end])]
            done = end
        return self._encoded("".join([*pieces, self.text[done:]]))
