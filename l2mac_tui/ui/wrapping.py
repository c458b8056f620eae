"""Breaks lines into rows of a width. What continues a line stays under it, so indents keep their meaning."""

import re
from collections.abc import Callable, Iterable

from rich.cells import chop_cells
from textual.content import Content

from l2mac_tui.ui.styling import MUTED, is_prose, styled

Wrap = Callable[[Iterable[Content], int], list[Content]]

_MAX_WRAPPED_CHARS = 4000  # wrapping is slow on one very long line, so such a line is wrapped in pieces
_MIN_WIDTH = 4
_INDENT_AND_BULLET = re.compile(r" *(?:[-*·✓] (?:\[.\] )?|\d{1,3}\. )?")
_CONTINUES = "↪ "


def wrapped(lines: Iterable[Content], width: int) -> list[Content]:
    """Wrap prose, between its words."""
    rows = []
    for line in lines:
        if line.cell_length <= width:
            rows.append(line)
            continue
        marker = _INDENT_AND_BULLET.match(line.plain)
        indent = min(marker.end() if marker else 0, max(width, 0) // 2)
        margin = line[:indent]
        for start in range(indent, len(line), _MAX_WRAPPED_CHARS):
            piece = line[start : start + _MAX_WRAPPED_CHARS]
            for row in piece.wrap(max(width - indent, _MIN_WIDTH)):
                rows.append(margin + row.rstrip())
                margin = Content(" " * indent)
    return rows


def beside(margin: Content, lines: Iterable[Content], width: int) -> list[Content]:
    """Wrap the lines in a column of their own, with `margin` to the left of the first."""
    rows = wrapped(lines, max(width - margin.cell_length, _MIN_WIDTH)) or [Content()]
    return [margin + rows[0], *(row.pad_left(margin.cell_length) for row in rows[1:])]


def continuation(text: str, width: int) -> Content:
    """Return what stands before each further row of a line of code."""
    indent = min(len(text) - len(text.lstrip(" ")), max(width, 0) // 2)
    return styled(" " * indent, (_CONTINUES, MUTED))


def code_cuts(text: str, width: int) -> list[int]:
    """Return the offsets at which the rows of a line of code start, and then that of its end."""
    later_width = max(width - continuation(text, width).cell_length, _MIN_WIDTH)
    room = max(width, _MIN_WIDTH)
    cuts = [0]
    while cuts[-1] < len(text):
        start = cuts[-1]
        row = chop_cells(text[start : start + room], room)[0]
        after_last_space = row.rfind(" ") + 1
        if start + len(row) < len(text) and after_last_space > len(row) * 2 // 3:
            row = row[:after_last_space]
        cuts.append(start + max(len(row), 1))
        room = later_width
    return cuts


def wrapped_code(lines: Iterable[Content], width: int) -> list[Content]:
    rows = []
    for line in lines:
        if line.cell_length <= width:
            rows.append(line)
            continue
        first, *others = line.divide(code_cuts(line.plain, width)[1:-1])
        margin = continuation(line.plain, width)
        rows += [first, *(margin + row for row in others)]
    return rows


def wrapper_for(path: str) -> Wrap:
    return wrapped if is_prose(path) else wrapped_code
