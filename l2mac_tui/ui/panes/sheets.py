"""What the viewer shows, laid out in rows for one width."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.ui.styling import styled
from l2mac_tui.ui.wrapping import Wrap, wrapped


class Location(NamedTuple):
    """A line in a file of the store."""

    path: str
    line: int = 1


class Sheet:
    """A sheet holds lines as rows. A line takes one row, or several if it is wrapped."""

    def __init__(self) -> None:
        self.line_numbers: list[int] = []  # for each row, the number of its line

    def row(self, index: int) -> Content:
        raise NotImplementedError

    def text(self, index: int) -> str:
        """Return the whole of the line that starts in this row, for a search to look at."""
        raise NotImplementedError

    def location(self, index: int) -> Location | None:
        """Return the line of a file that this row shows or refers to."""
        return None

    def row_of(self, line: int) -> int:
        return bisect_left(self.line_numbers, line)

    def starts_line(self, index: int) -> bool:
        return index == 0 or self.line_numbers[index - 1] != self.line_numbers[index]


class TextSheet(Sheet):
    def __init__(
        self,
        lines: list[Content],
        width: int,
        location_of: Callable[[int], Location | None],
        gutter: int = 0,
        wrap: Wrap = wrapped,
    ) -> None:
        """`location_of` says where a line leads, given its number. `gutter` is the room for line numbers, if any."""
        super().__init__()
        self._lines = lines
        self._location_of = location_of
        self._gutter = gutter
        self._rows: list[Content] = []
        for number, line in enumerate(lines, 1):
            pieces = wrap([line], width - gutter)
            self._rows += pieces
            self.line_numbers += [number] * len(pieces)

    def row(self, index: int) -> Content:
        if not self._gutter:
            return self._rows[index]
        number = ""
        if self.starts_line(index):
            number = str(self.line_numbers[index])
        return styled((f"{number} ".rjust(self._gutter), "$quiet"), self._rows[index])

    def text(self, index: int) -> str:
        if not self.starts_line(index):
            return ""
        number = self.line_numbers[index]
        return self._lines[number - 1].plain

    def location(self, index: int) -> Location | None:
        return self._location_of(self.line_numbers[index])
