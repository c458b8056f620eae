"""Follows the ignored files that a lane's commands make, so that they can land with its commits."""

from collections.abc import Awaitable, Collection, Iterable
from typing import TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import DataChange
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.checkouts.lane_data import LaneCopies
from l2mac_tui.store.checkouts.lane_store import LaneStore
from l2mac_tui.store.records import Scan
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.already_mentioned import Mentions
from l2mac_tui.workspace.git_thread import GitThread

_Result = TypeVar("_Result")


class LaneBackups:
    """The `Backups` of a checkout, where nothing of the user's is at risk."""

    def __init__(self, run: Run, store: LaneStore, thread: GitThread, copies: LaneCopies) -> None:
        self._run = run
        self._store = store
        self._thread = thread
        self._copies = copies
        self._mentions = Mentions()

    def _own_paths(self, ignored: list[str], scan: Scan) -> set[str]:
        """Return the ignored paths that are the lane's. The sandbox leaves an empty file where it has mounted one."""
        store = self._store
        users_paths = {path.removeprefix(store.repository.prefix) for path in store.ignored_at_home}
        not_shared = users_paths.difference(store.shared)
        paths = store.data_paths(ignored, scan.never_committed)
        return paths - not_shared - set(store.mounted)

    async def before_process(self, runner: Runner, ignored: list[str], scan: Scan) -> None:
        await self._thread.call(self._store, lambda _: self._copies.note(self._own_paths(ignored, scan)))

    async def watching(self, work: Awaitable[_Result], by: str | None) -> _Result:
        return await work

    async def after_process(self, scan: Scan, by: str | None) -> tuple[ev.DataChanged | None, dict[str, DataChange]]:
        if not by:  # what the checks leave behind stays behind
            return None, {}
        changes, lost = await self._thread.call(
            self._store, lambda store: self._copies.made(self._own_paths(store.ignores.ignored_now(), scan))
        )
        newly_lost = self.news("lost", lost)
        if newly_lost:
            paths = brief_list(newly_lost)
            self._run.signal(Notice(f"Out of history and too large to copy, so it will not land: {paths}"))
        if not changes:
            return None, {}
        return ev.DataChanged(changes, by), {}

    async def note_modes(self, paths: Iterable[str]) -> None:
        """Do nothing: the landing records the permissions of the user's files."""

    async def note_users_change(self, paths: list[str]) -> None:
        """Do nothing: the user changes nothing in a checkout."""

    async def keep_staged(self, scan: Scan) -> None:
        """Do nothing: the user stages nothing in a checkout."""

    def news(self, topic: str, paths: Collection[str]) -> list[str]:
        return self._mentions.new_among(topic, paths)
