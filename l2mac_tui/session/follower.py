"""A run that this process shows and does not own."""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import encode
from l2mac_tui.recording.signals import Signal, Unsaved
from l2mac_tui.session.history_reader import HistoryReader
from l2mac_tui.session.ownership import sending, wire
from l2mac_tui.session.ownership.tail import Tail
from l2mac_tui.session.stored import locate_run
from l2mac_tui.session.watched import Annotation, Watched
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.workspace.git_thread import GitThread


class Follower(Watched):
    def __init__(self, root: Path, number: int) -> None:
        """Read the run. That takes a while, so do it off the event loop."""
        stored = locate_run(root, number)  # with a repository of its own, since those are not thread-safe
        self._tail = Tail(stored)
        super().__init__(self._tail.run, stored)
        self._scratch = tempfile.TemporaryDirectory()
        self._store = FileStore(stored.repository, Path(self._scratch.name), "", None)
        self._thread = GitThread()
        self.history = HistoryReader(self._run, self._store, self._thread)
        self._head_has_moved = asyncio.Event()
        self._store.files = self._store.objects.files(self.state.position.head)
        self._run.relays.append(self._notice_commit)

    @property
    def owners_pid(self) -> int | None:
        owner = self._tail.owner
        return owner.pid if owner else None

    @property
    def _presence(self) -> wire.Presence:
        return self._tail.presence or wire.Presence(is_busy=self.state.running)

    @property
    def busy(self) -> bool:
        return self._presence.is_busy

    @property
    def pausing(self) -> bool:
        return self._presence.is_pausing

    @property
    def lanes_at_work(self) -> list[str]:
        return self._presence.lanes_at_work

    @property
    def landing_queue(self) -> list[str]:
        return self._presence.landing_queue

    @property
    def refused_hosts(self) -> list[str]:
        return self._presence.refused_hosts

    async def annotate(self, event: Annotation) -> None:
        await sending.annotate(self.stored, wire.Annotate(*encode(event)))
        self._run.catch_up()

    async def watch(self) -> None:
        listing_files = asyncio.create_task(self._keep_files_listed())
        try:
            await self._tail.follow()
        finally:
            listing_files.cancel()

    def _notice_commit(self, signal: Signal) -> None:
        if isinstance(signal, ev.Committed):
            self._head_has_moved.set()

    async def _keep_files_listed(self) -> None:
        while True:
            await self._head_has_moved.wait()
            self._head_has_moved.clear()
            with suppress(Halt):  # the owner reports a broken store
                self._store.files = await self.history.files_at(self.state.position.head)
                self._run.signal(Unsaved(()))

    def resume_hint(self) -> str:
        if self.busy:
            return self.stored.goes_on_hint()
        return super().resume_hint()

    async def close(self) -> None:
        self._thread.submit(self._store.close)
        self._thread.close()
        self._scratch.cleanup()
        self._tail.close()
