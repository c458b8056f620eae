"""The one thread that uses git. GitPython is not thread-safe, and the event loop must not block."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from l2mac_tui.errors import StoreError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk

_Result = TypeVar("_Result")


class GitThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "git")

    async def call(self, store: FileStore, work: Callable[[FileStore], _Result]) -> _Result:
        """Do the work, and turn a failure of the disk into a halt."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, work, store)
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or store.root)) from error
            reason = f": {error.strerror or error}"
            if error.filename:
                reason = f" at {error.filename}{reason}"
            raise StoreError(f"The file store failed{reason}. Fix that, then resume.") from error

    def submit(self, work: Callable[[], object]) -> None:
        """Queue work that nobody waits for."""
        self._executor.submit(work)

    def close(self) -> None:
        """Wait for the queued work."""
        self._executor.shutdown()
