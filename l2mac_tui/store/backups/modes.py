"""What git does not keep of a work tree: permissions, and empty folders."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from l2mac_tui.journal.records import ModeChange
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Files
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.memo import Memo

ModeChanges = dict[str, ModeChange]


@dataclass
class _Walk:
    """What a walk through the store's folders found."""

    modes: dict[str, int]
    empty: set[str]  # folders
    own_writes: int  # how many of the scan cache's it allows for


class Modes:
    """Paths are relative to the store. A mode is as `stat` gives it, so it also tells a file from a folder."""

    def __init__(self, store: FileStore) -> None:
        self._root = store.root
        self._folder = store.folder
        self._scans = store.scans
        self._prefix = store.repository.prefix
        # The unusual ones, and empty folders. They are known after a crash, and after the user has deleted the file.
        self._memo = Memo(store.folder / "modes.json", dict[str, tuple[int, bool]])
        self._notable = self._memo.load() or {}
        self._before: dict[str, int] | None = None
        self._began = 0

    @cached_property
    def _usual(self) -> set[int]:
        """The modes that new files, programs and folders get."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            Path(scratch, "new").mkdir()
            bits = stat.S_IMODE(Path(scratch, "new").stat().st_mode)
        return {stat.S_IFDIR | bits, stat.S_IFREG | bits & 0o777, stat.S_IFREG | bits & 0o666}

    def _remember(self, notable: dict[str, tuple[int, bool]]) -> None:
        if notable != self._notable:
            self._memo.save(notable)
            self._notable = notable

    def _all_modes(
        self, data: Collection[str], data_folders: Mapping[str, disk.Folder]
    ) -> tuple[dict[str, int], set[str]]:
        """Return every mode, and the empty folders. The copies of `data` have its files' modes."""
        walk = self._scans.answer(("modes", frozenset(data)), lambda: self._walk(data))
        written = [path.removeprefix(self._prefix) for path in self._scans.own_writes[walk.own_writes :]]
        walk.own_writes += len(written)
        for path in _with_folders(written):
            walk.empty.discard(path)
            walk.modes.pop(path, None)
            if mode := self._mode_of(path):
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
        self._remember(
            {path: (mode, path in empty) for path, mode in self._before.items() if mode not in usual or path in empty}
        )

    def after_process(self, data: Collection[str], data_folders: Mapping[str, disk.Folder]) -> ModeChanges:
        now, empty = self._all_modes(data, data_folders)
        before = self._before or {path: mode for path, (mode, _) in self._notable.items()}
        changes = {}
        for path, mode in before.items():
            if now.get(path) == mode and path not in self._notable:
                continue
            after = now.get(path) or self._mode_of(path)
            was_empty = path in self._notable and self._notable[path][1]
            is_plain_folder_gone = after is None and stat.S_ISDIR(mode) and path not in self._notable
            if (after != mode or (was_empty and path not in empty)) and not is_plain_folder_gone:
                changes[path] = ModeChange(mode, after, was_empty)
        if self._before is not None:
            # A folder in data that had no copy is unknown, and not new.
            new = (path for path in empty - before.keys() if self._has_just_changed(path))
            changes |= {path: ModeChange(None, now[path]) for path in new}
        self._before = None
        return changes

    def _has_just_changed(self, path: str) -> bool:
        stamp = disk.stamp(f"{self._root}/{path}")
        return bool(stamp and stamp.changed >= self._began)

    def _mode_of(self, path: str) -> int | None:
        stamp = disk.stamp(f"{self._root}/{path}")
        return stamp.mode if stamp and (stat.S_ISREG(stamp.mode) or stat.S_ISDIR(stamp.mode)) else None

    def _notable_among(self, paths: Iterable[str], *, usual_too: bool = False) -> dict[str, tuple[int, bool]]:
        notable = {}
        for path in paths:
            if mode := self._mode_of(path):
                is_empty = stat.S_ISDIR(mode) and disk.is_empty_folder(self._root / path)
                if is_empty or usual_too or mode not in self._usual:
                    notable[path] = (mode, is_empty)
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
    """Before files go back: give folders their permissions, so that they are both private and writable."""
    for path, (mode, _, _) in sorted(wanted.items()):
        if mode and not disk.is_behind_link(root, path):
            with suppress(OSError):
                if stat.S_ISDIR(mode) and not os.path.lexists(root / path):
                    (root / path).mkdir(parents=True)
                _change_mode(root / path, mode | stat.S_IRWXU if stat.S_ISDIR(mode) else mode, keep_run_bit=True)


def put_back(root: Path, wanted: ModeChanges, files: Files) -> None:
    """After files have gone back. Can be repeated."""
    for path, (mode, _, was_empty) in sorted(wanted.items(), reverse=True):
        if disk.is_behind_link(root, path):
            continue
        with suppress(OSError):
            if was_empty:
                (root / path).mkdir(parents=True, exist_ok=True)
            elif disk.is_empty_folder(root / path):
                (root / path).rmdir()
            if mode:
                _change_mode(root / path, mode, keep_run_bit=path in files)


def _change_mode(place: Path, mode: int, *, keep_run_bit: bool) -> None:
    """Whether a tracked file is a program is for its commit to say."""
    now = place.lstat().st_mode
    if stat.S_IFMT(now) != stat.S_IFMT(mode):
        return
    if keep_run_bit and stat.S_ISREG(now):
        mode = disk.with_run_bit(mode, is_program=bool(now & stat.S_IXUSR))
    if mode != now:
        place.chmod(stat.S_IMODE(mode))
