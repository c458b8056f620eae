"""Finds a conflict that no merge sees: two lanes have each added the next database migration."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.file_store import FileStore

_AMONG_MIGRATIONS = re.compile(
    r"migrat|(^|/)(versions|alembic|evolutions)/|(^|/)V\d[\d._]*+[^/]*+(?<=\.sql)$", re.IGNORECASE
)
# As in 0002_tags.py, V2_1__tags.sql or 0002_tags/up.sql.
_NUMBERED = re.compile(r"(?P<folder>(?:.*/)?)[Vv]?(?P<number>\d++(?>(?:[._-]\d++)*))[_-]++(?P<name>[^/.]++)")
_ALEMBIC_PARENT = re.compile(r"^down_revision\b[^=\n]*+=\s*+(?P<parent>.+)", re.MULTILINE)


class _Slot(NamedTuple):
    """A position in the order of one folder's migrations. Only one migration can have it."""

    folder: str
    clash: str  # what to say of two migrations that have it


class _Migration(NamedTuple):
    path: str
    name: str  # several files may share it, such as up and down
    slot: _Slot


def migration_clash(store: FileStore, state: State) -> str:
    """Describe a migration of the lane's that has the same slot as another instruction's. Return "" if none does."""
    if not state.lane:
        return ""
    own_paths = [path for path in _added_files(store, state, [state.lane.id]) if _AMONG_MIGRATIONS.search(path)]
    if not own_paths:
        return ""
    landed_paths = [path for path in _added_files(store, state, state.registry.completed) if path not in own_paths]
    landed = {migration.slot: migration for migration in _migrations_in(store, landed_paths)}
    for own in _migrations_in(store, own_paths):
        other = landed.get(own.slot)
        if not other or other.name == own.name:
            continue
        if not any(_merges(store.text(path), own.path, other.path) for path in own_paths):
            return f"{own.path} and {other.path}, which has landed, {own.slot.clash}"
    return ""


def _merges(source: str, one: str, other: str) -> bool:
    """Tell whether this is a merge migration, which names both. That is how Django and Alembic settle a clash."""
    alembic = _ALEMBIC_PARENT.search(source)
    if alembic:
        return "," in alembic["parent"]
    names = [posixpath.basename(path).partition(".")[0] for path in (one, other)]
    return all(name in source for name in names)


def _added_files(store: FileStore, state: State, instructions: list[str]) -> list[str]:
    """Return the files that these instructions added and that still exist."""
    added: set[str] = set()
    for instruction in instructions:
        for record in state.history.commits_of(instruction):
            added.update(change.path for change in record.commit.changes if change.mark == "A")
    return sorted(path for path in added if path in store.files)


def _migrations_in(store: FileStore, paths: list[str]) -> Iterator[_Migration]:
    for path in paths:
        migration = _read_migration(store, path)
        if migration:
            yield migration


def _read_migration(store: FileStore, path: str) -> _Migration | None:
    if not _AMONG_MIGRATIONS.search(path):
        return None
    if path.endswith(".py"):
        # Alembic orders migrations by their parent, not by a number.
        alembic = _ALEMBIC_PARENT.search(store.text(path))
        if alembic:
            parent = alembic["parent"].strip().strip("'\"")
            return _Migration(path, path, _Slot(posixpath.dirname(path), f"both follow the revision {parent}"))
    numbered = _NUMBERED.match(path)
    if not numbered:
        return None
    number = numbered["number"].lstrip("0") or "0"
    return _Migration(path, numbered["name"], _Slot(numbered["folder"], f"both have the number {number}"))
