"""Tells whether instructions have changed anything."""

from collections.abc import Iterable

from l2mac_tui.journal.state.commits import CommitRecord, DataRecord, History
from l2mac_tui.store.worktree.name_rules import is_byproduct


def is_work(record: DataRecord) -> bool:
    """Tell whether an instruction changed more ignored files than a build or the tests would."""
    if record.abandoned or not record.event.instruction:
        return False
    return not all(map(is_byproduct, record.event.changes))


def first_work(history: History) -> CommitRecord | None:
    """Return the first commit that an instruction made."""
    # This is asked at every completion, and `history.work()` would go through the whole run.
    for record in history.commits:
        if record.commit.label.instruction and not record.abandoned:
            return record
    return None


def changed_anything(history: History, instruction: str) -> bool:
    if history.commits_of(instruction):
        return True
    return any(is_work(record) for record in history.data if record.event.instruction == instruction)


def paths_in(commits: Iterable[CommitRecord]) -> set[str]:
    """Return the files that these commits change."""
    paths: set[str] = set()
    for record in commits:
        paths.update(record.commit.paths)
    return paths
