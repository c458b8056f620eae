"""The main screen: it draws the run's signals, and hands keys to `actions`."""

import asyncio
import time
from collections.abc import Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from l2mac_tui.evaluator.processes import sandbox
from l2mac_tui.journal import events as ev
from l2mac_tui.llm.protocol import Delta
from l2mac_tui.runtime import signals
from l2mac_tui.session.session import Session
from l2mac_tui.text import count
from l2mac_tui.ui import actions, keys
from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.panes.bars import Banner, KeyBar, StatusBar
from l2mac_tui.ui.panes.blocks import Stream
from l2mac_tui.ui.rows import Rows

_FRAME_SECONDS = 0.06
_WHEN_DONE = ("review", "replan", "add", "diff", "rollback", "finish", "quit")
_PANE_KEYS = {
    "instructions": ("edit", "breakpoint", "rollback", "message"),
    "context": ("choose", "raw", "search", "copy"),
    "files": ("choose", "preview", "rollback", "search"),
    "history": ("choose", "rollback", "whole_history", "diff"),
    "viewer": ("back", "search", "copy", "blame"),
}


class MainScreen(PaneScreen):
    BINDINGS = [*keys.bindings(tuple(keys.ACTIONS.values()), "do('{}')")]
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]
    AUTO_FOCUS = "#instructions"

    def __init__(self, session: Session, keymap: Mapping[str, str]) -> None:
        super().__init__(session, keymap)
        self._status, self._banner, self._keys = StatusBar(), Banner(), KeyBar()
        self._actions = actions.table(self)
        self._sandboxed = session.state.settings.sandbox
        self._stale: set[str] = set()
        self._next_frame = 0.0

    def compose(self) -> ComposeResult:
        yield self._status
        with Horizontal(id="panes"):
            yield Vertical(self.instructions, self.details, id="left")
            yield Vertical(self.context, self.viewer, id="middle")
            yield Vertical(self.files, self.history, id="right")
        yield self._banner
        yield self._keys

    def on_mount(self) -> None:
        self.view.session.listen(self._on_signal)
        self._countdown = self.set_interval(0.25, self._redraw_bars, pause=True)
        self.run_worker(self.view.session.watch_files(), group="watch")
        self.run_worker(self._probe_sandbox())
        self._find_projects()
        self.redraw()

    def on_unmount(self) -> None:
        self.view.session.stop_listening(self._on_signal)

    async def _probe_sandbox(self) -> None:
        self._sandboxed = self._sandboxed and not await asyncio.to_thread(sandbox.why_unavailable)
        self.redraw()

    def _find_projects(self) -> None:
        """For the review of the plan."""

        async def find() -> None:
            self.view.overview = await self.view.session.overview()

        if not self.view.state.registry.started:
            self.run_worker(self._guarded(find, then=self.redraw), group="overview", exclusive=True)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def _on_signal(self, signal: signals.Signal) -> None:
        """Only notes what is stale: a frame draws it, however many signals came."""
        match signal:
            case Delta():
                self.context.stream.add(signal)
            case signals.Output(text):
                self.context.stream.add(Delta(0, "output", text))
            case signals.Working(what):
                self.context.stream, self._banner.working, self._banner.retry = Stream(), what, None
                self._banner.waiting = ""
                self._countdown.pause()
            case signals.Waiting(what):
                self._banner.waiting = what
            case signals.Retrying():
                self.context.stream, self._banner.retry = Stream(), (signal, time.monotonic() + signal.seconds)
                self._countdown.resume()
            case signals.Unsaved(paths):
                self.view.unsaved = paths
                self._mark("viewer")
            case signals.Notice(text):
                self.say(text, warning=True)
            case ev.Replied() | ev.CallEnded() | ev.Checked():
                self.context.stream = Stream()
            case ev.Committed():
                self._mark("viewer")
            case ev.Planned():
                self._find_projects()
            case ev.Revised() if signal.author != "reviewer":
                self.say(f"The program was revised: {signal.reason}")
            case ev.Completed(removed_tests=(_, *_)):
                removed = count(len(signal.removed_tests), "test")
                self.say(
                    f"Removed {removed} that passed before: {signal.removed_tests_reason}",
                    warning=True,
                )
            case ev.Halted():
                self.app.bell()
        self._mark("stream" if isinstance(signal, Delta | signals.Output) else "all")

    def _mark(self, what: str) -> None:
        self._stale.add(what)
        loop = asyncio.get_running_loop()
        if self._next_frame < loop.time():  # Textual's own timers skip a tick that is late, and this must not be lost
            self._next_frame = loop.call_later(_FRAME_SECONDS, self.call_later, self._frame).when()

    def _frame(self) -> None:
        stale, self._stale = self._stale, set()
        if "all" in stale:
            self.redraw()
        elif stale and self.context.is_live:
            self.context.redraw_stream()
        if "viewer" in stale and self.source in (self.files, self.history):
            self.follow_selection()

    def redraw(self) -> None:
        for pane in (self.instructions, self.details, self.context, self.files, self.history):
            pane.redraw()
        self._redraw_bars()

    def _redraw_bars(self) -> None:
        state = self.view.session.state
        self._status.redraw(self.view, sandboxed=self._sandboxed)
        self._banner.redraw(self.view, self.key_of)
        control = ("run", "interrupt") if state.running else ("insights",) if state.done else ("run", "step", "next")
        own = _WHEN_DONE if state.done and self.pane is self.instructions else _PANE_KEYS[self.pane.id or ""]
        names = [*control, *own, "help"]
        if self.has_class("narrow") and not self.has_class("in-store") and self.pane is not self.viewer:
            names[len(control) + 1 : len(control) + 1] = ["files", "history"]  # they are out of sight
        if state.history.commits and state.history.commits[-1].commit.label.origin == "rollback":
            names.insert(len(control), "undo")
        words = {
            "run": "pause" if state.running else "run",
            "choose": "browse" if self.pane is self.history else "open",
        }
        self._keys.redraw([(name, self.key_of(name), words.get(name, keys.ALL_KEYS[name].short)) for name in names])

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Rows) and event.widget is self.focused:
            self._arrange(event.widget)
            self.follow_selection()
            self._redraw_bars()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.rows is self.instructions:
            self._stale.add("all")
            self.call_after_refresh(self._frame)  # the cursor is painted first, and a held key skips the panes between
        if event.chosen and event.rows is self.instructions:
            self.go_to(self.context)
        elif event.chosen and event.rows is self.files and self.files.path:
            self.go_to(self.viewer)
        elif event.chosen and event.rows is self.history:
            self.action_do("browse")
        elif event.rows is self.source:
            self.follow_selection()

    async def on_key_bar_clicked(self, event: KeyBar.Clicked) -> None:
        self.pane.action_choose() if event.action == "choose" else self.action_do(event.action)

    def action_do(self, name: str) -> None:
        self.app.clear_notifications()  # what was said of the last action would mislead beside this one
        self._frame()  # an action reads the panes, which must have caught up with the keys before it
        self.run_worker(self._guarded(self._actions[name], then=self.redraw), group="action")
