"""Makes text from users, models and processes safe to show, and bounds its size."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import Refusal

MARKDOWN_SUFFIXES = (".md", ".markdown")
# Python's "surrogateescape" holds a byte that is not UTF-8 as this code point plus the byte.
_RAW_BYTE_OFFSET = 0xDC00
RAW_BYTE = re.compile("[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_PICTURES = 0x2400  # where Unicode's symbols for the ASCII control characters start
_NEWLINE = re.compile(r"\r\n?")
_ENDINGS = tuple(map(re.compile, (r"(?<=[.!?])(?<!\.[a-z]\.)\s|(?<=。)|\n", r"(?<=[;,])\s", r"\s")))
_READ_AHEAD = 20  # `one_line` reads this many times its limit, since colour codes and spaces take up no room
_FINGERPRINT_LENGTH = 24


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Remove colour codes, and replace other control characters with visible symbols. This is the only sanitiser."""
    plain = without_colour(text).replace("\r\n", "\n")
    return _CONTROL.sub(_visible_symbol, plain)


def _visible_symbol(found: re.Match[str]) -> str:
    character = found[0]
    if character < " ":
        return chr(_CONTROL_PICTURES + ord(character))
    return "\N{REPLACEMENT CHARACTER}"


def sendable(text: str) -> str:
    """Replace lone surrogates, which cannot be sent. One that stands for a byte that was not UTF-8 becomes \\xNN."""
    if text.isascii():
        return text
    escaped = RAW_BYTE.sub(_escape_byte, text)
    return escaped.encode("utf-8", "replace").decode()


def _escape_byte(found: re.Match[str]) -> str:
    byte = ord(found[0]) - _RAW_BYTE_OFFSET
    return f"\\x{byte:02x}"


def unescape_bytes(text: str) -> str:
    """Turn each \\xNN that `sendable` writes back into the byte that it stands for."""
    return _ESCAPED_BYTE.sub(_unescape_byte, text)


def _unescape_byte(found: re.Match[str]) -> str:
    byte = int(found[1], 16)
    return chr(_RAW_BYTE_OFFSET + byte)


def unix_lines(text: str) -> str:
    return _NEWLINE.sub("\n", text)


def decoded(data: bytes) -> str:
    """Return the text of a project's file. It is only for reading, since some bytes may be lost."""
    text = data.decode(json.detect_encoding(data), "replace")
    return unix_lines(text)


def one_line(text: str, limit: int = 200) -> str:
    """Return the text as one printable line of at most `limit` characters."""
    start = text[: limit * _READ_AHEAD]
    words = printable(start).split()
    return shorten(" ".join(words), limit)


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: max(limit - 1, 0)] + "…"


def whole_sentences(text: str, limit: int) -> str:
    """Cut the text to at most `limit` characters, at the end of a sentence or else of a clause or a word."""
    if len(text) <= limit:
        return text
    start = text[: max(limit - 1, 0)]
    for ending in _ENDINGS:
        ends = [found.start() for found in ending.finditer(start)]
        if ends and ends[-1] >= limit // 4:
            return f"{start[: ends[-1]]} …"
    return shorten(text, limit)


def clip(text: str, limit: int) -> str:
    """Cut the text to about `limit` bytes. The head and the tail stay, since errors are usually at one end."""
    data = sendable(text).encode()
    if len(data) <= limit:
        return data.decode()
    head_size = limit // 3
    tail_size = max(limit * 2 // 3, 1)
    head = data[:head_size]
    tail = data[-tail_size:]
    left_out = len(data) - len(head) - len(tail)
    gap = f"\n[… {left_out:,} bytes left out …]\n"
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")


def lines_within(lines: Iterable[str], limit: int) -> Iterator[str]:
    """Yield the first lines, as many as fit in `limit` bytes with their line ends."""
    room = limit
    for line in lines:
        room -= len(line.encode(errors="replace")) + 1
        if room < 0:
            return
        yield line


def brief_list(names: Collection[str], limit: int = 8) -> str:
    """Join the first `limit` names, as in "a, b and 3 more"."""
    shown = ", ".join(list(names)[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"


def count(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 file" or "1,200 files"."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {noun}s"


def read_input(path: Path, what: str) -> str:
    """Read a file that the user wrote. Errors call the file `what`, such as "settings file".

    Line ends become LF, and the colour codes of text that was copied from a terminal are removed.
    """
    try:
        with path.open("rb") as file:
            data = file.read(limits.INPUT_BYTES + 1)
    except OSError as error:
        raise Refusal(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from error
    return input_text(data, f"{what} {path}")


def input_text(data: bytes, what: str) -> str:
    """Decode what the user wrote. To notice that it is too long, read one byte more than the limit."""
    if len(data) > limits.INPUT_BYTES:
        raise Refusal(f"The {what} is over the limit of {limits.INPUT_BYTES:,} bytes. Make it shorter.")

    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(f"The {what} is not UTF-8 (line {line}). Save it as UTF-8.") from error
    if "\0" in text:
        raise Refusal(f"The {what} is not text. Save it as plain UTF-8 text.")
    return without_colour(unix_lines(text))


def fingerprint(text: str) -> str:
    """Return a short name that differs whenever the text does."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return digest[:_FINGERPRINT_LENGTH]
