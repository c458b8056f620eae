"""A file's bytes as text that a model can read and edit, leaving every other byte as it was."""

import codecs
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from l2mac_tui.errors import CallError
from l2mac_tui.text import RAW_BYTE, sendable, shorten, unescape_bytes, unix_lines

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ANY_NEWLINE = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|$)")
_ELISION = re.compile(
    r"^(?=\W*?(?:#|//|/\*|<!--|--|\.\.\.|…|\[|\())\W*+(?:"
    r"(?:the )?(?:rest|remainder) of [\w ]{0,40}(?:unchanged|same|omitted|here|as before|as is)"
    r"|(?:the )?(?:rest|remainder) of (?:the )?(?:file|code|class|function|module|implementation)"
    r"|(?:keep |all )?(?:the )?(?:rest|everything else|existing|previous|other|remaining|original)[\w ]{0,30}"
    r"(?:unchanged|the same|omitted|as before|as is|goes here)"
    r"|(?:keep )?(?:existing|previous|unchanged|original) (?:code|content|methods|functions)(?: here)?"
    r"|same as before|unchanged)\W*$",
    re.IGNORECASE,
)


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

    @property
    def is_legacy(self) -> bool:
        return bool(RAW_BYTE.search(self.text))

    @property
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
        ends = re.findall(_ANY_NEWLINE, replaced) or re.findall(_ANY_NEWLINE, self.text)
        usual = Counter(ends).most_common(1)[0][0] if ends else ""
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
        lines, old_lines = content.splitlines(), set(self.shown.splitlines())
        if old_lines - set(lines):
            for line in lines:
                if len(line) < 200 and line not in old_lines and _ELISION.match(line.strip()):
                    raise CallError(
                        f'Refused: "{line.strip()}" stands for content that this write would erase. '
                        "Give the whole file, or change only a part with edit_file."
                    )
        return self._encoded(self._in_own_style(content.removeprefix("\ufeff"), self.text))

    def extended(self, new: str, *, as_paragraph: bool) -> bytes:
        """What is appended starts on a line of its own. Prose needs a blank line too, unless it is a list item."""
        end, start = unix_lines(self.text[-4:]), unix_lines(new[:4])
        breaks = len(end) - len(end.rstrip("\n")) + len(start) - len(start.lstrip("\n"))
        wanted = 2 if as_paragraph and not start.startswith(("- ", "* ", " ")) else 1
        gap = "\n" * (wanted - breaks) if end and new else ""
        return self._encoded(self.text + self._in_own_style(gap + new))

    def edited(self, old: str, new: str) -> bytes:
        wanted = unescape_bytes(old) if self.is_legacy and old not in self.text else old
        text, wanted = unix_lines(self.text), unix_lines(wanted)
        if (first := text.find(wanted)) < 0:
            raise CallError(f"old_text is not in the file.{self._nearest(old)} Copy it exactly from read_file.")
        if (second := text.find(wanted, first + 1)) >= 0:
            one, other = (text.count("\n", 0, at) + 1 for at in (first, second))
            raise CallError(
                f"old_text is there more than once (lines {one} and {other}). Include more lines around it."
            )
        ends = re.findall(_ANY_NEWLINE, self.text)  # each CRLF before a place moves it on by one
        start, end = (at + ends[: text.count("\n", 0, at)].count("\r\n") for at in (first, first + len(wanted)))
        return self._encoded(self.text[:start] + self._in_own_style(new, self.text[start:end]) + self.text[end:])

    def _nearest(self, old: str) -> str:
        opening, lines = old.strip().partition("\n")[0].strip(), self.shown.split("\n")
        for number, line in enumerate(lines):
            if opening and opening in line:
                there = "\n".join(lines[number : number + old.strip().count("\n") + 1])
                return f" Its first line is at line {number + 1}, where the file has:\n{shorten(there, 600)}\n"
        return ""
