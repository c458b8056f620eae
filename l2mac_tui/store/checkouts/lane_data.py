"""Files out of history that a lane's commands make or change. Its checkout is disposable, so they are copied."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.journal.records import DataChange
from l2mac_tui.store.backups.copies import Copies
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.backups.sqlite_files import SQLITE_LOGS, database_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import has_absolute_paths, is_build_output, is_log

_LARGEST_BUILD_BYTES = 20_000_000  # of one folder of build output


class LaneCopies(Copies):
    def __init__(self, root: Path, folder: Path, home: Copies) -> None:
        super().__init__(root, folder)
        self._home = home
        self._index.files = {}  # the saved index describes the user's store, not this checkout
        self._stamps: dict[str, disk.Stamp] = {}
        self._stamps_when_shared: dict[str, disk.Stamp | None] = {}  # of the files in the user's store

    def note(self, data_paths: Iterable[str]) -> list[str]:
        """Remember the stamps of the files in these data paths. Return the paths with too many files to follow."""
        self._stamps = {}
        too_many_files = []
        for data_path in data_paths:
            listing = listing_of(self._root, data_path)
            is_build = is_build_output(data_path)
            if len(listing.files) > limits.COPY_FILES or not listing.is_complete:
                if not is_build:
                    too_many_files.append(data_path)
                continue
            if is_build and (listing.size > _LARGEST_BUILD_BYTES or has_absolute_paths(self._root / data_path)):
                continue
            self._stamps |= listing.files
        return too_many_files

    def fill(self, shared: Iterable[str], own: Mapping[str, DataChange]) -> None:
        """Put the lane's own data into a checkout that has just been made."""
        self.note(shared)
        self._stamps_when_shared = {path: self._home.stamp_of(path) for path in self._stamps}
        for path, change in own.items():
            if self.can_replace(path, None, change.after):
                self.replace(path, None, change.after)

    def made(self, data_paths: Iterable[str]) -> tuple[dict[str, DataChange], list[str]]:
        """Return the changes since `note`, relative to the user's store, and the paths that are too large to keep."""
        earlier_stamps = self._stamps
        too_large = self.note(data_paths)
        changes = {}
        for path in self._changed_since(earlier_stamps):
            before = None
            if self._is_unchanged_at_home(path):
                before = self._home.copy_now(path)
            after = self.copy_now(path)
            if after and not after.digest:
                too_large.append(path)
                continue
            changes[path] = DataChange(before, after)
            for version in (before, after):
                if version:
                    self._folder.keep(version, "interim")
        return changes, too_large

    def _changed_since(self, earlier_stamps: Mapping[str, disk.Stamp]) -> list[str]:
        removed = [path for path in earlier_stamps if not self.stamp_of(path)]
        written = [path for path, stamp in self._stamps.items() if earlier_stamps.get(path) != stamp]
        changed = removed + written
        # A log is worthless without its own database, and would damage another.
        databases = [path for path in map(database_of, changed) if path in self._stamps]
        return list(dict.fromkeys(changed + databases))

    def _is_unchanged_at_home(self, path: str) -> bool:
        return path in self._stamps_when_shared and self._stamps_when_shared[path] == self._home.stamp_of(path)


def to_land(store: FileStore, copies: Copies, data: Mapping[str, DataChange]) -> dict[str, DataChange]:
    """Return the lane's changes to data that can land.

    A file that has changed in the user's store too is left out, except in builds and logs, where the last one wins.
    """
    at_home = {path: copies.copy_now(path) for path in data}
    changed_at_home = {path for path, change in data.items() if at_home[path] not in (change.before, change.after)}
    conflicts = _conflicts_among(store, changed_at_home) | _databases_with_users_log(copies, data)
    landing = {}
    for path, (before, after) in data.items():
        if database_of(path) in conflicts:
            continue
        if path in changed_at_home:
            before = at_home[path]
        landing[path] = DataChange(before, after)
    return landing


def _conflicts_among(store: FileStore, changed: set[str]) -> set[str]:
    """Return the files that are neither builds nor logs. A database stands for its own logs too."""
    if not changed:
        return set()
    ignored = [path.removeprefix(store.repository.prefix) for path in store.ignores.ignored_now()]
    builds = {path for path in ignored if is_build_output(path)}
    return {database_of(path) for path in changed if builds.isdisjoint(disk.folders_above(path)) and not is_log(path)}


def _databases_with_users_log(copies: Copies, landing: Collection[str]) -> set[str]:
    """Return the databases for which the user's store has a log that holds something, and would not be replaced."""
    databases = set()
    for path in landing:
        for suffix in SQLITE_LOGS:
            log = path + suffix
            if log in landing:
                continue
            stamp = copies.stamp_of(log)
            if stamp and stamp.size:
                databases.add(path)
    return databases
