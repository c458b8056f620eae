"""A run's append-only record, in SQLite. docs/storage.md describes the format."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Sequence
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


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def latest_journal(folder: Path) -> Path | None:
    return max(folder.glob("run-*.sqlite"), default=None)


class Blobs(Protocol):
    """The part of a journal that is for reading: the long texts that events name."""

    def get(self, name: Blob) -> Any: ...


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._version = FORMAT_VERSION
        self._unsaved: dict[Blob, str] = {}
        self._db = sqlite3.connect(path, check_same_thread=False)  # opened off the loop, then used on it

    @classmethod
    def create(cls, folder: Path, first: Sequence[Event]) -> "Journal":
        """The file gets its name only once it holds a whole beginning."""
        latest = latest_journal(folder)
        path = folder / f"run-{int(latest.stem[4:]) + 1 if latest else 1:06}.sqlite"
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
            reason = str(error).partition("\n")[0]
            raise Refusal(
                f"Cannot read the journal {self.path}: {reason}. The files and commits are not affected; "
                "move the journal away to start a new run."
            ) from error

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
            raise StoreError(f"Cannot write the journal: {error}. Free some space, then resume.") from error
        self._unsaved.clear()
        self._version = FORMAT_VERSION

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
        self._db.close()
