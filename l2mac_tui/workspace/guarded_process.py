"""Runs a command or a round of checks in a store that the user is working in too."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import paths_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.protocols import Effects, Workspace

_Result = TypeVar("_Result")


async def run_guarded(
    run: Run,
    workspace: Workspace,
    runner: Runner,
    label: Label,
    call: ev.Call | None,
    work: Callable[[], Awaitable[_Result]],
    *,
    network: bool = False,
) -> tuple[_Result, Effects]:
    """Save all that is there, do the work and commit what it changed. `Workspace.end_command` must follow."""
    scan = await workspace.sync()
    ignored = await workspace.call(lambda store: store.ignores.before_change())
    paths = await workspace.call(lambda store: paths_of(store, ignored, runner.settings))
    writable = runner.writable_paths
    shared = tuple(path for path in paths.shared if os.path.relpath(path, paths.root) in writable)
    runner.store = replace(paths, shared_writable=shared)
    await workspace.backups.before_process(runner, ignored, scan)
    if runner.sandboxed and (hidden := workspace.backups.news("denied", paths.names_of(paths.denied.hidden))):
        text = f"The team's deny rules hide {brief_list(hidden)} from commands and checks. --writable PATH opens one."
        run.signal(Notice(text))

    run.record(ev.CommandBegan(label, call, reaches_outside=network or not runner.sandboxed))
    by = label.instruction if call else None
    result = await workspace.backups.watching(work(), by)
    effects = await workspace.commit_command(label, call)
    return result, effects
