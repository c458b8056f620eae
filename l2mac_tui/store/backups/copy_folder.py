"""The folder that holds copies of data. A copy is named by the hash of its bytes."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from l2mac_tui import limits
from l2mac_tui.journal.records import Version
from l2mac_tui.store.worktree import disk

# Its subfolders say how long a copy is kept:
# - present: while the file on disk has these bytes;
# - lasting: until the user deletes it;
# - interim: until newer ones take up the room;
# - built: the same, for builds and logs, which so push no data out.
Shelf = Literal["present", "lasting", "interim", "built"]
_SHELVES: tuple[Shelf, ...] = ("present", "lasting", "interim", "built")


class CopyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._present = path / "present"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)  # the data may be secret
        self._present.mkdir(exist_ok=True)

    def add(self, source: Path, stamp: disk.Stamp) -> str:
        """Return the copy's name, or "" for what is not a file, is too large, or has just gone."""
        if stamp.size > limits.ALL_COPIES_BYTES or not (stat.S_ISLNK(stamp.mode) or stat.S_ISREG(stamp.mode)):
            return ""
        self.create()
        draft = self._present / disk.DRAFT
        try:
            if stat.S_ISLNK(stamp.mode):
                draft.write_bytes(os.fsencode(source.readlink()))
            else:
                shutil.copyfile(source, draft)
                disk.copy_times(source, draft)
            with draft.open("rb") as file:
                return draft.replace(self._present / hashlib.file_digest(file, "sha256").hexdigest()).name
        except FileNotFoundError:
            return ""
        finally:
            draft.unlink(missing_ok=True)

    def names(self) -> set[str]:
        shelves = [self.path / shelf for shelf in _SHELVES]
        return {name for shelf in shelves if shelf.is_dir() for name in os.listdir(shelf)}  # noqa: PTH208

    def find(self, version: Version) -> Path | None:
        places = (self.path / shelf / version.digest for shelf in _SHELVES)
        return next((place for place in places if version.digest and os.access(place, os.F_OK)), None)

    def has_on(self, version: Version, shelf: Shelf) -> bool:
        return bool(version.digest) and (self.path / shelf / version.digest).exists()

    def continues(self, later: Version, earlier: Version) -> bool:
        """Whether the later version starts with all of the earlier one."""
        longer = self.find(later)
        shorter = self.find(earlier)
        if not (longer and shorter):
            return False
        with longer.open("rb") as whole, shorter.open("rb") as start:
            while part := start.read(1 << 20):
                if whole.read(len(part)) != part:
                    return False
        return True

    def keep(self, version: Version, shelf: Shelf) -> None:
        copy = self.find(version)
        target = self.path / shelf / version.digest
        if copy and not target.exists():
            target.parent.mkdir(exist_ok=True)
            try:
                os.link(copy, target)
            except OSError:  # some file systems have no links
                shutil.copyfile(copy, target)

    def tidy(self, on_disk: Collection[str]) -> None:
        """Drop what is no longer needed. `on_disk` are the names of the versions that the store has now."""
        for copy in self._present.glob("*"):
            if copy.name not in on_disk:
                copy.unlink()
        for shelf in ("interim", "built"):
            room = limits.ALL_COPIES_BYTES
            for copy in sorted(self.path.glob(f"{shelf}/*"), key=lambda copy: -copy.stat().st_ctime):
                room -= copy.stat().st_size
                if room < 0:
                    copy.unlink()

    def put_back(self, version: Version, place: Path) -> None:
        if not (copy := self.find(version)):
            return
        disk.remove_tree_of_folders(place)
        if stat.S_ISLNK(version.mode):
            disk.save(place, copy.read_bytes(), disk.LINK)
        else:
            disk.save(place, copy, permissions=stat.S_IMODE(version.mode))
            disk.copy_times(copy, place)  # or `make` would take old output for new
