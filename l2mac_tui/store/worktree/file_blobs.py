"""Turns a file on disk into the mode and the blob that a commit would give it."""

import os
import stat
from typing import NamedTuple

from l2mac_tui.config.credentials import secrets_held
from l2mac_tui.store.git.conversions import Conversions
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.records import Entry, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.letter_case import LetterCase


class _Content(NamedTuple):
    mode: str
    data: bytes


class FileBlobs:
    """Paths are relative to the store, and `committed` is the file's entry in the last commit, if it has one.

    A file that history cannot take raises `disk.CannotCommit`.
    """

    def __init__(self, objects: Objects, conversions: Conversions, letter_case: LetterCase) -> None:
        self._root = objects.repository.root
        self._objects = objects
        self._conversions = conversions
        self._letter_case = letter_case
        self._tracks_modes = objects.repository.config.get("core.filemode", "true") != "false"

    def entry_of(self, path: str, committed: Entry | None, *, in_lfs: bool | None = None) -> Entry | None:
        """Return the entry that a commit would give the file, and write nothing. None means that there is no file."""
        content = self._load(path, committed, in_lfs)
        if not content:
            return None
        return Entry(content.mode, blob_hash(content.data))

    def write(self, path: str, committed: Entry | None, *, in_lfs: bool | None = None) -> Entry | None:
        """Put the file among git's objects, and return its entry. None means that there is no file."""
        if in_lfs is None:
            in_lfs = self._is_in_lfs(path)
        content = self._load(path, committed, in_lfs)
        if not content:
            return None
        data = content.data
        if in_lfs and content.mode != disk.LINK:
            data = self._conversions.lfs.take(path, data)
        return Entry(content.mode, self._objects.write("blob", data, path))

    def new_secret_in(self, data: bytes, committed: Entry | None) -> str | None:
        """Return the name of a secret that these bytes hold, and that the committed file does not."""
        names = secrets_held(data)
        if names and committed:
            names -= secrets_held(self._objects.read(committed.blob))
        return min(names, default=None)

    def _is_in_lfs(self, path: str) -> bool:
        return bool(self._conversions.lfs.among([path]))

    def _load(self, path: str, committed: Entry | None, in_lfs: bool | None) -> _Content | None:
        if self._letter_case.on_disk(path) != path:
            return None
        if in_lfs is None:
            in_lfs = self._is_in_lfs(path)
        content = None
        if in_lfs:
            content = self._load_lfs_pointer(path)
        if not content:
            content = self._load_file(path, committed)
        if not content or content.mode == disk.LINK or self._tracks_modes:
            return content
        # Git is told to overlook whether a file is a program, so its mode stays as it was.
        mode = committed.mode if committed else disk.FILE
        return _Content(mode, content.data)

    def _load_lfs_pointer(self, path: str) -> _Content | None:
        """Return the pointer that stands for the file in a commit, or None unless it is a readable regular file."""
        full_path = f"{self._root}/{path}"
        stamp = disk.stamp(full_path)
        if not stamp or not stat.S_ISREG(stamp.mode):
            return None
        if not os.access(full_path, os.R_OK) or disk.is_behind_link(self._root, path):
            return None
        mode = disk.PROGRAM if stamp.mode & stat.S_IXUSR else disk.FILE
        return _Content(mode, self._conversions.lfs.pointer(path, stamp))

    def _load_file(self, path: str, committed: Entry | None) -> _Content | None:
        found = disk.load(self._root, path)
        if not found:
            return None
        mode, data = found
        if mode == disk.LINK:
            return _Content(mode, data)
        data = self._conversions.to_blob(path, data)
        secret = self.new_secret_in(data, committed)
        if secret:
            raise disk.CannotCommit(f"{disk.HOLDS_SECRET} {secret}")
        return _Content(mode, data)
