"""The moments of a run that one can browse or go back to."""

from dataclasses import dataclass, replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import Lane, State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.text import brief_list


@dataclass(frozen=True)
class Point:
    """A moment of the run: the files of a commit, and the state just after an event."""

    commit: str
    seq: int
    name: str
    base: str
    made_at: int | None = None  # for a commit, its own event, which may be earlier than `seq`
    # The lanes that go further back, each to an event. With none given, work that had not landed is set aside.
    lanes: dict[str, int] | None = None
    unlanded: str | None = None  # for a moment of one lane, its commit. The branch stays as it is

    @property
    def shown(self) -> str:
        return self.unlanded or self.commit


def point_of_commit(run: MainRun, name: str) -> Point:
    state = run.state
    prefix = name.strip().lower()
    history = state.history
    for lane in state.lanes.values() if len(prefix) >= 4 else ():
        for record in lane.commits:
            if record.commit.hash.startswith(prefix):
                return _in_lane(state, lane, record.seq, record.commit.hash, f"commit {record.commit.hash[:7]}")
    moments = {state.start.base: (state.start.base, 1, state.start.base)}
    moments |= {record.commit.hash: (record.commit.hash, record.seq, record.base) for record in history.commits}
    moments = {copy: moments[original] for copy, original in history.originals.items() if original in moments} | moments
    moments.setdefault(history.base, moments[state.start.base])
    found = [commit for commit in moments if commit.startswith(prefix)] if len(prefix) >= 4 else []
    if len(found) != 1:
        problem = "matches several commits" if found else "is not a commit of this run"
        raise Refusal(f"{name} {problem}. See them with: l2mac-tui log")
    commit, seq, base = moments[found[0]]
    return Point(
        commit,
        max(_moment(run.events, seq), state.registry.planned_at or state.seq),
        f"commit {found[0][:7]}",
        base,
        seq,
    )


def point_of_kept(state: State, name: str, only: str | None) -> Point | None:
    """For a commit off the branch or a copy of ignored data, which hold versions of single files."""
    history = state.history
    if kept := next((kept for kept in history.kept if kept.commit == name), None):
        if only not in kept.blobs:
            raise Refusal(f"{name[:7]} only keeps versions of files. Name one with --file: {brief_list(kept.blobs)}")
        return Point(name, state.seq, f"the version kept in {name[:7]}", history.base)
    copies = {path: seq for seq, path, digest in history.copies() if len(name) >= 7 and digest.startswith(name)}
    if copies and only not in copies:
        raise Refusal(f"{name} is a copy of one file. Name it with --file: {brief_list(copies)}")
    return (
        Point(state.position.head, copies[only] - 1, f"the copy {name[:7]}", history.base) if only in copies else None
    )


def point_at(state: State, seq: int, name: str) -> Point:
    last = next((record for record in reversed(state.history.commits) if record.seq <= seq), None)
    return Point(last.commit.hash if last else state.start.base, seq, name, last.base if last else state.start.base)


def _in_lane(state: State, lane: Lane, seq: int, commit: str, name: str) -> Point:
    return Point(state.position.head, state.seq, name, state.history.base, lanes={lane.id: seq}, unlanded=commit)


def as_of_now(state: State, point: Point) -> Point:
    """A moment of one lane leaves all else as it is when the run goes back, not as it was when that was chosen."""
    if not (point.unlanded and point.lanes):
        return point
    ((name, seq),) = point.lanes.items()
    if name not in state.lanes or seq < state.lanes[name].opened:
        raise Refusal("That work has landed, or was set aside, meanwhile. Choose the commit again.")
    return _in_lane(state, state.lanes[name], seq, point.unlanded, point.name)


def _moment(events: list[ev.Event], seq: int) -> int:
    """Just after the write; or just after the completion that it led to; or just before the rollback that followed."""
    made = events[seq - 1]
    owner = made.commit.label.instruction if isinstance(made, ev.Committed) else None
    moment = seq
    is_last_commit = True
    for index in range(seq, len(events)):
        match event := events[index]:
            case ev.RollbackBegan():
                return index if is_last_commit else moment
            case ev.Completed() if event.instruction == owner and moment == seq:
                moment = index + 1
            case ev.Committed() if event.commit.label.origin == "user":
                is_last_commit = False
            case ev.Committed():
                break
    return moment


def start_of(run: MainRun, instruction: Instruction, attempt: int = 0) -> Point:
    state = run.state
    number = state.registry.number_of(instruction.id)
    if not instruction.starts:
        raise Refusal(f"Instruction {number} has not started, so there is nothing to go back to.")
    seq = instruction.starts[attempt]
    name = f"the start of instruction {number}"
    lane = state.lanes.get(instruction.id)
    if lane and seq >= lane.opened:  # it would land after all that has, so nothing else goes back
        return _in_lane(state, lane, lane.opened, lane.base, name)
    return point_at(state, seq, name)


def before_last_replan(run: MainRun) -> Point:
    if not run.state.registry.replans:
        raise Refusal("The run has not been planned again, so there is no earlier plan.")
    return replace(point_at(run.state, run.state.registry.replans[-1][0], "before the last replan"), lanes={})


def before_last_rollback(run: MainRun) -> Point:
    for record in reversed(run.state.history.commits):
        if record.commit.label.origin == "rollback":
            began = next(n for n in reversed(range(record.seq)) if isinstance(run.events[n], ev.RollbackBegan))
            return replace(point_at(run.state, record.seq - 1, "before the last rollback"), seq=began, lanes={})
    raise Refusal("There is no rollback to undo.")


def before_last_review(run: MainRun) -> Point:
    if not run.state.review.asked_at:
        raise Refusal("No review has begun, so there is nothing to go back to.")
    return point_at(run.state, run.state.review.asked_at, "before the last review")
