"""For a disk that ignores letter case, as macOS's does. There a file answers to names that git does not have for it."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from l2mac_tui.store.worktree import disk


class LetterCase:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[str, tuple[disk.Stamp | None, dict[str, str]]] = {}

    @cached_property
    def is_ignored(self) -> bool:
        """It asks for something that is there by another spelling, so that nothing needs to be written."""
        for folder in (self._root, *self._root.parents):
            with suppress(OSError):
                names = os.listdir(folder)  # noqa: PTH208
                if others := [name.swapcase() for name in names if name.isascii() and name.swapcase() not in names]:
                    return os.path.lexists(folder / others[0])
        return False

    def _names_in(self, folder: str) -> dict[str, str]:
        stamp = disk.stamp(f"{self._root}/{folder}")
        if folder not in self._names or self._names[folder][0] != stamp:
            names = {}
            with suppress(OSError):
                names = {name.casefold(): name for name in os.listdir(self._root / folder)}  # noqa: PTH208
            if not (stamp and disk.has_settled(stamp)):
                return names
            self._names[folder] = stamp, names
        return self._names[folder][1]

    def on_disk(self, path: str) -> str:
        """Return the path as the disk spells it, as far as it exists."""
        if not self.is_ignored:
            return path
        real = ""
        for name in path.split("/"):
            found = self._names_in(real).get(name.casefold(), name)
            real = f"{real}/{found}" if real else found
        return real

    def with_renames(self, changed: list[str], tracked: Collection[str]) -> list[str]:
        """Add both names of each file whose case has changed, since `git status` shows neither."""
        self._names = {}  # some of these disks keep no time of a folder's last change
        by_folder = defaultdict(list)
        for path in tracked:
            folder, _, name = path.rpartition("/")
            by_folder[folder].append(name)
        paths = {*changed, *map(self.on_disk, changed)}
        for folder, names in by_folder.items():
            real_folder = self.on_disk(folder) if folder else ""
            real_names = self._names_in(real_folder)
            for name in names:
                real_name = real_names.get(name.casefold(), name)
                if (real_folder, real_name) != (folder, name):
                    paths.update((f"{folder}/{name}".lstrip("/"), f"{real_folder}/{real_name}".lstrip("/")))
        return sorted(paths)

    def clashes(self, tracked: Iterable[str]) -> list[str]:
        """Return the tracked files and folders that differ from another only in case."""
        spellings = defaultdict(set)
        for path in tracked if self.is_ignored else ():
            for name in (*disk.folders_above(path), path):
                spellings[name.casefold()].add(name)
        return sorted(name for names in spellings.values() if len(names) > 1 for name in names)
