"""A list that takes the left column for a while, with what it selects in the viewer."""

from l2mac_tui.ui.panes.viewer import Page
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.view import View

_MEASURED_ROWS = 200


class SideList(Rows):
    row_margins = 14  # the columns that a row takes beside its text

    def __init__(self, view: View, id: str) -> None:
        super().__init__(id)
        self._view = view

    def redraw(self) -> bool:
        """Draw the list again, and tell whether the page for its selection is out of date."""
        texts = map(self.text_of, range(min(self.count(), _MEASURED_ROWS)))
        self.wanted_width = max(map(len, texts), default=0) + self.row_margins
        self.changed()
        return False

    async def page(self) -> Page | None:
        """Return what the viewer shows for the selected row."""
        raise NotImplementedError

    def on_resize(self) -> None:
        self.redraw()
