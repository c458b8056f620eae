"""The panes side by side: which has the focus, and what the middle one shows. Actions work on this."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from textual.message import Message
from textual.screen import Screen

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.session.session import Session
from l2mac_tui.text import printable
from l2mac_tui.ui import keys
from l2mac_tui.ui.panes import viewer
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.context import ContextPane
from l2mac_tui.ui.panes.diff_sheet import DiffSheet
from l2mac_tui.ui.panes.files import FilesPane
from l2mac_tui.ui.panes.history import HistoryPane
from l2mac_tui.ui.panes.instructions import DetailsPane, InstructionsPane
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.view import View


class PaneScreen(Screen[None]):
    @dataclass
    class RunChosen(Message):
        number: int | None  # none: a new one

    def __init__(self, session: Session, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self.view = view = View(session)
        self.actions_by_key = keys.actions_by_key(keymap)
        self.key_of = cache(partial(keys.key_name, actions=self.actions_by_key))
        self.instructions = InstructionsPane(view)
        self.details = DetailsPane(view)
        self.context = ContextPane(view)
        self.files = FilesPane(view)
        self.history = HistoryPane(view)
        self.viewer = viewer.Viewer()
        self.source: Rows = self.instructions  # the pane whose selection the main view shows
        self.before_page: Rows | None = None  # where the user was when they asked for a page or a side list
        self.side: SideList | None = None
        self.rendered_markdown = True

    @property
    def pane(self) -> Rows:
        return self.focused if isinstance(self.focused, Rows) else self.instructions

    def go_to(self, pane: Rows) -> None:
        self._arrange(pane)
        self.set_focus(pane)

    def _arrange(self, pane: Rows) -> None:
        if pane is not self.viewer:
            self.source = pane
            if pane is not self.side:
                self.before_page = None
                self._close_side()
        self.set_class(pane not in (self.instructions, self.context), "viewing")
        self.set_class(self.source in (self.files, self.history), "in-store")
        self.set_class(self.source is self.files, "viewing-file")
        self.set_class(self.side is not None, "aside")
        for column in self.query("#panes > Vertical"):
            column.set_class(pane.parent is column, "current")

    def _close_side(self) -> None:
        if side := self.side:
            self.side = None
            side.display = False
            side.remove()

    def _remember_way_back(self) -> None:
        if self.pane not in (self.viewer, self.side):
            self.before_page = self.pane
        elif not self.side and self.before_page is None:
            self.before_page = self.source

    async def open_side(self, side: SideList, *, focus_viewer: bool = False) -> None:
        self._remember_way_back()
        self.set_focus(None)
        await self.viewer.show(None)
        await self.query_one("#side").remove_children()
        await self.query_one("#side").mount(side)
        self.source = self.side = side
        side.redraw()
        self.go_to(self.viewer if focus_viewer else side)
        await self.show_selection()

    def follow_selection(self) -> None:
        if self.source not in (self.instructions, self.context):
            self.run_worker(self._guarded(self._show_selection), group="viewer", exclusive=True)

    async def show_selection(self) -> None:
        """For an action that needs the viewer to have caught up."""
        self.workers.cancel_group(self, "viewer")
        await self._show_selection()

    async def _show_selection(self) -> None:
        page = None
        side = self.side
        if side:
            page = await side.page()
        elif self.source is self.files and (path := self.files.path):
            dark = self.app.current_theme.dark
            page = await viewer.file_page(self.view, path, rendered=self.rendered_markdown, dark=dark)
        elif self.source is self.history and (record := self.history.record):
            commit = record.commit
            name = self.view.session.state.history.hash_now(record)
            span = Span(record.parent, commit.hash, [""])
            page = await viewer.diff_page(self.view, f"{name[:7]} {commit.label.subject}", span)
        if page is not self.viewer.page:
            await self.viewer.show(page)
        sheet = self.viewer.sheet
        if isinstance(side, ChangesPane) and isinstance(sheet, DiffSheet) and side.files:
            if self.pane is side and sheet.file_at(self.viewer.cursor) is not side.files[side.cursor]:
                self.viewer.jump(sheet.file_starts[side.cursor], 0)
            self.follow_viewer()

    def follow_viewer(self) -> None:
        """The list of changes keeps to the file that the diff's cursor is in."""
        if isinstance(self.side, ChangesPane) and isinstance(sheet := self.viewer.sheet, DiffSheet):
            self.side.place(bisect_right(sheet.file_starts, self.viewer.cursor) - 1)

    async def show_page(self, page: viewer.Page) -> None:
        """A page that no selection drives."""
        self._remember_way_back()
        self._close_side()
        self.source = self.instructions
        self.go_to(self.viewer)
        await self.viewer.show(page)

    def say(self, text: str, *, warning: bool = False) -> None:
        self.notify(printable(text[:1000]), severity="warning" if warning else "information", markup=False)

    def _guarded(
        self, work: Callable[[], Awaitable[None] | None], then: Callable[[], None] | None = None
    ) -> Callable[[], Coroutine[None, None, Any]]:
        """A key that cannot work now says why."""

        async def guarded() -> None:
            try:
                if waiting := work():
                    await waiting
            except (Refusal, Halt) as reason:
                self.say(str(reason), warning=True)
            if then and self.is_attached:
                then()

        return guarded
