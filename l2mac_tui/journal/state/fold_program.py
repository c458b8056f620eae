"""How plans, revisions, completions and the user's edits change the program in the state."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import fold_checks
from l2mac_tui.journal.state.instructions import Instruction, Registry, Revision
from l2mac_tui.journal.state.run_state import State

_LONGEST_COUNTED_ID = 9  # characters; a longer id of a requirement does not move the count


def reserve_ids(registry: Registry, event: ev.Event) -> None:
    """Count the ids that the event gives out, so that none is used again, even after a rollback."""
    if isinstance(event, ev.Planned | ev.Revised):
        for name in event.instructions:
            registry.ids_given = max(registry.ids_given, int(name[1:]))
    if isinstance(event, ev.Edited):
        registry.ids_given = max(registry.ids_given, int(event.instruction[1:]))
    if isinstance(event, ev.RunStarted | ev.Planned | ev.ReplanAsked):
        for requirement in event.requirements:
            digits = requirement.id[1:]
            if digits.isdecimal() and len(requirement.id) <= _LONGEST_COUNTED_ID:
                registry.requirements_given = max(registry.requirements_given, int(digits))


def change_program(state: State, event: ev.Event) -> None:
    """Apply a change to the program that a rollback can undo."""
    registry = state.registry
    match event:
        case ev.Planned():
            _adopt_plan(state, event)
        case ev.ReplanAsked():
            _begin_replan(state, event)
        case ev.PlanSentBack():
            registry.plan_sent_back = True
        case ev.Revised():
            _revise(state, event)
        case ev.Reopened():
            registry.by_id[event.instruction].status = "pending"
        case ev.WordsRestored():
            write(registry, event.instruction, event.draft, "user")


def _begin_replan(state: State, event: ev.ReplanAsked) -> None:
    registry = state.registry
    if not registry.replan and not registry.replaceable():
        registry.in_hand = []
    registry.in_hand.append(event)
    registry.replan = event
    registry.plan_sent_back = False
    registry.closing_added = False
    registry.replans.append((state.seq - 1, event))
    registry.idle_instructions = 0
    for position in state.positions:
        position.end_agent()
    state.task = event.task or state.task
    state.task_file = event.task_file
    state.review.batch = None
    state.users_requirements.update(event.written)
    _set_requirements(state, event.requirements)
    # Words beside the change may say that the code is to stay.
    _outdate(state, event.outdated, must_go=not event.words)
    for instruction in registry.instructions:
        if instruction.status == "active":
            instruction.status = "pending"


def _set_requirements(state: State, requirements: tuple[ev.Requirement, ...]) -> None:
    state.requirements = requirements
    ids = {requirement.id for requirement in requirements}
    state.users_requirements &= ids
    for instruction in state.registry.instructions:
        instruction.covers = tuple(name for name in instruction.covers if name in ids)


def _outdate(state: State, outdated: tuple[ev.Outdated, ...], *, must_go: bool) -> None:
    """Take from each changed or removed requirement what says that it is met."""
    if not outdated:
        return
    ids = {each.id for each in outdated}
    remaining = {requirement.id for requirement in state.requirements}
    state.registry.outdated += outdated
    state.review.forget(ids)
    for each in outdated:
        if each.id in remaining:
            state.tests.forget_proof(each.id)
        elif must_go:
            state.tests.to_remove.update(each.tests)
    for instruction in state.registry.instructions:
        if instruction.completion:
            instruction.covers = tuple(name for name in instruction.covers if name not in ids)


def _adopt_plan(state: State, event: ev.Planned) -> None:
    """Add the plan's instructions. A later plan goes where the first instruction that it removes was."""
    registry = state.registry
    replaced = registry.replaceable()
    _set_requirements(state, event.requirements if event.requirements or event.outdated else state.requirements)
    _outdate(state, event.outdated, must_go=True)
    if registry.replan:
        registry.in_hand.append(event)

    # An instruction that has begun is only skipped, so that it stays as a record.
    removed = [item for item in replaced if not item.starts]
    before = removed[0].id if removed else None
    for name, draft in event.instructions.items():
        write(registry, name, draft, event.author, before=before)
    for instruction in replaced:
        instruction.status = "skipped"
    for instruction in removed:
        registry.remove(instruction)

    # The new plan answers for the faults that the replaced instructions were to fix.
    replaced_ids = {instruction.id for instruction in replaced}
    state.review.findings = [finding for finding in state.review.findings if finding.instruction not in replaced_ids]

    registry.planned_at = registry.planned_at or state.seq
    registry.replan = None
    registry.proposed_checks = event.checks or registry.proposed_checks
    registry.standing_files = event.standing_files or registry.standing_files
    state.position.agent = None
    state.position.fallbacks = ()


def _revise(state: State, event: ev.Revised) -> None:
    registry = state.registry
    if event.author == "control":
        registry.closing_added = True
    if event.author == "reviewer":
        state.review.assign_fixes(list(event.instructions))

    added = [name for name in event.instructions if name not in registry.by_id]
    for name, draft in event.instructions.items():
        write(registry, name, draft, event.author, before=event.before, reason=event.reason)
    if added and event.author == "agent":
        # What an agent adds continues the work of the instruction that it follows.
        first_added = registry.by_id[added[0]]
        for continued in registry.after_of(first_added):
            registry.extend_waits(continued, added[-1])


def write(
    registry: Registry, name: str, draft: ev.Draft, author: ev.Author, *, before: str | None = None, reason: str = ""
) -> None:
    """Reword the instruction with this id or, if there is none, add it before `before`."""
    if name in registry.by_id:
        _reword(registry.by_id[name], draft, author, reason)
        return
    instruction = Instruction(
        id=name,
        title=draft.title,
        text=draft.text,
        covers=draft.covers,
        author=author,
        model=draft.model,
        reads=draft.reads,
        after=draft.after,
    )
    if reason:
        instruction.revisions.append(Revision(author, reason, ""))
    registry.by_id[name] = instruction
    registry.insert(instruction, before)


def _reword(instruction: Instruction, draft: ev.Draft, author: ev.Author, reason: str) -> None:
    instruction.revisions.append(Revision(author, reason, f"{instruction.title}\n{instruction.text}"))
    instruction.title = draft.title
    instruction.text = draft.text
    instruction.covers = draft.covers
    instruction.reads = draft.reads or instruction.reads
    instruction.author = author
    if author == "user":
        instruction.model = draft.model


def arrange(state: State, instruction: Instruction, event: ev.KeptOnRollback) -> None:
    """Apply a change that the user made to an instruction, other than to its words.

    After a rollback is undone, the instruction may be further on than it was when the user acted.
    """
    match event:
        case ev.BreakpointSet():
            instruction.breakpoint = event.on
        case ev.WaitsSet():
            instruction.after = event.after
        case ev.Moved():
            state.registry.instructions.remove(instruction)
            state.registry.insert(instruction, event.before)
        case ev.Skipped(skipped=False):
            if instruction.status == "skipped":
                instruction.status = "pending"
        case ev.Skipped() if instruction.status != "done":
            _skip(state, instruction)
        case ev.Deleted() if instruction.status != "done":
            _skip(state, instruction)
            state.registry.remove(instruction)
            state.lanes.pop(instruction.id, None)


def _skip(state: State, instruction: Instruction) -> None:
    if instruction.status == "active":
        position = state.in_lane(instruction.id).position
        if state.position.halt == position.halt:  # the run shows this instruction's halt
            state.position.halt = None
        position.end_agent()
    instruction.status = "skipped"


def complete(state: State, event: ev.Completed) -> None:
    registry = state.registry
    position = state.position
    instruction = registry.by_id[event.instruction]
    instruction.status = "done"
    instruction.completion = event
    instruction.checked = position.checked
    registry.completed.append(instruction.id)
    if instruction.author == "agent" and "unchanged" in event.marks:
        registry.idle_instructions += 1
    else:
        registry.idle_instructions = 0

    fold_checks.add_completion(state, event)
    if not state.review.fixes(instruction.id):
        state.review.has_new_work = True

    position.end_agent()
    position.changed_since_checks = set()
    if position.checked:
        position.changed_since_checks.update(position.checked.changed_under)
