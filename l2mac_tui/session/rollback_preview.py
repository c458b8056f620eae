"""Works out what a rollback would change, without changing anything."""

import asyncio

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.fold import abandoned_at, state_at
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.data_rollback import DataPlan
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview, data_plan_for, users_edits_since
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.records import Files
from l2mac_tui.store.worktree import restore
from l2mac_tui.store.worktree.name_rules import is_dependency, is_disposable
from l2mac_tui.workspace.main_workspace import MainWorkspace


async def preview(run: MainRun, workspace: MainWorkspace, point: Point, only: str | None = None) -> Preview:
    """Return what a rollback to the point would do. The caller has stopped the run and saved outside edits."""
    state = run.state
    base = state.history.base
    target, conflicts = await workspace.call(
        lambda store: rebased_commit(store.objects, point.commit, point.base, base)
    )
    data = await data_plan_for(state, workspace, point, only)
    tracked = await workspace.call(lambda store: restore.plan(store, target, only, cleared=data.cleared))
    changes = await workspace.call(lambda store: data.changes_of_modes(store.root))
    changes |= _changes_of_files(workspace.store.files, tracked, data)

    # This folds only past events, which never change, into a state of its own.
    rolled_back = await asyncio.to_thread(run.rollback_to, point.seq, point.lanes)
    then = await _state_after(run.events, rolled_back)
    abandoned = _events_abandoned_by(run.events, rolled_back)
    processes = []
    if not only:
        processes = [event for event in abandoned if isinstance(event, ev.CommandBegan)]
    packages = []
    if processes:
        packages = await _installed_packages(workspace, data)

    edits = users_edits_since(state, point)
    prefix = workspace.store.repository.prefix
    conflicts_in_store = {path.removeprefix(prefix) for path in conflicts}
    return Preview(
        point,
        changes=dict(sorted(changes.items())),
        mine=sorted(edits.certain.intersection(tracked.edits)),
        perhaps_mine=sorted(edits.possible.intersection(tracked.edits).union(data.perhaps_users)),
        conflicts=sorted(conflicts_in_store.intersection(tracked.edits)),
        undone=_undone(state, then),
        redone=_redone(state, then),
        cost=sum(event.usage.cost for event in abandoned if isinstance(event, ev.Spent)),
        staying=_staying(tracked, data, packages),
        reached_outside=any(process.reaches_outside for process in processes if not _is_for_a_server(process)),
        server_calls=[event.label.subject for event in processes if _is_outside_call(event)],
    )


def _is_for_a_server(process: ev.CommandBegan) -> bool:
    return process.call is not None and process.call.kind == "server"


def _is_outside_call(process: ev.CommandBegan) -> bool:
    return _is_for_a_server(process) and process.reaches_outside


def _changes_of_files(files: Files, tracked: restore.Restoration, data: DataPlan) -> dict[str, str]:
    changes = {}
    for path, then in tracked.edits.items():
        changes[path] = _what_happens(files.get(path), then)
    for path, change in data.files.items():
        if path in files and path not in tracked.edits:  # the committed version takes its place
            changes[path] = "restored"
        else:
            changes[path] = _what_happens(change.before, change.after)
    return changes


def _what_happens(now: object, then: object) -> str:
    if not then:
        return "removed"
    if not now:
        return "brought back"
    return "restored"


async def _state_after(events: list[ev.Event], rolled_back: ev.RolledBack) -> State:
    events = [*events, rolled_back]
    if rolled_back.lanes:
        return await asyncio.to_thread(state_at, events, len(events))
    # If no lane goes further back, the rollback gives the state that was there, which is quicker to fold.
    return await asyncio.to_thread(state_at, events, rolled_back.to)


def _events_abandoned_by(events: list[ev.Event], rolled_back: ev.RolledBack) -> list[ev.Event]:
    abandoned_before = abandoned_at(events, len(events))
    abandoned_after = abandoned_at([*events, rolled_back], len(events) + 1)
    abandoned = []
    for index, event in enumerate(events):
        if abandoned_after[index] and not abandoned_before[index]:
            abandoned.append(ev.unwrapped(event))
    return abandoned


def _done_in(state: State) -> set[str]:
    return {item.id for item in state.registry.instructions if item.status == "done"}


def _undone(now: State, then: State) -> list[Instruction]:
    """Return the instructions that lose some or all of their work."""
    unaffected = _done_in(then)
    for name, lane in then.lanes.items():
        if lane.is_same_as(now.lanes.get(name)):
            unaffected.add(name)
    started = [item for item in now.registry.instructions if item.status in ("done", "active")]
    return [item for item in started if item.id not in unaffected]


def _redone(now: State, then: State) -> list[Instruction]:
    """Return the instructions that come back as done."""
    done_then = _done_in(then)
    return [item for item in now.registry.instructions if item.status != "done" and item.id in done_then]


async def _installed_packages(workspace: MainWorkspace, data: DataPlan) -> list[str]:
    """Return the store's folders of installed packages, except those that the preview already lists as new."""
    ignored = await workspace.call(lambda store: store.ignores.ignored_now())
    prefix = workspace.store.repository.prefix
    packages = []
    for path_from_top in ignored:
        if not path_from_top.startswith(prefix):
            continue
        path = path_from_top.removeprefix(prefix)
        if is_dependency(path) and path not in data.made and is_disposable(workspace.store.root, path):
            packages.append(path)
    return packages


def _staying(tracked: restore.Restoration, data: DataPlan, packages: list[str]) -> dict[str, list[str]]:
    blocked = [path for path in tracked.left_alone if path not in data.files]
    blocked += data.blocked
    return {
        "There is no copy of these, so they cannot go back": data.without_copy,
        "These do not go back, since they cannot be written or something is in their way": blocked,
        "You have changed these since, so they go back only if you name one with --file": data.changed_by_user,
        "These are new and out of history, so they stay": data.made,
        "Installed packages stay as they are": packages,
    }
