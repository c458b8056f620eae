"""Planning again, for a plan that the user dislikes or for more work."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import count

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.requirements import checklist, items, wording


def ask(state: State, words: str, task: str | None = None) -> ev.ReplanAsked:
    """`task` replaces the task. A checklist line keeps its id as long as its text stays the same."""
    words = words.strip()
    task = state.task if task is None else task.strip()
    if not task:
        raise Refusal("The task cannot be empty.")
    if not words and task == state.task:
        raise Refusal("Say what should change, or change the task.")
    if len(words) + len(task) > limits.INPUT_BYTES:
        raise Refusal(f"The task and your words are limited to {limits.INPUT_BYTES:,} characters.")
    earlier: defaultdict[str, deque[ev.Requirement]] = defaultdict(deque)
    for requirement in state.requirements:
        earlier[wording(requirement)].append(requirement)
    fresh = (f"R{number}" for number in count(state.registry.requirements_given + 1))

    def identified(lines: Iterable[ev.Requirement]) -> list[ev.Requirement]:
        return [alike.popleft() if (alike := earlier[r.text]) else ev.Requirement(next(fresh), r.text) for r in lines]

    written = identified(checklist(task))
    written += identified(line for line in checklist(words) if all(line.text != wording(r) for r in written))
    before = {line.text for line in items(state.task)}
    ticked = {line.text for line in items(task) if line.is_ticked}
    built = {name for item in state.registry.instructions if item.completion for name in item.covers}
    # A line that was ticked because this run built it keeps its evidence.
    staying = [
        r
        for r in state.requirements
        if r in written or wording(r) not in before or (wording(r) in ticked and r.id in built)
    ]
    requirements = (*staying, *(r for r in written if r not in staying))
    if len(requirements) > limits.REQUIREMENTS:
        raise Refusal(f"A run is limited to {limits.REQUIREMENTS:,} requirements.")
    return ev.ReplanAsked(words, None if task == state.task else task, requirements, tuple(r.id for r in written))


def requirements_after(state: State, proposed: tuple[ev.Requirement, ...]) -> tuple[ev.Requirement, ...]:
    """The user's requirements stay, and so do those of instructions that stay. The planner may replace the rest."""
    registry = state.registry
    if not proposed or (state.users_requirements and not registry.replan):
        return state.requirements
    needed = state.users_requirements.union(*(item.covers for item in registry.staying()))
    fixed = {requirement.id: requirement for requirement in state.requirements if requirement.id in needed}
    return (*fixed.values(), *(requirement for requirement in proposed if requirement.id not in fixed))
