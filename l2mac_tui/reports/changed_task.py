"""Says how the task file differs from the run's task."""

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.program.task_changes import Changes
from l2mac_tui.text import brief_list, one_line

ADVICE = "`replan` with no words plans for that."
_MOST_LINES = 40
_LONGEST_TEXT = 300


def heading(state: State, changes: Changes) -> str:
    assert state.task_file
    path = state.task_file.path
    kinds = {
        "added": [requirement.id for requirement in changes.added],
        "changed": [requirement.id for requirement, _ in changes.changed],
        "removed": [requirement.id for requirement in changes.removed],
    }
    parts = [f"{brief_list(ids, 4)} {kind}" for kind, ids in kinds.items() if ids]
    if changes.other:
        parts.append("other text changed")
    return " ".join([f"The task file {one_line(path)} has changed: {'; '.join(parts)}.", *cautions(state, path)])


def cautions(state: State, path: str) -> list[str]:
    """Say so if an agent has changed the file since the run last read it. The changes may then not be the user's."""
    read_at = max((seq for seq, asked in state.registry.replans if asked.task), default=0)
    for record in reversed(state.history.work()):
        if record.seq > read_at and path in record.commit.paths:
            number = state.registry.number_of(record.commit.label.instruction)
            return [f"Instruction {number} wrote to it, so not every change may be yours."]
    return []


def lines(changes: Changes) -> list[str]:
    """Return a line for each change. It starts with + for what is new, ~ for what is changed and - for what is gone."""
    every = [f"+ {requirement.id} {_brief(requirement.text)}" for requirement in changes.added]
    every += [f"~ {new.id} {_brief(new.text)} (was: {_brief(old.text)})" for old, new in changes.changed]
    every += [f"- {requirement.id} {_brief(requirement.text)}" for requirement in changes.removed]
    every += map(_brief, changes.other)
    if len(every) > _MOST_LINES:
        return [*every[:_MOST_LINES], f"… and {len(every) - _MOST_LINES:,} more"]
    return every


def _brief(text: str) -> str:
    return one_line(text, _LONGEST_TEXT)


def as_json(changes: Changes) -> Json:
    return {
        "task_changed": bool(changes),
        "task_changes": {
            "added": [{"id": each.id, "text": each.text} for each in changes.added],
            "changed": [{"id": new.id, "text": new.text, "was": old.text} for old, new in changes.changed],
            "removed": [{"id": each.id, "text": each.text} for each in changes.removed],
        },
    }
