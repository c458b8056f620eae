"""The files of a diff, to be read through like a pull request."""

from collections.abc import Callable

from textual.content import Content

from l2mac_tui.journal.state.commits import Span
from l2mac_tui.reports.patches import FileDiff
from l2mac_tui.text import count
from l2mac_tui.ui.panes.diff_sheet import MARK_COLOURS, line_counts
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, diff_page
from l2mac_tui.ui.styling import ACCENT, GOOD, MUTED, end_of, row, styled
from l2mac_tui.ui.view import View

_ROW_MARGINS = 4  # the tick, the mark and two spaces


class ChangesPane(SideList):
    empty = "No file changed."

    def __init__(self, view: View, title: str, get_span: Callable[[], Span]) -> None:
        super().__init__(view, "changes")
        self._title = title
        self._get_span = get_span
        self._page: Page | None = None
        self._is_outdated = False

    @property
    def files(self) -> list[FileDiff]:
        if self._page is None:
            return []
        return self._page.files

    async def page(self) -> Page:
        """Return the diff. It is read only once, so that a run at work moves nothing under the reader."""
        if self._page is None or self._is_outdated:
            self._page = await diff_page(self._view, self._title, self._get_span())
            self._is_outdated = False
            self.redraw()
        return self._page

    def read_again(self) -> None:
        """Have the next call of `page` read the diff afresh."""
        self._is_outdated = True

    def is_seen(self, file: FileDiff) -> bool:
        return (file.path, file.version) in self._view.session.state.reading.seen

    def next_unseen(self) -> int | None:
        """Return the index of the first unseen file from the cursor on, starting again at the top if need be."""
        files = self.files
        for step in range(len(files)):
            index = (self.cursor + step) % len(files)
            if not self.is_seen(files[index]):
                return index
        return None

    def count(self) -> int:
        return len(self.files)

    def row(self, index: int) -> Content:
        file = self.files[index]
        right = line_counts(file.added, file.removed)
        comments = self._view.session.state.reading.comments.values()
        comment_count = sum(comment.path == file.path for comment in comments)
        if comment_count:
            right = styled((f"#{comment_count} ", ACCENT), right)

        mark = (f"{file.mark} ", MARK_COLOURS[file.mark])
        name = end_of(file.path, self.room - right.cell_length - _ROW_MARGINS)
        tick = " "
        name_style = ""
        if self.is_seen(file):
            tick = "✓"
            name_style = MUTED
        left = styled((tick, GOOD), mark, (name, name_style))
        return row(left, right, self.room)

    def text_of(self, index: int) -> str:
        return self.files[index].path

    def selected_text(self) -> str:
        if not self.files:
            return ""
        return self.files[self.cursor].path

    def redraw(self) -> bool:
        files = self.files
        added = sum(file.added for file in files)
        removed = sum(file.removed for file in files)
        title = styled("Changes ", line_counts(added, removed))

        seen = sum(self.is_seen(file) for file in files)
        subtitle = f"{seen} of {len(files)} seen"
        comments = self._view.session.state.reading.comments
        if comments:
            subtitle += f", {count(len(comments), 'comment')}"
        self.set_titles(title, styled(subtitle))
        return super().redraw()
