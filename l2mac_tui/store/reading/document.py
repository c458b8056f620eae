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

_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ANY_NEWLINE = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|$)")
_BLANK_LINE_LENGTH = len("\r\n\r\n")
_LIST_ITEM_STARTS = ("- ", "* ", " ")


class Replacement(NamedTuple):
    """Its offsets count in the text with LF line ends."""

    start: int
    end: int
    text: str


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc"))


def _usual_line_end(text: str) -> str:
    line_ends: list[str] = re.findall(_ANY_NEWLINE, text)
    if not line_ends:
        return ""
    line_end, _ = Counter(line_ends).most_common(1)[0]
    return line_end


def _byte_order_mark(data: bytes) -> bytes:
    for mark in _ENCODINGS:
        if data.startswith(mark):
            return mark
    return b""


@dataclass(frozen=True)
class Document:
    mark: bytes  # the byte order mark, if the file has one
    text: str  # a byte that is not UTF-8 is a lone surrogate here, and \xNN to the model

    @classmethod
    def of(cls, data: bytes, path: str) -> "Document":
        """Decode a file. Raise CallError if it is binary."""
        mark = _byte_order_mark(data)
        try:
            text = data.removeprefix(mark).decode(_ENCODINGS.get(mark, "utf-8"), "surrogateescape")
        except UnicodeDecodeError:
            text = None
        if text is None or "\0" in text:
            raise CallError(f"{path} is a binary file of {len(data):,} bytes. It cannot be read or edited as text.")
        return cls(mark, text)

    @cached_property
    def has_raw_bytes(self) -> bool:
        """Tell whether the file is in an encoding other than Unicode."""
        return bool(RAW_BYTE.search(self.text))

    @property
    def legend(self) -> str:
        if not self.has_raw_bytes:
            return ""
        return "\n[Not UTF-8: \\xNN stands for one byte, here and in what you write.]"

    @cached_property
    def shown(self) -> str:
        """Return the text as the model reads it."""
        return sendable(unix_lines(self.text))

    def sought(self, old: str) -> str:
        """Turn text that was copied from `shown` into what to look for in the file."""
        if self.has_raw_bytes and old not in self.text:
            old = unescape_bytes(old)
        return unix_lines(old)

    def rewritten(self, content: str) -> bytes:
        """Return the file's bytes with all of its text replaced."""
        text = self._in_own_style(content.removeprefix("\ufeff"), replaced=self.text)
        return self._encoded(text)

    def extended(self, new: str, *, as_paragraph: bool) -> bytes:
        """Return the file's bytes with text appended on a line of its own.

        A paragraph gets a blank line before it too, unless it is a list item.
        """
        old_end = unix_lines(self.text[-_BLANK_LINE_LENGTH:])
        new_start = unix_lines(new[:_BLANK_LINE_LENGTH])
        trailing_breaks = len(old_end) - len(old_end.rstrip("\n"))
        leading_breaks = len(new_start) - len(new_start.lstrip("\n"))
        wanted_breaks = 1
        if as_paragraph and not new_start.startswith(_LIST_ITEM_STARTS):
            wanted_breaks = 2
        gap = ""
        if self.text and new:
            gap = "\n" * (wanted_breaks - trailing_breaks - leading_breaks)
        return self._encoded(self.text + self._in_own_style(gap + new))

    def edited(self, replacements: Sequence[Replacement]) -> bytes:
        """Return the file's bytes with the replacements made. They must be in order."""
        # Each CRLF before an offset moves it on by one.
        crlf_offsets = [crlf.start() - number for number, crlf in enumerate(re.finditer("\r\n", self.text))]
        pieces = []
        done = 0
        for replacement in replacements:
            start = replacement.start + bisect_left(crlf_offsets, replacement.start)
            end = replacement.end + bisect_left(crlf_offsets, replacement.end)
            pieces.append(self.text[done:start])
            pieces.append(self._in_own_style(replacement.text, replaced=self.text[start:end]))
            done = end
        pieces.append(self.text[done:])
        return self._encoded("".join(pieces))

    @cached_property
    def _line_end(self) -> str:
        return _usual_line_end(self.text)

    def _encoded(self, text: str) -> bytes:
        return self.mark + text.encode(_ENCODINGS.get(self.mark, "utf-8"), "surrogateescape")

    def _in_own_style(self, text: str, replaced: str = "") -> str:
        """Give new text the file's line ends and raw bytes. A line that was in `replaced` keeps its very bytes."""
        if self.has_raw_bytes:
            self._refuse_foreign_characters(text)
        usual_end = _usual_line_end(replaced) or self._line_end
        originals: defaultdict[str, deque[tuple[str, str]]] = defaultdict(deque)
        for line, end in _LINE.findall(replaced):
            originals[sendable(line)].append((line, end))

        pieces = []
        for line, end in _LINE.findall(text):
            original_end = ""
            if originals[line]:
                line, original_end = originals[line].popleft()
            elif self.has_raw_bytes:
                line = unescape_bytes(line)
            if end == "\n":
                end = original_end or usual_end or end
            pieces += [line, end]
        return "".join(pieces)

    def _refuse_foreign_characters(self, text: str) -> None:
        foreign = {character for character in set(text) if not character.isascii() and character not in self.text}
        if foreign:
            raise CallError(
                f"This file is not UTF-8, so {min(foreign)} would garble it. "
                "Write such characters as bytes of the file's own encoding, in the form \\xe9."
            )
