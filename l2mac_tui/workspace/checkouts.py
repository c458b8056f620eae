"""A checkout where tests are proved and the reviewer works. The run has one, and so has each lane."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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


class _Visit(NamedTuple):
    """Who has entered the checkout, and for what."""

    user: object
    commit: str
    is_sandboxed: bool


class Checkouts:
    def __init__(self, run: Run, workspace: Workspace, name: str = "first") -> None:
        self._run = run
        self._workspace = workspace
        self._folder = folder_of(workspace.store)
        self._checkout = Checkout(workspace.store, self._folder / name)
        self._last_visit: _Visit | None = None
        self._last_paths: StorePaths | None = None

    def clear(self) -> None:
        """Remove all of the store's checkouts. Only the holder of the store's lock may do this."""
        checkout.clear(self._folder)

    def forget_dependencies(self) -> None:
        """Have the copy take its dependencies afresh when it is next filled."""
        self._checkout.dependencies.clear()

    async def differing(self) -> tuple[set[str], set[str]]:
        """Return the committed files that have changed in the copy, and its new files that git would not ignore."""
        return await self._workspace.call(lambda _: self._checkout.differing())

    async def lay_over(self, files: Mapping[str, Entry | bytes | None]) -> None:
        """Change files in the copy, and leave the rest of it as it is."""
        await self._workspace.call(lambda _: self._checkout.lay_over(files))

    async def enter(
        self,
        runner: Runner,
        commit: str,
        overlay: Mapping[str, Entry | bytes | None] | None = None,
        user: object = None,
    ) -> bool:
        """Point the runner at a copy of the commit. Return whether the same `user` finds it as they left it."""
        visit = _Visit(user, commit, runner.sandboxed)
        is_returning = user is not None and visit == self._last_visit
        if is_returning and self._last_paths and self._checkout.root.is_dir():
            runner.store = self._last_paths
            return True

        left_out = set(self._run.state.history.left_out)

        def fill(store: FileStore) -> StorePaths:
            self._checkout.move_to(commit)
            self._checkout.show_git(shown=not runner.sandboxed)
            self._checkout.lay_over(overlay or {})
            return share_with(self._checkout, store, runner, commit, left_out)

        self._last_visit = None  # in case the filling fails halfway
        runner.store = await self._workspace.call(fill)
        self._last_visit = visit
        self._last_paths = runner.store
        return False


def share_with(
    copy: Checkout, store: FileStore, runner: Runner, commit: str, left_out: Collection[str], *, for_work: bool = False
) -> StorePaths:
    """Give a checkout the store's dependencies and data, and return the paths for a runner in it."""
    ignored = store.ignores.ignored_now()
    paths = paths_of(store, ignored, runner.settings)
    wanted = shareable(store, ignored, left_out, paths)
    writable = _written_by_recipe(store, runner, wanted)
    shared = sharing.share_files(
        store, copy, commit, ignored, wanted, mounting=runner.sandboxed, for_work=for_work, writable=writable
    )
    to_mount = tuple(store.root / path for path in shared[:MOST_SHARED])
    return replace(paths, checkout=copy.root, shared=to_mount)


def _written_by_recipe(store: FileStore, runner: Runner, paths: Collection[str]) -> list[str]:
    """Return each node_modules that we installed, if a recipe's commands may write there, as Prisma does."""
    keys = runner.recipe.keys
    if not (keys.install or keys.check):
        return []
    from l2mac_tui.evaluator.projects.node.installation import is_ours  # it would delay the first frame

    return [path for path in paths if Path(path).name == "node_modules" and is_ours(store.root / path)]
