"""Records which copy belongs to each file, so that a file is copied again only when it has changed."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.journal.records import Version
from l2mac_tui.store.backups.copy_folder import CopyFolder
from l2mac_tui.store.backups.sqlite_files import database_of, is_database
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.cache_file import CacheFile

_MOST_RECOPIES = 2  # of a file that another program is writing


class IndexedFile(NamedTuple):
    stamp: disk.Stamp
    version: Version
    by_process: bool = False  # this version was written while a process ran

    @classmethod
    def without_copy(cls, stamp: disk.Stamp) -> "IndexedFile":
        return cls(stamp, Version("", stamp.mode))


class CopyIndex:
    """Paths are relative to the store."""

    def __init__(self, root: Path, folder: CopyFolder) -> None:
        self.root = root
        self.folder = folder
        self._index_file = CacheFile(folder.path / "index.json", dict[str, IndexedFile])
        self.files = self._index_file.load() or {}
        self._saved = dict(self.files)

    def save(self) -> None:
        """Store the index, and drop the copies that are no longer needed."""
        if self.files == self._saved:
            return
        self.folder.create()
        self._index_file.save(self.files)
        self._saved = dict(self.files)
        self.folder.prune({file.version.digest for file in self.files.values()})

    def forget_missing_copies(self) -> None:
        """Drop the files whose copy is gone. The user may delete the copies at any time."""
        digests = self.folder.digests()
        self.files = {path: file for path, file in self.files.items() if file.version.digest in digests}

    def stamp_of(self, path: str) -> disk.Stamp | None:
        return disk.stamp(f"{self.root}/{path}")

    def copy_if_changed(self, path: str, stamp: disk.Stamp) -> IndexedFile:
        """Return the file's entry if that is up to date. Otherwise copy the file, and return a new entry."""
        earlier = self.files.get(path)
        if earlier and earlier.stamp == stamp and earlier.version.digest:
            return earlier
        digest = self.folder.add(self.root / path, stamp)
        return IndexedFile(stamp, Version(digest, stamp.mode))

    def from_disk(self, path: str, *, copy: bool = True) -> IndexedFile | None:
        """Return an entry for what is at the path now, without adding it to the index."""
        if disk.is_behind_link(self.root, path):
            return None
        stamp = self.stamp_of(path)
        if not stamp:
            return None
        if copy:
            with suppress(OSError):
                return self.copy_if_changed(path, stamp)
        return IndexedFile.without_copy(stamp)

    def recopy_changed(self, copied: list[str]) -> list[str]:
        """Copy again the files that changed while they were being copied.

        The copy of a database that keeps changing would be damaged, so its files are dropped and returned.
        """
        watched = {*copied, *map(database_of, copied)} & self.files.keys()
        changed = self._changed_among(watched)
        for _ in range(_MOST_RECOPIES):
            if not changed:
                break
            for path in changed:
                file = self.from_disk(path)
                if file:
                    self.files[path] = file
                else:
                    watched.remove(path)
                    del self.files[path]
            changed = self._changed_among(watched)

        busy_databases = {path for path in map(database_of, changed) if is_database(self.root, path)}
        if not busy_databases:
            return []
        damaged = [path for path in self.files if database_of(path) in busy_databases]
        for path in damaged:
            del self.files[path]
        return damaged

    def _changed_among(self, paths: set[str]) -> list[str]:
        return [path for path in paths if self.stamp_of(path) != self.files[path].stamp]
