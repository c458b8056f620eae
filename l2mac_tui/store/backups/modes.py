"""What git does not keep of a work tree: permissions, and empty folders."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.journal.records import ModeChange
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Files
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.cache_file import CacheFile

ModeChanges = dict[str, ModeChange]


class _Notable(NamedTuple):
    """A file or folder that git would not bring back as it is: its mode is unusual, or it is an empty folder."""

    mode: int
    is_empty: bool


@dataclass
class _Walk:
    """What a walk through the store's folders found."""

    modes: dict[str, int]
    empty: set[str]  # folders
    own_writes: int  # how many of the scan cache's `own_writes` are already included


class Modes:
    """Paths are relative to the store. A mode is as `stat` gives it, so it also tells a file from a folder."""

    def __init__(self, store: FileStore) -> None:
        self._root = store.root
        self._folder = store.folder
        self._scans = store.scans
        self._prefix = store.repository.prefix
        # These are saved, so that they are known after a crash, and after the user has deleted the file.
        self._notable_file = CacheFile(store.folder / "modes.json", dict[str, _Notable])
        self._notable = self._notable_file.load() or {}
        self._before: dict[str, int] | None = None
        self._began = 0

    @cached_property
    def _usual(self) -> set[int]:
        """Return the modes that new files, programs and folders get."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            Path(scratch, "new").mkdir()
            bits = stat.S_IMODE(Path(scratch, "new").stat().st_mode)
        folder_mode = stat.S_IFDIR | bits
        program_mode = stat.S_IFREG | (bits & 0o777)
        file_mode = stat.S_IFREG | (bits & 0o666)
        return {folder_mode, program_mode, file_mode}

    def _remember(self, notable: dict[str, _Notable]) -> None:
        if notable != self._notable:
            self._notable_file.save(notable)
            self._notable = notable

    def _all_modes(
        self, data: Collection[str], data_folders: Mapping[str, disk.Folder]
    ) -> tuple[dict[str, int], set[str]]:
        """Return every mode, and the empty folders. The copies of `data` have its files' modes."""
        walk = self._scans.answer(("modes", frozenset(data)), lambda: self._walk(data))
        # A remembered walk lacks what we have written since.
        written = [path.removeprefix(self._prefix) for path in self._scans.own_writes[walk.own_writes :]]
        walk.own_writes += len(written)
        for path in _with_folders(written):
            walk.empty.discard(path)
            walk.modes.pop(path, None)
            mode = self._mode_of(path)
            if mode:
                walk.modes[path] = mode
        modes = {path: folder.mode for path, folder in data_folders.items()}
        empty = {path for path, folder in data_folders.items() if folder.is_empty}
        return modes | walk.modes, empty | walk.empty

    def _walk(self, data: Collection[str]) -> _Walk:
        modes = {}
        empty = set()
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with suppress(OSError), os.scandir(f"{self._root}/{prefix}") as found:
                entries = list(found)
                if prefix and not entries:
                    empty.add(prefix[:-1])
                for entry in entries:
                    path = prefix + entry.name
                    if path in data or entry.name == ".git":
                        continue
                    mode = entry.stat(follow_symlinks=False).st_mode
                    if stat.S_ISREG(mode):
                        modes[path] = mode
                    elif stat.S_ISDIR(mode) and not disk.is_too_deep(path):
                        modes[path] = mode
                        waiting.append(f"{path}/")
        return _Walk(modes, empty, len(self._scans.own_writes))

    def before_process(self, data: Collection[str], data_folders: Mapping[str, disk.Folder]) -> None:
        self._began = disk.time_for_stamps()
        self._before, empty = self._all_modes(data, data_folders)
        usual = self._usual
        notable = {}
        for path, mode in self._before.items():
            if mode not in usual or path in empty:
                notable[path] = _Notable(mode, path in empty)
        self._remember(notable)

    def after_process(self, data: Collection[str], data_folders: Mapping[str, disk.Folder]) -> ModeChanges:
        """Return what the process did to modes and empty folders. After a crash, only the saved ones are compared."""
        now, empty = self._all_modes(data, data_folders)
        before = self._before or {path: notable.mode for path, notable in self._notable.items()}
        changes = {}
        for path, mode in before.items():
            if now.get(path) == mode and path not in self._notable:
                continue
            after = now.get(path) or self._mode_of(path)
            is_plain_folder_gone = after is None and stat.S_ISDIR(mode) and path not in self._notable
            if is_plain_folder_gone:
                continue
            was_empty = path in self._notable and self._notable[path].is_empty
            if after != mode or (was_empty and path not in empty):
                changes[path] = ModeChange(mode, after, was_empty)
        if self._before is not None:
            for path in empty - before.keys():
                if self._has_just_changed(path):  # a folder in data that had no copy is unknown, and not new
                    changes[path] = ModeChange(None, now[path])
        self._before = None
        return changes

    def _has_just_changed(self, path: str) -> bool:
        stamp = disk.stamp(f"{self._root}/{path}")
        return bool(stamp and stamp.changed >= self._began)

    def _mode_of(self, path: str) -> int | None:
        """Return the mode of a regular file or a folder, and None for anything else."""
        stamp = disk.stamp(f"{self._root}/{path}")
        if stamp and (stat.S_ISREG(stamp.mode) or stat.S_ISDIR(stamp.mode)):
            return stamp.mode
        return None

    def _notable_among(self, paths: Iterable[str], *, usual_too: bool = False) -> dict[str, _Notable]:
        notable = {}
        for path in paths:
            mode = self._mode_of(path)
            if not mode:
                continue
            is_empty = stat.S_ISDIR(mode) and disk.is_empty_folder(self._root / path)
            if is_empty or usual_too or mode not in self._usual:
                notable[path] = _Notable(mode, is_empty)
        return notable

    def before_change(self, paths: Iterable[str], *, usual_too: bool = False) -> ModeChanges:
        """Return what writing or removing these files could lose."""
        notable = self._notable_among(_with_folders(paths), usual_too=usual_too)
        return {path: ModeChange(mode, None, is_empty) for path, (mode, is_empty) in notable.items()}

    def after_users_change(self, paths: Iterable[str]) -> ModeChanges:
        """Learn these files' modes. Return the unusual ones of those that the user has removed."""
        every = _with_folders(paths)
        earlier = {path: self._notable[path] for path in every & self._notable.keys()}
        others = {path: known for path, known in self._notable.items() if path not in earlier}
        self._remember(others | self._notable_among(every))
        return {path: ModeChange(mode, None) for path, (mode, _) in earlier.items() if not self._mode_of(path)}


def _with_folders(paths: Iterable[str]) -> set[str]:
    files = set(paths)
    return files | disk.folders_above_all(files)


def open_folders(root: Path, wanted: ModeChanges) -> None:
    """Give folders their permissions before files go back, so that they are both private and writable."""
    for path, change in sorted(wanted.items()):
        mode = change.before
        if not mode or disk.is_behind_link(root, path):
            continue
        with suppress(OSError):
            if stat.S_ISDIR(mode):
                mode |= stat.S_IRWXU
                if not os.path.lexists(root / path):
                    (root / path).mkdir(parents=True)
            _change_mode(root / path, mode, keep_run_bit=True)


def put_back(root: Path, wanted: ModeChanges, files: Files) -> None:
    """Restore permissions and empty folders after files have gone back. It is safe to repeat this."""
    for path, change in sorted(wanted.items(), reverse=True):
        if disk.is_behind_link(root, path):
            continue
        with suppress(OSError):
            if change.was_empty:
                (root / path).mkdir(parents=True, exist_ok=True)
            elif disk.is_empty_folder(root / path):
                (root / path).rmdir()
            if change.before:
                # A tracked file's commit says whether it is a program.
                _change_mode(root / path, change.before, keep_run_bit=path in files)


def _change_mode(path: Path, mode: int, *, keep_run_bit: bool) -> None:
    """Set the permissions, unless the path now holds another kind of thing."""
    now = path.lstat().st_mode
    if stat.S_IFMT(now) != stat.S_IFMT(mode):
        return
    if keep_run_bit and stat.S_ISREG(now):
        mode = disk.with_run_bit(mode, is_program=bool(now & stat.S_IXUSR))
    if mode != now:
        path.chmod(stat.S_IMODE(mode))
