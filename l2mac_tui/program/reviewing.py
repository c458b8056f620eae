"""What a review adds to a run: its rounds and batches, and the instructions that mend what it finds."""

from math import ceil

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import count

_TOKENS_PER_REQUIREMENT = 4000  # of the window, which also holds the task and what it takes to run the result
_SMALLEST_BATCH = 2
_LARGEST_BATCH = 20


def ask(state: State, *, fix: bool) -> ev.ReviewAsked | ev.FixingChosen | None:
    """Nothing that still stands is paid for twice: a review under way goes on, and known faults are mended."""
    review = state.review
    if review.is_on and state.review_is_unfinished and state.review_stage != "begin":
        return None if review.fix == fix else ev.FixingChosen(fix)
    is_current = all(name in review.verdicts and not review.is_stale(review.verdicts[name]) for name in state.subjects)
    return ev.FixingChosen(fix) if fix and is_current and review.unfixed else ev.ReviewAsked(fix)


def stop(state: State) -> ev.ReviewStopped:
    if not state.review_is_unfinished:
        raise Refusal("No review is under way.")
    return ev.ReviewStopped()


def next_batch(state: State) -> ev.BatchBegan:
    """Batches are of even size, so that the last is not a whole agent for one requirement."""
    waiting = state.unjudged()
    most = min(max(state.window // _TOKENS_PER_REQUIREMENT, _SMALLEST_BATCH), _LARGEST_BATCH)
    return ev.BatchBegan(tuple(waiting[: ceil(len(waiting) / ceil(len(waiting) / most))]))


def next_stage(state: State) -> ev.ReviewAsked | ev.Revised:
    """For a run that has nothing else to do, and is not done."""
    if state.review_stage == "fix":
        return _mending(state)
    if state.review_stage == "again":
        again = {name for finding in state.fixed() for name in finding.fault.retry}
        return ev.ReviewAsked(state.review.fix, tuple(name for name in state.subjects if name in again))
    return ev.ReviewAsked(True)


def _mending(state: State) -> ev.Revised:
    faults = [finding.fault for finding in state.review.unfixed][: limits.INSTRUCTIONS - len(state.registry.by_id)]
    drafts = [
        draft_of(
            prompt("mend" if state.start.domain.commands else "mend_prose", fault=fault.text), fault.title, fault.covers
        )
        for fault in faults
    ]
    return ev.Revised(
        state.registry.new_ids(drafts), None, "reviewer", f"The reviewer found {count(len(faults), 'fault')}."
    )
