"""What a review adds to a run: its rounds and batches, and the instructions that fix what it finds."""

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
    """Ask for a review, without paying twice for verdicts that still hold.

    A review that is under way goes on. Faults that are known already are fixed without a new review.
    """
    review = state.review
    is_under_way = review.is_on and state.review_is_unfinished and state.review_stage != "begin"
    if is_under_way:
        if review.fix == fix:
            return None
        return ev.FixingChosen(fix)
    if fix and review.unfixed and _verdicts_are_current(state):
        return ev.FixingChosen(fix)
    return ev.ReviewAsked(fix)


def _verdicts_are_current(state: State) -> bool:
    review = state.review
    return all(name in review.verdicts and not review.is_stale(review.verdicts[name]) for name in state.subjects)


def stop(state: State) -> ev.ReviewStopped:
    if not state.review_is_unfinished:
        raise Refusal("No review is under way.")
    return ev.ReviewStopped()


def next_batch(state: State) -> ev.BatchBegan:
    """Begin a batch. Batches are of even size, so that the last does not take a whole agent for one requirement."""
    waiting = state.unjudged()
    room = state.window // _TOKENS_PER_REQUIREMENT
    largest = min(max(room, _SMALLEST_BATCH), _LARGEST_BATCH)
    batches = ceil(len(waiting) / largest)
    size = ceil(len(waiting) / batches)
    return ev.BatchBegan(tuple(waiting[:size]))


def next_stage(state: State) -> ev.ReviewAsked | ev.Revised:
    """Move the review on, in a run that has nothing else to do and is not done."""
    if state.review_stage == "fix":
        return _instructions_for_faults(state)
    if state.review_stage == "again":
        return _review_of_fixes(state)
    return ev.ReviewAsked(True)


def _review_of_fixes(state: State) -> ev.ReviewAsked:
    to_retry: set[str] = set()
    for finding in state.fixed():
        to_retry.update(finding.fault.retry)
    scope = tuple(name for name in state.subjects if name in to_retry)
    return ev.ReviewAsked(state.review.fix, scope)


def _instructions_for_faults(state: State) -> ev.Revised:
    room = limits.INSTRUCTIONS - len(state.registry.by_id)
    faults = [finding.fault for finding in state.review.unfixed][:room]
    prompt_name = "fix_fault" if state.start.domain.commands else "fix_fault_prose"
    drafts = []
    for fault in faults:
        text = prompt(prompt_name, fault=fault.text)
        drafts.append(draft_of(text, fault.title, fault.covers))
    reason = f"The reviewer found {count(len(faults), 'fault')}."
    return ev.Revised(state.registry.new_ids(drafts), None, "reviewer", reason)
