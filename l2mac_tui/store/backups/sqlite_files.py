"""Recognises SQLite databases and their logs, which must be copied and restored together."""

import re
from pathlib import Path

from l2mac_tui.store.worktree import disk

SQLITE_LOGS = ("-wal", "-journal")  # a change to a database may be in these alone
_SQLITE_HEADER = b"SQLite format 3\0"


def database_of(path: str) -> str:
    """Return the database that this file is a log of, or else the path itself."""
    return re.sub(r"-(wal|journal|shm)$", "", path)


def is_database(root: Path, path: str) -> bool:
    return disk.starts_with(root, path, (_SQLITE_HEADER,))
