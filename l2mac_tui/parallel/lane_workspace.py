"""A lane's files: a checkout that is filled from the journal whenever the lane has moved."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.store_paths import paths_of, shareable
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.commits import History
from l2mac_tui.parallel.lane_backups import LaneBackups
from l2mac_tui.parallel.lane_run import LaneRun
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.checkouts.lane_data import LaneCopies
from l2mac_tui.store.checkouts.lane_store import LaneCheckout, LaneStore, SharedFiles
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Scan
from l2mac_tui.store.worktree.disk import Stamp
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.protocols import Backups, Effects
from l2mac_tui.workspace.runners import settings_for_processes
from l2mac_tui.workspace.work_tree import WorkTree

_Result = TypeVar("_Result")


class _UsersData(NamedTuple):
    """The user's ignored files that the checkout gets."""

    files: SharedFiles
    stamps: dict[str, Stamp]  # their stat data, which shows when the user changes one


class LaneWorkspace:
    """A `Workspace` that passes each call on to the work tree that `fill` made last."""

    def __init__(self, run: LaneRun, main: MainWorkspace, checkout: LaneCheckout) -> None:
        self.checkout = checkout
        self._run = run
        self._main = main
        self._last_tree: WorkTree | None = None
        self._filled_for: History | None = None
        self._shared_stamps: dict[str, Stamp] = {}

    @property
    def has_files(self) -> bool:
        return self._last_tree is not None

    @property
    def is_filled(self) -> bool:
        """Tell whether the files are up to date. A lane gets a new history when it catches up or is rolled back."""
        return self._filled_for is self._run.state.history

    async def fill(self) -> None:
        """Make the checkout match the lane's last commit. This comes before any other use."""
        if self.is_filled:
            return
        self._filled_for = None
        state = self._run.state
        head = state.position.head
        own_data = {}
        if state.lane:
            own_data = dict(state.lane.data)
        users_data = await self._users_data()
        self.release()

        def make(home: FileStore) -> WorkTree:
            store = LaneStore(home, self.checkout, self._run.name, head, users_data.files)
            copies = LaneCopies(store.root, home.folder, self._main.backups.copies)
            copies.fill(store.shared, own_data)
            untracked = [path for path in own_data if path not in store.files]
            store.ignores.protect([store.repository.prefix + path for path in untracked])
            copies.note({*store.shared, *own_data}.difference(store.mounted))
            thread = self._main.thread
            backups = LaneBackups(self._run, store, thread, copies)
            return WorkTree(self._run, store, thread, backups)

        self._last_tree = await self._main.call(make)
        self._last_tree.take_whether_loose = self._main.take_whether_loose
        self._shared_stamps = users_data.stamps
        self._filled_for = state.history

    async def follow_data(self) -> None:
        """Have the checkout filled again if the user's ignored files have changed, as when an agent asked for one."""
        if not self.is_filled:
            return
        users_data = await self._users_data()
        if users_data.stamps != self._shared_stamps:
            self._filled_for = None

    async def _users_data(self) -> _UsersData:
        settings = settings_for_processes(self._run.state)
        left_out = tuple(self._run.state.history.left_out)
        is_sandboxed = settings.sandbox and not await asyncio.to_thread(bubblewrap.why_unavailable)

        def find(home: FileStore) -> _UsersData:
            ignored = home.ignores.ignored_now()
            store_paths = paths_of(home, ignored, settings)
            paths = shareable(home, ignored, left_out, store_paths, with_secrets=not is_sandboxed)
            stamps: dict[str, Stamp] = {}
            for path in paths:
                stamps |= listing_of(home.root, path).files
            return _UsersData(SharedFiles(ignored, paths, is_sandboxed), stamps)

        return await self._main.call(find)

    def release(self) -> None:
        """End the git processes that serve the checkout."""
        if self._last_tree:
            self._main.thread.submit(self._last_tree.store.repository.close)

    @property
    def _tree(self) -> WorkTree:
        assert self._last_tree, "fill() comes first"
        return self._last_tree

    @property
    def store(self) -> FileStore:
        return self._tree.store

    @property
    def backups(self) -> Backups:
        return self._tree.backups

    async def call(self, work: Callable[[FileStore], _Result]) -> _Result:
        return await self._tree.call(work)

    async def sync(self, *, quick: bool = False) -> Scan:
        return await self._tree.sync(quick=quick)

    async def settle(self) -> None:
        await self._tree.settle()

    async def write(self, label: Label, path: str, data: bytes | None, was: str | None, result: ev.CallEnded) -> None:
        await self._tree.write(label, path, data, was, result)

    async def move(self, label: Label, path: str, to: str, blob: str, result: ev.CallEnded) -> None:
        await self._tree.move(label, path, to, blob, result)

    async def commit_command(self, label: Label, call: ev.Call | None = None) -> Effects:
        return await self._tree.commit_command(label, call)

    def end_command(self, effects: Effects, *results: ev.Event, maybe_users: bool = False) -> None:
        self._tree.end_command(effects, *results, maybe_users=maybe_users)
