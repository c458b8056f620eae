"""Arranges the panes: which one has the focus, and what the middle one shows. Actions work on this class."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from textual.message import Message
from textual.screen import Screen

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.state.commits import CommitRecord, Span
from l2mac_tui.session.shown_run import Command, ShownRun
from l2mac_tui.text import printable
from l2mac_tui.ui import keys
from l2mac_tui.ui.drafts import Drafts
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

Work = Callable[[], Awaitable[None] | None]  # a plain or an async function

_MAX_NOTIFICATION_CHARS = 1000


async def result_of(work: Work) -> None:
    result = work()
    if result:
        await result


class NeedsTheRun(Exception):
    """An action gives the run a command, and another process owns that.

    Once this one does, the action starts again, or `then` runs in its place.
    """

    def __init__(self, then: Work | None = None, command: Command | None = None) -> None:
        self.then = then
        self.command = command or Command()


class PaneScreen(Screen[None]):
    @dataclass
    class RunChosen(Message):
        number: int | None  # None asks for a new run

    def __init__(self, shown: ShownRun, keymap: Mapping[str, str], drafts: Drafts) -> None:
        super().__init__()
        self.drafts = drafts
        self.view = View(shown)
        self.actions_by_key = keys.actions_by_key(keymap)
        self.key_of = cache(partial(keys.key_name, actions=self.actions_by_key))
        self.instructions = InstructionsPane(self.view)
        self.details = DetailsPane(self.view)
        self.context = ContextPane(self.view)
        self.files = FilesPane(self.view)
        self.history = HistoryPane(self.view)
        self.viewer = viewer.Viewer()
        for pane in (self.instructions, self.context, self.files, self.history):
            pane.focus_key = self.key_of(str(pane.id))
        self.source: Rows = self.instructions  # the pane whose selection the middle column shows
        self.before_page: Rows | None = None  # where the user was when they asked for a page or a side list
        self.side: SideList | None = None
        self.rendered_markdown = True
        self.is_closing = False  # another run has been chosen, and later keys are for that
        self.is_searching = False  # n goes to the next match, and does not start the model

    def start(self, name: str) -> None:
        """Start an action in the background."""
        raise NotImplementedError

    # The focus and the layout

    @property
    def pane(self) -> Rows:
        """Return the focused pane, or the instructions if no pane has the focus."""
        if isinstance(self.focused, Rows):
            return self.focused
        return self.instructions

    def go_to(self, pane: Rows) -> None:
        self._arrange_around(pane)
        self.set_focus(pane)

    def _arrange_around(self, pane: Rows) -> None:
        """Set the classes by which app.tcss shows and hides the columns, for when this pane has the focus."""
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

    async def open_side(self, side: SideList, *, focus_viewer: bool = False) -> None:
        """Show a list, such as the checks or the changes, beside the viewer."""
        self._remember_way_back()
        self.set_focus(None)
        await self.viewer.show(None)
        column = self.query_one("#side")
        await column.remove_children()
        await column.mount(side)
        self.source = side
        self.side = side
        side.redraw()
        self.go_to(self.viewer if focus_viewer else side)
        await self.show_selection()

    def _close_side(self) -> None:
        side = self.side
        if side:
            self.side = None
            side.display = False
            side.remove()

    def end_search(self) -> None:
        self.is_searching = False
        for pane in self.query(Rows):
            pane.forget_search()

    def _remember_way_back(self) -> None:
        if self.pane not in (self.viewer, self.side):
            self.before_page = self.pane
        elif not self.side and self.before_page is None:
            self.before_page = self.source

    # The viewer

    def follow_selection(self) -> None:
        """Bring the viewer up to date in the background."""
        if self.source not in (self.instructions, self.context):
            self.run_worker(self.showing_refusals(self._update_viewer), group="viewer", exclusive=True)

    async def show_selection(self) -> None:
        """Bring the viewer up to date now, for an action that needs it to have caught up."""
        self.workers.cancel_group(self, "viewer")
        await self._update_viewer()

    async def _update_viewer(self) -> None:
        side = self.side
        page = await self._page_of_selection()
        if page is not self.viewer.page:
            await self.viewer.show(page)
        if isinstance(side, ChangesPane) and side.files:
            self._scroll_diff_to_selected_file(side)

    async def _page_of_selection(self) -> viewer.Page | None:
        if self.side:
            return await self.side.page()
        if self.source is self.files and (path := self.files.path):
            dark = self.app.current_theme.dark
            return await viewer.file_page(self.view, path, rendered=self.rendered_markdown, dark=dark)
        if self.source is self.history and (record := self.history.record):
            return await self._page_of_commit(record)
        return None

    async def _page_of_commit(self, record: CommitRecord) -> viewer.Page:
        short_hash = self.view.session.state.history.hash_now(record)[:7]
        title = f"{short_hash} {record.commit.label.subject}"
        span = Span(record.parent, record.commit.hash, [""])
        return await viewer.diff_page(self.view, title, span)

    def _scroll_diff_to_selected_file(self, changes: ChangesPane) -> None:
        diff = self.viewer.sheet
        if not isinstance(diff, DiffSheet):
            return
        if self.pane is changes and diff.file_at(self.viewer.cursor) is not changes.files[changes.cursor]:
            self.viewer.jump(diff.file_starts[changes.cursor], 0)
        self.follow_viewer()

    def follow_viewer(self) -> None:
        """In the list of changes, select the file that the diff's cursor is in."""
        if not isinstance(self.side, ChangesPane):
            return
        diff = self.viewer.sheet
        if isinstance(diff, DiffSheet):
            file_index = bisect_right(diff.file_starts, self.viewer.cursor) - 1
            self.side.move_cursor(file_index)

    async def show_page(self, page: viewer.Page) -> None:
        """Show a page that does not depend on any pane's selection."""
        self._remember_way_back()
        self._close_side()
        self.source = self.instructions
        self.go_to(self.viewer)
        await self.viewer.show(page)

    # Notifications

    def say(self, text: str, *, warning: bool = False) -> None:
        message = printable(text[:_MAX_NOTIFICATION_CHARS])
        self.notify(message, severity="warning" if warning else "information", markup=False)

    def showing_refusals(
        self, work: Work, then: Callable[[], None] | None = None
    ) -> Callable[[], Coroutine[None, None, Any]]:
        """Wrap `work` for a worker, so that a key that cannot work now says why. `then` runs afterwards."""

        async def run() -> None:
            try:
                await result_of(work)
            except (Refusal, Halt) as reason:
                self.say(str(reason), warning=True)
            if then and self.is_attached:
                then()

        return run
