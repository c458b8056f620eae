"""Tells when a run has ended or needs the user, and says so in one line."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Signal, with_lane
from l2mac_tui.reports import narration
from l2mac_tui.text import one_line


def reason(state: State, signal: Signal, lanes_at_work: list[str], *, is_pausing: bool) -> str | None:
    """Return what to tell a user who is away, or None if this signal is no reason to."""
    lane, event = with_lane(signal)
    if lane and lanes_at_work == [lane]:  # if it halts, so does the run in a moment
        return None
    if isinstance(event, ev.Halted):
        return of_halt(event)
    if not isinstance(event, ev.Paused):
        return None
    if state.done:
        return narration.ending(state)
    if is_pausing:
        return None
    if state.faults_are_new:
        return "The reviewer has found faults."
    if state.plan_is_new:
        return "The plan is ready."
    if state.current and state.is_at_breakpoint:
        return f"Stopped at the breakpoint on {one_line(state.current.title)}."
    return None


def of_halt(halt: ev.Halted) -> str:
    heading = "The agent asks" if halt.kind == "question" else "Halted"
    return f"{heading}: {one_line(halt.reason)}"
