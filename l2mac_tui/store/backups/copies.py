"""Copies of the data that history does not hold, taken before a command so that a rollback can bring it back."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.journal.records import DataChange, Version
from l2mac_tui.store.backups.copy_folder import CopyFolder, Shelf
from l2mac_tui.store.backups.inventory import Inventory, Listing, listing_of
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import is_byproduct, is_log, may_be_output
from l2mac_tui.store.worktree.memo import Memo

SQLITE_LOGS = ("-wal", "-journal")  # a change to a database may be in these alone
_SQLITE_HEADER = b"SQLite format 3\0"
_AT_REST_NS = 600 * 10**9
_TRIES = 3  # to copy a file that another program is writing


def database_of(path: str) -> str:
    """Return the database that this file is a log of, or else the path itself."""
    return re.sub(r"-(wal|journal|shm)$", "", path)


class _Known(NamedTuple):
    stamp: disk.Stamp
    version: Version
    by_process: bool = False  # this version was written while a process ran


@dataclass
class Taken:
    """How the data stands as a process begins."""

    uncopied: list[str]  # places that are too large, or that could not be read or copied
    git_folders: list[str]  # of nested repositories, left for the sandbox to guard
    is_disk_full: bool = False


@dataclass
class Changes:
    """What a process has done to the data since the last look."""

    files: dict[str, DataChange] = field(default_factory=dict)
    new_files: dict[str, Version] = field(default_factory=dict)
    made: list[str] = field(default_factory=list)  # new files and folders, without what is inside a new folder
    notable: set[str] = field(default_factory=set)  # among `files`, all but what builds and logs do every time


@dataclass
class _Process:
    """What was there when it began, or at the last look."""

    began: int
    places: set[str]
    folders: set[str]
    uncopied: set[str]
    skipped: Collection[str]
    guards_git: bool
    new_files: set[str] = field(default_factory=set)


class Copies:
    """Paths are relative to the store. A place is a file or a folder."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._folder = CopyFolder(folder / "copies")
        self._index = Memo(self._folder.path / "index.json", dict[str, _Known])
        self._made_memo = Memo(folder / "made.json", list[str])
        self._known = self._index.load() or {}
        self._saved = dict(self._known)
        self._made = set(self._made_memo.load() or ())  # places that a process made
        self._replaced: set[str] = set()  # files of which a version has been kept since the run was opened
        self._inventory = Inventory(root)
        self._process: _Process | None = None
        self.folders: dict[str, disk.Folder] = {}  # in the copied places, at the last look

    def was_made(self, place: str) -> bool:
        return place in self._made

    def take(self, places: Collection[str], skipped: Collection[str] = (), *, guards_git: bool = False) -> Taken:
        """Copy what has changed since the last process. `skipped` are files and folders that must get no copy.

        With `guards_git`, a sandbox makes the history of the user's nested repositories read-only.
        """
        process = _Process(disk.time_for_stamps(), set(places), set(), set(), skipped, guards_git)
        self._remember_made(self._made & process.places)
        chosen, too_large = self._choose(process.places, process)
        taken = Taken(too_large, [path for listing in chosen.values() for path in listing.git_folders])
        self._forget_missing_copies()
        known: dict[str, _Known] = {}
        copied: list[str] = []
        for place, listing in chosen.items():
            try:
                looked_at = {path: self._look_at(path, stamp) for path, stamp in listing.files.items()}
            except OSError as error:
                taken.uncopied.append(place)
                taken.is_disk_full |= error.errno in disk.NO_ROOM
                continue
            copied += [path for path, now in looked_at.items() if now is not self._known.get(path)]
            known |= looked_at
        self._known = known
        taken.uncopied += self._copy_again_what_moved(copied)
        process.folders = set(self.folders)
        process.uncopied = set(taken.uncopied)
        self._process = process
        return taken

    def too_large(self, places: set[str]) -> list[str]:
        """Return those that `take` would not copy, where there is no sandbox."""
        return sorted(self._choose(places, _Process(0, places, set(), set(), (), guards_git=False))[1])

    def settle(self, exposed: Iterable[str], read_only: Collection[str]) -> None:
        """Follow `take` with the places that the process can change although they have no copy, and those it cannot."""
        assert self._process
        if folders := set(read_only) - self._process.places:  # each stands for many places, so none needs a copy
            copied = self._process.places - self._process.uncopied
            inside = {place for place in copied if not folders.isdisjoint(disk.folders_above(place))}
            self._inventory.give_up(inside)
            self._process.uncopied |= inside
        for place in exposed:
            if stamp := self.stamp_of(place):
                self._known[place] = _Known(stamp, Version("", stamp.mode))
        self.save()

    def _choose(self, places: set[str], process: _Process) -> tuple[dict[str, Listing], list[str]]:
        def list_place(place: str) -> Listing:
            # A build may clone a repository, and must be able to remove it.
            is_build = may_be_output(place) and not disk.is_repository(self._root, place)
            is_guarded = process.guards_git and place not in self._made and not is_build
            return listing_of(self._root, place, process.skipped, without_git=is_guarded)

        def is_written(place: str) -> bool:
            if place in self._made or disk.is_repository(self._root, place):  # a submodule is built in place
                return True
            written = (path for path, known in self._known.items() if known.by_process)
            return any(f"{path}/".startswith(f"{place}/") for path in written)

        chosen, too_large = self._inventory.choose(places, list_place, is_written)
        self.folders = {path: folder for listing in chosen.values() for path, folder in listing.folders.items()}
        return chosen, too_large

    def _forget_missing_copies(self) -> None:
        """The user may delete the copies at any time."""
        names = self._folder.names()
        self._known = {path: known for path, known in self._known.items() if known.version.digest in names}

    def _copy_again_what_moved(self, copied: list[str]) -> list[str]:
        """Return the files of databases that would not hold still, since such a copy would be damaged."""
        watched = {*copied, *(database_of(path) for path in copied)} & self._known.keys()
        for tries_left in reversed(range(_TRIES)):
            moved = [path for path in watched if self.stamp_of(path) != self._known[path].stamp]
            if not moved or not tries_left:
                break
            for path in moved:
                if now := self._now(path):
                    self._known[path] = now
                else:
                    watched.remove(path)
                    del self._known[path]
        busy = {name for name in map(database_of, moved) if disk.starts_with(self._root, name, (_SQLITE_HEADER,))}
        torn = [path for path in self._known if database_of(path) in busy] if busy else []
        for path in torn:
            del self._known[path]
        return torn

    def _remember_made(self, made: set[str]) -> None:
        if made != self._made:
            self._made_memo.save(sorted(made))
            self._made = made

    def _look_at(self, path: str, stamp: disk.Stamp) -> _Known:
        earlier = self._known.get(path)
        if earlier and earlier.stamp == stamp and earlier.version.digest:
            return earlier
        return _Known(stamp, Version(self._folder.add(self._root / path, stamp), stamp.mode))

    def save(self) -> None:
        """Store the index, and drop the copies that are no longer needed."""
        if self._known == self._saved:
            return
        self._folder.create()
        self._index.save(self._known)
        self._saved = dict(self._known)
        self._folder.tidy({known.version.digest for known in self._known.values()})

    def is_lasting(self, version: Version) -> bool:
        """Whether it is the user's, or was data when a process removed it."""
        return self._folder.has_on(version, "lasting")

    def was_written_by_process(self, path: str) -> bool:
        known = self._known.get(path)
        return bool(known and known.by_process and known.stamp == self.stamp_of(path))

    def has_copy(self, version: Version) -> bool:
        return self._folder.find(version) is not None

    def _now(self, path: str, *, copy: bool = True) -> _Known | None:
        if disk.is_behind_link(self._root, path) or not (stamp := self.stamp_of(path)):
            return None
        if copy:
            with suppress(OSError):
                return self._look_at(path, stamp)
        return _Known(stamp, Version("", stamp.mode))

    def changes(self, places: Collection[str], *, is_running: bool = False) -> Changes:
        """Return what the process has done. The index is saved only later, so a crash repeats this.

        While it `is_running`, each version that has settled is copied, since it may be one that the user saved.
        """
        if is_running:  # what the last look found has been recorded by now
            self.save()
        changes = Changes()
        stamps: dict[str, disk.Stamp] = {}
        chosen: dict[str, Listing] = {}
        if process := self._process:
            new_places = self._new_among(set(places) - process.places, process)
            self._remember_made(self._made | new_places)
            chosen, _ = self._choose(set(places), process)
            stamps = {path: stamp for listing in chosen.values() for path, stamp in listing.files.items()}
            changes.made = sorted({*new_places, *self._new_folders(process)})
            process.places.update(places)
            process.folders |= self.folders.keys()
        for path, before in list(self._known.items()):
            stamp = stamps.get(path) or self.stamp_of(path)
            if not (is_running and stamp and _is_being_written(path, before.stamp, stamp)):
                self._compare(path, before, stamp, changes, is_running=is_running)
        if process:
            for place in chosen:
                self._add_new_files(chosen[place], process, changes, is_running=is_running)
        self._add_new_database_logs(changes)
        made = set(changes.made)
        changes.made = [path for path in sorted(made) if made.isdisjoint(disk.folders_above(path))]
        if not is_running:
            self._process = None
        return changes

    def _new_folders(self, process: _Process) -> list[str]:
        """Only in folders that were listed before. Elsewhere an old one may just have come into sight."""
        unseen = self.folders.keys() - process.folders - process.places
        return [folder for folder in unseen if folder.rpartition("/")[0] in process.folders]

    @staticmethod
    def _new_among(places: set[str], process: _Process) -> set[str]:
        """A change to the ignore rules can make a place of a folder that holds old data, or of a part of one."""
        if not places:
            return places
        holders = disk.folders_above_all(process.places)
        return {place for place in places - holders if process.places.isdisjoint(disk.folders_above(place))}

    def _compare(
        self, path: str, before: _Known, stamp: disk.Stamp | None, changes: Changes, *, is_running: bool
    ) -> None:
        if stamp and stat.S_ISDIR(stamp.mode) and stat.S_ISDIR(before.stamp.mode):  # too large, and left writable
            began = self._process.began if self._process else before.stamp.changed
            if not is_running and any(each.changed >= began for each in disk.stamps_within(self._root / path)):
                changes.files[path] = DataChange(before.version, before.version)
                changes.notable.add(path)
            return
        if stamp == before.stamp:
            return
        after = self._now(path, copy=bool(before.version.digest))
        if after and stat.S_ISDIR(after.stamp.mode):  # a folder has taken its place
            after = None
        if (
            after
            and after.version.digest
            and (after.version == before.version or self._has_only_grown(path, before, after))
        ):
            self._known[path] = after._replace(by_process=before.by_process)
            return
        self._folder.keep(before.version, self._shelf_for(path, before, is_removed=after is None))
        is_routine = is_byproduct(path) and (before.by_process or (after is not None and is_log(path)))
        del self._known[path]
        if after:
            self._known[path] = after._replace(by_process=True)
        changes.files[path] = DataChange(before.version, after.version if after else None)
        if not is_routine:
            changes.notable.add(path)

    def _has_only_grown(self, path: str, before: _Known, after: _Known) -> bool:
        """The user's log has then lost nothing, and the program that writes it may still have it open."""
        if before.by_process or not is_log(path) or before.stamp.mode != after.stamp.mode:
            return False
        return self._folder.continues(after.version, before.version)

    def _shelf_for(self, path: str, replaced: _Known, *, is_removed: bool) -> Shelf:
        """A log or a database that the user's own program keeps writing must not fill the disk with its versions."""
        is_in_use = path in self._replaced and disk.time_for_stamps() - replaced.stamp.changed < _AT_REST_NS
        self._replaced.add(path)
        if not (replaced.by_process or is_in_use):
            return "lasting"
        if is_byproduct(path) and (replaced.by_process or not is_removed):
            return "built"
        is_temporary = self._process is not None and path in self._process.new_files
        return "lasting" if is_removed and not is_temporary else "interim"

    def _add_new_files(self, listing: Listing, process: _Process, changes: Changes, *, is_running: bool) -> None:
        for path, stamp in listing.files.items():
            if path in self._known or (is_running and not disk.has_settled(stamp)):
                continue
            was_unlisted = disk.is_within(path, process.uncopied)
            if not was_unlisted and not self._is_log_of_known_database(path) and (new := self._now(path)):
                self._known[path] = new._replace(by_process=True)
                changes.made.append(path)
                changes.new_files[path] = new.version
                process.new_files.add(path)

    def _is_log_of_known_database(self, path: str) -> bool:
        return path.endswith(SQLITE_LOGS) and database_of(path) in self._known

    def _add_new_database_logs(self, changes: Changes) -> None:
        """A rollback must remove these, or they would be played into the earlier database."""
        for path in self._logs_beside_known_files():
            if new := self._now(path):
                self._known[path] = new._replace(by_process=True)
                changes.files[path] = DataChange(None, new.version)
                changes.notable.add(path)

    def _logs_beside_known_files(self) -> list[str]:
        logs = []
        for folder in {path.rpartition("/")[0] for path in self._known}:
            with suppress(OSError):
                names = (name for name in os.listdir(self._root / folder) if name.endswith(SQLITE_LOGS))  # noqa: PTH208
                logs += [f"{folder}/{name}".lstrip("/") for name in names]
        return [path for path in logs if path not in self._known and self._is_log_of_known_database(path)]

    def stamp_of(self, path: str) -> disk.Stamp | None:
        return disk.stamp(f"{self._root}/{path}")

    def copy_now(self, path: str) -> Version | None:
        """Return the version on disk. Its copy lasts until the next process, unless `replace` retains it."""
        known = self._known.get(path)
        if known and known.version.digest and not self.has_copy(known.version):
            del self._known[path]
        now = self._now(path)
        return now.version if now and not stat.S_ISDIR(now.stamp.mode) else None

    def can_replace(self, path: str, now: Version | None, then: Version | None, leaving: Collection[str] = ()) -> bool:
        """`leaving` are files that will be gone by then."""
        is_free = not disk.is_blocked(self._root, path, leaving)
        return is_free and all(version is None or self.has_copy(version) for version in (now, then))

    def retain(self, version: Version | None) -> None:
        if version:
            self._folder.keep(version, "lasting")

    def replace(self, path: str, now: Version | None, then: Version | None) -> None:
        self.retain(now)
        if then is None:
            disk.remove(self._root, [path])
        else:
            self._folder.put_back(then, self._root / path)


def _is_being_written(path: str, before: disk.Stamp, now: disk.Stamp) -> bool:
    """A log that grows has no version worth keeping before the process ends."""
    return not disk.has_settled(now) or (now.size > before.size and is_log(path))
