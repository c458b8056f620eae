"""Linux's record of which paths have changed in a tree of folders.

The kernel queues an event before the call that caused it returns, so reading the queue never misses a finished change.
watchdog hands events on from a thread of its own, and cannot promise that.
"""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from l2mac_tui.store.worktree import disk

# On others, such as a network drive or a virtual machine's shared folder, a file can change with no event.
_LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")
_WATCH_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_OUR_SHARE = 4  # we take at most a quarter of the user's watches, since their editor needs some too


class CannotWatch(Exception):
    """Changes here could go unreported."""


def _file_system_of(folder: Path) -> str:
    import psutil

    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for candidate in (folder, *folder.parents):
        if candidate in mounts:
            return mounts[candidate]
    return ""


class FolderEvents:
    """Paths are relative to the top folder, which is itself "". Not thread-safe."""

    def __init__(self, top: Path) -> None:
        if sys.platform != "linux" or _file_system_of(top) not in _LOCAL_FILE_SYSTEMS:
            raise CannotWatch
        from inotify_simple import INotify, flags

        self._top = top
        self._folders: dict[int, str] = {}  # by the number of their watch
        self.watched: set[str] = set()
        self._mask = flags.CREATE | flags.DELETE | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
        self._mask |= flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF | flags.ONLYDIR | flags.DONT_FOLLOW
        self._is_about_folder = flags.ISDIR
        try:
            self._device = top.stat().st_dev
            self._most_watches = int(_WATCH_LIMIT.read_text()) // _OUR_SHARE
            self._inotify = INotify()
        except OSError as error:
            raise CannotWatch from error

    def read(self) -> dict[str, bool]:
        """Return the paths that have changed since the last call, and for each whether it is a folder."""
        changed: dict[str, bool] = {}
        for event in self._inotify.read(timeout=0):
            if event.wd < 0:  # the queue was full, so anything may have changed
                changed[""] = True
            elif event.wd in self._folders:
                path = _joined(self._folders[event.wd], event.name)
                is_folder = not event.name or bool(event.mask & self._is_about_folder)
                changed[path] = is_folder or changed.get(path, False)
        return changed

    def watch(self, folder: str) -> dict[str, bool]:
        """Watch one folder. Return the paths in it, and for each whether it is a folder."""
        location = f"{self._top}/{folder}"
        try:
            if os.lstat(location).st_dev != self._device or len(self._folders) >= self._most_watches:
                raise CannotWatch
            # The watch comes first, so that an entry is either listed or reported later.
            self._folders[self._inotify.add_watch(location, self._mask)] = folder
            self.watched.add(folder)
            with os.scandir(location) as entries:
                return {_joined(folder, entry.name): entry.is_dir(follow_symlinks=False) for entry in entries}
        except (FileNotFoundError, NotADirectoryError, PermissionError):  # its parent reports when that changes
            return {}
        except OSError as error:
            raise CannotWatch from error

    def watch_tree(self, *, skip: Collection[str], only_top_of: Collection[str]) -> None:
        """Watch every folder but `.git` and those in `skip`, and stop watching any others."""
        earlier = self._folders
        self._folders = {}
        self.watched = set()
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            entries = self.watch(folder)
            if folder in only_top_of or disk.is_too_deep(folder):
                continue
            for path, is_folder in entries.items():
                if is_folder and path not in skip and path != _joined(folder, ".git"):
                    waiting.append(path)
        for number in earlier.keys() - self._folders.keys():
            with suppress(OSError):  # the watch has ended with its folder
                self._inotify.rm_watch(number)

    def close(self) -> None:
        self._inotify.close()


def _joined(folder: str, name: str) -> str:
    if folder and name:
        return f"{folder}/{name}"
    return folder or name
