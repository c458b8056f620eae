"""Finds a conflict that no merge sees: two lanes have each added the next database migration."""

import posixpath
import re

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.file_store import FileStore

_AMONG_MIGRATIONS = re.compile(
    r"migrat|(^|/)(versions|alembic|evolutions)/|(^|/)V\d[\d._]*+[^/]*+(?<=\.sql)$", re.IGNORECASE
)
# As in 0002_tags.py, V2_1__tags.sql or 0002_tags/up.sql.
_NUMBERED = re.compile(r"(?P<folder>(?:.*/)?)[Vv]?(?P<number>\d++(?:[._-]\d++)*+)[_-]++(?P<name>[^/.]++)")
_ALEMBIC_PARENT = re.compile(r"^down_revision\b[^=\n]*+=\s*+(?P<parent>.+)", re.MULTILINE)


def migration_clash(store: FileStore, state: State) -> str:
    """Describe a migration of the lane's that takes the same place as another instruction's. Empty if none does."""
    if not state.lane:
        return ""
    own = [path for path in _added(store, state, [state.lane.id]) if _AMONG_MIGRATIONS.search(path)]
    if not own:
        return ""
    others = [path for path in _added(store, state, state.registry.completed) if path not in own]
    places = {place: (name, path) for path in others for place, name in _places_of(store, path)}
    for path in own:
        for place, name in _places_of(store, path):
            other_name, other = places.get(place, (name, ""))
            # One migration may have several files, such as up and down.
            if other_name != name and not any(_joins(store.text(each), path, other) for each in own):
                return f"{path} and {other}, which has landed, {place[1]}"
    return ""


def _joins(migration: str, one: str, other: str) -> bool:
    """Whether it is a merge migration, which names both. That is how Django and Alembic settle such a clash."""
    if parent := _ALEMBIC_PARENT.search(migration):
        return "," in parent["parent"]
    return all(posixpath.basename(path).partition(".")[0] in migration for path in (one, other))


def _added(store: FileStore, state: State, instructions: list[str]) -> list[str]:
    records = (record for name in instructions for record in state.history.commits_of(name))
    changes = (change for record in records for change in record.commit.changes)
    return sorted({change.path for change in changes if change.mark == "A" and change.path in store.files})


def _places_of(store: FileStore, path: str) -> list[tuple[tuple[str, str], str]]:
    """Return the migration's place in its folder's order, with its name. Alembic orders by parent, not by number."""
    if not _AMONG_MIGRATIONS.search(path):
        return []
    if path.endswith(".py") and (found := _ALEMBIC_PARENT.search(store.text(path))):
        parent = found["parent"].strip().strip("'\"")
        return [((posixpath.dirname(path), f"both follow the revision {parent}"), path)]
    if found := _NUMBERED.match(path):
        number = found["number"].lstrip("0") or "0"
        return [((found["folder"], f"both have the number {number}"), found["name"])]
    return []
