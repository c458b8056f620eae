"""Previews a rollback and makes it, and finds who wrote a line that one has brought back."""

import asyncio
from dataclasses import dataclass, replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.events import unwrapped
from l2mac_tui.journal.fold import abandoned_at, state_at
from l2mac_tui.journal.history import CommitRecord
from l2mac_tui.journal.instructions import Instruction
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.session.points import Point
from l2mac_tui.store import history, restore
from l2mac_tui.store.carrying import carried
from l2mac_tui.store.copies import Copies
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import DataChange, Label
from l2mac_tui.text import brief_list, count, one_line


@dataclass(frozen=True)
class Scope:
    files_only: bool = False
    only: str | None = None
    keep_mine: bool = False
    trust_commands: bool = False  # take what changed during an agent's command for the command's own


@dataclass(frozen=True)
class Preview:
    point: Point
    changes: dict[str, str]  # path to "restored", "removed" or "brought back"
    mine: list[str]  # among them, the user's own edits
    perhaps_mine: list[str]  # and those that changed while a process ran
    conflicts: list[str]  # where going back drops what a merge or a rebase brought
    undone: list[Instruction]
    redone: list[Instruction]
    cost: float
    ignored: list[str]
    left_alone: tuple[str, ...]

    def lines(self, scope: Scope) -> list[str]:
        kept = {*self.mine, *self.perhaps_mine} if scope.keep_mine else []
        changes = [f"  {what:12} {path}" for path, what in self.changes.items() if path not in kept]
        lines = [f"{count(len(changes), 'file')} will change{':' if changes else ''}", *changes[:200]]
        lines += [f"  and {len(changes) - 200:,} more"] if len(changes) > 200 else []
        fate = "stay as they are" if kept else "go back too, and remain in the history"
        if self.mine:
            lines.append(f"Your own edits {fate}: {brief_list(self.mine)}")
        if self.perhaps_mine and kept:
            lines.append(
                f"These changed while a process ran, perhaps by you, and {fate}: {brief_list(self.perhaps_mine)}"
            )
        if conflicts := [path for path in self.conflicts if path not in kept]:
            lines.append(f"What you merged or rebased onto conflicts here, and goes too: {brief_list(conflicts)}")
        if self.point.unlanded:
            lines = ["Only this instruction goes back. It has not landed, so your files stay as they are."]
        if scope.files_only or scope.only:
            lines.append("The position and the agent's context stay. The agent is told.")
        else:
            if self.undone:
                titles = brief_list([item.title for item in self.undone])
                lines.append(f"Undone, wholly or in part: {titles} (cost ${self.cost:.2f}, which stays spent)")
            if self.redone:
                lines.append(f"Comes back as done: {brief_list([item.title for item in self.redone])}")
        if untouched := [*self.left_alone, *self.ignored]:
            lines.append(
                f"These do not go back (ignored, too large, or in the way of such a file): {brief_list(untouched)}"
            )
        return lines


def _users_edits(state: State, point: Point, *, trust_commands: bool = False) -> tuple[set[str], set[str]]:
    """The paths that the user has changed since, and those that they may have."""
    sure: set[str] = set()
    perhaps: set[str] = set()
    for record in reversed(state.history.commits):
        commit = record.commit
        if commit.hash == point.commit:
            break
        if commit.label.origin == "user":
            sure.update(record.upstream.own if record.upstream else commit.paths)
        elif record.is_users or (commit.label.origin == "command" and not trust_commands):
            perhaps.update(change.path for change in commit.changes if change.mark != "D")  # nobody saved those
    return sure, perhaps - sure


def _data_to_restore(
    store: FileStore, copies: Copies, state: State, point: Point, only: str | None
) -> dict[str, DataChange]:
    """Files out of history that a process has changed since. One that the user then changed needs naming."""
    since: dict[str, DataChange] = {}
    seq = point.made_at if only and point.made_at else point.seq
    for record in state.history.data:
        for path, (before, after) in record.event.changes.items() if record.seq > seq else ():
            since[path] = DataChange(since[path].before if path in since else before, after)
    changes = {}
    for path, (then, left) in since.items():
        if only in (None, path) and (path not in store.files or store.conversions.left_alone([path])):
            now = copies.copy_now(path)
            if now != then and (only or now in (left, None)) and copies.can_replace(path, now, then):
                changes[path] = DataChange(now, then)
    return changes


async def _data(run: Run, workspace: Workspace, point: Point, only: str | None) -> dict[str, DataChange]:
    copies = workspace.safekeeping.copies
    return await workspace.call(lambda store: _data_to_restore(store, copies, run.state, point, only))


async def preview(run: Run, workspace: Workspace, point: Point, only: str | None = None) -> Preview:
    """Outside edits must have been saved."""
    state, prefix = run.state, workspace.store.repository.prefix
    target, conflicts = await workspace.call(
        lambda store: carried(store.objects, point.commit, point.base, state.history.base)
    )
    plan = await workspace.call(lambda store: restore.plan(store, target, only))
    ignored = await workspace.call(lambda store: store.ignores.ignored_now())
    data = await _data(run, workspace, point, only)
    rolled_back = await asyncio.to_thread(run.rollback_to, point.seq, point.lanes)
    events = [*run.events, rolled_back]  # without lanes of its own, it gives what was there, which is quicker to fold
    then = await asyncio.to_thread(state_at, events, len(events) if rolled_back.lanes else point.seq)
    files = workspace.store.files
    finished = {item.id for item in then.registry.instructions if item.status == "done"}
    staying = finished | {name for name, lane in then.lanes.items() if lane.stands_as(state.lanes.get(name))}
    undone = [i for i in state.registry.instructions if i.status in ("done", "active") and i.id not in staying]
    sure, perhaps = _users_edits(state, point)
    pairs = {path: (files.get(path), entry) for path, entry in plan.edits.items()} | data
    in_store = [path.removeprefix(prefix) for path in ignored if path.startswith(prefix) and not only]
    return Preview(
        point,
        changes={p: "removed" if not new else "restored" if old else "brought back" for p, (old, new) in pairs.items()},
        mine=sorted(sure.intersection(plan.edits)),
        perhaps_mine=sorted(perhaps.intersection(plan.edits).union(path for path in data if data[path].before)),
        conflicts=sorted({path.removeprefix(prefix) for path in conflicts}.intersection(plan.edits)),
        undone=undone,
        redone=[item for item in state.registry.instructions if item.status != "done" and item.id in finished],
        cost=_cost_of_abandoned(run.events, rolled_back),
        ignored=[path for path in in_store if path not in data],
        left_alone=tuple({*plan.left_alone, *(() if only else state.history.left_out)}.difference(data)),
    )


def _cost_of_abandoned(events: list[ev.Event], rolled_back: ev.RolledBack) -> float:
    before, after = abandoned_at(events, len(events)), abandoned_at([*events, rolled_back], len(events) + 1)
    going = (unwrapped(event) for event, was, now in zip(events, before, after, strict=False) if now and not was)
    return sum(event.usage.cost for event in going if isinstance(event, ev.Spent))


async def roll_back(run: Run, workspace: Workspace, point: Point, scope: Scope) -> None:
    """Outside edits must have been saved."""
    if point.unlanded and (scope.files_only or scope.only):
        raise Refusal("That work has not landed, so its files can only go back together with its agent.")
    intent = intent_of(run.state, point, scope)
    data = await _data(run, workspace, point, scope.only)
    if scope.keep_mine and not scope.trust_commands:  # a file that is there may be as the user saved it
        data = {path: change for path, change in data.items() if change.before is None}
    await workspace.carry_out(replace(intent, data=data))
    await workspace.release_lanes()


def author_of_line(store: FileStore, run: Run, commit: str, path: str, line: int) -> CommitRecord | None:
    """None for a line from before the run. A rollback only brings lines back, so the search goes on behind it."""
    past = run.state.history
    while True:
        name, line = history.blame(store, commit, path, line)
        unlanded = (record for lane in run.state.lanes.values() for record in lane.commits)
        record = next(
            (record for record in (*past.commits, *unlanded) if record.commit.hash == past.originals.get(name, name)),
            None,
        )
        if record is None or record.commit.label.origin != "rollback":
            return record
        began = next(e for e in reversed(run.events[: record.seq]) if isinstance(e, ev.RollbackBegan))
        commit = carried(store.objects, began.commit, began.base or record.base, record.base).commit


def intent_of(state: State, point: Point, scope: Scope) -> ev.RollbackBegan:
    what = f"{scope.only} " if scope.only else "files " if scope.files_only else ""
    label = Label(one_line(f"Roll back {what}to {point.name}"), "rollback")
    sure, perhaps = _users_edits(state, point, trust_commands=scope.trust_commands)
    keep = tuple(sorted(sure | perhaps)) if scope.keep_mine else ()
    return ev.RollbackBegan(
        label, point.commit, None if what else point.seq, scope.only, keep, point.base, lanes=point.lanes
    )
