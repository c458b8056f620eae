"""An instruction's attempts. A rollback abandons one without losing it, so they are all in the journal."""

from collections.abc import Sequence
from dataclasses import dataclass

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.fold import abandoned_at, state_at
from l2mac_tui.session.points import Point, point_at


@dataclass(frozen=True)
class Attempt:
    draft: ev.Draft  # as its last agent was given it
    model: str
    completion: ev.Completed | None
    checked: ev.Checked | None
    usage: Usage
    span: Span
    point: Point  # where the run last stood with this attempt, and with the work that followed it
    is_present: bool
    replies: frozenset[int]  # their events


def _as_of(events: Sequence[ev.Event], seq: int, instruction: str) -> Attempt | None:
    whole = state_at(events, seq)
    state = whole.in_lane(instruction)
    plain = [ev.unwrapped(event) for event in events[:seq]]
    if not ((item := state.registry.by_id.get(instruction)) and item.given):
        return None
    left = abandoned_at(events, seq)
    spent = {
        index: event.usage
        for index, event in enumerate(plain)
        if isinstance(event, ev.Spent) and event.instruction == instruction and not left[index]
    }
    history = state.history
    start = point_at(state, item.starts[0], "")
    return Attempt(
        draft=item.given,
        model=state.agents[instruction][-1].model.label,
        completion=item.completion if item.status == "done" else None,
        checked=item.checked
        if item.status == "done"
        else _last_checks(plain[item.starts[0] :], state.position.checked),
        usage=sum(spent.values(), Usage()),
        span=history.span_of(instruction) or Span(start.commit, start.commit, [], start.base, start.base),
        point=Point(whole.position.head, seq, "that attempt", whole.history.base, lanes={}),
        is_present=seq == len(events),
        replies=frozenset(spent),
    )


def _last_checks(since_start: Sequence[ev.Event], checked: ev.Checked | None) -> ev.Checked | None:
    return checked if any(event is checked for event in since_start) else None


def attempts_at(events: Sequence[ev.Event], instruction: str) -> list[Attempt]:
    """Oldest first. One that is only the start of another is none of its own, unless the run stands there."""
    ends = [index for index, event in enumerate(events) if isinstance(event, ev.RollbackBegan) and event.to is not None]
    found = {each.replies: each for seq in (*ends, len(events)) if (each := _as_of(events, seq, instruction))}
    own = [each for each in found.values() if each.is_present or not any(each.replies < other for other in found)]
    return sorted(own, key=lambda each: max(each.replies, default=len(events)))
