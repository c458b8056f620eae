"""What a completion needs after a conflict: each change that was left out is made again, or given up with a reason."""

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import CONFLICT_SEPARATOR
from l2mac_tui.journal.state.lane import Lane
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.parallel.migration_clash import migration_clash
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.replay import still_left_out
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.protocols import Objection, Workspace


async def objection_to_conflicts(workspace: Workspace, state: State, reason: str) -> Objection | None:
    """Return what the lane's agent has yet to resolve. A reason counts only for conflicts that it has read."""
    state = state.snapshot()
    lane = state.lane
    assert lane
    if not lane.conflicts_read.issuperset(lane.conflicts):
        return Objection(prompt("conflicts_follow", paths=brief_list(lane.conflicts)))
    if lane.conflicts and not reason.strip():
        return Objection(prompt("unresolved", paths=brief_list(lane.conflicts)))
    clash = await workspace.call(lambda store: migration_clash(store, state))
    if clash:
        return Objection(prompt("migration_clash", clash=clash))
    missed = await workspace.call(lambda store: _missed_changes(store, lane))
    if missed:
        return Objection(prompt("passed_over", paths=brief_list(missed)), (ev.ConflictsShown(missed),))
    return None


def _missed_changes(store: FileStore, lane: Lane) -> dict[str, str]:
    """Return the changes that are still missing from files which the agent has edited since their conflict."""
    missed = {}
    for path, conflict in lane.changed_again.items():
        if path in lane.conflicts:
            continue
        left_out = still_left_out(conflict, store.text(path))
        if left_out:
            missed[path] = CONFLICT_SEPARATOR.join(left_out)
    return missed
