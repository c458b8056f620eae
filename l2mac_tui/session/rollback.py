"""Previews a rollback and makes it, and finds who wrote a line that one has brought back."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.events import unwrapped
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.fold import abandoned_at, state_at
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.data_rollback import DataPlan, plan_data
from l2mac_tui.session.points import Point
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree import restore
from l2mac_tui.store.worktree.ignores import is_dependency, is_disposable
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.workspace.main_workspace import MainWorkspace


@dataclass(frozen=True)
class Scope:
    files_only: bool = False
    only: str | None = None
    keep_mine: bool = False
    trust_commands: bool = False  # take what changed during an agent's command for the command's own


@dataclass(frozen=True)
class Preview:
    point: Point
    changes: dict[str, str]  # path to "restored", "removed", "brought back" or "permissions"
    mine: list[str]  # among them, the user's own edits
    perhaps_mine: list[str]  # and those that changed while a process ran
    conflicts: list[str]  # where going back drops what a merge or a rebase brought
    undone: list[Instruction]
    redone: list[Instruction]
    cost: float
    staying: dict[str, list[str]]  # what cannot go back, by the sentence that says why
    reached_outside: bool  # a process could change what lies outside the store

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
        lines += [f"{why}: {brief_list(paths)}" for why, paths in self.staying.items() if paths]
        if self.reached_outside:
            lines.append("Processes ran with the network or with no sandbox. What they did outside the store stays.")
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
        elif record.has_landed:
            continue
        elif record.is_users or (commit.label.origin == "command" and not trust_commands):
            perhaps.update(change.path for change in commit.changes if change.mark != "D")  # nobody saved those
    return sure, perhaps - sure


async def _data(run: MainRun, workspace: MainWorkspace, point: Point, only: str | None) -> DataPlan:
    copies = workspace.backups.copies
    seq = point.made_at if only and point.made_at else point.seq
    records = [record for record in run.state.history.data if record.seq > seq]
    base = run.state.history.base

    def plan(store: FileStore) -> DataPlan:
        if not records:
            return DataPlan()
        target = rebased_commit(store.objects, point.commit, point.base, base).commit
        differences = store.objects.between(store.head, target)
        tracked_then = [path for path, (_, then) in differences.items() if then and only in (None, path)]
        return plan_data(store, copies, records, tracked_then, only)

    return await workspace.call(plan)


async def preview(run: MainRun, workspace: MainWorkspace, point: Point, only: str | None = None) -> Preview:
    """Outside edits must have been saved."""
    state = run.state
    prefix = workspace.store.repository.prefix
    target, conflicts = await workspace.call(
        lambda store: rebased_commit(store.objects, point.commit, point.base, state.history.base)
    )
    data = await _data(run, workspace, point, only)
    plan = await workspace.call(lambda store: restore.plan(store, target, only, cleared=data.cleared))
    mode_changes = await workspace.call(lambda store: data.changes_of_modes(store.root))
    rolled_back = await asyncio.to_thread(run.rollback_to, point.seq, point.lanes)
    events = [*run.events, rolled_back]  # without lanes of its own, it gives what was there, which is quicker to fold
    then = await asyncio.to_thread(state_at, events, len(events) if rolled_back.lanes else point.seq)
    files = workspace.store.files
    finished = {item.id for item in then.registry.instructions if item.status == "done"}
    staying = finished | {name for name, lane in then.lanes.items() if lane.stands_as(state.lanes.get(name))}
    undone = [i for i in state.registry.instructions if i.status in ("done", "active") and i.id not in staying]
    sure, perhaps = _users_edits(state, point)
    pairs = {path: (files.get(path), entry) for path, entry in plan.edits.items()} | data.files
    changes = {path: _what_happens(now, then) for path, (now, then) in pairs.items()}
    changes |= dict.fromkeys(data.files.keys() & files.keys() - plan.edits.keys(), "restored")
    going = list(_abandoned(run.events, rolled_back))
    processes = [event for event in going if isinstance(event, ev.CommandBegan) and not only]
    ignored = await workspace.call(lambda store: store.ignores.ignored_now()) if processes else []
    in_store = [path.removeprefix(prefix) for path in ignored if path.startswith(prefix)]
    installed = [place for place in in_store if is_dependency(place) and place not in data.made]
    return Preview(
        point,
        changes=dict(sorted((mode_changes | changes).items())),
        mine=sorted(sure.intersection(plan.edits)),
        perhaps_mine=sorted(perhaps.intersection(plan.edits).union(data.perhaps_users)),
        conflicts=sorted({path.removeprefix(prefix) for path in conflicts}.intersection(plan.edits)),
        undone=undone,
        redone=[item for item in state.registry.instructions if item.status != "done" and item.id in finished],
        cost=sum(event.usage.cost for event in going if isinstance(event, ev.Spent)),
        staying={
            "There is no copy of these, so they cannot go back": data.without_copy,
            "These do not go back, since they cannot be written or something is in their way": [
                *(path for path in plan.left_alone if path not in data.files),
                *data.blocked,
            ],
            "You have changed these since, so they go back only if you name one with --file": data.changed_by_user,
            "These are new and out of history, so they stay": data.made,
            "Installed packages stay as they are": [p for p in installed if is_disposable(workspace.store.root, p)],
        },
        reached_outside=any(process.reaches_outside for process in processes),
    )


def _what_happens(now: object, then: object) -> str:
    if not then:
        return "removed"
    return "restored" if now else "brought back"


def _abandoned(events: list[ev.Event], rolled_back: ev.RolledBack) -> Iterator[ev.Event]:
    """Yield the events that this rollback would abandon."""
    before = abandoned_at(events, len(events))
    after = abandoned_at([*events, rolled_back], len(events) + 1)
    return (unwrapped(event) for event, was, now in zip(events, before, after, strict=False) if now and not was)


async def roll_back(run: MainRun, workspace: MainWorkspace, point: Point, scope: Scope) -> None:
    """Outside edits must have been saved."""
    if point.unlanded and (scope.files_only or scope.only):
        raise Refusal("That work has not landed, so its files can only go back together with its agent.")
    intent = intent_of(run.state, point, scope)
    data = await _data(run, workspace, point, scope.only)
    keep = set(intent.keep)
    if scope.keep_mine and not scope.trust_commands:
        keep.update(data.perhaps_users)
    files = {path: change for path, change in data.files.items() if path not in keep}
    modes = {path: change for path, change in data.modes.items() if path not in keep}
    await workspace.perform(replace(intent, data=files, modes=modes))
    await workspace.release_lanes()


def author_of_line(store: FileStore, run: MainRun, commit: str, path: str, line: int) -> CommitRecord | None:
    """None for a line from before the run. A rollback only brings lines back, so the search goes on behind it."""
    past = run.state.history
    while True:
        name, line = queries.blame(store, commit, path, line, since=run.state.start.base)
        unlanded = (record for lane in run.state.lanes.values() for record in lane.commits)
        record = next(
            (record for record in (*past.commits, *unlanded) if record.commit.hash == past.originals.get(name, name)),
            None,
        )
        if record is None or record.commit.label.origin != "rollback":
            return record
        began = next(e for e in reversed(run.events[: record.seq]) if isinstance(e, ev.RollbackBegan))
        commit = rebased_commit(store.objects, began.commit, began.base or record.base, record.base).commit


def intent_of(state: State, point: Point, scope: Scope) -> ev.RollbackBegan:
    what = f"{scope.only} " if scope.only else "files " if scope.files_only else ""
    label = Label(one_line(f"Roll back {what}to {point.name}"), "rollback")
    sure, perhaps = _users_edits(state, point, trust_commands=scope.trust_commands)
    keep = tuple(sorted(sure | perhaps)) if scope.keep_mine else ()
    return ev.RollbackBegan(
        label, point.commit, None if what else point.seq, scope.only, keep, point.base, lanes=point.lanes
    )
