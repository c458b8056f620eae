"""Sizes the side columns and their panes to what they hold. The middle one gets the rest."""

from textual.widget import Widget

from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.rows import Rows

WIDE_FROM = 120  # columns; below this, only one side column is shown

_FRAME_COLUMNS = 4  # the border and the padding
_BORDER_ROWS = 2
_BAR_ROWS = 3  # the status bar, the banner and the keys
_FEWEST_ROWS = 5
_NARROWEST_LEFT = 32
_NARROWEST_RIGHT = 28
_WIDTH_STEP = 2  # each change wraps the middle pane anew, so a column grows in steps


class Layout:
    def __init__(self, screen: PaneScreen) -> None:
        self._screen = screen
        self._widest: dict[Rows, int] = {}

    def fit(self) -> None:
        screen = self._screen
        width, height = screen.app.size
        widest = width // 4 if width >= WIDE_FROM else width * 2 // 5
        left = self._wanted_by(screen.instructions)
        right = max(self._wanted_by(screen.files), self._wanted_by(screen.history))
        self._set_width(screen.instructions, min(max(left, _NARROWEST_LEFT), widest))
        self._set_width(screen.files, min(max(right, _NARROWEST_RIGHT), widest))
        if screen.side and screen.side.is_attached:
            side = screen.side.wanted_width + _FRAME_COLUMNS
            self._set_width(screen.side, min(max(side, _NARROWEST_LEFT), width * 2 // 5))

        rows = height - _BAR_ROWS
        _fit_height(screen.instructions, most=_most_rows_for_instructions(screen.instructions, rows))
        _fit_height(screen.files, most=rows * 3 // 5)

    def _wanted_by(self, pane: Rows) -> int:
        """Return the most that the pane has asked for, so that nothing jumps back and forth under the reader."""
        steps = -(-(pane.wanted_width + _FRAME_COLUMNS) // _WIDTH_STEP)
        self._widest[pane] = max(self._widest.get(pane, 0), steps * _WIDTH_STEP)
        return self._widest[pane]

    def _set_width(self, pane: Rows, width: int) -> None:
        column = pane.parent
        if isinstance(column, Widget):
            column.styles.width = "1fr" if self._screen.has_class("zoomed") else width


def _most_rows_for_instructions(pane: Rows, rows: int) -> int:
    """Give the list what it needs if the details keep a few rows. If it must scroll anyway, they keep a third."""
    if pane.count() + _BORDER_ROWS <= rows - _FEWEST_ROWS:
        return rows - _FEWEST_ROWS
    return rows - max(rows // 3, _FEWEST_ROWS)


def _fit_height(pane: Rows, most: int) -> None:
    wanted = max(pane.count() + _BORDER_ROWS, _FEWEST_ROWS)
    pane.styles.height = max(min(wanted, most), _BORDER_ROWS + 1)
