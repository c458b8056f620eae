"""Planning again, for a plan that the user dislikes or for more work."""

from collections import defaultdict, deque
from itertools import count

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.requirements import checklist, items


def ask(state: State, words: str, task: str | None = None) -> ev.ReplanAsked:
    """Ask for a new plan. If `task` is given, it replaces the run's task."""
    words = words.strip()
    task = state.task if task is None else task.strip()
    if not task:
        raise Refusal("The task cannot be empty.")
    if not words and task == state.task:
        raise Refusal("Say what should change, or change the task.")
    if len(words) + len(task) > limits.INPUT_BYTES:
        raise Refusal(f"The task and your words are limited to {limits.INPUT_BYTES:,} characters.")

    written = _written_requirements(state, task, words)
    kept = _kept_requirements(state, task, written)
    added = [requirement for requirement in written if requirement not in kept]
    if len(kept) + len(added) > limits.REQUIREMENTS:
        raise Refusal(f"A run is limited to {limits.REQUIREMENTS:,} requirements.")
    return ev.ReplanAsked(
        words=words,
        task=None if task == state.task else task,
        requirements=(*kept, *added),
        written=tuple(requirement.id for requirement in written),
    )


def _written_requirements(state: State, task: str, words: str) -> list[ev.Requirement]:
    """Return the checklist lines of the task and the words. A line keeps its id as long as its text stays the same."""
    texts = [line.text for line in checklist(task)]
    in_task = set(texts)
    texts += [line.text for line in checklist(words) if line.text not in in_task]

    existing: defaultdict[str, deque[ev.Requirement]] = defaultdict(deque)
    for requirement in state.requirements:
        existing[requirement.text].append(requirement)
    new_numbers = count(state.registry.requirements_given + 1)
    written = []
    for text in texts:
        if existing[text]:
            written.append(existing[text].popleft())
        else:
            written.append(ev.Requirement(f"R{next(new_numbers)}", text))
    return written


def _kept_requirements(state: State, task: str, written: list[ev.Requirement]) -> list[ev.Requirement]:
    """Return the run's requirements, without those that the user has taken out of the task."""
    in_old_task = {line.text for line in items(state.task)}
    ticked = {line.text for line in items(task) if line.is_ticked}
    built: set[str] = set()
    for instruction in state.registry.instructions:
        if instruction.completion:
            built.update(instruction.covers)

    kept = []
    for requirement in state.requirements:
        # A line that was ticked because this run built it stays, so that it keeps its evidence.
        is_built_and_ticked = requirement.text in ticked and requirement.id in built
        if requirement in written or requirement.text not in in_old_task or is_built_and_ticked:
            kept.append(requirement)
    return kept


def requirements_after(state: State, proposed: tuple[ev.Requirement, ...]) -> tuple[ev.Requirement, ...]:
    """Return the requirements that the run has once the planner has proposed these.

    The user's requirements stay, and so do those of instructions that stay. The planner may replace the rest.
    """
    registry = state.registry
    if not proposed:
        return state.requirements
    if state.users_requirements and not registry.replan:
        return state.requirements
    needed = set(state.users_requirements)
    for instruction in registry.staying():
        needed.update(instruction.covers)
    kept = {requirement.id: requirement for requirement in state.requirements if requirement.id in needed}
    added = [requirement for requirement in proposed if requirement.id not in kept]
    return (*kept.values(), *added)
