"""The moments of a run that one can browse or go back to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.lane import Lane
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.text import brief_list

_SHORTEST_COMMIT_PREFIX = 4
_SHORT_HASH = 7  # characters


@dataclass(frozen=True)
class Point:
    """A moment of the run: the files of a commit, and the state just after an event."""

    commit: str
    seq: int
    name: str
    base: str
    made_at: int | None = None  # for a commit, its own event, which may be earlier than `seq`
    # The lanes that go further back, each to its own event. With None, work that had not landed is set aside.
    lanes: dict[str, int] | None = None
    unlanded: str | None = None  # for a moment of one lane, the lane's commit. The branch stays as it is

    @property
    def shown(self) -> str:
        """Return the commit whose files the user sees at this point."""
        return self.unlanded or self.commit


class _RecordedCommit(NamedTuple):
    hash: str
    seq: int
    base: str


def point_of_commit(run: MainRun, name: str) -> Point:
    """Return the point of the commit whose hash starts with `name`, in a lane or on the branch."""
    state = run.state
    prefix = name.strip().lower()
    for lane in state.lanes.values():
        for record in lane.commits:
            if _is_abbreviation(prefix, record.commit.hash):
                return _point_in_lane(state, lane, record.seq, record.commit.hash, _commit_name(record.commit.hash))

    commits = _commits_by_hash(state)
    matches = [commit for commit in commits if _is_abbreviation(prefix, commit)]
    if not matches:
        raise Refusal(f"{name} is not a commit of this run. See them with: l2mac-tui log")
    if len(matches) > 1:
        raise Refusal(f"{name} matches several commits. See them with: l2mac-tui log")

    recorded = commits[matches[0]]
    earliest = state.registry.planned_at or state.seq
    seq = max(_moment_after_commit(run.events, recorded.seq), earliest)
    return Point(recorded.hash, seq, _commit_name(matches[0]), recorded.base, made_at=recorded.seq)


def _is_abbreviation(prefix: str, commit: str) -> bool:
    return len(prefix) >= _SHORTEST_COMMIT_PREFIX and commit.startswith(prefix)


def _commit_name(commit: str) -> str:
    return f"commit {commit[:_SHORT_HASH]}"


def _commits_by_hash(state: State) -> dict[str, _RecordedCommit]:
    """Return the run's commits by every hash that they go by, which includes those that a rebase gave them."""
    history = state.history
    first = state.start.base
    recorded = {first: _RecordedCommit(first, seq=1, base=first)}
    for record in history.commits:
        recorded[record.commit.hash] = _RecordedCommit(record.commit.hash, record.seq, record.base)

    commits = dict(recorded)
    for rebased, original in history.originals.items():
        if original in recorded:
            commits.setdefault(rebased, recorded[original])
    commits.setdefault(history.base, recorded[first])
    return commits


def _moment_after_commit(events: Sequence[ev.Event], seq: int) -> int:
    """Return the event to go back to for the commit that was recorded at `seq`.

    If a rollback came before any other commit, that is the moment just before the rollback. Otherwise it is the
    completion that the commit led to, or else the commit itself.
    """
    committed = events[seq - 1]
    instruction = None
    if isinstance(committed, ev.Committed):
        instruction = committed.commit.label.instruction

    moment = seq
    is_last_commit = True
    for index in range(seq, len(events)):
        event = events[index]
        match event:
            case ev.RollbackBegan() if is_last_commit:
                return index
            case ev.RollbackBegan():
                break
            case ev.Completed() if event.instruction == instruction and moment == seq:
                moment = index + 1
            case ev.Committed() if event.commit.label.origin == "user":
                is_last_commit = False
            case ev.Committed():
                break
    return moment


def point_of_backup(state: State, name: str, only: str | None) -> Point | None:
    """Return the point of a backup of single files: a commit off the branch, or a copy of ignored data."""
    return _point_of_kept_commit(state, name, only) or _point_of_copy(state, name, only)


def _point_of_kept_commit(state: State, commit: str, only: str | None) -> Point | None:
    short = commit[:_SHORT_HASH]
    for kept in state.history.kept:
        if kept.commit != commit:
            continue
        if only not in kept.blobs:
            raise Refusal(f"{short} only keeps versions of files. Name one with --file: {brief_list(kept.blobs)}")
        return Point(commit, state.seq, f"the version kept in {short}", state.history.base)
    return None


def _point_of_copy(state: State, name: str, only: str | None) -> Point | None:
    if len(name) < _SHORT_HASH:
        return None
    replaced_at = {path: seq for seq, path, digest in state.history.copies() if digest.startswith(name)}
    if not replaced_at:
        return None
    if only not in replaced_at:
        raise Refusal(f"{name} is a copy of one file. Name it with --file: {brief_list(replaced_at)}")
    return Point(state.position.head, replaced_at[only] - 1, f"the copy {name[:_SHORT_HASH]}", state.history.base)


def point_at(state: State, seq: int, name: str) -> Point:
    """Return the point just after event `seq`, with the files of the last commit until then."""
    for record in reversed(state.history.commits):
        if record.seq <= seq:
            return Point(record.commit.hash, seq, name, record.base)
    return Point(state.start.base, seq, name, state.start.base)


def _point_in_lane(state: State, lane: Lane, seq: int, commit: str, name: str) -> Point:
    return Point(state.position.head, state.seq, name, state.history.base, lanes={lane.id: seq}, unlanded=commit)


def as_of_now(state: State, point: Point) -> Point:
    """Bring a point of one lane up to date, since the rest of the run stays as it is now, not as it was when chosen."""
    if not point.unlanded or not point.lanes:
        return point
    [(lane_id, seq)] = point.lanes.items()
    lane = state.lanes.get(lane_id)
    if lane is None or seq < lane.opened:
        raise Refusal("That work has landed, or was set aside, meanwhile. Choose the commit again.")
    return _point_in_lane(state, lane, seq, point.unlanded, point.name)


def start_of(run: MainRun, instruction: Instruction, attempt: int = 0) -> Point:
    state = run.state
    number = state.registry.number_of(instruction.id)
    if not instruction.starts:
        raise Refusal(f"Instruction {number} has not started, so there is nothing to go back to.")
    seq = instruction.starts[attempt]
    name = f"the start of instruction {number}"
    lane = state.lanes.get(instruction.id)
    if lane and seq >= lane.opened:
        # The lane would land after everything that has landed so far, so nothing else needs to go back.
        return _point_in_lane(state, lane, lane.opened, lane.base, name)
    return point_at(state, seq, name)


def before_last_replan(run: MainRun) -> Point:
    replans = run.state.registry.replans
    if not replans:
        raise Refusal("The run has not been planned again, so there is no earlier plan.")
    seq = replans[-1][0]
    point = point_at(run.state, seq, "before the last replan")
    return replace(point, lanes={})


def before_last_rollback(run: MainRun) -> Point:
    for record in reversed(run.state.history.commits):
        if record.commit.label.origin == "rollback":
            point = point_at(run.state, record.seq - 1, "before the last rollback")
            return replace(point, seq=start_of_rollback(run.events, record), lanes={})
    raise Refusal("There is no rollback to undo.")


def start_of_rollback(events: Sequence[ev.Event], rollback: CommitRecord) -> int:
    """Return the index of the `RollbackBegan` event that led to this commit."""
    index = rollback.seq - 1
    while not isinstance(events[index], ev.RollbackBegan):
        index -= 1
    return index


def before_last_review(run: MainRun) -> Point:
    if not run.state.review.asked_at:
        raise Refusal("No review has begun, so there is nothing to go back to.")
    return point_at(run.state, run.state.review.asked_at, "before the last review")
