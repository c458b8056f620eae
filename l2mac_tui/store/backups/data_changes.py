"""Compares the data on disk with its copies to find what a process changed, and keeps the versions it replaced."""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from l2mac_tui.journal.records import DataChange, Version
from l2mac_tui.store.backups.copy_folder import Retention
from l2mac_tui.store.backups.copy_index import CopyIndex, IndexedFile
from l2mac_tui.store.backups.inventory import Listing
from l2mac_tui.store.backups.sqlite_files import SQLITE_LOGS, database_of
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_byproduct, is_log

_IN_USE_NS = 600 * 10**9  # a file that was written this recently may be open in a program of the user's


@dataclass
class Changes:
    """What a process has done to the data since the last look."""

    files: dict[str, DataChange] = field(default_factory=dict)
    new_files: dict[str, Version] = field(default_factory=dict)
    made: list[str] = field(default_factory=list)  # new files and folders, without what is inside a new folder
    notable: set[str] = field(default_factory=set)  # among `files`, all but what builds and logs do every time


@dataclass
class Process:
    """A running process, and the data that was there when it began or at the last look."""

    began: int
    data_paths: set[str]
    skipped: Collection[str] = ()
    guards_git: bool = False
    folders: set[str] = field(default_factory=set)
    uncopied: set[str] = field(default_factory=set)
    new_files: set[str] = field(default_factory=set)

    def new_data_paths(self, data_paths: Collection[str]) -> set[str]:
        """Return those that the process has made.

        One that holds old data, or is a part of it, is not new: a change to the ignore rules has only revealed it.
        """
        unseen = set(data_paths) - self.data_paths
        if not unseen:
            return unseen
        unseen -= disk.folders_above_all(self.data_paths)
        return {path for path in unseen if self.data_paths.isdisjoint(disk.folders_above(path))}

    def new_folders(self, folders: Mapping[str, disk.Folder]) -> list[str]:
        """Return the new folders inside those that were listed before. Elsewhere an old one may just look new."""
        unseen = folders.keys() - self.folders - self.data_paths
        return [folder for folder in unseen if folder.rpartition("/")[0] in self.folders]


class ChangeFinder:
    """Makes one comparison, and brings the index up to date as it goes."""

    def __init__(self, index: CopyIndex, process: Process | None, replaced: set[str], *, is_running: bool) -> None:
        """`process` is None after a crash. Each file of which a version is kept is added to `replaced`."""
        self._index = index
        self._process = process
        self._replaced = replaced
        self._is_running = is_running
        self._changes = Changes()

    def find(self, listings: Collection[Listing]) -> Changes:
        stamps: dict[str, disk.Stamp] = {}
        for listing in listings:
            stamps.update(listing.files)
        for path, before in list(self._index.files.items()):
            stamp = stamps.get(path) or self._index.stamp_of(path)
            if self._is_running and stamp and _is_being_written(path, before.stamp, stamp):
                continue
            if stamp and stat.S_ISDIR(stamp.mode) and stat.S_ISDIR(before.stamp.mode):
                self._compare_folder(path, before)
            elif stamp != before.stamp:
                self._compare_file(path, before)
        if self._process:
            for listing in listings:
                self._add_new_files(listing, self._process)
        self._add_new_database_logs()
        return self._changes

    def _compare_folder(self, path: str, before: IndexedFile) -> None:
        """Note a change inside a folder that was too large to copy, and was left writable."""
        if self._is_running:
            return
        began = self._process.began if self._process else before.stamp.changed
        if any(stamp.changed >= began for stamp in disk.stamps_within(self._index.root / path)):
            self._changes.files[path] = DataChange(before.version, before.version)
            self._changes.notable.add(path)

    def _compare_file(self, path: str, before: IndexedFile) -> None:
        index = self._index
        after = index.from_disk(path, copy=bool(before.version.digest))
        if after and stat.S_ISDIR(after.stamp.mode):  # a folder has replaced the file
            after = None
        if after and self._has_lost_nothing(path, before, after):
            index.files[path] = after._replace(by_process=before.by_process)
            return

        is_removed = after is None
        retention = self._retention_for(path, before, is_removed=is_removed)
        self._replaced.add(path)
        index.folder.keep(before.version, retention)
        del index.files[path]
        if after:
            index.files[path] = after._replace(by_process=True)
            self._changes.files[path] = DataChange(before.version, after.version)
        else:
            self._changes.files[path] = DataChange(before.version, None)

        is_rewritten_log = not is_removed and is_log(path)
        is_routine = is_byproduct(path) and (before.by_process or is_rewritten_log)
        if not is_routine:
            self._changes.notable.add(path)

    def _has_lost_nothing(self, path: str, before: IndexedFile, after: IndexedFile) -> bool:
        """Tell whether the file is the same, or is a log of the user's that has only grown.

        Such a log is not rolled back, since the program that writes it may still have it open.
        """
        if not after.version.digest:
            return False
        if after.version == before.version:
            return True
        if before.by_process or not is_log(path) or before.stamp.mode != after.stamp.mode:
            return False
        return self._index.folder.starts_with(after.version, before.version)

    def _retention_for(self, path: str, before: IndexedFile, *, is_removed: bool) -> Retention:
        """Choose how long to keep a replaced version.

        A log or a database that the user's own program keeps writing must not fill the disk with its versions.
        """
        is_in_use = path in self._replaced and disk.time_for_stamps() - before.stamp.changed < _IN_USE_NS
        if not before.by_process and not is_in_use:
            return "lasting"
        if is_byproduct(path) and (before.by_process or not is_removed):
            return "built"
        is_temporary = self._process is not None and path in self._process.new_files
        if is_removed and not is_temporary:
            return "lasting"
        return "interim"

    def _add_new_files(self, listing: Listing, process: Process) -> None:
        for path, stamp in listing.files.items():
            if path in self._index.files:
                continue
            if self._is_running and not disk.has_settled(stamp):
                continue
            if disk.is_within(path, process.uncopied):  # it was never listed, so it may be old
                continue
            if self._is_log_of_indexed_database(path):
                continue
            new = self._index.from_disk(path)
            if new:
                self._index.files[path] = new._replace(by_process=True)
                self._changes.made.append(path)
                self._changes.new_files[path] = new.version
                process.new_files.add(path)

    def _add_new_database_logs(self) -> None:
        """Note the logs that a rollback must remove, or else SQLite would apply them to the earlier database."""
        for path in self._new_database_logs():
            new = self._index.from_disk(path)
            if new:
                self._index.files[path] = new._replace(by_process=True)
                self._changes.files[path] = DataChange(None, new.version)
                self._changes.notable.add(path)

    def _new_database_logs(self) -> list[str]:
        files = self._index.files
        logs = []
        for folder in {path.rpartition("/")[0] for path in files}:
            with suppress(OSError):
                names = os.listdir(self._index.root / folder)  # noqa: PTH208
                logs += [f"{folder}/{name}".lstrip("/") for name in names if name.endswith(SQLITE_LOGS)]
        return [path for path in logs if path not in files and self._is_log_of_indexed_database(path)]

    def _is_log_of_indexed_database(self, path: str) -> bool:
        return path.endswith(SQLITE_LOGS) and database_of(path) in self._index.files


def _is_being_written(path: str, before: disk.Stamp, now: disk.Stamp) -> bool:
    if not disk.has_settled(now):
        return True
    # A log that grows has no version worth keeping before the process ends.
    return now.size > before.size and is_log(path)
