"""Finds an instruction's attempts. A rollback abandons one without losing it, so they are all in the journal."""

from collections.abc import Sequence
from dataclasses import dataclass

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.fold import abandoned_at, state_at
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.points import Point, point_at


@dataclass(frozen=True)
class Attempt:
    draft: ev.Draft  # the instruction as its last agent was given it
    model: str
    completion: ev.Completed | None
    checked: ev.Checked | None
    usage: Usage
    span: Span
    point: Point  # where the run last stood with this attempt, and with the work that followed it
    is_current: bool  # the run stands at this attempt now
    replies: frozenset[int]  # the indexes of the events that paid for the model's replies


def attempts_at(events: Sequence[ev.Event], instruction: str) -> list[Attempt]:
    """Return the instruction's attempts, oldest first.

    An attempt that is only the start of another is left out, unless the run stands there now.
    """
    by_replies: dict[frozenset[int], Attempt] = {}
    for seq in _possible_ends(events):
        attempt = _attempt_as_of(events, seq, instruction)
        if attempt:
            by_replies[attempt.replies] = attempt

    attempts = []
    for attempt in by_replies.values():
        is_start_of_another = any(attempt.replies < replies for replies in by_replies)
        if attempt.is_current or not is_start_of_another:
            attempts.append(attempt)
    return sorted(attempts, key=lambda attempt: max(attempt.replies, default=len(events)))


def _possible_ends(events: Sequence[ev.Event]) -> list[int]:
    """Return the moments where an attempt can end: just before each full rollback, and now."""
    ends = []
    for index, event in enumerate(events):
        if isinstance(event, ev.RollbackBegan) and event.to is not None:
            ends.append(index)
    ends.append(len(events))
    return ends


def _attempt_as_of(events: Sequence[ev.Event], seq: int, instruction: str) -> Attempt | None:
    """Return the attempt that the run had just after event `seq`, if an agent had been given the instruction."""
    run_state = state_at(events, seq)
    state = run_state.in_lane(instruction)
    item = state.registry.by_id.get(instruction)
    if not item or not item.given:
        return None

    if item.status == "done":
        completion = item.completion
        checked = item.checked
    else:
        completion = None
        checked = _checks_since_start(events[:seq], state, item)
    spent = _spending_on(events, seq, instruction)
    return Attempt(
        draft=item.given,
        model=state.agents[instruction][-1].model.label,
        completion=completion,
        checked=checked,
        usage=sum(spent.values(), Usage()),
        span=_span_of(state, item),
        point=Point(run_state.position.head, seq, "that attempt", run_state.history.base, lanes={}),
        is_current=seq == len(events),
        replies=frozenset(spent),
    )


def _checks_since_start(events: Sequence[ev.Event], state: State, item: Instruction) -> ev.Checked | None:
    """Return the latest checks, unless they ran before the instruction started."""
    checked = state.position.checked
    since_start = events[item.starts[0] :]
    if any(ev.unwrapped(event) is checked for event in since_start):
        return checked
    return None


def _spending_on(events: Sequence[ev.Event], seq: int, instruction: str) -> dict[int, Usage]:
    """Return the usage of each of the instruction's replies that was not abandoned by then, by its event's index."""
    abandoned = abandoned_at(events, seq)
    spent = {}
    for index in range(seq):
        event = ev.unwrapped(events[index])
        if isinstance(event, ev.Spent) and event.instruction == instruction and not abandoned[index]:
            spent[index] = event.usage
    return spent


def _span_of(state: State, item: Instruction) -> Span:
    """Return the instruction's work. If it has committed nothing, that is an empty span at its start."""
    span = state.history.span_of(item.id)
    if span:
        return span
    start = point_at(state, item.starts[0], "")
    return Span(start.commit, start.commit, [], start.base, start.base)
