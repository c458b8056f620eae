"""How opening, catching up and landing change a lane. Its other events are folded as in the work tree."""

from collections.abc import Iterable

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import CONFLICT_SEPARATOR, Commit, DataChange
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.lane import Lane
from l2mac_tui.journal.state.position import Cause, Position
from l2mac_tui.journal.state.run_state import State


def open_lane(state: State, name: str) -> None:
    branch = state.position
    instruction = state.registry.by_id[name]
    state.lanes[name] = Lane(
        id=name,
        opened=state.seq,
        position=Position(branch.head, changed_outside=dict(branch.changed_outside), checked=branch.checked),
        history=state.history.copy(),
        tests=state.tests.copy(),
        base=branch.head,
        known_commits=len(state.history.commits),
        known_completions=len(state.registry.completed),
    )
    instruction.status = "active"
    instruction.starts.append(state.seq)


def users_changes(state: State, lane: Lane) -> dict[str, Cause]:
    """Return the files that the user has edited or restored on the branch since the lane's base."""
    changes: dict[str, Cause] = {}
    for record in state.history.commits[lane.known_commits :]:
        if record.commit.label.origin in ("user", "rollback"):
            cause: Cause = "edited" if record.is_users else "restored"
            changes |= dict.fromkeys(record.commit.paths, cause)
    return changes


def catch_up(state: State, lane: Lane, event: ev.CaughtUp) -> None:
    """Move the lane to the branch's last commit, with its own commits rebased on top."""
    position = lane.position
    causes = users_changes(state, lane)
    for path in event.changed:
        position.changed_outside[path] = causes.get(path, "landed")
    lane.arrived += state.registry.completed[lane.known_completions :]
    if event.conflicts:
        _add_conflicts(lane, event.conflicts)
    lane.data = {path: change for path, change in lane.data.items() if path not in event.lost_data}
    lane.has_run_commands = False
    position.checks_reusable = False

    old_commits = lane.commits
    lane.history = state.history.copy()
    lane.tests = state.tests.copy()
    lane.base = event.base
    lane.known_commits = len(state.history.commits)
    lane.known_completions = len(state.registry.completed)
    position.head = event.base
    for record in old_commits:
        rebased = event.commits.get(record.commit.hash)
        if rebased:
            _add_rebased_commit(lane, record.seq, rebased)


def _add_conflicts(lane: Lane, conflicts: dict[str, str]) -> None:
    lane.before_conflicts.append(lane.position.head)
    for path, left_out in conflicts.items():
        lane.conflicts[path] = _join_conflicts(lane.conflicts.get(path, ""), left_out)
    lane.conflicts_read.difference_update(conflicts)
    lane.has_new_conflicts = True


def _join_conflicts(earlier: str, later: str) -> str:
    if earlier and later:
        return earlier + CONFLICT_SEPARATOR + later
    return earlier or later


def _add_rebased_commit(lane: Lane, seq: int, commit: Commit) -> None:
    record = CommitRecord(
        seq=seq,
        commit=commit,
        parent=lane.position.head,
        abandoned=False,
        is_users=False,
        is_outside_edit=False,
        base=lane.history.base,
        upstream=None,
    )
    lane.history.add(record)
    lane.position.head = commit.hash


def after_event(lane: Lane, event: ev.Event) -> None:
    """Update what only a lane keeps track of, once the event has been folded as in the work tree."""
    match event:
        case ev.Committed(commit, maybe_users=False):  # this leaves out what the checks write
            _answer_conflicts(lane, commit.paths)
        case ev.CommandBegan(call=ev.Call()):
            lane.has_run_commands = True
        case ev.ConflictsShown(conflicts):
            lane.conflicts |= conflicts
            lane.changed_again = {path: text for path, text in lane.changed_again.items() if path not in conflicts}
            lane.conflicts_read.difference_update(conflicts)
            lane.has_new_conflicts = True
        case ev.DataChanged(changes):
            _answer_conflicts(lane, changes)
            _add_data_changes(lane, changes)
        case ev.Replied() if not lane.has_new_conflicts:
            lane.conflicts_read = set(lane.conflicts)
        case ev.ControlMessage() if lane.position.agent and not lane.position.agent.summarising:
            lane.arrived = []
            lane.has_new_conflicts = False


def _answer_conflicts(lane: Lane, changed: Iterable[str]) -> None:
    """Take a change to a file as the answer to its conflict, but only if the agent had read of that conflict."""
    for path in lane.conflicts_read.intersection(lane.conflicts, changed):
        left_out = lane.conflicts.pop(path)
        lane.changed_again[path] = _join_conflicts(lane.changed_again.get(path, ""), left_out)


def _add_data_changes(lane: Lane, changes: dict[str, DataChange]) -> None:
    """Keep one change for each path, from its version before the lane to its latest."""
    for path, change in changes.items():
        first = lane.data.get(path, change)
        lane.data[path] = DataChange(first.before, change.after)


def start_on_branch(state: State, name: str) -> None:
    """Move the instruction's start to where it lands, so that going back to a start follows the order of landing."""
    instruction = state.registry.by_id[name]
    lane = state.lanes.get(name)
    if lane:
        instruction.starts = [seq for seq in instruction.starts if seq < lane.opened]
    instruction.starts.append(state.seq - 1)
    state.position.intent = None


def close_lane(state: State, name: str) -> None:
    """Copy the landed lane's test results to the run. They hold there, since the lane had caught up with the branch."""
    lane = state.lanes.pop(name, None)
    if lane is None:
        return
    state.tests = lane.tests
    position = state.position
    position.checked = lane.position.checked
    position.checks_reusable = False
    position.changed_outside = {}
    position.written_since_checks = lane.position.written_since_checks
    state.history.left_out |= lane.history.left_out
