"""Small cache files beside the journal, in which the store notes what it has learned."""

import json
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from l2mac_tui.store.worktree import disk

_Shape = TypeVar("_Shape")


class CacheFile(Generic[_Shape]):
    """A JSON file that holds one value of the type `shape`."""

    def __init__(self, path: Path, shape: type[_Shape]) -> None:
        self.path = path
        self._shape = shape

    def load(self) -> _Shape | None:
        """Return None if the file is missing or damaged. What it held is then learned again."""
        try:
            value = json.loads(self.path.read_bytes())
            return TypeAdapter(self._shape).validate_python(value)
        except (OSError, ValueError, RecursionError):
            return None

    def save(self, value: _Shape) -> None:
        disk.save(self.path, json.dumps(value).encode())
