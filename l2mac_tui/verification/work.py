"""Tells whether instructions have changed anything."""

from l2mac_tui.journal.state.commits import DataRecord, History
from l2mac_tui.store.worktree.ignores import is_byproduct


def is_work(record: DataRecord) -> bool:
    """Tell whether an instruction changed more ignored files than a build or the tests would."""
    if record.abandoned or not record.event.instruction:
        return False
    return not all(map(is_byproduct, record.event.changes))


def changed_anything(history: History, instruction: str) -> bool:
    if history.commits_of(instruction):
        return True
    return any(is_work(record) for record in history.data if record.event.instruction == instruction)
