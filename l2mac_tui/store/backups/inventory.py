"""Lists the data that history does not hold, and chooses what is small enough to copy.

A data path is a file or a whole folder that is out of history.
"""

import os
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import CACHE_MARKERS, has_cache_name, is_disposable, may_be_output

_MOST_RECHECKED = 1000  # data paths that were too large, and may have changed since


@dataclass
class Listing:
    """What a data path holds, without its caches. Paths are relative to the store."""

    files: dict[str, disk.Stamp] = field(default_factory=dict)  # links too
    folders: dict[str, disk.Folder] = field(default_factory=dict)
    git_folders: list[str] = field(default_factory=list)  # those that were skipped
    size: int = 0
    is_complete: bool = True  # otherwise it is past the limits, or a part of it cannot be read

    def add(self, path: str, stamp: disk.Stamp) -> None:
        if not (stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode)):
            return
        self.files[path] = stamp
        self.size += stamp.size
        if self.size > limits.ALL_COPIES_BYTES or len(self.files) > limits.ALL_COPIES_FILES:
            self.is_complete = False

    def fits(self, size: int, file_count: int) -> bool:
        return self.size <= size and len(self.files) <= file_count


def listing_of(root: Path, data_path: str, skipped: Collection[str] = (), *, without_git: bool = False) -> Listing:
    listing = Listing()
    stamp = disk.stamp(f"{root}/{data_path}")
    if not stamp or data_path in skipped:
        return listing
    if not stat.S_ISDIR(stamp.mode):
        name = data_path.rpartition("/")[2]
        if not has_cache_name(name, is_folder=False):
            listing.add(data_path, stamp)
        return listing
    if is_disposable(root, data_path):
        return listing
    waiting = [(data_path, stamp.mode)]
    while waiting and listing.is_complete:
        folder, mode = waiting.pop()
        try:
            waiting += _read_folder(root, folder, mode, listing, skipped, without_git=without_git)
        except (FileNotFoundError, NotADirectoryError):  # the user has just removed it
            continue
        except OSError:
            listing.is_complete = False
    return listing


def _read_folder(
    root: Path, folder: str, mode: int, listing: Listing, skipped: Collection[str], *, without_git: bool
) -> list[tuple[str, int]]:
    """Add a folder's files to the listing. Return its subfolders, with their modes."""
    if disk.is_too_deep(folder):
        listing.is_complete = False
        return []
    with os.scandir(f"{root}/{folder}") as found:
        entries = list(found)
    if any(entry.name in CACHE_MARKERS for entry in entries):
        return []
    listing.folders[folder] = disk.Folder(mode, is_empty=not entries)
    subfolders = []
    for entry in entries:
        path = f"{folder}/{entry.name}"
        is_folder = entry.is_dir(follow_symlinks=False)
        if path in skipped or has_cache_name(entry.name, is_folder=is_folder):
            continue
        if without_git and entry.name == ".git" and not entry.is_symlink():
            listing.git_folders.append(path)
            continue
        try:
            stamp = disk.stamp_from(entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            continue
        if is_folder:
            subfolders.append((path, stamp.mode))
            continue
        listing.add(path, stamp)
        if not listing.is_complete:
            break
    return subfolders


class Choice(NamedTuple):
    to_copy: dict[str, Listing]  # by data path
    too_large: list[str]


class Inventory:
    """To save time, a data path that is too large is not listed again until it changes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._too_large: dict[str, disk.Stamp | None] = {}

    def choose(
        self, data_paths: set[str], list_files: Callable[[str], Listing], must_be_writable: Callable[[str], bool]
    ) -> Choice:
        """Choose the data paths to copy.

        What has no copy is made read-only. So for one that `must_be_writable`, only the limits on all copies hold.
        """
        too_large = self._still_too_large(data_paths)
        listings = {path: list_files(path) for path in data_paths - too_large.keys()}
        siblings = Counter(path.rpartition("/")[0] for path, listing in listings.items() if listing.files)

        def fewest_files_first(path: str) -> tuple[int, int, str]:
            """Put a database beside the code before one of a thousand samples in a folder."""
            listing = listings[path]
            return siblings[path.rpartition("/")[0]] + len(listing.files), listing.size, path

        to_copy = {}
        bytes_left = limits.ALL_COPIES_BYTES
        files_left = limits.ALL_COPIES_FILES
        for path in sorted(listings, key=fewest_files_first):
            listing = listings[path]
            is_small = listing.fits(limits.COPY_BYTES, limits.COPY_FILES)
            fits = listing.is_complete and listing.fits(bytes_left, files_left)
            if listing.files and "/" in path and siblings[path.rpartition("/")[0]] > limits.ALL_COPIES_FILES:
                fits = False  # its folder will be read-only anyway
            # A link is always copied, since no mount could guard it.
            is_link = path in listing.files and stat.S_ISLNK(listing.files[path].mode)
            if is_link or (fits and (is_small or may_be_output(path) or must_be_writable(path))):
                to_copy[path] = listing
                bytes_left -= listing.size
                files_left -= len(listing.files)
            else:
                too_large[path] = self._stamp(path)
        self._too_large = too_large
        return Choice(to_copy, list(too_large))

    def _still_too_large(self, data_paths: set[str]) -> dict[str, disk.Stamp | None]:
        """Return those that were too large the last time, and need not be listed again."""
        for path in self._too_large.keys() - data_paths:
            del self._too_large[path]
        if len(self._too_large) > _MOST_RECHECKED:
            return self._too_large
        return {path: stamp for path, stamp in self._too_large.items() if stamp == self._stamp(path)}

    def mark_too_large(self, data_paths: Iterable[str]) -> None:
        for path in data_paths:
            self._too_large[path] = self._stamp(path)

    def _stamp(self, path: str) -> disk.Stamp | None:
        return disk.stamp(f"{self._root}/{path}")
