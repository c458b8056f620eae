"""The user's changes to the instruction registry, checked and turned into events."""

import re

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction, Registry
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import waits
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.text import clip

_FIX_DIFF_BYTES_PER_TOKEN = 0.5  # for each token of the window
_LARGEST_FIX_DIFF_BYTES = 30_000
_WORDS_FOR_NO_WAITS = ("none", "nothing", "0", "-")


def _checked_draft(title: str, text: str, covers: tuple[str, ...] = (), model: str | None = None) -> ev.Draft:
    if not text.strip():
        raise Refusal("An instruction needs some text.")
    if len(text) > limits.INPUT_BYTES:
        raise Refusal(f"An instruction is limited to {limits.INPUT_BYTES:,} characters.")
    return draft_of(text, title, covers, model)


def edit(instruction: Instruction, title: str, text: str, model: str | None = None) -> ev.Edited:
    if model is None:
        model = instruction.model
    return ev.Edited(instruction.id, _checked_draft(title, text, instruction.covers, model))


def check_room(state: State) -> None:
    """Raise Refusal if no instruction can be added now."""
    if state.planning:
        raise Refusal("The planner is at work. Send it a message, or wait for its plan.")
    if len(state.registry.instructions) >= limits.INSTRUCTIONS:
        raise Refusal(f"A program is limited to {limits.INSTRUCTIONS:,} instructions.")


def add(state: State, title: str, text: str, after: Instruction | None, model: str = "") -> ev.Edited:
    """Add an instruction after `after`, but never among the instructions that have already run."""
    check_room(state)
    registry = state.registry
    draft = _checked_draft(title, text, model=model)
    (new_id,) = registry.new_ids([draft])
    following = registry.instructions
    if after:
        following = following[registry.number_of(after.id) :]
    for item in following:
        if item.status == "pending":
            return ev.Edited(new_id, draft, before=item.id)
    return ev.Edited(new_id, draft)


def fix(state: State, faulty: Instruction, problem: str, diff: str) -> ev.Edited:
    """Fix a mistake without a rollback, by adding a next instruction that has the faulty one's text and diff."""
    problem = problem.strip()
    if not problem:
        raise Refusal("Say what is wrong.")
    diff_limit = min(int(state.window * _FIX_DIFF_BYTES_PER_TOKEN), _LARGEST_FIX_DIFF_BYTES)
    text = prompt("fix", problem=problem, text=faulty.text, diff=clip(diff, diff_limit))
    return add(state, f"Fix: {faulty.title}", text, after=None)


def delete(instruction: Instruction) -> ev.Deleted:
    if instruction.starts:
        raise Refusal("This instruction has run, so it stays as a record. Skip it, or roll back to before it.")
    return ev.Deleted(instruction.id)


def move(state: State, instruction: Instruction, step: int) -> list[ev.Event]:
    """Swap the instruction with the one above it (step -1) or below it (step 1)."""
    registry = state.registry
    neighbour = _neighbour(registry, instruction, step)
    if not neighbour or {instruction.status, neighbour.status} & {"done", "active"}:
        raise Refusal("Only instructions that have not run can change places.")
    events: list[ev.Event] = []
    if step < 0:
        events.append(ev.Moved(instruction.id, neighbour.id))
        new_waits = _waits_after_swap(registry, upper=neighbour, lower=instruction)
    else:
        events.append(ev.Moved(instruction.id, registry.id_after(neighbour)))
        new_waits = _waits_after_swap(registry, upper=instruction, lower=neighbour)
    for instruction_id, after in new_waits.items():
        if after != registry.by_id[instruction_id].after:
            events.append(ev.WaitsSet(instruction_id, after))
    return events


def _neighbour(registry: Registry, instruction: Instruction, step: int) -> Instruction | None:
    index = (registry.number_of(instruction.id) or 0) - 1 + step
    if 0 <= index < len(registry.instructions):
        return registry.instructions[index]
    return None


def _waits_after_swap(registry: Registry, upper: Instruction, lower: Instruction) -> dict[str, tuple[str, ...] | None]:
    """Return the `after` that each affected instruction needs once the two are swapped, by id."""
    new_waits: dict[str, tuple[str, ...] | None] = {}
    if lower.after is None:
        # The lower simply follows the upper, so they swap turns as well.
        new_waits[lower.id] = upper.after
        new_waits[upper.id] = None
        for other in registry.instructions:
            if other.after and lower.id in other.after and upper.id not in other.after:
                new_waits[other.id] = (*other.after, upper.id)
        return new_waits
    if upper.id in lower.after:
        lower_number = registry.number_of(lower.id)
        upper_number = registry.number_of(upper.id)
        raise Refusal(f"Instruction {lower_number} is after {upper_number}. Edit that first.")
    # Each goes on waiting for what it did, so a wait that was implied by the order must now be named.
    for item in (upper, _neighbour(registry, lower, 1)):
        if item and item.after is None:
            new_waits[item.id] = registry.after_of(item)
    return new_waits


def wait_for(state: State, instruction: Instruction, typed: str) -> ev.WaitsSet | None:
    """Set what the instruction waits for, from the positions that the user typed. Return None if nothing changes."""
    registry = state.registry
    positions = _parse_positions(typed)
    if positions == registry.positions_of(instruction):
        return None
    if not instruction.is_waiting:
        raise Refusal("This instruction has begun, so it no longer waits for any.")
    try:
        waits.check(_all_waits_with(registry, instruction, positions))
    except ValueError as error:
        raise Refusal(f"That cannot be: {error}.") from error
    if positions is None:
        return ev.WaitsSet(instruction.id, None)
    return ev.WaitsSet(instruction.id, tuple(registry.instructions[number - 1].id for number in positions))


def _parse_positions(typed: str) -> list[int] | None:
    """Return None if nothing is typed, which means that the instruction follows the one before."""
    if not typed.strip():
        return None
    words = re.findall(r"[^\s,;#\[\]]+", typed.lower())
    if len(words) == 1 and words[0] in _WORDS_FOR_NO_WAITS:
        return []
    if not all(waits.is_position(word) for word in words):
        raise Refusal("After takes positions, such as 1, 3; or none. Leave it empty to follow the one before.")
    return list(dict.fromkeys(map(int, words)))


def _all_waits_with(registry: Registry, changed: Instruction, positions: waits.Positions) -> list[waits.Positions]:
    """Return the positions that each instruction would wait for, if `changed` waited for `positions`."""
    numbers = {item.id: number for number, item in enumerate(registry.instructions, 1)}
    all_waits: list[waits.Positions] = []
    for item in registry.instructions:
        if item.id == changed.id:
            all_waits.append(positions)
        elif item.after is None:
            all_waits.append(None)
        else:
            all_waits.append([numbers[awaited] for awaited in registry.after_of(item)])
    return all_waits


def toggle_skip(instruction: Instruction) -> ev.Skipped:
    if instruction.status == "done":
        raise Refusal("This instruction is done. Roll back to undo it.")
    return ev.Skipped(instruction.id, instruction.status != "skipped")


def run_again(instruction: Instruction) -> ev.Reopened:
    if instruction.status != "done":
        raise Refusal("Only an instruction that is done can be run again.")
    return ev.Reopened(instruction.id)


def note(state: State, text: str, key: str = "") -> ev.Noted:
    """Make a note of the user's message. If an agent has asked a question, the note answers it."""
    text = text.strip()
    if not text:
        raise Refusal("The message is empty.")
    halt = state.position.halt
    question = None
    asked_by = None
    if halt and halt.kind == "question":
        question = halt.reason
    if question and state.lane:
        asked_by = state.lane.id
    return ev.Noted(text, question, state.planning, asked_by, key)


def remove_note(state: State, number: int) -> ev.NoteRemoved:
    """Remove a standing note. They are counted from 1."""
    indexes = list(state.notes_for("builder"))
    if not 1 <= number <= len(indexes):
        raise Refusal(f"There is no standing note {number}: the run has {len(indexes)}, counted from 1.")
    return ev.NoteRemoved(indexes[number - 1])
