"""The files of a diff, to be read through like a pull request."""

from collections.abc import Callable

from textual.content import Content

from l2mac_tui.journal.state.commits import Span
from l2mac_tui.reports.patches import FileDiff
from l2mac_tui.text import count
from l2mac_tui.ui.panes.diff_sheet import MARKS, counts
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, diff_page
from l2mac_tui.ui.styling import ACCENT, GOOD, MUTED, end_of, row, styled
from l2mac_tui.ui.view import View


class ChangesPane(SideList):
    empty = "No file changed."

    def __init__(self, view: View, title: str, span: Callable[[], Span]) -> None:
        super().__init__(view, "changes")
        self._title = title
        self._span = span
        self._page: Page | None = None
        self._is_read = False

    @property
    def files(self) -> list[FileDiff]:
        return self._page.files if self._page else []

    async def page(self) -> Page:
        """It is read once, so that a run at work moves nothing under the reader."""
        if self._page is None or not self._is_read:
            self._page = await diff_page(self._view, self._title, self._span())
            self._is_read = True
            self.redraw()
        return self._page

    def read_again(self) -> None:
        self._is_read = False

    def is_seen(self, file: FileDiff) -> bool:
        return (file.path, file.version) in self._view.session.state.reading.seen

    def count(self) -> int:
        return len(self.files)

    def row(self, index: int) -> Content:
        file = self.files[index]
        comments = self._view.session.state.reading.comments.values()
        notes = sum(comment.path == file.path for comment in comments)
        right = styled((f"#{notes} " if notes else "", ACCENT), counts(file.added, file.removed))
        name = end_of(file.path, self.room - right.cell_length - 4), MUTED if self.is_seen(file) else ""
        return row(
            styled(("✓" if self.is_seen(file) else " ", GOOD), (f"{file.mark} ", MARKS[file.mark]), name),
            right,
            self.room,
        )

    def text_of(self, index: int) -> str:
        return self.files[index].path

    def selected_text(self) -> str:
        return self.files[self.cursor].path if self.files else ""

    def redraw(self) -> bool:
        files = self.files
        comments = len(self._view.session.state.reading.comments)
        total = counts(sum(file.added for file in files), sum(file.removed for file in files))
        seen = f"{sum(map(self.is_seen, files))} of {len(files)} seen"
        self.set_titles(
            styled("Changes ", total), styled(f"{seen}, {count(comments, 'comment')}" if comments else seen)
        )
        return super().redraw()
