"""Allows one writer for each work tree. The kernel releases the lock when its holder dies."""

import fcntl
import os
import time
from pathlib import Path
from typing import NamedTuple

_TRIES = 5  # `holder_of` takes the lock for an instant
_RETRY_SECONDS = 0.02


class Holder(NamedTuple):
    """A lock's file has a line for each of these, as soon as its holder knows them."""

    pid: int | None = None
    journal: str = ""
    socket: str = ""


class Held(Exception):
    """Another process has the lock."""


class WriterLock:
    """The lock's file describes its holder, until the holder releases it."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        if not self._acquire():
            self._file.close()
            raise Held
        left_behind = path.read_bytes()
        self.dead_holder = _parsed(left_behind) if left_behind else None
        self._file.truncate(0)
        try:
            self.add_line(str(os.getpid()))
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

    def add_line(self, text: str) -> None:
        """Write the next field of `Holder`."""
        self._file.write(os.fsencode(f"{text}\n"))

    def release(self) -> None:
        if not self._file.closed:
            self._file.truncate(0)
            self._file.close()


def holder_of(path: Path) -> Holder | None:
    """Return who has the lock, or None if it is free."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _parsed(file.read())
    return None


def _parsed(data: bytes) -> Holder:
    whole_lines = os.fsdecode(data).split("\n")[:-1]
    if not whole_lines or not whole_lines[0].isdecimal():
        return Holder()
    return Holder(int(whole_lines[0]), *whole_lines[1:3])
