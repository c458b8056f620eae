"""The lines around the panes: the run's status, what it is doing or needs, and the keys that work now."""

import time
from collections import defaultdict

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import narration, report
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.session.follower import Follower
from l2mac_tui.session.watched import Watched
from l2mac_tui.text import count, one_line, shorten
from l2mac_tui.ui.panes import banner_text
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, Part, elapsed, plain_lines, row, styled
from l2mac_tui.ui.view import View
from l2mac_tui.ui.wrapping import wrapped

_PHASE_COLOURS = {"planning": PRIMARY, "running": PRIMARY, "paused": WARN, "halted": BAD, "done": GOOD}
_WIDE_FROM = 120  # columns
_ROOM_FOR_PHASE = 16  # columns that the right half of the status bar leaves free
_LONGEST_FOLDER_NAME = 30
_LONGEST_MODEL_NAME = 40
_PORTS_SHOWN = 3

_BANNER_ROWS = 6
_NARROWEST_BANNER = 40
_LOST_TO_WRAPPING = 10  # columns a row, as an estimate
_GAP = "  "
_LASTING_HINTS = 2  # help and quit


class Bar(Static):
    def show(self, content: Content, *, layout: bool = False) -> None:
        is_unchanged = isinstance(self.content, Content) and self.content.is_same(content)
        if not is_unchanged:
            self.update(content, layout=layout)


class StatusBar(Bar):
    def redraw(self, view: View, *, sandboxed: bool) -> None:
        width = self.size.width
        is_wide = width >= _WIDE_FROM
        left = _run_status(view, is_wide=is_wide)
        right = _model_status(view.session.state, is_wide=is_wide, sandboxed=sandboxed)
        right = right.truncate(max(width - _ROOM_FOR_PHASE, 1), ellipsis=True)
        self.show(row(left, right, width))


def title_of(view: View, *, needs_permission: bool) -> str:
    """Return the terminal's title. A tab shows only its start, so the phase comes first."""
    session = view.session
    state = session.state
    phase, _colour = _phase(view)
    is_asking = state.position.awaits_answer or state.lane_asking()
    if needs_permission or is_asking:
        phase = "QUESTION"
    return f"{phase.capitalize()}{_where(session)} · {session.root.name} · l2mac-tui"


def _run_status(view: View, *, is_wide: bool) -> Content:
    """Draw the left half of the status bar: the phase, the time, and which run this is."""
    session = view.session
    state = session.state
    phase, colour = _phase(view)
    parts: list[Part] = [(f" {phase}{_where(session)} ", f"bold reverse {colour}")]
    if state.running and view.running_since:
        parts.append((f" {elapsed(time.monotonic() - view.running_since)}", MUTED))
    parts.append((f" {one_line(session.root.name, _LONGEST_FOLDER_NAME)}", "bold"))
    if session.stored.number > 1 or not session.is_latest:
        parts.append((f" run {session.stored.number}", MUTED))
    if isinstance(session, Follower) and session.owners_pid:
        parts.append((f"  following process {session.owners_pid}", ACCENT))
    ports = _ports_of_agents(session)
    if ports:
        parts.append((f"  {ports}", ACCENT))
    if is_wide:
        parts.append((f"  {state.start.branch}", MUTED))
    return styled(*parts)


def _ports_of_agents(session: Watched) -> str:
    """Say what agents have running, such as ":5432 :8000 +1"."""
    alive = [each.lasting for each in session.processes if each.job and not each.lasting.has_ended]
    ports = dict.fromkeys(lasting.ports[0] for lasting in alive if lasting.ports)
    words = [f":{port}" for port in list(ports)[:_PORTS_SHOWN]]
    if len(alive) > len(words):
        words.append(f"+{len(alive) - len(words)}")
    return " ".join(words)


def _phase(view: View) -> tuple[str, str]:
    """Return the words for the run's phase, and their colour."""
    session = view.session
    state = session.state
    if state.done and (concerns := concerns_of(state)):
        return f"DONE, {count(len(concerns), 'concern').upper()}", WARN
    colour = _PHASE_COLOURS[state.phase]
    if state.running and session.pausing and not view.shown.is_leaving:
        return "PAUSING", colour
    if state.wait_at(time.time()):
        return "WAITING", WARN
    if state.phase == "running" and state.setting_up:
        return "SETTING UP", colour
    if state.phase == "running" and state.reviewing:
        return "REVIEWING", colour
    return state.phase.upper(), colour


def _where(session: Watched) -> str:
    """Return the words that follow the phase, such as " at #2" or " in 3 lanes"."""
    state = session.state
    if state.runs_in_lanes:
        if not state.running:
            return report.where_halted(state)
        if session.lanes_at_work:
            return f" in {count(len(session.lanes_at_work), 'lane')}"
        return ""
    current = state.current
    if current:
        return f" at #{state.registry.number_of(current.id)}"
    return ""


def _model_status(state: State, *, is_wide: bool, sandboxed: bool) -> Content:
    """Draw the right half of the status bar: warnings, the model, and what has been spent."""
    is_demo = state.start.demo
    parts: list[Part] = []
    if not sandboxed and not state.runs_only_shipped_code:
        parts.append(("no sandbox  ", WARN))
    if state.settings.allow_network and is_wide:
        parts.append(("installs allowed  ", WARN))

    model = one_line(narration.model_label(state), _LONGEST_MODEL_NAME)
    model_style = f"bold {ACCENT}" if is_demo else MUTED
    parts.append((f"{model}  ", model_style))
    parts.append(narration.spending(state))
    if is_wide and not is_demo:
        parts.append((f"  cache {state.spending.total.cache_share:.0%}", MUTED))
    return styled(*parts)


class Banner(Bar):
    """The banner always says what is happening, or why the user is needed."""

    has_question = False  # a request for permission is waiting for the user to stop typing

    def __init__(self) -> None:
        super().__init__()
        self.activities: defaultdict[str | None, banner_text.Activity] = defaultdict(banner_text.Activity)  # by lane

    def redraw(self, view: View) -> list[banner_text.Hint]:
        """Return the keys that go with what it says, for the bottom line."""
        width = max(self.size.width, _NARROWEST_BANNER)
        text, colour, hints = banner_text.describe(view, self.activities, width, needs_permission=self.has_question)
        text = shorten(text, (width - _LOST_TO_WRAPPING) * _BANNER_ROWS)
        lines = wrapped(plain_lines(text, colour), width)[:_BANNER_ROWS]
        height_may_change = len(lines) > 1 or self.size.height > 1
        self.show(Content("\n").join(lines), layout=height_may_change)
        return [*hints, *banner_text.host_hints(view), *banner_text.task_hints(view)]


class KeyBar(Bar):
    class Clicked(Message):
        def __init__(self, action: str) -> None:
            super().__init__()
            self.action = action

    def __init__(self) -> None:
        super().__init__()
        self._hint_ends: list[tuple[int, str]] = []  # the column at which each hint ends, and its action

    def redraw(self, hints: list[tuple[str, str, str]]) -> None:
        """Each hint is an action, its key and a word or two. The last two stay even if others do not fit."""
        pieces = []
        for action, key, words in hints:
            piece = styled((key, f"bold {PRIMARY}"), (f" {words}{_GAP}", MUTED))
            pieces.append((action, piece))

        room = self.size.width + len(_GAP)  # the gap after the last hint is not drawn
        while len(pieces) > _LASTING_HINTS and sum(piece.cell_length for _, piece in pieces) > room:
            del pieces[-_LASTING_HINTS - 1]

        content = Content()
        self._hint_ends = []
        for action, piece in pieces:
            content += piece
            self._hint_ends.append((content.cell_length, action))
        self.show(content.rstrip())

    def on_click(self, event: events.Click) -> None:
        column = event.x - self.gutter.left
        for end, action in self._hint_ends:
            if column < end:
                self.post_message(self.Clicked(action))
                return
