"""The main screen: it draws the run's signals, and hands keys to `actions`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.worker import Worker

from l2mac_tui.environment import bubblewrap
from l2mac_tui.journal import events as ev
from l2mac_tui.llm.protocol import Delta
from l2mac_tui.recording import signals
from l2mac_tui.reports import report
from l2mac_tui.session.session import Session
from l2mac_tui.ui import footer, keys
from l2mac_tui.ui.keyboard import come_to_rest
from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.panes.bars import Banner, KeyBar, StatusBar
from l2mac_tui.ui.panes.stream import OUTPUT
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.terminal import AWAY

_FRAME_SECONDS = 0.06
_LEAVING = ("shell", "edit_file", "edit_outside")
_LONGEST_HOLD = 1.0  # seconds that later keys wait for an action


class MainScreen(PaneScreen):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]
    AUTO_FOCUS = "#instructions"

    def __init__(self, session: Session, keymap: Mapping[str, str]) -> None:
        super().__init__(session, keymap)
        self._status = StatusBar()
        self._banner = Banner()
        self._keys = KeyBar()
        self._sandboxed = session.state.settings.sandbox
        self._stale: set[str] = set()
        self._next_frame = 0.0
        self._loading = ""  # the commit whose files were last asked for
        self._acting: tuple[str, Worker[None]] | None = None

    def compose(self) -> ComposeResult:
        yield self._status
        with Horizontal(id="panes"):
            yield Vertical(id="side")
            yield Vertical(self.instructions, self.details, id="left")
            yield Vertical(self.context, self.viewer, id="middle")
            yield Vertical(self.files, self.history, id="right")
        yield self._banner
        yield self._keys

    def on_mount(self) -> None:
        self.view.session.listen(self._on_signal)
        self._clock = self.set_interval(0.5, self._redraw_bars, pause=True)
        self.redraw()
        self.call_after_refresh(self._start_background_work)

    def _start_background_work(self) -> None:
        self.run_worker(self.view.session.watch_files(), group="watch")
        self.run_worker(self._probe_sandbox())
        self._find_projects()

    def on_unmount(self) -> None:
        self.view.session.stop_listening(self._on_signal)

    async def _probe_sandbox(self) -> None:
        self._sandboxed = self._sandboxed and not await asyncio.to_thread(bubblewrap.why_unavailable)
        self.redraw()

    def _find_projects(self) -> None:
        """For the review of the plan."""

        async def find() -> None:
            self.view.overview = await self.view.session.overview()

        if not self.view.state.registry.started:
            self.run_worker(self._guarded(find, then=self.redraw), group="overview", exclusive=True)

    def look_up_model(self) -> None:
        """After the first frame, since that loads the model's library."""
        self.call_after_refresh(self.run_worker, self._guarded(self.view.session.look_up_model))

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def _on_signal(self, signal: signals.Signal) -> None:
        """Only notes what is stale: a frame draws it, however many signals came."""
        lane, signal = signals.with_lane(signal)
        doings = self._banner.doings
        match signal:
            case Delta():
                self.context.streams[lane].add(signal)
                what = f"the model is {'thinking' if signal.kind == 'thinking' else 'writing'}"
                if (doing := doings[lane]).what != what:
                    doing.what = what
                    self._mark("all")
            case signals.Output(text):
                self.context.streams[lane].add(Delta(0, OUTPUT, text))
            case signals.Working(what):
                self.context.end_stream(lane, is_recorded=False)
                doings.pop(lane, None)
                if what:
                    doings[lane].what = what
                self._clock.resume() if doings else self._clock.pause()
            case signals.Waiting(what):
                doings[lane].waiting = what
            case signals.Retrying():
                self.context.end_stream(lane, is_recorded=False)
                doings[lane].retry = signal, time.monotonic() + signal.seconds
                self._clock.resume()
            case signals.Unsaved(paths) if not lane:
                self.view.unsaved = paths
                self._mark("viewer")
            case signals.Notice(text):
                self.say(text, warning=True)
            case ev.Replied() | ev.CallEnded() | ev.Checked():
                self.context.end_stream(lane, is_recorded=True)
            case ev.Resumed() if not lane:
                self.view.running_since = time.monotonic()
            case ev.Committed() | ev.CaughtUp():
                self._mark("viewer")
            case ev.Planned():
                self._find_projects()
            case ev.Revised() if signal.author != "reviewer":
                self.say(f"The program was revised: {signal.reason}")
            case ev.Completed() if signal.removed_tests or signal.loosened:
                self.say(f"An instruction {report.remarks(signal)}", warning=True)
            case ev.Halted():
                self.app.bell()
        if not isinstance(signal, Delta | signals.Output):
            self._mark("all")
        elif lane in (None, self.view.job):
            self._mark("stream")

    def _mark(self, what: str) -> None:
        self._stale.add(what)
        loop = asyncio.get_running_loop()
        if self._next_frame < loop.time():  # Textual's own timers skip a tick that is late, and this must not be lost
            self._next_frame = loop.call_later(_FRAME_SECONDS, self.call_later, self._frame).when()

    def _frame(self) -> None:
        stale = self._stale
        self._stale = set()
        if "all" in stale:
            self.redraw()
        elif stale and self.context.is_live:
            self.context.redraw_stream()
        if "viewer" in stale and self.source in (self.files, self.history):
            self.follow_selection()

    def _load_lane_files(self) -> None:
        head = self.view.as_selected.position.head

        async def load() -> None:
            self.view.lane_files = head, await self.view.session.history.files_at(head)
            self._mark("all")
            self._mark("viewer")

        if self._loading != head:
            self._loading = head
            self.run_worker(self._guarded(load), group="lane files")

    def redraw(self) -> None:
        if self.view.lacks_lane_files:
            self._load_lane_files()
        for pane in (self.instructions, self.details, self.context, self.files, self.history):
            pane.redraw()
        if self.side and self.side.redraw():
            self.follow_selection()
        self._redraw_bars()

    def _redraw_bars(self) -> None:
        self._status.redraw(self.view, sandboxed=self._sandboxed)
        self._banner.redraw(self.view, self.key_of, in_brief=self.side is not None)
        offers = footer.offers(self).items()
        self._keys.redraw([(name, self.key_of(name), word or keys.ALL_KEYS[name].short) for name, word in offers])

    def announce_question(self, *, is_waiting: bool) -> None:
        self._banner.has_question = is_waiting
        self._redraw_bars()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Rows) and event.widget is self.focused:
            self._arrange(event.widget)
            if not (self.side and event.widget is self.viewer):  # it may show a file that the list has led to
                self.follow_selection()
            self._redraw_bars()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self._enter(event.rows)
        elif event.rows in (self.instructions, self.context):
            self.redraw()
            return
        elif event.rows is self.source:
            self.follow_selection()
        elif event.rows is self.viewer:
            self.follow_viewer()
        self._redraw_bars()

    def _enter(self, rows: Rows) -> None:
        if rows is self.instructions:
            self.go_to(self.context)
        elif rows is self.side or (rows is self.files and self.files.path):
            self.go_to(self.viewer)
        elif rows is self.history:
            self.start("browse")
        elif rows is self.viewer and self.side:
            self.start("open_place")

    async def on_key_bar_clicked(self, event: KeyBar.Clicked) -> None:
        self.pane.action_choose() if event.action == "choose" else self.start(event.action)

    @cached_property
    def _actions(self) -> Mapping[str, Callable[[], Awaitable[None] | None]]:
        from l2mac_tui.ui import actions  # their dialogs would delay the first frame

        return actions.table(self)

    def start(self, name: str) -> None:
        self.app.clear_notifications()  # what was said of the last action would mislead beside this one
        self._frame()  # an action reads the panes, which must have caught up with the keys before it
        is_on_file = self.pane is self.files or self.side or (self.pane is self.viewer and self.viewer.file_place)
        if name in ("edit", "edit_outside") and is_on_file:
            name = "edit_file"
        self._acting = name, self.run_worker(self._guarded(self._actions[name], then=self.redraw), group="action")

    async def take_key(self, action: str) -> None:
        if action in keys.ACTIONS:
            self.start(action)
        else:
            await self.pane.run_action(action)
            if action != "choose":
                return
            await come_to_rest(self.app)
        await self.wait_for_action()

    async def wait_for_action(self) -> None:
        """Returns when the next key may be read: one typed ahead must reach the dialog that the action opens."""
        deadline = time.monotonic() + _LONGEST_HOLD
        while self._is_acting() and time.monotonic() < deadline:
            await asyncio.sleep(0.002)

    @property
    def is_leaving(self) -> bool:
        return bool(self._acting and self._acting[0] in _LEAVING and not self._acting[1].is_finished)

    def _is_acting(self) -> bool:
        if not self._acting or self.app.has_class(AWAY):
            return False
        (name, worker) = self._acting
        front = self.app.screen
        if front is not self and front.is_mounted and (front.focused is not None or front.AUTO_FOCUS == ""):
            return False
        return not (worker.is_finished or (name == "run_checks" and self.view.session.checking))
