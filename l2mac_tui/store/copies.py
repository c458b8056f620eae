"""Copies of the data that history does not hold, taken before a command so that a rollback can bring it back."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.store import disk
from l2mac_tui.store.ignores import is_disposable, may_be_built
from l2mac_tui.store.memo import Memo
from l2mac_tui.store.records import DataChange, Version

_CLOCK_LAG = 20_000_000  # nanoseconds: files are stamped from a coarser clock


class _Known(NamedTuple):
    stamp: disk.Stamp
    version: Version
    by_process: bool  # a command or a check wrote it last


class Copies:
    """Paths are relative to the store. A copy is named by the hash of its bytes."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder / "copies"
        self._present = self._folder / "present"  # of what is on disk; dropped when the user changes the file
        self._replaced = self._folder / "replaced"  # the user's, which a process or a rollback changed; never dropped
        self._interim = self._folder / "interim"  # a process's own, changed since; the oldest are dropped
        self._memo = Memo(self._folder / "index.json", dict[str, _Known])
        self._known = self._memo.load() or {}
        self._last_process = (0, 0)

    def take(self, places: Iterable[str], never: Collection[str] = ()) -> list[str]:
        """Before a process: copies what has changed. Returns the user's files and folders that are too large."""
        known: dict[str, _Known] = {}
        too_large: list[str] = []
        bytes_left, files_left = limits.ALL_COPIES_BYTES, limits.ALL_COPIES_FILES
        contents = {place: dict(islice(self._walk(place), limits.COPY_FILES + 1)) for place in places}
        sizes = {place: sum(stamp.size for stamp in files.values()) for place, files in contents.items() if files}
        for place in sorted(sizes, key=sizes.__getitem__):
            files = contents[place]
            if sizes[place] <= min(limits.COPY_BYTES, bytes_left) and len(files) <= min(limits.COPY_FILES, files_left):
                bytes_left, files_left = bytes_left - sizes[place], files_left - len(files)
                wanted = place not in never
                known |= {path: self._look_at(path, stamp, copy=wanted) for path, stamp in files.items()}
            elif stamp := disk.stamp(f"{self._root}/{place}"):
                earlier = self._known.get(place)
                is_own = any(map(self._is_from_process, files.values())) or bool(earlier and earlier.by_process)
                known[place] = _Known(stamp, Version("", stamp.mode), is_own)
                too_large += [] if is_own or may_be_built(place) else [place]
        self._known = known
        if known or self._memo.path.exists():
            self._save()
        self._last_process = (time.time_ns() - _CLOCK_LAG, 0)
        return too_large[::-1]

    def _walk(self, place: str) -> Iterator[tuple[str, disk.Stamp]]:
        waiting = [place]
        while waiting:
            path = waiting.pop()
            if is_disposable(self._root, path) or not (stamp := disk.stamp(f"{self._root}/{path}")):
                continue
            if stat.S_ISDIR(stamp.mode) and path.count("/") < limits.PATH_DEPTH:
                with suppress(OSError):
                    waiting += (f"{path}/{name}" for name in os.listdir(f"{self._root}/{path}"))  # noqa: PTH208
            elif stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode):
                yield path, stamp

    def _is_from_process(self, stamp: disk.Stamp) -> bool:
        return self._last_process[0] <= stamp.changed <= self._last_process[1]

    def _look_at(self, path: str, stamp: disk.Stamp, *, copy: bool) -> _Known:
        earlier = self._known.get(path)
        is_same = earlier is not None and earlier.stamp == stamp
        if earlier and is_same and (not copy or self._find(earlier.version)):
            return earlier
        digest = self._copy(path, stamp) if copy and stamp.size <= limits.COPY_BYTES else ""
        is_same |= bool(earlier and digest and earlier.version.digest == digest)
        by_process = earlier.by_process if earlier and is_same else self._is_from_process(stamp)
        return _Known(stamp, Version(digest, stamp.mode), by_process)

    def _copy(self, path: str, stamp: disk.Stamp) -> str:
        """Its name; empty where no copy could be made."""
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
        except OSError:
            draft.unlink(missing_ok=True)
            return ""

    def _save(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._memo.save(self._known)
        needed = {known.version.digest for known in self._known.values()}
        for copy in self._present.glob("*"):
            if copy.name not in needed:
                copy.unlink()
        room = limits.ALL_COPIES_BYTES
        for copy in sorted(self._interim.glob("*"), key=lambda copy: -copy.stat().st_mtime):
            if (room := room - copy.stat().st_size) < 0:
                copy.unlink()

    def _find(self, version: Version) -> Path | None:
        places = (folder / version.digest for folder in (self._present, self._replaced, self._interim))
        return next((place for place in places if version.digest and os.access(place, os.F_OK)), None)

    def _retain(self, known: _Known) -> None:
        folder = self._interim if known.by_process else self._replaced
        if (copy := self._find(known.version)) and not (folder / copy.name).exists():
            folder.mkdir(exist_ok=True)
            try:
                os.link(copy, folder / copy.name)
            except OSError:  # some file systems have no links
                shutil.copyfile(copy, folder / copy.name)

    def _now(self, path: str, *, copy: bool = True) -> _Known | None:
        stamp = None if disk.is_behind_link(self._root, path) else disk.stamp(f"{self._root}/{path}")
        return self._look_at(path, stamp, copy=copy) if stamp else None

    def changes(self) -> dict[str, DataChange]:
        """After a process: what it has changed or removed. The index is saved only later, so a crash repeats this."""
        self._last_process = (self._last_process[0] or time.time_ns(), time.time_ns())
        changes = {}
        for path, before in list(self._known.items()):
            if disk.stamp(f"{self._root}/{path}") == before.stamp:
                continue
            after = self._now(path, copy=bool(before.version.digest))
            if after and stat.S_ISDIR(after.stamp.mode) and stat.S_ISDIR(before.stamp.mode):
                continue
            if not (after and after.version == before.version and before.version.digest):
                self._retain(before)
                changes[path] = DataChange(before.version, after.version if after else None)
            self._known.pop(path)
            self._known |= {path: after} if after else {}
        return changes

    def version_of(self, path: str) -> Version | None:
        """As it is on disk. It can be brought back from now on."""
        if now := self._now(path):
            self._retain(now)
        return now.version if now else None

    def can_replace(self, path: str, now: Version | None, then: Version | None) -> bool:
        is_free = not disk.is_behind_link(self._root, path) and not disk.is_blocked(self._root, path, set())
        return is_free and all(version is None or self._find(version) for version in (now, then))

    def put(self, path: str, version: Version | None) -> None:
        if version is None:
            disk.remove(self._root, [path])
        elif (copy := self._find(version)) and stat.S_ISLNK(version.mode):
            disk.save(self._root / path, copy.read_bytes(), disk.LINK)
        elif copy:
            disk.save(self._root / path, copy, permissions=stat.S_IMODE(version.mode))
