"""The lines around the panes: the run's status, what it is doing or needs, and the keys that work now."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Retrying
from l2mac_tui.reports import account, narration, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line, shorten
from l2mac_tui.ui.panes import lanes
from l2mac_tui.ui.styling import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    PRIMARY,
    WARN,
    Part,
    elapsed,
    plain_lines,
    row,
    styled,
    wrapped,
)
from l2mac_tui.ui.view import View

_PHASES = {"planning": PRIMARY, "running": PRIMARY, "paused": WARN, "halted": BAD, "done": GOOD}
_BANNER_ROWS = 5  # the keys may take one more
_LIMITS = (("settings", "raise the limit"), ("run", "go on"))
_FROM_A_BLIND_SUITE = (("checks", "see why"), ("shell", "shell"), ("run", "try again"), ("accept", "go on anyway"))
_WAYS_ON = {
    "question": (("message", "answer"), ("run", "go on without an answer")),
    "cost": _LIMITS,
    "tokens": _LIMITS,
    "turns": (("run", "go on"), ("message", "message"), ("accept", "accept anyway"), ("settings", "limits")),
    "checks": (("run", "try again"), ("shell", "shell")),
    "stuck": (
        ("checks", "checks"),
        ("message", "message"),
        ("edit", "edit"),
        ("accept", "accept anyway"),
        ("run", "try again"),
    ),
    "window": (("edit", "edit"), ("settings", "change the window")),
    "refusal": (("edit", "edit"), ("skip", "skip"), ("run", "try again")),
    "api": (("run", "try again"), ("settings", "change the model")),
}


class Bar(Static):
    def show(self, content: Content, *, layout: bool = False) -> None:
        if not (isinstance(self.content, Content) and self.content.is_same(content)):
            self.update(content, layout=layout)


class StatusBar(Bar):
    def redraw(self, view: View, *, sandboxed: bool) -> None:
        session = view.session
        state = view.session.state
        width = self.size.width
        phase = state.phase
        current = state.current
        word = "PAUSING" if state.running and session.pausing else phase.upper()
        word = "REVIEWING" if word == "RUNNING" and state.reviewing else word
        colour = _PHASES[phase]
        if state.done and (concerns := concerns_of(state)):
            word = f"DONE, {count(len(concerns), 'concern').upper()}"
            colour = WARN
        place = f" at #{state.registry.number_of(current.id)}" if current else ""
        if state.runs_in_lanes:
            at_work = f" in {count(len(session.lanes_at_work), 'lane')}" if session.lanes_at_work else ""
            place = at_work if state.running else report.where_halted(state)
        since = view.running_since if state.running else None
        is_wide = width >= 120
        left = styled(
            (f" {word}{place} ", f"bold reverse {colour}"),
            (f" {elapsed(time.monotonic() - since)}" if since else "", MUTED),
            (f" {one_line(session.root.name, 30)}", "bold"),
            (f" run {session.stored.number}" if session.stored.number > 1 or not session.is_latest else "", MUTED),
            (f"  {state.start.branch}" if is_wide else "", MUTED),
        )
        parts: list[Part] = [
            ("no sandbox  " if not sandboxed and not state.start.demo else "", WARN),
            ("installs allowed  " if state.settings.allow_network and is_wide else "", WARN),
            (one_line(narration.model_label(state), 40) + "  ", f"bold {ACCENT}" if state.start.demo else MUTED),
            narration.spending(state),
            (f"  cache {state.spending.total.cache_share:.0%}" if is_wide and not state.start.demo else "", MUTED),
        ]
        self.show(row(left, styled(*parts).truncate(max(width - 16, 1), ellipsis=True), width))


@dataclass
class Doing:
    """What the work tree's agent, or a lane's, is waiting for."""

    what: str = ""
    since: float = field(default_factory=time.monotonic)
    waiting: str = ""
    retry: tuple[Retrying, float] | None = None  # and when the wait ends


class Banner(Bar):
    """Always says what is happening and, if the user is needed, what they can do."""

    has_question = False  # that waits for the user to stop typing

    def __init__(self) -> None:
        super().__init__()
        self.doings: defaultdict[str | None, Doing] = defaultdict(Doing)  # by lane

    def redraw(self, view: View, key_of: Callable[[str], str], *, in_brief: bool) -> None:
        """`in_brief` gives old news one row, to leave room for what the user is reading."""
        (text, colour, ways) = self._say(view)
        width = max(self.size.width, 40)
        if in_brief and view.session.state.done and not view.past:
            text = one_line(text, width)
            ways = ()
        lines = wrapped(plain_lines(shorten(text, (width - 10) * _BANNER_ROWS), colour), width)[:_BANNER_ROWS]
        keys = styled("  ").join(styled((key_of(action), f"bold {PRIMARY}"), f" {does}") for action, does in ways)
        if lines[-1].cell_length + 2 + keys.cell_length <= width:
            lines[-1] = styled(lines[-1], "  ", keys)
        elif ways:
            lines.append(keys)
        self.show(Content("\n").join(lines), layout=len(lines) > 1 or self.size.height > 1)

    def _say(self, view: View) -> tuple[str, str, tuple[tuple[str, str], ...]]:
        state = view.session.state
        if view.past:
            return (
                f"◷ Browsing {view.past.point.name}. Nothing has changed.",
                ACCENT,
                (("rollback", "roll back to it"), ("back", "return")),
            )
        if self.has_question:
            return "? A permission is needed. The question opens when you stop typing.", WARN, ()
        if state.running and (asking := state.lane_asking(view.job)) and (halt := state.lanes[asking].position.halt):
            question = f"? The agent at #{state.registry.number_of(asking)} asks: {one_line(halt.reason, 1400)}"
            return question, WARN, (("message", "answer"),)
        if retry := next((doing.retry for doing in self.doings.values() if doing.retry), None):
            signal, until = retry
            wait = max(math.ceil(until - time.monotonic()), 0)
            return f"! {signal.reason} Try {signal.attempt + 1} in {wait} s.", WARN, (("interrupt", "cancel"),)
        if waiting := next((doing.waiting for doing in self.doings.values() if doing.waiting), None):
            return f"! {waiting.capitalize()}.", WARN, (("interrupt", "stop"),)
        if state.running or any(doing.what for doing in self.doings.values()):
            return self._at_work(view), MUTED, ()
        if state.done:
            return _done(state)
        if state.position.halt and state.position.halt_is_lifted:
            return "Paused. The setting is changed.", MUTED, (("run", "go on"),)
        if state.position.halt and state.position.halt.kind == "checks" and state.waits_on_blind_suite:
            return f"✗ {one_line(state.position.halt.reason, 1400)}", BAD, _FROM_A_BLIND_SUITE
        if halt := state.position.halt:
            opening = f"? The agent{report.where_halted(state)} asks: " if halt.kind == "question" else "✗ "
            colour = WARN if halt.kind == "question" else BAD
            return opening + one_line(halt.reason, 1400), colour, _WAYS_ON.get(halt.kind, (("run", "try again"),))
        if state.faults_are_new:
            faults = count(sum(i.is_open and state.review.fixes(i.id) for i in state.registry.instructions), "fault")
            return (
                f"! {faults} from the reviewer, each now an instruction.",
                WARN,
                (("edit", "edit"), ("delete", "drop"), ("run", "mend")),
            )
        if state.program_has_ended and not state.position.agent:
            return "Paused. The review is next.", MUTED, (("run", "go on"), ("review", "end the review"))
        if state.live_lanes and not state.planning:
            unlanded = count(len(state.live_lanes), "instruction")
            return (
                f"Paused, with {unlanded} under way. Everything is saved.",
                MUTED,
                (("step", "step the selected one"),),
            )
        if (checked := state.position.checked) and checked.blocks and not checked.baseline:
            failing = "; ".join(narration.verdict(result) for result in checked.results if result.blocks)
            if since := state.position.unchecked:
                text = f"! Paused. The checks failed, and have not run since {brief_list(since, 2)} changed."
                return text, WARN, (("checks", "see why"), ("run_checks", "run them"))
            return f"✗ Paused. {one_line(failing, 300)}.", BAD, (("checks", "see why"),)
        if state.plan_is_new:
            cautions = " ".join(narration.cautions(state))
            return (
                f"Review the program. {cautions}".strip(),
                WARN if cautions else "",
                (("edit", "edit"), ("replan", "plan again"), ("step", "one turn"), ("run", "run it")),
            )
        if state.planning and not state.position.agent:
            return "Paused. The planner is next.", MUTED, (("run", "plan"),)
        if state.position.agent is None and (
            last := next((i for i in reversed(state.registry.instructions) if i.status == "done"), None)
        ):
            checks = f" ({narration.verdicts(last.checked)})" if last.checked else ""
            number = state.current and state.registry.number_of(state.current.id)
            going_on = (("run", "go on" if state.is_parallel else f"go on with #{number}"),) if number else ()
            return one_line(f"Paused. ✓ {last.title} is done{checks}", 300), MUTED, going_on
        if state.edited_under_agent:
            return "Paused. The edited instruction starts again in a new agent at the next turn.", MUTED, ()
        return "Paused. Everything is saved.", MUTED, ()

    def _at_work(self, view: View) -> str:
        doing = self.doings.get(view.job) or self.doings.get(None)
        since = doing.since if doing else view.running_since or time.monotonic()
        own = f"{(doing and doing.what) or 'working'} ({elapsed(time.monotonic() - since)})"
        own += f"; {count(len(view.queued), 'message')} queued" if view.queued else ""
        if not view.state.live_lanes or None in self.doings:
            return f"… {own}"
        selected = f". #{view.state.registry.number_of(view.job)}: {own}" if doing else ""
        return one_line(f"… {lanes.summary(view)}{selected}", max(self.size.width, 40))


def _done(state: State) -> tuple[str, str, tuple[tuple[str, str], ...]]:
    """The offer of a review stands until one has seen the files as they are."""
    rows = requirement_status.statuses(state)
    is_reviewed = any(row.judgement and not row.is_stale for row in rows)
    offer = (
        "mend the faults" if is_reviewed and state.review.unfixed else "" if is_reviewed else "have an agent review it"
    )
    ways = (*([("review", offer)] if offer else []), ("replan", "follow-up"))
    if concerns := account.concern_lines(state):  # the summary is left to Insights, since rows are few
        return "\n".join([f"! {narration.ending(state)}", *concerns]), WARN, (("insights", "read it all"), *ways)
    if state.position.changed_since_checks or any(row.is_in_doubt for row in rows):
        return f"! {narration.outcome(state)}", WARN, (("insights", "insights"), *ways)
    return f"✓ {narration.outcome(state)}", GOOD, (("insights", "insights"), *ways)


class KeyBar(Bar):
    class Clicked(Message):
        def __init__(self, action: str) -> None:
            super().__init__()
            self.action = action

    _ends: tuple[tuple[int, str], ...] = ()

    def redraw(self, hints: list[tuple[str, str, str]]) -> None:
        """Each hint is an action, its key and a word or two. The last one always fits."""
        pieces = [(action, styled((key, f"bold {PRIMARY}"), (f" {does}  ", MUTED))) for action, key, does in hints]
        while len(pieces) > 1 and sum(piece.cell_length for _, piece in pieces) > self.size.width + 2:
            del pieces[-2]
        content = Content()
        self._ends = ()
        for action, piece in pieces:
            content += piece
            self._ends += ((content.cell_length, action),)
        self.show(content.rstrip())

    def on_click(self, event: events.Click) -> None:
        if action := next((action for end, action in self._ends if event.x - self.gutter.left < end), None):
            self.post_message(self.Clicked(action))
