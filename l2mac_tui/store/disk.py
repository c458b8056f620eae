"""Files on disk as git sees them: a mode and bytes. A write is whole or not at all."""

# pathlib would take most of a large rollback's time, and would tidy the target of a link.
# ruff: noqa: PTH108, PTH112, PTH114, PTH115, PTH123, PTH211

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.store.objects import blob_hash
from l2mac_tui.store.records import Entry

DRAFT = ".l2mac-draft"
FILE, PROGRAM, LINK = "100644", "100755", "120000"


class Oversized(Exception):
    """The file is too large for history."""


def _folders_above(path: str) -> list[str]:
    return list(accumulate(path.split("/")[:-1], lambda above, name: f"{above}/{name}"))


def _is_folder(place: str) -> bool:
    return os.path.isdir(place) and not os.path.islink(place)


def _is_behind_link(root: Path, path: str) -> bool:
    return any(os.path.islink(f"{root}/{folder}") for folder in _folders_above(path))


def load(root: Path, path: str) -> tuple[str, bytes] | None:
    """The mode and bytes at a path, or None where git would see no file."""
    place = f"{root}/{path}"
    try:
        info = os.lstat(place)
        if _is_behind_link(root, path):
            return None
        if stat.S_ISLNK(info.st_mode):
            return LINK, os.readlink(os.fsencode(place))
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > limits.FILE_BYTES:
            raise Oversized(path)
        with open(place, "rb", buffering=0) as file:
            return PROGRAM if info.st_mode & stat.S_IXUSR else FILE, file.readall()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP):
            return None
        raise


def bytes_at(root: Path, path: str) -> bytes:
    """Empty for anything but a regular file of a size that history takes. It follows no link."""
    try:
        found = load(root, path)
    except Oversized:
        return b""
    return found[1] if found and found[0] != LINK else b""


def holds(root: Path, path: str, blob: str | None) -> bool:
    """Whether the path holds exactly this blob or, for None, no file."""
    try:
        found = load(root, path)
    except (Oversized, PermissionError):
        return False
    return (blob_hash(found[1]) if found else None) == blob


def save(place: Path, data: bytes, mode: str | None = None) -> None:
    """Keeps an existing file's permissions, apart from the executable bit where `mode` is given."""
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = place.with_name(DRAFT)
    draft.unlink(missing_ok=True)
    try:
        if mode == LINK:
            os.symlink(data, draft)
        else:
            draft.write_bytes(data)
            bits = stat.S_IMODE((place if place.is_file() and not place.is_symlink() else draft).stat().st_mode)
            if mode and bool(bits & stat.S_IXUSR) != (mode == PROGRAM):
                bits = bits | (bits & 0o444) >> 2 if mode == PROGRAM else bits & ~0o111
            draft.chmod(bits)
        draft.replace(place)
    finally:
        discard_draft(place)


def discard_draft(place: Path) -> None:
    with suppress(OSError):
        place.with_name(DRAFT).unlink()


def remove(root: Path, paths: Iterable[str]) -> None:
    """Removes the files, and the folders that this leaves empty."""
    folders: set[str] = set()
    for path in paths:
        if not _is_behind_link(root, path):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(f"{root}/{path}")
            folders.update(_folders_above(path))
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()


def is_in_nested_repository(root: Path, path: str) -> bool:
    return any(os.path.lexists(f"{root}/{folder}/.git") for folder in _folders_above(path))


def is_blocked(root: Path, path: str, leaving: set[str]) -> bool:
    """Whether something that is not in `leaving` stands where a new file must go."""
    for folder in _folders_above(path):
        if folder not in leaving and os.path.lexists(f"{root}/{folder}") and not _is_folder(f"{root}/{folder}"):
            return True
    if not _is_folder(f"{root}/{path}") or _is_behind_link(root, path):
        return False
    contents = (item for item in (root / path).rglob("*") if item.is_symlink() or not item.is_dir())
    return any(item.relative_to(root).as_posix() not in leaving for item in contents)


def put(root: Path, path: str, entry: Entry, data: bytes) -> None:
    place = root / path
    if _is_folder(str(place)):
        for folder, _, _ in os.walk(place, topdown=False):
            Path(folder).rmdir()
    save(place, data, entry.mode)
