"""Runs a command or a round of checks in a store that the user is working in too."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import guarding, hidden_places, paths_of
from l2mac_tui.journal import events as ev
from l2mac_tui.store.records import Label
from l2mac_tui.store.worktree import disk
from l2mac_tui.workspace.workspace import Effects, Workspace

_Result = TypeVar("_Result")


async def run_sheltered(
    workspace: Workspace,
    runner: Runner,
    label: Label,
    call: ev.Call | None,
    work: Callable[[], Awaitable[_Result]],
    *,
    network: bool = False,
) -> tuple[_Result, Effects]:
    """Save all that is there, do the work and commit what it changed. `Workspace.end_command` must follow."""
    survey = await workspace.sync()
    ignored = await workspace.call(lambda store: store.ignores.before_change())
    paths = await workspace.call(lambda store: paths_of(store, ignored, runner.settings))
    safekeeping = workspace.safekeeping
    hidden = hidden_places(paths) if runner.sandboxed else set()  # these are safe where they are
    taken = await safekeeping.copy_data(ignored, survey, hidden, guards_git=runner.sandboxed)
    writable = {os.path.normpath(path) for path in runner.settings.writable}
    if runner.sandboxed:
        guarded = frozenset([*taken.uncopied, *taken.git_folders]).difference(writable)
        paths = await workspace.call(lambda _: guarding(paths, guarded))
        exposed = sorted(writable.intersection(taken.uncopied))
    elif taken.is_disk_full:
        raise disk.full(paths.root)
    else:
        exposed = sorted(taken.uncopied)
    await safekeeping.settle(exposed, paths.names_of(paths.read_only))
    safekeeping.tell_of_large(paths, taken.git_folders, exposed)
    shared = tuple(place for place in paths.lent if os.path.relpath(place, paths.root) in writable)
    runner.store = replace(paths, lent_writable=shared)
    workspace.begin_command(label, call, reaches_outside=network or not runner.sandboxed)
    result = await safekeeping.watching(work(), label.instruction if call else None)
    return result, await workspace.commit_command(label, call)
