"""The main screen. It draws the run's signals, and leaves keys to its dispatcher."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import Literal

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from l2mac_tui.environment import bubblewrap
from l2mac_tui.journal import events as ev
from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.program import task_file
from l2mac_tui.program.task_changes import Changes
from l2mac_tui.recording import signals
from l2mac_tui.reports import attention, models, report
from l2mac_tui.session.shown_run import ShownRun
from l2mac_tui.session.watched import Watched
from l2mac_tui.ui import footer, keys
from l2mac_tui.ui.dispatcher import Dispatcher
from l2mac_tui.ui.drafts import Drafts
from l2mac_tui.ui.layout import WIDE_FROM, Layout
from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.panes.bars import Banner, KeyBar, StatusBar, title_of
from l2mac_tui.ui.panes.processes import ProcessesPane
from l2mac_tui.ui.panes.stream import OUTPUT
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.terminal_news import TerminalNews

_FRAME_SECONDS = 0.06
_CLOCK_TICK_SECONDS = 0.5
_TASK_FILE_SECONDS = 1.0

_Area = Literal["all", "stream", "viewer"]


class MainScreen(PaneScreen):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE_FROM, "wide")]
    AUTO_FOCUS = "#instructions"

    def __init__(self, shown: ShownRun, keymap: Mapping[str, str], drafts: Drafts) -> None:
        super().__init__(shown, keymap, drafts)
        self.dispatcher = Dispatcher(self, after_action=self.redraw)
        self._status_bar = StatusBar()
        self._banner = Banner()
        self._key_bar = KeyBar()
        self._sizes = Layout(self)
        self._sandboxed = shown.session.state.settings.sandbox
        self._stale_areas: set[_Area] = set()
        self._next_frame_at = 0.0
        self._requested_commit = ""  # the commit whose files were last asked for
        self.terminal_news = TerminalNews(self.app)

    def compose(self) -> ComposeResult:
        yield self._status_bar
        with Horizontal(id="panes"):
            yield Vertical(id="side")
            yield Vertical(self.instructions, self.details, id="left")
            yield Vertical(self.context, self.viewer, id="middle")
            yield Vertical(self.files, self.history, id="right")
        yield self._banner
        yield self._key_bar

    def on_mount(self) -> None:
        self.view.session.listen(self._handle_signal)
        self.view.shown.on_switch = self._show_other_session
        self.view.shown.is_in_use = self.dispatcher.is_in_an_action
        self._clock = self.set_interval(_CLOCK_TICK_SECONDS, self._redraw_bars, pause=True)
        self.redraw()
        self.dispatcher.drawn_at = time.monotonic()
        self.call_after_refresh(self._start_background_work)

    def on_unmount(self) -> None:
        self.view.session.stop_listening(self._handle_signal)
        self.view.shown.on_switch = lambda _: None

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    # Background work

    def _start_background_work(self) -> None:
        self.run_worker(self.showing_refusals(self.view.session.watch), group="watch", exclusive=True)
        self.run_worker(self._probe_sandbox())
        self.run_worker(self.showing_refusals(self._watch_task_file), group="task file", exclusive=True)
        self._request_overview()

    async def _watch_task_file(self) -> None:
        """Look at the task file now and then. It may be outside the store, where the watcher does not see it."""
        seen: object = None
        while True:
            session = self.view.session
            task = await session.task_on_disk() if session.state.task_file else None
            state = session.state
            now = (task, state.task_file, state.requirements)
            if now != seen:
                seen = now
                changes = await asyncio.to_thread(task_file.changes_in, state.snapshot(), task) if task else Changes()
                if changes != self.view.task_changes:
                    self.view.task_changes = changes
                    self._mark_stale("all")
            await asyncio.sleep(_TASK_FILE_SECONDS)

    def _show_other_session(self, previous: Watched) -> None:
        """Go on showing the same run, now that this process has taken it over or handed it over."""
        previous.stop_listening(self._handle_signal)
        for lane in list(self._banner.activities):
            self._track_progress(lane, signals.Working(""))
        self.view.unsaved = ()
        self.view.session.listen(self._handle_signal)
        self._start_background_work()
        self._mark_stale("all")
        self._mark_stale("viewer")

    async def _probe_sandbox(self) -> None:
        if self._sandboxed:
            problem = await asyncio.to_thread(bubblewrap.why_unavailable)
            self._sandboxed = not problem
        self.redraw()

    def _request_overview(self) -> None:
        """Find the projects and their checks, for the user's review of the plan."""
        if not self.view.state.registry.started:
            work = self.showing_refusals(self._load_overview, then=self.redraw)
            self.run_worker(work, group="overview", exclusive=True)

    async def _load_overview(self) -> None:
        session = self.view.shown.owned
        if session:
            self.view.overview = await session.overview()

    def look_up_model(self) -> None:
        """Look up the model after the first frame, since doing so imports the model's library."""
        session = self.view.shown.owned
        if session:
            self.call_after_refresh(self.run_worker, self.showing_refusals(session.look_up_model))

    def _request_lane_files(self) -> None:
        commit = self.view.as_selected.position.head
        if commit != self._requested_commit:
            self._requested_commit = commit
            self.run_worker(self.showing_refusals(partial(self._load_lane_files, commit)), group="lane files")

    async def _load_lane_files(self, commit: str) -> None:
        files = await self.view.session.history.files_at(commit)
        self.view.lane_files = (commit, files)
        self._mark_stale("all")
        self._mark_stale("viewer")

    # The run's signals

    def _handle_signal(self, signal: signals.Signal) -> None:
        """Note what is stale, without drawing. One frame draws it later, however many signals came."""
        lane, content = signals.with_lane(signal)
        if isinstance(content, Delta | signals.Output):
            self._add_to_stream(lane, content)
        else:
            self._call_the_user_if_needed(signal)
            self._track_progress(lane, content)
            self._track_changes(lane, content)
            self._mark_stale("all")

    def _call_the_user_if_needed(self, signal: signals.Signal) -> None:
        session = self.view.session
        news = attention.reason(session.state, signal, session.lanes_at_work, is_pausing=session.pausing)
        if news:
            self.terminal_news.call_the_user(f"{session.root.name}: {news}")

    def _add_to_stream(self, lane: str | None, signal: Delta | signals.Output) -> None:
        stream = self.context.streams[lane]
        if isinstance(signal, Delta):
            stream.add(signal)
            what = "the model is thinking" if signal.kind == "thinking" else "the model is writing"
            activity = self._banner.activities[lane]
            if activity.what != what:
                activity.what = what
                self._mark_stale("all")
        else:
            stream.add(Delta(0, OUTPUT, signal.text))
        if lane in (None, self.view.job):
            self._mark_stale("stream")

    def _track_progress(self, lane: str | None, signal: signals.Signal) -> None:
        """Keep the banner, its clock and the stream up to date with what a lane is doing."""
        activities = self._banner.activities
        match signal:
            case signals.Working(what):
                self.context.end_stream(lane, is_recorded=False)
                activities.pop(lane, None)
                if what:
                    activities[lane].what = what
                if activities:
                    self._clock.resume()
                else:
                    self._clock.pause()
            case signals.Waiting(what):
                if what or lane in activities:
                    activities[lane].waiting = what
            case ev.Retrying():
                self.context.end_stream(lane, is_recorded=False)
                self._clock.resume()
            case ev.Replied() | ev.CallEnded() | ev.Checked():
                self.context.end_stream(lane, is_recorded=True)
            case ev.Resumed() if not lane:
                self.view.running_since = time.monotonic()

    def _track_changes(self, lane: str | None, signal: signals.Signal) -> None:
        """Follow changes to the files and the plan, and tell the user what they should not miss."""
        match signal:
            case signals.Unsaved(paths) if not lane:
                self.view.unsaved = paths
                self._mark_stale("viewer")
            case ev.Committed() | ev.CaughtUp():
                self._mark_stale("viewer")
            case ev.ReplanAsked(task=str()):
                self.view.task_changes = Changes()
            case ev.Planned() | ev.SetupEnded():
                self._request_overview()
            case signals.Notice(text):
                self.say(text, warning=True)
            case ev.FellBack():
                self.say(models.announcement(signal), warning=True)
            case ev.Revised() if signal.author != "reviewer":
                self.say(f"The program was revised: {signal.reason}")
            case ev.Completed() if signal.removed_tests or signal.loosened:
                self.say(f"An instruction {report.remarks(signal)}", warning=True)

    # Drawing

    def _mark_stale(self, area: _Area) -> None:
        self._stale_areas.add(area)
        # Textual's own timers skip a tick that is late, and a frame must not be lost. So this uses the event loop's.
        loop = asyncio.get_running_loop()
        if self._next_frame_at < loop.time():
            timer = loop.call_later(_FRAME_SECONDS, self.call_later, self._draw_stale_areas)
            self._next_frame_at = timer.when()

    def _draw_stale_areas(self) -> None:
        stale = self._stale_areas
        self._stale_areas = set()
        if "all" in stale:
            self.redraw()
        elif stale and self.context.is_live:
            self.context.redraw_stream()
        if "viewer" in stale and self.source in (self.files, self.history):
            self.follow_selection()

    def redraw(self) -> None:
        if self.view.lacks_lane_files:
            self._request_lane_files()
        for pane in (self.instructions, self.details, self.context, self.files, self.history):
            pane.redraw()
        if self.side and self.side.redraw():
            self.follow_selection()
        self._sizes.fit()
        self._redraw_bars()

    def _redraw_bars(self) -> None:
        self._status_bar.redraw(self.view, sandboxed=self._sandboxed)
        self.terminal_news.set_title(title_of(self.view, needs_permission=self._banner.has_question))
        hints = self._banner.redraw(self.view)
        entries = []
        for action, label in footer.offers(self, hints).items():
            key = keys.NEXT_MATCH if action == "search_on" else self.key_of(action)
            entries.append((action, key, label or keys.ALL_KEYS[action].label))
        self._key_bar.redraw(entries)

    def announce_question(self, *, is_waiting: bool) -> None:
        self._banner.has_question = is_waiting
        self._redraw_bars()

    # The focus and the cursor

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        pane = event.widget
        if not isinstance(pane, Rows) or pane is not self.focused:
            return
        self._arrange_around(pane)
        # Beside a side list, the viewer may show a file that the list has led to, and that must stay.
        keeps_its_page = self.side and pane is self.viewer
        if not keeps_its_page:
            self.follow_selection()
        self._redraw_bars()

    def on_rows_moved(self, event: Rows.Moved) -> None:
        if event.chosen:
            self._open_selected_row(event.rows)
        elif event.rows in (self.instructions, self.context):
            self.redraw()
            return
        elif event.rows is self.source:
            self.follow_selection()
        elif event.rows is self.viewer:
            self.follow_viewer()
        if event.chosen and event.rows is self.files:  # a folder has opened or closed
            self._sizes.fit()
        self._redraw_bars()

    def _open_selected_row(self, pane: Rows) -> None:
        if pane is self.instructions:
            self.go_to(self.context)
        elif isinstance(pane, ProcessesPane) and isinstance(pane.selected, str):
            self.start("allow_host")
        elif pane is self.side or (pane is self.files and self.files.path):
            self.go_to(self.viewer)
        elif pane is self.history:
            self.start("browse")
        elif pane is self.viewer and self.side:
            self.start("open_location")

    # Actions

    async def on_key_bar_clicked(self, event: KeyBar.Clicked) -> None:
        if event.action == "choose":
            self.pane.action_choose()
        else:
            self.start(event.action)

    def start(self, name: str) -> None:
        self.app.clear_notifications()  # what was said about the last action would mislead beside this one
        self._draw_stale_areas()  # an action reads the panes, which must have caught up with the keys before it
        self.dispatcher.start(name)
