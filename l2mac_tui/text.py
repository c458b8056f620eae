"""Text from users, models and processes, made safe to show and bounded in size."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import Refusal

MARKDOWN_SUFFIXES = (".md", ".markdown")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
RAW_BYTE = re.compile("[\udc80-\udcff]")
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_NEWLINE = re.compile(r"\r\n?")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """The one sanitiser: colour codes go, and any other control character becomes a visible stand-in."""
    plain = without_colour(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", plain)


def sendable(text: str) -> str:
    """Without lone surrogates, which cannot be sent. One that stands for a byte that was not UTF-8 becomes \\xNN."""
    if text.isascii():
        return text
    return RAW_BYTE.sub(lambda found: f"\\x{ord(found[0]) - 0xDC00:02x}", text).encode("utf-8", "replace").decode()


def unescape_bytes(text: str) -> str:
    """The reverse of `sendable`."""
    return _ESCAPED_BYTE.sub(lambda found: chr(0xDC00 + int(found[1], 16)), text)


def unix_lines(text: str) -> str:
    return _NEWLINE.sub("\n", text)


def decoded(data: bytes) -> str:
    """A project's file, for reading only."""
    return unix_lines(data.decode(json.detect_encoding(data), "replace"))


def one_line(text: str, limit: int = 200) -> str:
    return shorten(" ".join(printable(text[: limit * 20]).split()), limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def clip(text: str, limit: int) -> str:
    """At most about `limit` bytes, from the head and the tail: errors are usually at one end."""
    data = sendable(text).encode()
    if len(data) <= limit:
        return data.decode()
    head = data[: limit // 3]
    tail = data[-max(limit * 2 // 3, 1) :]
    gap = f"\n[… {len(data) - len(head) - len(tail):,} bytes left out …]\n"
    return head.decode(errors="ignore") + gap + tail.decode(errors="ignore")


def lines_within(lines: Iterable[str], limit: int) -> Iterator[str]:
    """The first ones, as far as they fit in `limit` bytes."""
    for line in lines:
        if (limit := limit - len(line.encode(errors="replace")) - 1) < 0:
            return
        yield line


def brief_list(names: Collection[str], limit: int = 8) -> str:
    shown = ", ".join(list(names)[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def read_input(path: Path, what: str) -> str:
    """A file that the user wrote, with LF line ends, and without the colours of text copied from a terminal."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.INPUT_BYTES + 1)
        if len(data) > limits.INPUT_BYTES:
            raise Refusal(f"The {what} {path} is over the limit of {limits.INPUT_BYTES:,} bytes. Make it shorter.")
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Refusal(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(f"The {what} {path} is not UTF-8 (line {line}). Save it as UTF-8.") from error
    if "\0" in text:
        raise Refusal(f"The {what} {path} is not text. Save it as plain UTF-8 text.")
    return without_colour(unix_lines(text))


def fingerprint(text: str) -> str:
    """Return a short name that differs whenever the text does."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
