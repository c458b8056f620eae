"""The panes side by side: which has the focus, and what the middle one shows. Actions work on this."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from textual.message import Message
from textual.screen import Screen

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.history import Span
from l2mac_tui.session.session import Session
from l2mac_tui.text import printable
from l2mac_tui.ui import keys
from l2mac_tui.ui.panes import viewer
from l2mac_tui.ui.panes.context import ContextPane
from l2mac_tui.ui.panes.files import FilesPane
from l2mac_tui.ui.panes.history import HistoryPane
from l2mac_tui.ui.panes.instructions import DetailsPane, InstructionsPane
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.view import View


class PaneScreen(Screen[None]):
    @dataclass
    class RunChosen(Message):
        number: int | None  # none: a new one

    def __init__(self, session: Session, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self.view = view = View(session)
        self.key_of = partial(keys.key_name, keymap=keymap)
        self.instructions, self.details, self.context = InstructionsPane(view), DetailsPane(view), ContextPane(view)
        self.files, self.history, self.viewer = FilesPane(view), HistoryPane(view), viewer.Viewer()
        self.source: Rows = self.instructions  # the pane whose selection the main view shows
        self.before_page: Rows | None = None  # where the user was when they asked for a diff or a request
        self.rendered_markdown = True

    @property
    def pane(self) -> Rows:
        return self.focused if isinstance(self.focused, Rows) else self.instructions

    def go_to(self, pane: Rows) -> None:
        self._arrange(pane)
        self.set_focus(pane)

    def _arrange(self, pane: Rows) -> None:
        if pane is not self.viewer:
            self.source, self.before_page = pane, None
        self.set_class(pane in (self.viewer, self.files, self.history), "viewing")
        self.set_class(self.source in (self.files, self.history), "in-store")
        self.set_class(self.source is self.files, "viewing-file")
        for column in self.query("#panes > Vertical"):
            column.set_class(pane.parent is column, "current")

    def follow_selection(self) -> None:
        if self.source in (self.files, self.history):
            self.run_worker(self._guarded(self._show_selection), group="viewer", exclusive=True)

    async def _show_selection(self) -> None:
        page = None
        if self.source is self.files and (path := self.files.path):
            page = await viewer.file_page(
                self.view, path, rendered=self.rendered_markdown, dark=self.app.current_theme.dark
            )
        elif self.source is self.history and (record := self.history.record):
            commit, name = record.commit, self.view.session.state.history.hash_now(record)
            page = await viewer.diff_page(
                self.view, f"{name[:7]} {commit.label.subject}", Span(record.parent, commit.hash, [""])
            )
        await self.viewer.show(page)

    async def show_page(self, page: viewer.Page) -> None:
        """A page that no selection drives."""
        self.source = self.instructions
        self.before_page = self.before_page if self.pane is self.viewer else self.pane
        self.go_to(self.viewer)
        await self.viewer.show(page)

    def say(self, text: str, *, warning: bool = False) -> None:
        self.notify(printable(text[:1000]), severity="warning" if warning else "information", markup=False)

    def _guarded(
        self, work: Callable[[], Awaitable[None] | None], then: Callable[[], None] | None = None
    ) -> Callable[[], Awaitable[None]]:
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
