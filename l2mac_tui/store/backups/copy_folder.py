"""The folder that holds copies of data. A copy is named by the digest of its bytes."""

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

# The subfolder that a copy is in says how long it is kept:
# - present: while the file on disk has these bytes;
# - lasting: until the user deletes it;
# - interim: until newer ones take up the room;
# - built: like interim, but for builds and logs, so that those never push out data.
Retention = Literal["present", "lasting", "interim", "built"]
_RETENTIONS: tuple[Retention, ...] = ("present", "lasting", "interim", "built")
_CHUNK_BYTES = 1 << 20


class CopyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._present = path / "present"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)  # the data may be secret
        self._present.mkdir(exist_ok=True)

    def add(self, source: Path, stamp: disk.Stamp) -> str:
        """Copy a file and return its digest. Return "" for what is not a file, is too large, or has just gone."""
        is_link = stat.S_ISLNK(stamp.mode)
        if stamp.size > limits.ALL_COPIES_BYTES or not (is_link or stat.S_ISREG(stamp.mode)):
            return ""
        self.create()
        draft = self._present / disk.DRAFT
        try:
            if is_link:
                draft.write_bytes(os.fsencode(source.readlink()))
            else:
                shutil.copyfile(source, draft)
                disk.copy_times(source, draft)
            with draft.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            draft.replace(self._present / digest)
            return digest
        except FileNotFoundError:
            return ""
        finally:
            draft.unlink(missing_ok=True)

    def digests(self) -> set[str]:
        """Return the names of all copies."""
        digests: set[str] = set()
        for retention in _RETENTIONS:
            subfolder = self.path / retention
            if subfolder.is_dir():
                digests.update(os.listdir(subfolder))  # noqa: PTH208
        return digests

    def find(self, version: Version) -> Path | None:
        if not version.digest:
            return None
        for retention in _RETENTIONS:
            copy = self.path / retention / version.digest
            if os.access(copy, os.F_OK):
                return copy
        return None

    def is_kept_as(self, version: Version, retention: Retention) -> bool:
        return bool(version.digest) and (self.path / retention / version.digest).exists()

    def starts_with(self, later: Version, earlier: Version) -> bool:
        """Tell whether the later version starts with all of the earlier one."""
        later_copy = self.find(later)
        earlier_copy = self.find(earlier)
        if not later_copy or not earlier_copy:
            return False
        with later_copy.open("rb") as later_file, earlier_copy.open("rb") as earlier_file:
            while chunk := earlier_file.read(_CHUNK_BYTES):
                if later_file.read(len(chunk)) != chunk:
                    return False
        return True

    def keep(self, version: Version, retention: Retention) -> None:
        copy = self.find(version)
        target = self.path / retention / version.digest
        if not copy or target.exists():
            return
        target.parent.mkdir(exist_ok=True)
        try:
            os.link(copy, target)
        except OSError:  # some file systems have no hard links
            shutil.copyfile(copy, target)

    def prune(self, on_disk: Collection[str]) -> None:
        """Drop what is no longer needed. `on_disk` are the digests of the versions that the store has now."""
        for copy in self._present.glob("*"):
            if copy.name not in on_disk:
                copy.unlink()
        self._drop_oldest("interim")
        self._drop_oldest("built")

    def _drop_oldest(self, retention: Retention) -> None:
        bytes_left = limits.ALL_COPIES_BYTES
        newest_first = sorted(self.path.glob(f"{retention}/*"), key=lambda copy: -copy.stat().st_ctime)
        for copy in newest_first:
            bytes_left -= copy.stat().st_size
            if bytes_left < 0:
                copy.unlink()

    def restore(self, version: Version, target: Path) -> None:
        copy = self.find(version)
        if not copy:
            return
        disk.remove_tree_of_folders(target)
        if stat.S_ISLNK(version.mode):
            disk.save(target, copy.read_bytes(), disk.LINK)
        else:
            disk.save(target, copy, permissions=stat.S_IMODE(version.mode))
            disk.copy_times(copy, target)  # or `make` would take old output for new
