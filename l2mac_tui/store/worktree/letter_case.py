"""Handles a disk that ignores letter case, as macOS's does. There a file answers to names that git does not have."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.worktree import disk


class _Folder(NamedTuple):
    stamp: disk.Stamp
    names: dict[str, str]  # as the disk spells them, by their case-folded form


class LetterCase:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[str, _Folder] = {}

    @cached_property
    def is_ignored(self) -> bool:
        """Tell whether the disk ignores case. Asking for an existing file by another spelling avoids any write."""
        for folder in (self._root, *self._root.parents):
            try:
                names = os.listdir(folder)  # noqa: PTH208
            except OSError:
                continue
            for name in names:
                if name.isascii() and name.swapcase() not in names:
                    return os.path.lexists(folder / name.swapcase())
        return False

    def _names_in(self, folder: str) -> dict[str, str]:
        stamp = disk.stamp(f"{self._root}/{folder}")
        cached = self._folders.get(folder)
        if cached and cached.stamp == stamp:
            return cached.names
        names = {}
        with suppress(OSError):
            names = {name.casefold(): name for name in os.listdir(self._root / folder)}  # noqa: PTH208
        if stamp and disk.has_settled(stamp):
            self._folders[folder] = _Folder(stamp, names)
        return names

    def on_disk(self, path: str) -> str:
        """Return the path as the disk spells it, as far as it exists."""
        if not self.is_ignored:
            return path
        real_path = ""
        for name in path.split("/"):
            real_name = self._names_in(real_path).get(name.casefold(), name)
            real_path = f"{real_path}/{real_name}" if real_path else real_name
        return real_path

    def with_renames(self, changed: list[str], tracked: Collection[str]) -> list[str]:
        """Add both names of each file whose case has changed, since `git status` shows neither."""
        self._folders = {}  # some of these disks keep no time of a folder's last change
        names_by_folder = defaultdict(list)
        for path in tracked:
            folder, _, name = path.rpartition("/")
            names_by_folder[folder].append(name)

        paths = {*changed, *map(self.on_disk, changed)}
        for folder, names in names_by_folder.items():
            real_folder = self.on_disk(folder) if folder else ""
            real_names = self._names_in(real_folder)
            for name in names:
                real_name = real_names.get(name.casefold(), name)
                if real_folder != folder or real_name != name:
                    paths.add(f"{folder}/{name}".lstrip("/"))
                    paths.add(f"{real_folder}/{real_name}".lstrip("/"))
        return sorted(paths)

    def clashes(self, tracked: Iterable[str]) -> list[str]:
        """Return the tracked files and folders that differ from another only in case."""
        if not self.is_ignored:
            return []
        spellings = defaultdict(set)
        for path in tracked:
            for name in (*disk.folders_above(path), path):
                spellings[name.casefold()].add(name)
        clashing: list[str] = []
        for names in spellings.values():
            if len(names) > 1:
                clashing += names
        return sorted(clashing)
