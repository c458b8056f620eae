"""Planning again, for a plan that the user dislikes, for more work, or for a task that has changed."""

from collections.abc import Collection, Iterable
from itertools import count

from l2mac_tui import limits
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import task_changes
from l2mac_tui.program.requirements import checklist
from l2mac_tui.program.task_file import Task
from l2mac_tui.text import brief_list


def ask(state: State, words: str, task: Task | None = None) -> ev.ReplanAsked:
    """Ask for a new plan. If `task` is given, it replaces the run's task."""
    words = words.strip()
    text, file = task or Task(state.task, state.task_file)
    text = text.strip()
    if not text:
        raise Refusal("The task cannot be empty.")
    if len(words) + len(text) > limits.INPUT_BYTES:
        raise Refusal(f"The task and your words are limited to {limits.INPUT_BYTES:,} characters.")
    checklist(text)  # this refuses a checklist that is too long
    changes = task_changes.compare(state, text)
    if not words and not changes and not changes.waived:
        raise Refusal("Say what should change, or change the task. Order, wrapping and ticks are no change.")

    gone = {requirement.id for requirement in (*changes.removed, *changes.waived)}
    requirements = {each.id: each for each in (*state.requirements, *changes.written) if each.id not in gone}
    if len({each.text for each in changes.written}) < len(changes.written):
        # Lines with the same words get their ids in this order, so it must be the task's.
        requirements = {each.id: each for each in changes.written} | requirements
    in_words = _written_in(words, requirements.values(), state.registry.requirements_given + len(changes.added))
    requirements |= {requirement.id: requirement for requirement in in_words}
    if len(requirements) > limits.REQUIREMENTS:
        raise Refusal(f"A run is limited to {limits.REQUIREMENTS:,} requirements.")
    outdated = [*(before for before, _ in changes.changed), *changes.removed]
    return ev.ReplanAsked(
        words=words,
        task=None if text == state.task else text,
        requirements=tuple(requirements.values()),
        written=tuple(dict.fromkeys(requirement.id for requirement in (*changes.written, *in_words))),
        task_file=file,
        added=tuple(requirement.id for requirement in changes.added),
        outdated=tuple(with_what_was_built(state, requirement) for requirement in outdated),
        other_changes="\n".join(changes.other),
    )


def _written_in(words: str, existing: Iterable[ev.Requirement], last_number: int) -> list[ev.Requirement]:
    """Return a requirement for each checklist line of the words. One that the run has already keeps its id."""
    by_text = {requirement.text: requirement for requirement in existing}
    numbers = count(last_number + 1)
    return [by_text.get(line.text) or ev.Requirement(f"R{next(numbers)}", line.text) for line in checklist(words)]


def with_what_was_built(state: State, requirement: ev.Requirement) -> ev.Outdated:
    instructions = [item.id for item in state.builders_of(requirement.id) if item.starts]
    tests = state.tests.evidence.get(requirement.id, ())
    return ev.Outdated(requirement.id, requirement.text, tuple(instructions), tests)


def requirements_after(
    state: State, proposed: tuple[ev.Requirement, ...], dropped: Collection[str]
) -> tuple[tuple[ev.Requirement, ...], tuple[ev.Outdated, ...]]:
    """Return the requirements that the run has with the planner's proposal, and the built ones that this outdates.

    The user's requirements stay. So do those of instructions that stay, unless the planner drops them or, for a task
    that has changed, rewords them. The planner may replace the rest.
    """
    registry = state.registry
    own = {each.id for each in state.requirements} - state.users_requirements if registry.replan else set()
    if not own.issuperset(dropped):
        raise CallError(f"You may drop only requirements that a planner listed: {brief_list(sorted(own)) or 'none'}.")
    if state.users_requirements and not registry.replan:
        return state.requirements, ()

    needed = set(state.users_requirements)
    for instruction in registry.staying():
        needed.update(instruction.covers)
    has_task_changed = any(isinstance(each, ev.ReplanAsked) and each.task for each in registry.in_hand)
    may_reword = own & needed if has_task_changed else set()
    by_id = {requirement.id: requirement for requirement in proposed}
    kept = {}
    outdated = []
    for requirement in state.requirements:
        new = by_id.get(requirement.id, requirement)
        if requirement.id in dropped:
            outdated.append(requirement)
        elif requirement.id in may_reword and new != requirement:
            outdated.append(requirement)
            kept[new.id] = new
        elif requirement.id in needed or not proposed:
            kept[requirement.id] = requirement
    added = [requirement for requirement in proposed if requirement.id not in kept and requirement.id not in dropped]
    return (*kept.values(), *added), tuple(with_what_was_built(state, requirement) for requirement in outdated)
