"""Cuts a long text into pages of lines, each of which says how to get the next."""

from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.text import count, lines_within
from l2mac_tui.tools.call_context import FOOTER_BYTES

PAGE_LINES = 2000
_MAX_LINE_LENGTH = 4000


class Page(NamedTuple):
    text: str
    last_line: int | None  # none: the page reaches the end of the text


def page_of(text: str, offset: int, limit: int, room: int, path: str = "") -> Page:
    """Return up to `limit` lines from line `offset` on, within `room` bytes. With `path`, say how to read on there."""
    if not text:
        return Page("[The file is empty.]", None)
    whole_lines = text.removesuffix("\n").split("\n")
    lines = _split_long_lines(whole_lines)
    first = max(offset, 1) - 1
    if first >= len(lines):
        raise CallError(f"There are only {count(len(lines), 'line')}.")
    shown = list(lines_within(lines[first : first + limit], room - FOOTER_BYTES))
    if not shown:
        shown = [lines[first]]

    end = first + len(shown)
    last_line = None
    notes = ""
    if end < len(lines):
        last_line = end
        how = f'read_file "{path}" and offset' if path else "offset"
        notes += f" Go on with {how} {end + 1}."
    if len(lines) > len(whole_lines):
        notes += f" Lines over {_MAX_LINE_LENGTH} characters count as several."
    if first or notes:
        shown.append(f"[Lines {first + 1}-{end} of {len(lines)}.{notes}]")
    return Page("\n".join(shown), last_line)


def _split_long_lines(lines: list[str]) -> list[str]:
    """Split at a fixed width, so that offsets mean the same from one page to the next."""
    pieces = []
    for line in lines:
        if not line:
            pieces.append("")
        for start in range(0, len(line), _MAX_LINE_LENGTH):
            pieces.append(line[start : start + _MAX_LINE_LENGTH])
    return pieces
