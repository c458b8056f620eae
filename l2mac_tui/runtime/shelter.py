"""Runs a command or a round of checks in a store that the user is working in too."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from l2mac_tui.evaluator.processes.runner import Runner, paths_of
from l2mac_tui.journal import events as ev
from l2mac_tui.runtime.workspace import Effects, Workspace
from l2mac_tui.store.ignores import may_be_built
from l2mac_tui.store.records import Label

_MOST_READ_ONLY = 100  # each is a mount
_Result = TypeVar("_Result")


async def run_sheltered(
    workspace: Workspace, runner: Runner, label: Label, call: ev.Call | None, work: Callable[[], Awaitable[_Result]]
) -> tuple[_Result, Effects]:
    """Saves all that is there, does the work and commits what it changed. `Workspace.end_command` must follow."""
    survey = await workspace.sync()
    ignored = await workspace.call(lambda store: store.ignores.before_change())
    paths, safekeeping = await workspace.call(lambda store: paths_of(store, ignored)), workspace.safekeeping
    # Values of --env-file are never stored, and what the sandbox hides is safe where it is.
    private = [*runner.settings.env_files(paths.root), *(paths.secrets if runner.sandboxed else ())]
    uncopied = await safekeeping.copy_data(ignored, survey, {os.path.relpath(path, paths.root) for path in private})
    writable = {os.path.normpath(path) for path in runner.settings.writable}
    guarded = [place for place in uncopied if runner.sandboxed and place not in writable and not may_be_built(place)]
    read_only = dict.fromkeys(guarded[:_MOST_READ_ONLY])
    safekeeping.tell_of_large(list(read_only), [place for place in uncopied if place not in read_only])
    shared = tuple(place for place in paths.lent if os.path.relpath(place, paths.root) in writable)
    runner.store = replace(paths, read_only=tuple(paths.root / place for place in read_only), lent_writable=shared)
    workspace.begin_command(label, call)
    result = await safekeeping.watching(work())
    return result, await workspace.commit_command(label, call)
