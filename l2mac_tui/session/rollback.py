"""Where a rollback goes, and what it would change."""

import asyncio
from dataclasses import dataclass
from functools import partial

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import CommitRecord, Instruction, State
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.store import history, restore
from l2mac_tui.store.records import Label
from l2mac_tui.text import brief_list, count, one_line


@dataclass(frozen=True)
class Point:
    """A moment of the run: the files of a commit, and the state just after an event."""

    commit: str
    seq: int
    name: str


@dataclass(frozen=True)
class Scope:
    files_only: bool = False
    only: str | None = None
    keep_mine: bool = False


@dataclass(frozen=True)
class Preview:
    point: Point
    changes: dict[str, str]  # path to "restored", "removed" or "brought back"
    mine: list[str]  # among them, the user's own edits
    undone: list[Instruction]
    redone: list[Instruction]
    cost: float
    ignored: list[str]
    left_alone: tuple[str, ...]

    def lines(self, scope: Scope) -> list[str]:
        kept = self.mine if scope.keep_mine else []
        changes = [f"  {what:12} {path}" for path, what in self.changes.items() if path not in kept]
        lines = [f"{count(len(changes), 'file')} will change{':' if changes else ''}", *changes[:200]]
        lines += [f"  and {len(changes) - 200:,} more"] if len(changes) > 200 else []
        if self.mine:
            fate = "stay as they are" if kept else "go back too, and remain in the history"
            lines.append(f"Your own edits {fate}: {brief_list(self.mine)}")
        if scope.files_only or scope.only:
            lines.append("The position and the agent's context stay. The agent is told.")
        else:
            if self.undone:
                titles = brief_list([item.title for item in self.undone])
                lines.append(f"Undone, wholly or in part: {titles} (cost ${self.cost:.2f}, which stays spent)")
            if self.redone:
                lines.append(f"Done again: {brief_list([item.title for item in self.redone])}")
        if untouched := [*self.left_alone, *self.ignored]:
            lines.append(
                f"These do not go back (ignored, too large, or in the way of such a file): {brief_list(untouched)}"
            )
        return lines


def point_of_commit(run: Run, name: str) -> Point:
    state, prefix = run.state, name.strip().lower()
    moments = {state.start.base: 1} | {record.commit.hash: record.seq for record in state.history.commits}
    found = [commit for commit in moments if commit.startswith(prefix)] if len(prefix) >= 4 else []
    if len(found) != 1:
        problem = "matches several commits" if found else "is not a commit of this run"
        raise Refusal(f"{name} {problem}. See them with: l2mac-tui log")
    seq = _moment(run.events, moments[found[0]])
    return Point(found[0], max(seq, state.registry.planned_at or state.seq), f"commit {found[0][:7]}")


def _moment(events: list[ev.Event], seq: int) -> int:
    """Just after the write; or just after the completion that it led to; or just before the rollback that followed."""
    made = events[seq - 1]
    owner = made.commit.label.instruction if isinstance(made, ev.Committed) else None
    moment, is_last_commit = seq, True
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


def start_of(run: Run, instruction: Instruction, attempt: int = 0) -> Point:
    state = run.state
    number = state.registry.number_of(instruction.id)
    if not instruction.starts:
        raise Refusal(f"Instruction {number} has not started, so there is nothing to go back to.")
    seq = instruction.starts[attempt]
    commit = next(
        (record.commit.hash for record in reversed(state.history.commits) if record.seq <= seq), state.start.base
    )
    return Point(commit, seq, f"the start of instruction {number}")


def before_last_rollback(run: Run) -> Point:
    for record in reversed(run.state.history.commits):
        if record.commit.label.origin == "rollback":
            point = point_of_commit(run, record.parent)
            return Point(point.commit, point.seq, "before the last rollback")
    raise Refusal("There is no rollback to undo.")


def _users_edits(state: State, point: Point) -> set[str]:
    paths: set[str] = set()
    for record in reversed(state.history.commits):
        if record.commit.hash == point.commit:
            break
        if record.is_users:
            paths.update(change.path for change in record.commit.changes)
    return paths


async def preview(run: Run, workspace: Workspace, point: Point, only: str | None = None) -> Preview:
    """Outside edits must have been saved."""
    state, prefix = run.state, workspace.store.repository.prefix
    plan = await workspace.call(lambda store: restore.plan(store, point.commit, only))
    ignored = await workspace.call(lambda store: store.ignores.ignored_now())
    then = await asyncio.to_thread(run.state_at, point.seq)
    files = workspace.store.files
    finished = {item.id for item in then.registry.instructions if item.status == "done"}
    undone = [
        item for item in state.registry.instructions if item.status in ("done", "active") and item.id not in finished
    ]
    return Preview(
        point,
        changes={
            p: "removed" if not e else "restored" if p in files else "brought back" for p, e in plan.edits.items()
        },
        mine=sorted(_users_edits(state, point).intersection(plan.edits)),
        undone=undone,
        redone=[item for item in state.registry.instructions if item.status != "done" and item.id in finished],
        cost=state.spending.total.cost - then.spending.total.cost,
        ignored=[path.removeprefix(prefix) for path in ignored if path.startswith(prefix) and not only],
        left_alone=tuple({*plan.left_alone, *(() if only else state.history.left_out)}),
    )


async def author_of_line(run: Run, workspace: Workspace, commit: str, path: str, line: int) -> CommitRecord | None:
    """None for a line from before the run. A rollback only brings lines back, so the search goes on behind it."""
    while True:
        name, line = await workspace.call(partial(history.blame, commit=commit, path=path, line=line))
        record = next((record for record in run.state.history.commits if record.commit.hash == name), None)
        if record is None or record.commit.label.origin != "rollback":
            return record
        commit = next(e.commit for e in reversed(run.events[: record.seq]) if isinstance(e, ev.RollbackBegan))


def intent_of(state: State, point: Point, scope: Scope) -> ev.RollbackBegan:
    what = f"{scope.only} " if scope.only else "files " if scope.files_only else ""
    label = Label(one_line(f"Roll back {what}to {point.name}"), "rollback")
    keep = tuple(sorted(_users_edits(state, point))) if scope.keep_mine else ()
    return ev.RollbackBegan(label, point.commit, None if what else point.seq, scope.only, keep)
