"""What the viewer shows, laid out in rows for one width."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.ui.styling import styled, wrapped


class Place(NamedTuple):
    """A line in a file of the store."""

    path: str
    line: int = 1


class Sheet:
    """A line takes one row, or several where it is wrapped."""

    def __init__(self) -> None:
        self.lines: list[int] = []  # for each row, the number of its line

    def row(self, index: int) -> Content:
        raise NotImplementedError

    def text(self, index: int) -> str:
        """For a search: all of the line that starts in this row."""
        raise NotImplementedError

    def place(self, index: int) -> Place | None:
        return None

    def row_of(self, line: int) -> int:
        return bisect_left(self.lines, line)

    def starts_line(self, index: int) -> bool:
        return index == 0 or self.lines[index - 1] != self.lines[index]


class TextSheet(Sheet):
    def __init__(self, lines: list[Content], width: int, gutter: int, place_of: Callable[[int], Place | None]) -> None:
        """With a `gutter` its lines are numbered. `place_of` says where a line leads, by its number."""
        super().__init__()
        self._source = lines
        self._gutter = gutter
        self._place_of = place_of
        self._rows: list[Content] = []
        for number, line in enumerate(lines, 1):
            pieces = wrapped([line], width - gutter)
            self._rows += pieces
            self.lines += [number] * len(pieces)

    def row(self, index: int) -> Content:
        if not self._gutter:
            return self._rows[index]
        number = self.lines[index] if self.starts_line(index) else ""
        return styled((f"{number:>{self._gutter - 1}} ", "$quiet"), self._rows[index])

    def text(self, index: int) -> str:
        return self._source[self.lines[index] - 1].plain if self.starts_line(index) else ""

    def place(self, index: int) -> Place | None:
        return self._place_of(self.lines[index])
