"""A run's append-only record, in SQLite. docs/storage.md describes the format."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.journal.codec import FORMAT_VERSION, TooNew, decode, encode
from l2mac_tui.journal.events import Blob, Event

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, data TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""
_OF_THE_MACHINE = (
    sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY,
)  # fmt: skip
_RESERVE_BYTES = 1_000_000  # room for the longest reply


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def number_of(journal: Path) -> int:
    return int(journal.stem[4:])


def journals_in(folder: Path) -> dict[int, Path]:
    """By the run's number, oldest first."""
    return {number_of(path): path for path in sorted(folder.glob(f"run-{'[0-9]' * 6}.sqlite"))}


def _unavailable(path: Path, error: sqlite3.Error) -> Refusal:
    return Refusal(
        f"Cannot open the journal {path}: {error}. It is not damaged. Check that the disk has space, and that you "
        "may write in its folder."
    )


class Blobs(Protocol):
    """The part of a journal that is for reading: the long texts that events name."""

    def get(self, name: Blob) -> Any: ...


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._version = FORMAT_VERSION
        self._unsaved: dict[Blob, str] = {}
        self._reserve: Path | None = None
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)  # opened off the loop, then used on it
        except sqlite3.Error as error:
            raise _unavailable(path, error) from error

    @classmethod
    def create(cls, folder: Path, first: Sequence[Event]) -> "Journal":
        """The file gets its name only once it holds a whole beginning."""
        path = folder / f"run-{max(journals_in(folder), default=0) + 1:06}.sqlite"
        for leftover in folder.glob("draft.sqlite*"):
            leftover.unlink()
        draft = cls(folder / "draft.sqlite")
        try:
            draft._db.executescript(_SCHEMA)
            draft.append(first)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot write the journal in {folder}: {error}.") from error
        finally:
            draft.close()
        return cls(draft.path.rename(path))

    def read(self) -> list[Event]:
        try:
            (self._version,) = self._db.execute("PRAGMA user_version").fetchone()
            if self._version > FORMAT_VERSION:
                raise TooNew(self._version)
            self._db.execute("PRAGMA synchronous = NORMAL")
            rows = self._db.execute("SELECT kind, data FROM events ORDER BY seq")
            return [decode(kind, data) for kind, data in rows]
        except TooNew as error:
            raise Refusal(f"The run in {self.path} was stored by a newer l2mac-tui. Upgrade to open it.") from error
        except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
            if isinstance(error, sqlite3.Error) and getattr(error, "sqlite_errorcode", 0) & 0xFF in _OF_THE_MACHINE:
                raise _unavailable(self.path, error) from error
            reason = str(error).partition("\n")[0]
            raise Refusal(
                f"Cannot read the journal {self.path}: {reason}. The files and commits are not affected; "
                "move the journal away to start a new run."
            ) from error

    def times(self) -> list[float]:
        """When each event was stored, in seconds."""
        return [at for (at,) in self._db.execute("SELECT at FROM events ORDER BY seq")]

    def append(self, batch: Sequence[Event]) -> None:
        """All of the batch or none of it."""
        rows = [(time.time(), *encode(event)) for event in batch]
        try:
            with self._db:
                self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", self._unsaved.items())
                self._db.executemany("INSERT INTO events (at, kind, data) VALUES (?, ?, ?)", rows)
                if self._version < FORMAT_VERSION:  # so that the release which began it says to upgrade
                    self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.Error as error:
            if self._give_up_reserve():
                return self.append(batch)
            raise StoreError(f"Cannot write the journal: {error}. Free some space, then resume.") from error
        self._unsaved.clear()
        self._version = FORMAT_VERSION
        return None

    def reserve_space(self) -> None:
        """Before a request, so that its reply and its cost can be stored even if the disk fills meanwhile."""
        if self._reserve is None:
            self._reserve = self.path.with_name("reserve")
            try:
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros might be compressed away
            except OSError as error:
                self._give_up_reserve()
                raise StoreError(f"The journal lacks room: {error.strerror}. Free some space, then resume.") from error

    def _give_up_reserve(self) -> bool:
        reserve, self._reserve = self._reserve, None
        if reserve:
            with suppress(OSError):
                reserve.unlink()
        return reserve is not None

    def put(self, content: object) -> Blob:
        """Stored with the next batch."""
        data = json.dumps(content, separators=(",", ":"))
        name = fingerprint(data)
        self._unsaved[name] = data
        return name

    def get(self, name: Blob) -> Any:
        data = (
            self._unsaved.get(name) or self._db.execute("SELECT data FROM blobs WHERE name = ?", [name]).fetchone()[0]
        )
        return json.loads(data)

    def close(self) -> None:
        self._give_up_reserve()
        self._db.close()
