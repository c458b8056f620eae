"""A checkout where tests are proved and the reviewer works. The run has one, and so has each lane."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import MOST_SHARED, StorePaths, cache_of, paths_of, shareable
from l2mac_tui.recording.run import Run
from l2mac_tui.store.checkouts import checkout, sharing
from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry
from l2mac_tui.workspace.protocols import Workspace


def folder_of(store: FileStore) -> Path:
    return cache_of(store.root) / "checkouts"


class Checkouts:
    def __init__(self, run: Run, workspace: Workspace, name: str = "first") -> None:
        self._run = run
        self._workspace = workspace
        self._folder = folder_of(workspace.store)
        self._checkout = Checkout(workspace.store, self._folder / name)
        self._held: tuple[object, StorePaths] | None = None

    def clear(self) -> None:
        """Only the holder of the store's lock may."""
        checkout.clear(self._folder)

    async def enter(
        self,
        runner: Runner,
        commit: str,
        overlay: Mapping[str, Entry | bytes | None] | None = None,
        user: object = None,
    ) -> bool:
        """Points the runner at a copy of the commit. Returns whether the same `user` finds it as they left it."""
        key = (user, commit, runner.sandboxed)
        if user is not None and self._held and self._held[0] == key and self._checkout.root.is_dir():
            runner.store = self._held[1]
            return True

        left_out = set(self._run.state.history.left_out)

        def fill(store: FileStore) -> StorePaths:
            self._checkout.move_to(commit)
            self._checkout.show_git(shown=not runner.sandboxed)
            self._checkout.lay_over(overlay or {})
            return share_with(self._checkout, store, runner, commit, left_out)

        self._held = None
        runner.store = await self._workspace.call(fill)
        self._held = key, runner.store
        return False


def share_with(
    copy: Checkout, store: FileStore, runner: Runner, commit: str, left_out: Collection[str], *, for_work: bool = False
) -> StorePaths:
    """Give a checkout the store's dependencies and data, and return the paths for a runner in it."""
    ignored = store.ignores.ignored_now()
    paths = paths_of(store, ignored, runner.settings)
    places = shareable(store, ignored, left_out, paths)
    shared = sharing.share_files(store, copy, commit, ignored, places, mounting=runner.sandboxed, for_work=for_work)
    return replace(paths, checkout=copy.root, shared=tuple(store.root / place for place in shared[:MOST_SHARED]))
