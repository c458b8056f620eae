"""Git LFS, without running it: a commit holds a pointer, and the bytes go into the repository's LFS folder."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk

_VERSION = b"version https://git-lfs.github.com/spec/v1\n"
_POINTER = re.compile(re.escape(_VERSION) + rb"oid sha256:([0-9a-f]{64})\nsize \d+\n")
_LONGEST_POINTER = 1024


def _pointer_to(place: Path) -> bytes:
    with place.open("rb") as file:
        start = file.read(_LONGEST_POINTER)
        if not start or (len(start) < _LONGEST_POINTER and start.startswith(_VERSION)):
            return start  # it is empty, or was never downloaded
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return _VERSION + f"oid sha256:{digest}\nsize {file.tell()}\n".encode()


class Lfs:
    """Paths are relative to the store."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        config = repository.config
        self._installed = any("git-lfs" in config.get(f"filter.lfs.{key}", "") for key in ("clean", "process"))
        self._folder = repository.common_dir / config.get("lfs.storage", "lfs")
        self._answers: dict[tuple[str, int], bool] = {}  # by path, and by the rules that they follow from
        self._pointers: dict[str, tuple[disk.Stamp, bytes]] = {}

    def among(self, paths: Collection[str]) -> set[str]:
        """Many people have LFS installed, so git is asked only where some attributes mention it."""
        if not self._installed:
            return set()
        rules = {folder: self._rules_in(folder) for folder in {path.rpartition("/")[0] for path in paths}}
        asked = {path: (path, hash(text)) for path in paths if b"lfs" in (text := rules[path.rpartition("/")[0]])}
        if new := [path for path, key in asked.items() if key not in self._answers]:
            filters = dict(self._repository.attributes(new, "filter"))
            self._answers |= {asked[path]: filters.get(path) == "lfs" for path in new}
        return {path for path, key in asked.items() if self._answers[key]}

    def _rules_in(self, folder: str) -> bytes:
        repository = self._repository
        folders = disk.folders_above(f"{repository.prefix}{folder}/x".replace("//", "/").lstrip("/"))
        files = [f"{repository.top}/{above}/.gitattributes" for above in (".", *folders)]
        present = (file for file in (*files, f"{repository.common_dir}/info/attributes") if os.access(file, os.R_OK))
        return b"\n".join(disk.bytes_at(Path(file).parent, Path(file).name) for file in present)

    def pointer(self, path: str, stamp: disk.Stamp) -> bytes:
        if self._pointers.get(path, (None,))[0] != stamp:
            self._pointers[path] = stamp, _pointer_to(self._repository.root / path)
        return self._pointers[path][1]

    def _place_of(self, pointer: bytes) -> Path | None:
        digest = found[1].decode() if (found := _POINTER.fullmatch(pointer)) else ""
        return self._folder / "objects" / digest[:2] / digest[2:4] / digest if digest else None

    def take(self, path: str, pointer: bytes) -> bytes:
        """Stores the file's bytes. Returns the pointer to what was stored, since the file may have changed."""
        if not (place := self._place_of(pointer)) or place.exists():
            return pointer
        (self._folder / "tmp").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder / "tmp") as scratch:
            copy = Path(shutil.copyfile(self._repository.root / path, Path(scratch, "copy")))
            pointer = _pointer_to(copy)
            if copy.stat().st_size != len(pointer) or copy.read_bytes() != pointer:
                place = self._place_of(pointer) or place
                place.parent.mkdir(parents=True, exist_ok=True)
                copy.replace(place)
        return pointer

    def content(self, blob: bytes) -> Path | None:
        """The file that a pointer stands for, if it is on this machine."""
        place = self._place_of(blob) if self._installed else None
        return place if place and place.is_file() else None
