"""In words: what each instruction of a parallel run is doing, or waiting for."""

from collections import defaultdict
from typing import NamedTuple

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.ui.styling import ACCENT, BAD, MUTED, PRIMARY, WARN
from l2mac_tui.ui.view import View


class Status(NamedTuple):
    sign: str
    words: str
    colour: str


_RUNS = Status("▶", "runs", PRIMARY)
_QUEUED = Status("⇣", "queued", MUTED)
_LANDS = Status("⇣", "lands", ACCENT)
_CONFLICT = Status("≠", "conflict", WARN)
_ASKS = Status("?", "asks", WARN)
_HALTED = Status("✗", "halted", BAD)
_PAUSED = Status("‖", "paused", MUTED)

# The summary lists the lanes in this order.
_WORDS_IN_SUMMARY = {
    _RUNS: "at work",
    _QUEUED: "waiting to land",
    _LANDS: "landing",
    _CONFLICT: "resolving a conflict",
    _ASKS: "has a question",
    _HALTED: "halted",
    _PAUSED: "paused",
}
_WAITS_LISTED = 3


def status_of(view: View, instruction: Instruction, index: int) -> Status | None:
    """Return what the instruction is doing or waiting for, or None if its position in the list says it all."""
    state = view.state
    if not instruction.is_open:
        return None
    if instruction.id in state.lanes:
        return _status_of_lane(view, instruction.id)
    if instruction.status == "active":
        return None
    if not state.is_parallel and instruction.after is None:
        return None

    waits_for = [other for other in state.registry.waits_of(instruction, index) if other.is_open]
    if not waits_for:
        return Status("·", "ready", MUTED)
    numbers = sorted(state.registry.number_of(other.id) or 0 for other in waits_for)
    listed = ",".join(map(str, numbers[:_WAITS_LISTED]))
    if len(numbers) > _WAITS_LISTED:
        listed += "…"
    return Status("·", f"after {listed}", MUTED)


def summary(view: View) -> str:
    """Describe all the lanes in one line, as in "#1 #2 at work; #3 landing"."""
    state = view.state
    numbers_by_status = defaultdict(list)
    for lane in state.live_lanes:
        status = _status_of_lane(view, lane.id)
        numbers_by_status[status].append(state.registry.number_of(lane.id) or 0)

    groups = []
    for status, words in _WORDS_IN_SUMMARY.items():
        if status in numbers_by_status:
            numbers = " ".join(f"#{number}" for number in sorted(numbers_by_status[status]))
            groups.append(f"{numbers} {words}")
    return "; ".join(groups)


def _status_of_lane(view: View, name: str) -> Status:
    lane = view.state.lanes[name]
    if view.past:  # the session knows only the present
        landing_queue = []
        is_at_work = view.state.running
    else:
        landing_queue = view.session.landing_queue
        is_at_work = name in view.session.lanes_at_work

    halt = lane.position.halt
    if halt and halt.kind == "question":
        return _ASKS
    if halt:
        return _HALTED
    if landing_queue and landing_queue[0] == name:
        return _LANDS
    if name in landing_queue:
        return _QUEUED
    if lane.conflicts:
        return _CONFLICT
    if is_at_work:
        return _RUNS
    return _PAUSED
