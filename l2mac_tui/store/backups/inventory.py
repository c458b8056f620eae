"""Lists the data that history does not hold, and chooses what is small enough to copy."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import CACHE_MARKERS, has_cache_name, is_disposable, may_be_output

_MOST_LOOKED_AT_AGAIN = 1000  # places that were too large


@dataclass
class Listing:
    """What a place holds, without its caches. Paths are relative to the store."""

    files: dict[str, disk.Stamp] = field(default_factory=dict)  # links too
    folders: dict[str, disk.Folder] = field(default_factory=dict)
    git_folders: list[str] = field(default_factory=list)  # those that were passed over
    size: int = 0
    is_whole: bool = True  # otherwise it is past the limits, or a part of it cannot be read

    def add(self, path: str, stamp: disk.Stamp) -> None:
        if stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode):
            self.files[path] = stamp
            self.size += stamp.size
            if self.size > limits.ALL_COPIES_BYTES or len(self.files) > limits.ALL_COPIES_FILES:
                self.is_whole = False


def listing_of(root: Path, place: str, skipped: Collection[str] = (), *, without_git: bool = False) -> Listing:
    listing = Listing()
    stamp = disk.stamp(f"{root}/{place}")
    if not stamp or place in skipped:
        return listing
    if not stat.S_ISDIR(stamp.mode):
        if not has_cache_name(place.rpartition("/")[2], is_folder=False):
            listing.add(place, stamp)
        return listing
    waiting = [] if is_disposable(root, place) else [(place, stamp.mode)]
    while waiting and listing.is_whole:
        folder, mode = waiting.pop()
        try:
            waiting += _read_folder(root, folder, mode, listing, skipped, without_git=without_git)
        except (FileNotFoundError, NotADirectoryError):  # the user has just removed it
            continue
        except OSError:
            listing.is_whole = False
    return listing


def _read_folder(
    root: Path, folder: str, mode: int, listing: Listing, skipped: Collection[str], *, without_git: bool
) -> list[tuple[str, int]]:
    """Add a folder's files to the listing. Return its subfolders, with their modes."""
    if disk.is_too_deep(folder):
        listing.is_whole = False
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
        if not listing.is_whole:
            break
    return subfolders


class Inventory:
    """A place is a file or a folder. One that is too large is not listed again until it changes, which saves time."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._too_large: dict[str, disk.Stamp | None] = {}

    def choose(
        self, places: set[str], list_place: Callable[[str], Listing], is_written: Callable[[str], bool]
    ) -> tuple[dict[str, Listing], list[str]]:
        """Return the places to copy, and those that are too large.

        `is_written` tells the places that processes must be able to write. Only the limits on all copies hold for them.
        """
        too_large = self._too_large
        for place in too_large.keys() - places:
            del too_large[place]
        if len(too_large) <= _MOST_LOOKED_AT_AGAIN:
            too_large = {place: stamp for place, stamp in too_large.items() if stamp == self._stamp(place)}
        listings = {place: list_place(place) for place in places - too_large.keys()}
        siblings = Counter(place.rpartition("/")[0] for place, listing in listings.items() if listing.files)

        def fewest_first(place: str) -> tuple[int, int, str]:
            """A database beside the code comes before one of a thousand samples in a folder."""
            return siblings[place.rpartition("/")[0]] + len(listings[place].files), listings[place].size, place

        chosen = {}
        bytes_left = limits.ALL_COPIES_BYTES
        files_left = limits.ALL_COPIES_FILES
        for place in sorted(listings, key=fewest_first):
            listing = listings[place]
            is_small = listing.size <= limits.COPY_BYTES and len(listing.files) <= limits.COPY_FILES
            fits = listing.is_whole and listing.size <= bytes_left and len(listing.files) <= files_left
            if listing.files and "/" in place and siblings[place.rpartition("/")[0]] > limits.ALL_COPIES_FILES:
                fits = False  # its folder will be read-only anyway
            is_link = place in listing.files and stat.S_ISLNK(listing.files[place].mode)  # no mount could guard it
            if is_link or (fits and (is_small or may_be_output(place) or is_written(place))):
                chosen[place] = listing
                bytes_left -= listing.size
                files_left -= len(listing.files)
            else:
                too_large[place] = self._stamp(place)
        self._too_large = too_large
        return chosen, list(too_large)

    def give_up(self, places: Iterable[str]) -> None:
        """Take these for too large from now on."""
        self._too_large |= {place: self._stamp(place) for place in places}

    def _stamp(self, place: str) -> disk.Stamp | None:
        return disk.stamp(f"{self._root}/{place}")
