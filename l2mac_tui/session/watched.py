"""What a front end can see of a run, whether this process owns it or follows it."""

import asyncio
import base64
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.credentials import redact
from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.program import task_file
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Signal
from l2mac_tui.session.attachments import Attachments, find_attachments
from l2mac_tui.session.environment_commands import Running
from l2mac_tui.session.history_reader import HistoryReader
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.records import Files
from l2mac_tui.text import sendable

Annotation = ev.Commented | ev.MarkedSeen


class Watched(ABC):
    history: HistoryReader

    def __init__(self, run: MainRun, stored: StoredRun) -> None:
        self._run = run
        self.stored = stored
        self.is_latest = stored.is_latest
        self.root = stored.repository.root
        self.blobs: Blobs = run.journal

    @property
    def state(self) -> State:
        return self._run.state

    @property
    @abstractmethod
    def busy(self) -> bool: ...

    @property
    @abstractmethod
    def pausing(self) -> bool: ...

    @property
    @abstractmethod
    def lanes_at_work(self) -> list[str]: ...

    @property
    @abstractmethod
    def landing_queue(self) -> list[str]:
        """Return the lanes that want to land. The first one is landing now."""

    @property
    @abstractmethod
    def refused_hosts(self) -> list[str]:
        """Return the hosts that processes were kept from or the recipe asks for, and that are still closed."""

    @abstractmethod
    async def watch(self) -> None:
        """Signal what changes from outside this process, until cancelled."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def annotate(self, event: Annotation) -> None:
        """Record a comment or a mark on the diff. A follower has the owner do that, and leaves it the run."""

    # Only the owner has the next four.

    @property
    def checking(self) -> bool:
        """Tell whether the checks are running because the user asked."""
        return False

    @property
    def processes(self) -> list[Running]:
        return []

    def request_in_flight(self, job: str) -> Json | None:
        return None

    def files_in_lane(self, job: str) -> Files | None:
        """Return the files of the lane's last commit, or None if it has no checkout here now."""
        return None

    def times(self) -> list[tuple[float, ev.Event]]:
        """Return the stored events, each with its time in seconds."""
        return list(zip(self._run.journal.times(), self._run.events, strict=False))

    def listen(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.append(listener)
        while self._run.pending_notices:
            listener(self._run.pending_notices.pop(0))

    def stop_listening(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.remove(listener)

    async def file_of(self, picture: Picture) -> Path:
        """Save a picture in the cache folder, for another program to show."""
        data = base64.b64decode(self.blobs.get(picture.data))
        suffix = picture.media_type.removeprefix("image/")
        file = cache_of(self.root) / "pictures" / f"{picture.data}.{suffix}"
        try:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            await asyncio.to_thread(file.write_bytes, data)
        except OSError as error:
            raise Refusal(f"Cannot save {file}: {error.strerror}.") from error
        return file

    async def task_on_disk(self) -> task_file.Task | None:
        """Return the task as the run's file has it now, or None if there is no such file to read."""
        with suppress(Refusal):
            return await asyncio.to_thread(task_file.read_again, self.state, self.root)
        return None

    async def attachments_of(self, text: str, here: Path = Path()) -> Attachments:
        """Load the pictures that a message names, without holding up the screen. It was typed in the folder `here`."""
        return await asyncio.to_thread(find_attachments, text, self.root, here=here)

    async def comment(self, comment: ev.Comment, key: int | None = None) -> None:
        """Add a comment. With the `key` of an earlier one, replace that or, if the text is empty, delete it."""
        text = sendable(redact(comment.text)).strip()
        written = None
        if text:
            written = replace(comment, text=text, code=sendable(redact(comment.code)))
        await self.annotate(ev.Commented(key or self.state.seq, written))

    async def mark_seen(self, path: str, version: str, *, on: bool) -> None:
        await self.annotate(ev.MarkedSeen(path, version, on))

    def command(self, *words: str) -> str:
        return self.stored.command(*words)

    def resume_hint(self) -> str:
        return self.stored.resume_hint(self.state)
