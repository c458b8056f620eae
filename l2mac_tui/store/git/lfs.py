"""Git LFS, without running it: a commit holds a pointer, and the bytes go into the repository's LFS folder."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk

_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(re.escape(_VERSION) + rb"oid sha256:([0-9a-f]{64})\nsize \d+\n")
_LONGEST_POINTER = 1024


class _CachedPointer(NamedTuple):
    stamp: disk.Stamp
    pointer: bytes


def _pointer_to(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_LONGEST_POINTER)
        is_pointer = len(start) < _LONGEST_POINTER and start.startswith(_VERSION)  # it was never downloaded
        if not start or is_pointer:
            return start
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return _VERSION + f"oid sha256:{digest}\nsize {file.tell()}\n".encode()


class Lfs:
    """Paths are relative to the store."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        config = repository.config
        self.is_installed = any("git-lfs" in config.get(f"filter.lfs.{key}", "") for key in ("clean", "process"))
        self._folder = repository.common_dir / config.get("lfs.storage", "lfs")
        self._is_in_lfs: dict[tuple[str, int], bool] = {}  # by path, and by the hash of the attributes above it
        self._pointers: dict[str, _CachedPointer] = {}

    def among(self, paths: Collection[str]) -> set[str]:
        """Return the paths that are in LFS.

        Many people have LFS installed, so git is asked only where some attributes mention it.
        """
        if not self.is_installed:
            return set()
        folders = {path.rpartition("/")[0] for path in paths}
        attributes_by_folder = {folder: self._attributes_for(folder) for folder in folders}
        cache_keys = {}
        for path in paths:
            attributes = attributes_by_folder[path.rpartition("/")[0]]
            if b"lfs" in attributes:
                cache_keys[path] = (path, hash(attributes))

        unknown = [path for path, key in cache_keys.items() if key not in self._is_in_lfs]
        if unknown:
            filters = dict(self._repository.attributes(unknown, "filter"))
            for path in unknown:
                self._is_in_lfs[cache_keys[path]] = filters.get(path) == "lfs"
        return {path for path, key in cache_keys.items() if self._is_in_lfs[key]}

    def _attributes_for(self, folder: str) -> bytes:
        """Return the text of all the attribute files that apply in a folder."""
        repository = self._repository
        from_top = f"{repository.prefix}{folder}".rstrip("/")
        folders = ["."]
        if from_top:
            folders += [*disk.folders_above(from_top), from_top]
        files = [f"{repository.top}/{above}/.gitattributes" for above in folders]
        files.append(f"{repository.common_dir}/info/attributes")
        readable = [Path(file) for file in files if os.access(file, os.R_OK)]
        return b"\n".join(disk.bytes_at(file.parent, file.name) for file in readable)

    def pointer(self, path: str, stamp: disk.Stamp) -> bytes:
        cached = self._pointers.get(path)
        if cached and cached.stamp == stamp:
            return cached.pointer
        pointer = _pointer_to(self._repository.root / path)
        self._pointers[path] = _CachedPointer(stamp, pointer)
        return pointer

    def take(self, path: str, pointer: bytes) -> bytes:
        """Store the file's bytes. Return the pointer to what was stored, since the file may have changed."""
        target = self._object_path(pointer)
        if not target or target.exists():
            return pointer
        temporary_folder = self._folder / "tmp"
        temporary_folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=temporary_folder) as scratch:
            copy = Path(scratch, "copy")
            shutil.copyfile(self._repository.root / path, copy)
            pointer = _pointer_to(copy)
            is_own_pointer = copy.stat().st_size == len(pointer) and copy.read_bytes() == pointer
            if not is_own_pointer:
                target = self._object_path(pointer) or target
                target.parent.mkdir(parents=True, exist_ok=True)
                copy.replace(target)
        return pointer

    def add(self, file: Path) -> None:
        """Store a file's bytes, for whichever pointer stands for them."""
        target = self._object_path(_pointer_to(file))
        if target and not target.exists():
            disk.save(target, file)

    def content(self, blob: bytes) -> Path | None:
        """Return the file that a pointer stands for, if it is on this machine."""
        if not self.is_installed:
            return None
        path = self._object_path(blob)
        if path and path.is_file():
            return path
        return None

    def _object_path(self, pointer: bytes) -> Path | None:
        match = _POINTER.fullmatch(pointer)
        if not match:
            return None
        digest = match[1].decode()
        return self._folder / "objects" / digest[:2] / digest[2:4] / digest
