"""The user's changes to the instruction registry, checked and turned into events."""

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Instruction, State
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import clip

_FIX_DIFF_SHARE = 0.5  # bytes for each token of the window


def _written(title: str, text: str, covers: tuple[str, ...] = (), model: str | None = None) -> ev.Draft:
    if not text.strip():
        raise Refusal("An instruction needs some text.")
    if len(text) > limits.INPUT_BYTES:
        raise Refusal(f"An instruction is limited to {limits.INPUT_BYTES:,} characters.")
    return draft_of(text, title, covers, model)


def edit(instruction: Instruction, title: str, text: str, model: str | None = None) -> ev.Edited:
    return ev.Edited(
        instruction.id, _written(title, text, instruction.covers, instruction.model if model is None else model)
    )


def check_room(state: State) -> None:
    if state.planning:
        raise Refusal("The planner is at work. Send it a message, or wait for its plan.")
    if len(state.registry.instructions) >= limits.INSTRUCTIONS:
        raise Refusal(f"A program is limited to {limits.INSTRUCTIONS:,} instructions.")


def add(state: State, title: str, text: str, after: Instruction | None, model: str = "") -> ev.Edited:
    """It goes after `after`, but never among the instructions that have already run."""
    check_room(state)
    following = state.registry.instructions[state.registry.number_of(after.id) if after else 0 :]
    ((name, draft),) = state.registry.new_ids([_written(title, text, model=model)]).items()
    return ev.Edited(name, draft, next((item.id for item in following if item.status == "pending"), None))


def fix(state: State, faulty: Instruction, problem: str, diff: str) -> ev.Edited:
    """Mends a mistake noticed late without going back: the next instruction carries the faulty one's text and diff."""
    if not problem.strip():
        raise Refusal("Say what is wrong.")
    shown = clip(diff, min(int(state.window * _FIX_DIFF_SHARE), 30_000))
    return add(
        state, f"Fix: {faulty.title}", prompt("fix", problem=problem.strip(), text=faulty.text, diff=shown), None
    )


def delete(instruction: Instruction) -> ev.Deleted:
    if instruction.starts:
        raise Refusal("This instruction has run, so it stays as a record. Skip it, or roll back to before it.")
    return ev.Deleted(instruction.id)


def move(state: State, instruction: Instruction, step: int) -> ev.Moved:
    index = (state.registry.number_of(instruction.id) or 0) - 1 + step
    neighbour = state.registry.instructions[index] if 0 <= index < len(state.registry.instructions) else None
    if not neighbour or {instruction.status, neighbour.status} & {"done", "active"}:
        raise Refusal("Only instructions that have not run can change places.")
    return ev.Moved(instruction.id, neighbour.id if step < 0 else state.registry.id_after(neighbour))


def toggle_skip(instruction: Instruction) -> ev.Skipped:
    if instruction.status == "done":
        raise Refusal("This instruction is done. Roll back to undo it.")
    return ev.Skipped(instruction.id, instruction.status != "skipped")


def run_again(instruction: Instruction) -> ev.Reopened:
    if instruction.status != "done":
        raise Refusal("Only an instruction that is done can be run again.")
    return ev.Reopened(instruction.id)


def note(state: State, text: str) -> ev.Noted:
    if not text.strip():
        raise Refusal("The message is empty.")
    asked = state.position.halt.reason if state.position.halt and state.position.halt.kind == "question" else None
    return ev.Noted(text.strip(), asked, for_planner=state.planning)


def remove_note(state: State, number: int) -> ev.NoteRemoved:
    """Standing notes are counted from 1."""
    standing = list(state.notes_for("builder"))
    if not 1 <= number <= len(standing):
        raise Refusal(f"There is no standing note {number}: the run has {len(standing)}, counted from 1.")
    return ev.NoteRemoved(standing[number - 1])
