"""A run's append-only record, in SQLite. docs/storage.md describes the format."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.journal.codec import FORMAT_VERSION, Row, TooNew, decode, encode, is_too_new
from l2mac_tui.journal.events import Blob, Event, RunStarted
from l2mac_tui.journal.migrations import migrate
from l2mac_tui.text import fingerprint

_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, data TEXT NOT NULL);
"""
# A gap in the numbers shows a missing row, unless it was the last. So the last numbers are stored too.
_LAST_NUMBERS = "SELECT (SELECT max(rowid) FROM events) AS events, (SELECT ifnull(max(rowid), 0) FROM blobs) AS blobs"
_OF_THE_MACHINE = (
    sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY,
)  # fmt: skip
_RESERVE_BYTES = 1_000_000  # room for the longest reply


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
        self._migrated: list[Event] = []  # read from an earlier format, which stays until the first write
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
            draft._db.executescript(_TABLES)
            draft._mark_format()
            draft.append(first)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot write the journal in {folder}: {error}.") from error
        finally:
            draft.close()
        return cls(draft.path.rename(path))

    @property
    def is_in_old_format(self) -> bool:
        return bool(self._migrated)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any failure to make sense of the journal into a refusal that says what to do."""
        try:
            yield
        except (sqlite3.Error, TooNew, ValueError, LookupError, TypeError) as error:
            if is_too_new(error):
                raise Refusal(f"The run in {self.path} was stored by a newer l2mac-tui. Upgrade to open it.") from error
            if isinstance(error, sqlite3.Error) and getattr(error, "sqlite_errorcode", 0) & 0xFF in _OF_THE_MACHINE:
                raise _unavailable(self.path, error) from error
            reason = str(error).partition("\n")[0]
            raise Refusal(
                f"The journal {self.path} is damaged: {reason}. The files and commits are not affected; "
                "move the journal away to start a new run."
            ) from error

    def read(self) -> list[Event]:
        with self.reading():
            version, rows = self._read_rows()
            if version < FORMAT_VERSION:
                self._migrated = migrate(rows)
                return list(self._migrated)
            return [decode(kind, data) for kind, data in rows]

    def _read_rows(self) -> tuple[int, list[Row]]:
        """Return the format's version and the events' rows, as of one moment: another process may be writing."""
        self._db.execute("PRAGMA synchronous = NORMAL")
        with self._db:
            self._db.execute("BEGIN")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise TooNew(version)
            rows = self._db.execute("SELECT kind, data FROM events ORDER BY seq").fetchall()
            (blobs,) = self._db.execute("SELECT count(*) FROM blobs").fetchone()
            expected = self._db.execute(_LAST_NUMBERS).fetchall()
            if version == FORMAT_VERSION:
                expected += self._db.execute("SELECT events, blobs FROM sizes").fetchall() or [None]
        if any(sizes != (len(rows), blobs) for sizes in expected):
            raise ValueError("some of its rows are missing")
        if rows[0][0] != RunStarted.__name__:
            raise ValueError("it does not begin with the start of a run")
        return version, rows

    def times(self) -> list[float]:
        """When each event was stored, in seconds."""
        return [at for (at,) in self._db.execute("SELECT at FROM events ORDER BY seq")]

    def append(self, batch: Sequence[Event]) -> None:
        """Store all of the batch or none of it."""
        rows = [(time.time(), *encode(event)) for event in batch]
        try:
            self._insert(rows)
        except sqlite3.Error as error:
            if not self._give_up_reserve():
                raise StoreError(f"Cannot write the journal: {error}. Free some space, then resume.") from error
            self.append(batch)
        self._unsaved.clear()
        self._migrated = []

    def _insert(self, rows: list[tuple[float, str, str]]) -> None:
        with self._db:
            self._db.execute("BEGIN")
            if self._migrated:
                rewritten = [(*encode(event), seq) for seq, event in enumerate(self._migrated, 1)]
                self._db.executemany("UPDATE events SET kind = ?, data = ? WHERE seq = ?", rewritten)
                self._mark_format()
            self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", self._unsaved.items())
            self._db.executemany("INSERT INTO events (at, kind, data) VALUES (?, ?, ?)", rows)
            self._db.execute(f"UPDATE sizes SET (events, blobs) = ({_LAST_NUMBERS})")

    def _mark_format(self) -> None:
        self._db.execute(f"CREATE TABLE sizes AS {_LAST_NUMBERS}")
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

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
        reserve = self._reserve
        self._reserve = None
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
        if name in self._unsaved:
            return json.loads(self._unsaved[name])
        row = self._db.execute("SELECT data FROM blobs WHERE name = ?", [name]).fetchone()
        if row is None:
            raise StoreError(f"The journal {self.path} is damaged: it lacks the text {name}.")
        return json.loads(row[0])

    def close(self) -> None:
        self._give_up_reserve()
        self._db.close()
