"""Shows outside edits at once. They are committed later, between turns."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Signal, Unsaved
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.workspace.main_workspace import MainWorkspace

_SETTLING_SECONDS = 0.15


async def watch(run: MainRun, workspace: MainWorkspace, catch_up: Callable[[], Awaitable[None]]) -> None:
    """Signals `Unsaved` after each burst of changes, until cancelled."""
    from l2mac_tui.store.worktree.watcher import Watcher  # watchdog would delay the first frame

    loop = asyncio.get_running_loop()
    changed = asyncio.Event()
    watcher = Watcher(workspace.store, partial(loop.call_soon_threadsafe, changed.set))
    unsaved: tuple[str, ...] = ()

    def look(store: FileStore) -> tuple[str, ...]:
        watcher.refresh()
        # What the user has committed meanwhile is clean to git, but still new to the run.
        return store.differing(sorted({*store.status().paths, *unsaved}))[0]

    def on_signal(signal: Signal) -> None:
        if unsaved and isinstance(signal, ev.Committed | ev.Settled):  # no file changes when one is committed
            changed.set()

    run.listeners.append(on_signal)
    try:
        while True:
            changed.clear()
            with suppress(Halt):  # the run reports it when it next needs the store
                await catch_up()
                unsaved = await workspace.call(look)
                if not isinstance(
                    run.state.position.intent, ev.CommandBegan | ev.WriteBegan | ev.LandingBegan
                ):  # or it is the agent's
                    run.signal(Unsaved(unsaved))
            await changed.wait()
            await asyncio.sleep(_SETTLING_SECONDS)
    finally:
        run.listeners.remove(on_signal)
        watcher.stop()
