"""In words: what each instruction of a parallel run is doing, or waiting for."""

from collections import defaultdict

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.ui.styling import ACCENT, BAD, MUTED, PRIMARY, WARN
from l2mac_tui.ui.view import View

# For each word, its sign and its colour.
_LOOKS = {
    "runs": ("▶", PRIMARY),
    "queued": ("⇣", MUTED),
    "lands": ("⇣", ACCENT),
    "conflict": ("≠", WARN),
    "asks": ("?", WARN),
    "halted": ("✗", BAD),
    "paused": ("‖", MUTED),
}
_AS_A_GROUP = {
    "runs": "at work",
    "queued": "waiting to land",
    "lands": "landing",
    "conflict": "resolving a conflict",
    "asks": "has a question",
}


def word_for(view: View, name: str) -> str:
    """Of an instruction that has a lane."""
    lane = view.state.lanes[name]
    queue = [] if view.past else view.session.landing_queue
    if halt := lane.position.halt:
        return "asks" if halt.kind == "question" else "halted"
    if name in queue:
        return "lands" if name == queue[0] else "queued"
    if lane.conflicts:
        return "conflict"
    return "runs" if (view.state.running if view.past else name in view.session.lanes_at_work) else "paused"


def standing(view: View, item: Instruction, index: int) -> tuple[str, str, str] | None:
    """Its sign, a word or two, and their colour. None where the list's order says it all."""
    state = view.state
    if not item.is_open:
        return None
    if item.id in state.lanes:
        sign, colour = _LOOKS[word := word_for(view, item.id)]
        return sign, word, colour
    if item.status == "active" or not (state.is_parallel or item.after is not None):
        return None
    numbers = [
        state.registry.number_of(other.id) or 0 for other in state.registry.waits_of(item, index) if other.is_open
    ]
    shown = ",".join(map(str, sorted(numbers)[:3])) + ("…" if len(numbers) > 3 else "")
    return "·", f"after {shown}" if numbers else "ready", MUTED


def summary(view: View) -> str:
    """Of all lanes, for one line."""
    state = view.state
    groups = defaultdict(list)
    for lane in state.live_lanes:
        groups[word_for(view, lane.id)].append(state.registry.number_of(lane.id) or 0)
    named = ((" ".join(f"#{n}" for n in sorted(groups[word])), word) for word in _LOOKS if word in groups)
    return "; ".join(f"{numbers} {_AS_A_GROUP.get(word, word)}" for numbers, word in named)
