"""The user's changes to the instruction registry, checked and turned into events."""

import re

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.program.waits import check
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


def move(state: State, instruction: Instruction, step: int) -> list[ev.Event]:
    """Where the lower of the two simply follows the upper, they swap turns. Otherwise each waits for what it did."""
    index = (state.registry.number_of(instruction.id) or 0) - 1 + step
    neighbour = state.registry.instructions[index] if 0 <= index < len(state.registry.instructions) else None
    if not neighbour or {instruction.status, neighbour.status} & {"done", "active"}:
        raise Refusal("Only instructions that have not run can change places.")
    registry = state.registry
    (upper, lower) = (neighbour, instruction) if step < 0 else (instruction, neighbour)
    moved = ev.Moved(instruction.id, neighbour.id if step < 0 else registry.id_after(neighbour))
    following = registry.by_id.get(registry.id_after(lower) or "")
    waits: dict[str, tuple[str, ...] | None]
    if lower.after is None:
        waits = {lower.id: upper.after, upper.id: None}
        for other in registry.instructions:
            if other.after and lower.id in other.after and upper.id not in other.after:
                waits[other.id] = (*other.after, upper.id)
    elif upper.id in lower.after:
        numbers = [registry.number_of(item.id) for item in (lower, upper)]
        raise Refusal(f"Instruction {numbers[0]} is after {numbers[1]}. Edit that first.")
    else:
        waits = {item.id: registry.after_of(item) for item in (upper, following) if item and item.after is None}
    return [moved, *(ev.WaitsSet(name, after) for name, after in waits.items() if after != registry.by_id[name].after)]


def wait_for(state: State, instruction: Instruction, typed: str) -> ev.WaitsSet | None:
    """From positions as the user types them. Nothing typed means the one before."""
    registry, words = state.registry, re.findall(r"[^\s,;#\[\]]+", typed.lower())
    is_free = words in (["none"], ["nothing"], ["0"], ["-"]) or (not words and bool(typed.strip()))
    if not is_free and not all(word.isdecimal() and len(word) < 9 for word in words):
        raise Refusal("After takes positions, such as 1, 3; or none. Leave it empty to follow the one before.")
    positions = [] if is_free else list(dict.fromkeys(map(int, words))) or None
    if positions == registry.positions_of(instruction):
        return None
    if not instruction.is_waiting:
        raise Refusal("This instruction has begun, so it no longer waits for any.")
    numbers = {item.id: number for number, item in enumerate(registry.instructions, 1)}
    others = (None if i.after is None else [numbers[n] for n in registry.after_of(i)] for i in registry.instructions)
    try:
        check([positions if number == numbers[instruction.id] else each for number, each in enumerate(others, 1)])
    except ValueError as error:
        raise Refusal(f"That cannot be: {error}.") from error
    after = None if positions is None else tuple(registry.instructions[number - 1].id for number in positions)
    return ev.WaitsSet(instruction.id, after)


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
    return ev.Noted(text.strip(), asked, state.planning, state.lane.id if asked and state.lane else None)


def remove_note(state: State, number: int) -> ev.NoteRemoved:
    """Standing notes are counted from 1."""
    standing = list(state.notes_for("builder"))
    if not 1 <= number <= len(standing):
        raise Refusal(f"There is no standing note {number}: the run has {len(standing)}, counted from 1.")
    return ev.NoteRemoved(standing[number - 1])
