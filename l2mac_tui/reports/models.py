"""Which model did what, why the work passed to another, and what each one cost."""

from typing import NamedTuple

from l2mac_tui.errors import FallbackCause
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, SETTING_UP, State
from l2mac_tui.text import one_line

_CAUSES: dict[FallbackCause, str] = {
    "stuck": "was stuck",
    "turns": "used up its turns",
    "window": "has too small a window",
    "down": "was not available",
}
_LONGEST_DETAIL = 300


class Share(NamedTuple):
    """One model's part in one job."""

    model: str
    usage: Usage  # with what was rolled back
    writes: int
    fell_back: ev.FellBack | None  # the last time that the job left this model


def shares_of(state: State, job: str) -> list[Share]:
    """Return a share for each model that has had the job, in the order in which they had it."""
    spent = state.spending.by_job_and_model.get(job, {})
    fallbacks = {each.label: each for each in state.fallbacks if each.job == job}
    labels = dict.fromkeys([*fallbacks, *spent])
    return [
        Share(label, spent.get(label, Usage()), _writes(state, job, label), fallbacks.get(label)) for label in labels
    ]


def _writes(state: State, job: str, label: str) -> int:
    messages = []
    for agent in state.agents.get(job, ()):
        if agent.model.label == label:
            messages += agent.messages
    return sum(isinstance(each, ev.CallEnded) and each.ok and each.call.kind == "write" for each in messages)


def job_names(state: State) -> dict[str, str]:
    """Return the name of every job, in the order of a run."""
    names = {PLANNING: "Plan", SETTING_UP: "Set-up"}
    for number, instruction in enumerate(state.registry.instructions, 1):
        names[instruction.id] = f"{number} {instruction.title}"
    names[REVIEWING] = "Review"
    return names


def has_several(state: State) -> bool:
    return len(state.spending.by_model) > 1 or bool(state.fallbacks)


def why_left(event: ev.FellBack) -> str:
    """Return words to follow the model's name."""
    return f"{_CAUSES[event.cause]}. {one_line(event.detail, _LONGEST_DETAIL)}".strip()


def announcement(event: ev.FellBack) -> str:
    return f"{event.successor} takes over, because {event.label} {why_left(event)}"
