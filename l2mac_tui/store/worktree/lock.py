"""Allows one writer for each work tree. The kernel releases the lock when its holder dies."""

import fcntl
import os
import time
from pathlib import Path

from l2mac_tui.errors import Refusal

_TRIES = 5  # `is_held` takes the lock for an instant
_RETRY_SECONDS = 0.02


class WriterLock:
    """The lock file holds the id of the writer's process, until the writer releases it."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        if not self._acquire():
            self._file.close()
            holder = path.read_text(errors="replace").strip()
            raise Refusal(f"Another l2mac-tui (process {holder}) is working in this work tree. Quit it first.")
        self.holder_died = path.stat().st_size > 0
        self._file.truncate(0)
        try:
            self._file.write(b"%d\n" % os.getpid())
        except OSError:
            self._file.close()
            raise

    def _acquire(self) -> bool:
        for _ in range(_TRIES):
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                time.sleep(_RETRY_SECONDS)
        return False

    def release(self) -> None:
        if not self._file.closed:
            self._file.truncate(0)
            self._file.close()


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False
