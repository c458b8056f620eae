"""Copies of the data that history does not hold, taken before a command so that a rollback can bring it back."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.store import disk
from l2mac_tui.store.ignores import is_build_output, is_disposable
from l2mac_tui.store.memo import Memo
from l2mac_tui.store.records import DataChange, Version

SQLITE_LOGS = ("-wal", "-journal")  # a change to a database may be in these alone


class _Known(NamedTuple):
    stamp: disk.Stamp
    version: Version
    has_changed: bool = False  # under a process, so that an earlier version is kept already


class Copies:
    """Paths are relative to the store. A place is a file or a folder. A copy is named by the hash of its bytes."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder / "copies"
        self._present = self._folder / "present"  # of what is on disk; dropped when the user changes the file
        self._lasting = self._folder / "lasting"  # the user's files before their first change, and before a removal
        self._interim = self._folder / "interim"  # other replaced versions; the oldest are dropped
        self._index = Memo(self._folder / "index.json", dict[str, _Known])
        self._made_memo = Memo(folder / "made.json", list[str])
        self._known = self._index.load() or {}
        self._made = set(self._made_memo.load() or ())  # places that a process made
        self._before: set[str] | None = None  # the places that were there when the process began

    def take(self, places: Collection[str], never: Collection[str] = ()) -> list[str]:
        """Before a process: copies what has changed. Returns the user's places that have no copy, largest first."""
        known: dict[str, _Known] = {}
        uncopied: list[str] = []
        bytes_left, files_left = limits.ALL_COPIES_BYTES, limits.ALL_COPIES_FILES
        contents = self.contents(place for place in places if not is_build_output(place))
        sizes = {place: sum(stamp.size for stamp in files.values()) for place, files in contents.items() if files}
        for place in sorted(sizes, key=lambda place: (place in self._made, sizes[place])):
            files = contents[place]
            if sizes[place] <= min(limits.COPY_BYTES, bytes_left) and len(files) <= min(limits.COPY_FILES, files_left):
                with suppress(OSError):  # as on a full disk
                    known |= {path: self._look_at(path, files[path], copy=path not in never) for path in files}
                    bytes_left, files_left = bytes_left - sizes[place], files_left - len(files)
                    continue
            if stamp := self.stamp_of(place):
                known[place] = _Known(stamp, Version("", stamp.mode))
                uncopied += [] if place in self._made else [place]
        self._known, self._before = known, set(places)
        self._remember_made(self._made & self._before)
        if known or self._index.path.exists():
            self._save()
        return uncopied[::-1]

    def contents(self, places: Iterable[str]) -> dict[str, dict[str, disk.Stamp]]:
        """Each place's files, up to one more than the limit."""
        return {place: dict(islice(self._walk(place), limits.COPY_FILES + 1)) for place in places}

    def _remember_made(self, made: set[str]) -> None:
        if made != self._made:
            self._made_memo.save(sorted(made))
            self._made = made

    def _walk(self, place: str) -> Iterator[tuple[str, disk.Stamp]]:
        waiting = [place]
        while waiting:
            path = waiting.pop()
            if is_disposable(self._root, path) or not (stamp := self.stamp_of(path)):
                continue
            if stat.S_ISDIR(stamp.mode) and path.count("/") < limits.PATH_DEPTH:
                with suppress(OSError):
                    waiting += (f"{path}/{name}" for name in os.listdir(f"{self._root}/{path}"))  # noqa: PTH208
            elif stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode):
                yield path, stamp

    def _look_at(self, path: str, stamp: disk.Stamp, *, copy: bool) -> _Known:
        earlier = self._known.get(path)
        if earlier and earlier.stamp == stamp and (not copy or self._find(earlier.version)):
            return earlier
        digest = self._copy(path, stamp) if copy and stamp.size <= limits.COPY_BYTES else ""
        return _Known(stamp, Version(digest, stamp.mode), bool(earlier and earlier.has_changed))

    def _copy(self, path: str, stamp: disk.Stamp) -> str:
        """Its name; empty for what is not data."""
        self._folder.mkdir(mode=0o700, exist_ok=True)  # the data may be secret
        self._present.mkdir(exist_ok=True)
        source, draft = self._root / path, self._present / disk.DRAFT
        try:
            if stat.S_ISLNK(stamp.mode):
                draft.write_bytes(os.fsencode(source.readlink()))
            elif stat.S_ISREG(stamp.mode) and not disk.is_compiled(self._root, path):
                shutil.copyfile(source, draft)
            else:
                return ""
            with draft.open("rb") as file:
                return draft.replace(self._present / hashlib.file_digest(file, "sha256").hexdigest()).name
        finally:
            draft.unlink(missing_ok=True)

    def _save(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._index.save(self._known)
        needed = {known.version.digest for known in self._known.values()}
        for copy in self._present.glob("*"):
            if copy.name not in needed:
                copy.unlink()
        room = limits.ALL_COPIES_BYTES
        for copy in sorted(self._interim.glob("*"), key=lambda copy: -copy.stat().st_mtime):
            if (room := room - copy.stat().st_size) < 0:
                copy.unlink()

    def _find(self, version: Version) -> Path | None:
        places = (folder / version.digest for folder in (self._present, self._lasting, self._interim))
        return next((place for place in places if version.digest and os.access(place, os.F_OK)), None)

    def _retain(self, version: Version, folder: Path) -> None:
        if (copy := self._find(version)) and not (folder / copy.name).exists():
            folder.mkdir(exist_ok=True)
            try:
                os.link(copy, folder / copy.name)
            except OSError:  # some file systems have no links
                shutil.copyfile(copy, folder / copy.name)

    def _now(self, path: str, *, copy: bool = True) -> _Known | None:
        if disk.is_behind_link(self._root, path) or not (stamp := self.stamp_of(path)):
            return None
        try:
            return self._look_at(path, stamp, copy=copy)
        except OSError:
            return _Known(stamp, Version("", stamp.mode))

    def changes(self, places: Iterable[str]) -> dict[str, DataChange]:
        """After a process: what it has changed or removed. The index is saved only later, so a crash repeats this."""
        if self._before is not None:
            self._remember_made(self._made | set(places).difference(self._before))
        self._before, changes = None, {}
        for path, before in list(self._known.items()):
            for log in (path + suffix for suffix in SQLITE_LOGS if before.version.digest):
                if log not in self._known and self.stamp_of(log) and (new := self._now(log)):
                    self._known[log], changes[log] = new, DataChange(None, new.version)
            if self.stamp_of(path) != before.stamp and (change := self._change(path, before)):
                changes[path] = change
        return changes

    def _change(self, path: str, before: _Known) -> DataChange | None:
        after = self._now(path, copy=bool(before.version.digest))
        if after and (stat.S_ISDIR(before.stamp.mode) or (before.version.digest and after.version == before.version)):
            self._known[path] = after
            return None
        is_users = self._made.isdisjoint((path, *disk.folders_above(path)))
        self._retain(
            before.version, self._lasting if is_users and not (after and before.has_changed) else self._interim
        )
        del self._known[path]
        self._known |= {path: after._replace(has_changed=True)} if after else {}
        return DataChange(before.version, after.version if after else None)

    def stamp_of(self, path: str) -> disk.Stamp | None:
        return disk.stamp(f"{self._root}/{path}")

    def copy_now(self, path: str) -> Version | None:
        """The version that is on disk. Its copy lasts until the next process, unless `replace` retains it."""
        return now.version if (now := self._now(path)) else None

    def can_replace(self, path: str, now: Version | None, then: Version | None) -> bool:
        is_free = not disk.is_behind_link(self._root, path) and not disk.is_blocked(self._root, path, set())
        return is_free and all(version is None or self._find(version) for version in (now, then))

    def replace(self, path: str, now: Version | None, then: Version | None) -> None:
        if now:
            self._retain(now, self._lasting)
        if then is None:
            disk.remove(self._root, [path])
        elif (copy := self._find(then)) and stat.S_ISLNK(then.mode):
            disk.save(self._root / path, copy.read_bytes(), disk.LINK)
        elif copy:
            disk.save(self._root / path, copy, permissions=stat.S_IMODE(then.mode))
