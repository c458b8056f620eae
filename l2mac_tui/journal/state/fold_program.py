"""How plans, revisions and the user's edits change the program in the state."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction, Revision
from l2mac_tui.journal.state.run_state import State


def replan(state: State, event: ev.ReplanAsked) -> None:
    registry = state.registry
    registry.replan = event
    registry.plan_sent_back = False
    registry.closing_added = False
    registry.replans.append((state.seq - 1, event))
    registry.idle_instructions = 0
    for position in state.positions:
        position.agent = None
        position.halt = None
    state.task = event.task or state.task
    state.review.batch = None
    state.users_requirements.update(event.written)
    _require(state, event.requirements)
    for instruction in registry.instructions:
        if instruction.status == "active":
            instruction.status = "pending"


def _require(state: State, requirements: tuple[ev.Requirement, ...]) -> None:
    state.requirements = requirements
    known = {requirement.id for requirement in requirements}
    state.users_requirements &= known
    for instruction in state.registry.instructions:
        instruction.covers = tuple(name for name in instruction.covers if name in known)


def planned(state: State, event: ev.Planned) -> None:
    """A later plan goes where the first instruction that it replaces was. One that has begun stays, as a record."""
    registry = state.registry
    replaced = state.registry.replaceable()
    _require(state, event.requirements or state.requirements)
    before = next((item.id for item in replaced if not item.starts), None)
    for name, draft in event.instructions.items():
        write(state, name, draft, event.author, before, "")
    going = {instruction.id for instruction in replaced}  # the new plan answers for their faults
    state.review.findings = [finding for finding in state.review.findings if finding.instruction not in going]
    for instruction in replaced:
        instruction.status = "skipped"
        if not instruction.starts:
            registry.remove(instruction)
    registry.planned_at = registry.planned_at or state.seq
    registry.replan = None
    state.position.agent = None
    registry.proposed_checks = event.checks or registry.proposed_checks
    registry.standing_files = event.standing_files or registry.standing_files


def revised(state: State, event: ev.Revised) -> None:
    registry = state.registry
    registry.closing_added |= event.author == "control"
    if event.author == "reviewer":
        state.review.hand_over(list(event.instructions))
    added = [name for name in event.instructions if name not in registry.by_id]
    for name, draft in event.instructions.items():
        write(state, name, draft, event.author, event.before, event.reason)
    for target in registry.after_of(registry.by_id[added[0]]) if added and event.author == "agent" else ():
        registry.put_behind(target, added[-1])


def arrange(state: State, instruction: Instruction, event: ev.KeptOnRollback) -> None:
    """After a rollback is undone, the instruction may be further on than it was when the user acted."""
    match event:
        case ev.BreakpointSet():
            instruction.breakpoint = event.on
        case ev.WaitsSet():
            instruction.after = event.after
        case ev.Moved():
            state.registry.instructions.remove(instruction)
            state.registry.insert(instruction, event.before)
        case ev.Skipped(skipped=False):
            instruction.status = "pending" if instruction.status == "skipped" else instruction.status
        case ev.Skipped() | ev.Deleted() if instruction.status != "done":
            if instruction.status == "active":
                position = state.in_lane(instruction.id).position
                state.position.halt = None if state.position.halt == position.halt else state.position.halt
                position.agent = None
                position.halt = None
            instruction.status = "skipped"
            if isinstance(event, ev.Deleted):
                state.registry.remove(instruction)
                state.lanes.pop(instruction.id, None)


def write(state: State, name: str, draft: ev.Draft, author: ev.Author, before: str | None, reason: str) -> None:
    if instruction := state.registry.by_id.get(name):
        instruction.revisions.append(Revision(author, reason, f"{instruction.title}\n{instruction.text}"))
        instruction.title = draft.title
        instruction.text = draft.text
        instruction.covers = draft.covers
        instruction.reads = draft.reads or instruction.reads
        instruction.author, instruction.model = author, draft.model if author == "user" else instruction.model
        return
    instruction = state.registry.by_id[name] = Instruction(
        name, draft.title, draft.text, draft.covers, author, draft.model, draft.reads, draft.after
    )
    if reason:
        instruction.revisions.append(Revision(author, reason, ""))
    state.registry.insert(instruction, before)
