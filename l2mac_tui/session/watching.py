"""Shows outside edits at once. They are committed later, between turns."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Signal, Unsaved
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.workspace.main_workspace import MainWorkspace

if TYPE_CHECKING:
    from l2mac_tui.store.worktree.watcher import Watcher

_DEBOUNCE_SECONDS = 0.15


async def watch(run: MainRun, workspace: MainWorkspace, catch_up: Callable[[], Awaitable[None]]) -> None:
    """Signal `Unsaved` after each burst of changes, until cancelled."""
    from l2mac_tui.store.worktree.watcher import Watcher  # importing watchdog would delay the first frame

    loop = asyncio.get_running_loop()
    changed = asyncio.Event()
    watcher = Watcher(workspace.store, partial(loop.call_soon_threadsafe, changed.set))
    unsaved: tuple[str, ...] = ()

    def look_again_after_commit(signal: Signal) -> None:
        # Committing a file does not change it, so the watcher says nothing.
        if unsaved and isinstance(signal, ev.Committed | ev.Settled):
            changed.set()

    run.listeners.append(look_again_after_commit)
    try:
        while True:
            changed.clear()
            with suppress(Halt):  # the run reports the problem when it next needs the store
                await catch_up()
                unsaved = await workspace.call(partial(_unsaved_paths, watcher=watcher, last_unsaved=unsaved))
                if not _agent_is_changing_files(run):
                    run.signal(Unsaved(unsaved))
            await changed.wait()
            await asyncio.sleep(_DEBOUNCE_SECONDS)
    finally:
        run.listeners.remove(look_again_after_commit)
        watcher.stop()


def _unsaved_paths(store: FileStore, watcher: "Watcher", last_unsaved: tuple[str, ...]) -> tuple[str, ...]:
    watcher.refresh()
    # A file that the user has committed meanwhile is clean to git, but still new to the run.
    candidates = sorted({*store.status().paths, *last_unsaved})
    unsaved, _left_out = store.differing(candidates)
    return unsaved


def _agent_is_changing_files(run: MainRun) -> bool:
    return isinstance(run.state.position.intent, ev.CommandBegan | ev.WriteBegan | ev.LandingBegan)
