"""A run's append-only record, in SQLite. docs/storage.md describes the format."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.journal.codec import FORMAT_VERSION, Row, TooNew, decode, encode, is_too_new
from l2mac_tui.journal.events import Blob, Event, RunStarted
from l2mac_tui.journal.migrations import migrate
from l2mac_tui.text import fingerprint

StoredBlob = tuple[Blob, str]  # its name and its JSON

_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE blobs (name TEXT PRIMARY KEY, data TEXT NOT NULL);
"""
_QUICK_WRITES = "PRAGMA synchronous = NORMAL"  # it can fail on a damaged file, so it goes with reading
# A gap in the numbers shows a missing row, unless it was the last. So the last numbers are stored too.
_LAST_NUMBERS = "SELECT (SELECT max(rowid) FROM events) AS events, (SELECT ifnull(max(rowid), 0) FROM blobs) AS blobs"
# These errors come from the disk or its permissions, and do not mean that the journal is damaged.
_SYSTEM_ERRORS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_READONLY,
)
_PRIMARY_CODE_MASK = 0xFF  # SQLite puts details in the higher bits of an error code
_NUMBER_DIGITS = 6  # as in run-000001.sqlite
_RESERVE_BYTES = 1_000_000  # room for the longest reply


def number_of(journal: Path) -> int:
    """Return the number of the run that this file holds."""
    return int(journal.stem.removeprefix("run-"))


def journals_in(folder: Path) -> dict[int, Path]:
    """Return the folder's journals by the run's number, oldest first."""
    digits = "[0-9]" * _NUMBER_DIGITS
    paths = sorted(folder.glob(f"run-{digits}.sqlite"))
    return {number_of(path): path for path in paths}


def _as_stored(content: object) -> str:
    return json.dumps(content, separators=(",", ":"))


def blob_name(content: object) -> Blob:
    """Return the name that `Journal.put` gives this content."""
    return fingerprint(_as_stored(content))


def _is_system_error(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)  # an error that Python's own module raises has none
    return (code & _PRIMARY_CODE_MASK) in _SYSTEM_ERRORS


def _unavailable(path: Path, error: sqlite3.Error) -> Refusal:
    return Refusal(
        f"Cannot open the journal {path}: {error}. It is not damaged. Check that the disk has space, and that you "
        "may write in its folder."
    )


class Blobs(Protocol):
    """This is the read-only part of a journal. It gives the long texts that events name."""

    def get(self, name: Blob) -> Any: ...


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._migrated: list[Event] = []  # read from an earlier format, which stays until the first write
        self._unsaved: dict[Blob, str] = {}  # blobs that wait for the next batch
        self._reserve: Path | None = None  # a file that holds disk space for us
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)  # opened off the loop, then used on it
        except sqlite3.Error as error:
            raise _unavailable(path, error) from error

    @classmethod
    def create(cls, folder: Path, first: Sequence[Event], blobs: Iterable[object] = ()) -> "Journal":
        """Start the folder's next journal."""
        timed = [(time.time(), event) for event in first]
        return cls.restore(folder, timed, [(blob_name(content), _as_stored(content)) for content in blobs])

    @classmethod
    def restore(cls, folder: Path, timed: Iterable[tuple[float, Event]], blobs: Iterable[StoredBlob]) -> "Journal":
        """Make the folder's next journal from these. The file gets its name only once it holds them all."""
        number = max(journals_in(folder), default=0) + 1
        path = folder / f"run-{number:0{_NUMBER_DIGITS}}.sqlite"
        for leftover in folder.glob("draft.sqlite*"):
            leftover.unlink()
        draft = cls(folder / "draft.sqlite")
        try:
            draft._db.executescript(_TABLES)
            draft._mark_format()
            draft._insert(((at, *encode(event)) for at, event in timed), blobs)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot write the journal in {folder}: {error}.") from error
        finally:
            draft.close()
        draft.path.rename(path)
        return cls(path)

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
            if isinstance(error, sqlite3.Error) and _is_system_error(error):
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
        self._db.execute(_QUICK_WRITES)
        with self._db:
            self._db.execute("BEGIN")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise TooNew(version)
            rows = self._db.execute("SELECT kind, data FROM events ORDER BY seq").fetchall()
            if not self._has_all_rows(version, len(rows)):
                raise ValueError("some of its rows are missing")
        first_kind, _ = rows[0]
        if first_kind != RunStarted.__name__:
            raise ValueError("it does not begin with the start of a run")
        return version, rows

    def _has_all_rows(self, version: int, event_count: int) -> bool:
        (blob_count,) = self._db.execute("SELECT count(*) FROM blobs").fetchone()
        counts = (event_count, blob_count)
        if self._db.execute(_LAST_NUMBERS).fetchone() != counts:
            return False
        if version < FORMAT_VERSION:  # earlier formats do not store the last numbers
            return True
        stored = self._db.execute("SELECT events, blobs FROM sizes").fetchall()
        return set(stored) == {counts}

    def read_after(self, seq: int, until: int | None = None) -> list[Event]:
        """Return the events that another process has added after number `seq`, as far as number `until`."""
        query = "SELECT kind, data FROM events WHERE seq > ? AND seq <= ifnull(?, seq) ORDER BY seq"
        with self.reading():
            self._db.execute(_QUICK_WRITES)
            return [decode(kind, data) for kind, data in self._db.execute(query, [seq, until]).fetchall()]

    def times(self) -> list[float]:
        """Return the Unix time at which each event was stored."""
        return [at for (at,) in self._db.execute("SELECT at FROM events ORDER BY seq")]

    def blobs(self) -> Iterator[StoredBlob]:
        with self.reading():
            yield from self._db.execute("SELECT name, data FROM blobs ORDER BY rowid")

    def append(self, batch: Sequence[Event]) -> None:
        """Store all of the batch or none of it."""
        rows = [(time.time(), *encode(event)) for event in batch]
        try:
            self._insert(rows, self._unsaved.items())
        except sqlite3.Error as error:
            if self._reserve is None:
                raise StoreError(f"Cannot write the journal: {error}. Free some space, then resume.") from error
            self._free_reserve()
            self.append(batch)
        self._unsaved.clear()
        self._migrated = []

    def _insert(self, rows: Iterable[tuple[float, str, str]], blobs: Iterable[StoredBlob]) -> None:
        with self._db:
            self._db.execute("BEGIN")
            if self._migrated:
                self._store_migrated()
            self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)
            self._db.executemany("INSERT INTO events (at, kind, data) VALUES (?, ?, ?)", rows)
            self._db.execute(f"UPDATE sizes SET (events, blobs) = ({_LAST_NUMBERS})")

    def _store_migrated(self) -> None:
        rows = [(*encode(event), seq) for seq, event in enumerate(self._migrated, 1)]
        self._db.executemany("UPDATE events SET kind = ?, data = ? WHERE seq = ?", rows)
        self._mark_format()

    def _mark_format(self) -> None:
        self._db.execute(f"CREATE TABLE sizes AS {_LAST_NUMBERS}")
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def reserve_space(self) -> None:
        """Set space aside before a request, so that its reply and cost can be stored even if the disk fills."""
        if self._reserve is not None:
            return
        self._reserve = self.path.with_name("reserve")
        try:
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # zeros might be compressed away
        except OSError as error:
            self._free_reserve()
            raise StoreError(f"The journal lacks room: {error.strerror}. Free some space, then resume.") from error

    def _free_reserve(self) -> None:
        if self._reserve is None:
            return
        with suppress(OSError):
            self._reserve.unlink()
        self._reserve = None

    def put(self, content: object) -> Blob:
        """Return the name of a blob with this content. The blob is stored with the next batch."""
        data = _as_stored(content)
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
        self._free_reserve()
        self._db.close()
