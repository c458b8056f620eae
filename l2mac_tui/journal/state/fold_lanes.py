"""How a lane's own events change the state. Its other events are folded as in the work tree."""

from collections.abc import Iterable

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import BETWEEN_PLACES, DataChange
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import Cause, Lane, Position, State


def open_lane(state: State, name: str) -> None:
    head = state.position.head
    history = state.history
    instruction = state.registry.by_id[name]
    position = Position(head, changed_outside=dict(state.position.changed_outside), checked=state.position.checked)
    known = len(history.commits), len(state.registry.completed)
    state.lanes[name] = Lane(name, state.seq, position, history.copy(), state.tests.copy(), head, *known)
    instruction.status = "active"
    instruction.starts.append(state.seq)


def users_changes(state: State, lane: Lane) -> dict[str, Cause]:
    """On the branch, since the lane's base."""
    changes: dict[str, Cause] = {}
    for record in state.history.commits[lane.known_commits :]:
        if record.commit.label.origin in ("user", "rollback"):
            changes |= dict.fromkeys(record.commit.paths, "edited" if record.is_users else "restored")
    return changes


def catch_up(state: State, lane: Lane, event: ev.CaughtUp) -> None:
    position = lane.position
    causes = users_changes(state, lane)
    written = lane.commits
    position.changed_outside |= {path: causes.get(path, "landed") for path in event.changed}
    if event.conflicts:
        lane.before_conflicts.append(position.head)
    position.head = event.base
    position.checks_reusable = False
    lane.has_run_commands = False
    lane.arrived += state.registry.completed[lane.known_completions :]
    for path, account in event.conflicts.items():
        lane.conflicts[path] = BETWEEN_PLACES.join(filter(None, [lane.conflicts.get(path), account]))
    lane.conflicts_read.difference_update(event.conflicts)
    lane.has_new_conflicts |= bool(event.conflicts)
    lane.data = {path: change for path, change in lane.data.items() if path not in event.lost_data}
    lane.history = state.history.copy()
    lane.tests = state.tests.copy()
    lane.base = event.base
    lane.known_commits = len(state.history.commits)
    lane.known_completions = len(state.registry.completed)
    for record in written:
        if commit := event.commits.get(record.commit.hash):
            lane.history.add(
                CommitRecord(record.seq, commit, position.head, False, False, False, lane.history.base, None)
            )
            position.head = commit.hash


def note(lane: Lane, event: ev.Event) -> None:
    """After the event has been folded."""
    match event:
        case ev.Committed(commit, maybe_users=False):  # which leaves out what the checks write
            _take_up(lane, commit.paths)
        case ev.CommandBegan(call=ev.Call()):
            lane.has_run_commands = True
        case ev.ConflictsShown(conflicts):
            lane.conflicts |= conflicts
            lane.changed_again = {path: text for path, text in lane.changed_again.items() if path not in conflicts}
            lane.conflicts_read.difference_update(conflicts)
            lane.has_new_conflicts = True
        case ev.DataChanged(changes):
            _take_up(lane, changes)
            for path, (before, after) in changes.items():
                lane.data[path] = DataChange(lane.data[path].before if path in lane.data else before, after)
        case ev.Replied() if not lane.has_new_conflicts:
            lane.conflicts_read = set(lane.conflicts)
        case ev.ControlMessage() if lane.position.agent and not lane.position.agent.summarising:
            lane.arrived = []
            lane.has_new_conflicts = False


def _take_up(lane: Lane, paths: Iterable[str]) -> None:
    """A change answers a conflict only if the agent had read of it."""
    for path in lane.conflicts_read.intersection(lane.conflicts, paths):
        accounts = (lane.changed_again.get(path), lane.conflicts.pop(path))
        lane.changed_again[path] = BETWEEN_PLACES.join(filter(None, accounts))


def begin_on_branch(state: State, instruction: Instruction) -> None:
    """On the branch an instruction starts where it lands. So going back to its start is in landing order."""
    if lane := state.lanes.get(instruction.id):
        instruction.starts = [seq for seq in instruction.starts if seq < lane.opened]
    instruction.starts.append(state.seq - 1)
    state.position.intent = None


def close(state: State, name: str) -> None:
    """It is level with the branch, so what its checks showed holds for the run."""
    if lane := state.lanes.pop(name, None):
        position = state.position
        own = lane.position
        state.tests = lane.tests
        position.checked = own.checked
        position.checks_reusable = False
        position.changed_outside = {}
        position.written_since_checks = own.written_since_checks
        state.history.left_out |= lane.history.left_out
