"""Files on disk as git sees them: a mode and bytes. A write is whole or not at all."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.store.objects import blob_hash
from l2mac_tui.store.records import Entry

DRAFT = ".l2mac-draft"
FILE, PROGRAM, LINK = "100644", "100755", "120000"


class Oversized(Exception):
    """The file is too large for history."""


def load(root: Path, path: str) -> tuple[str, bytes] | None:
    """The mode and bytes at a path, or None where git would see no file."""
    place = root / path
    try:
        info = place.lstat()
        if "/" in path and place.parent.resolve() != place.parent:
            return None
        if stat.S_ISLNK(info.st_mode):
            return LINK, os.readlink(os.fsencode(place))  # noqa: PTH115 (Path.readlink would tidy the target)
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > limits.FILE_BYTES:
            raise Oversized(path)
        return PROGRAM if info.st_mode & stat.S_IXUSR else FILE, place.read_bytes()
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
            os.symlink(data, draft)  # noqa: PTH211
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


def remove(root: Path, path: str) -> None:
    """Removes the file, and the folders that this leaves empty."""
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


def is_in_nested_repository(root: Path, path: str) -> bool:
    return any(os.path.lexists(root / parent / ".git") for parent in Path(path).parents[:-1])


def is_blocked(root: Path, path: str, leaving: set[str]) -> bool:
    """Whether something that is not in `leaving` stands where a new file must go."""
    for parent in Path(path).parents[:-1]:
        place = root / parent
        if (place.is_symlink() or (place.exists() and not place.is_dir())) and parent.as_posix() not in leaving:
            return True
    place = root / path
    if place.is_symlink() or not place.is_dir() or place.parent.resolve() != place.parent:
        return False
    contents = (item for item in place.rglob("*") if item.is_symlink() or not item.is_dir())
    return any(item.relative_to(root).as_posix() not in leaving for item in contents)


def put(root: Path, path: str, entry: Entry, data: bytes) -> None:
    place = root / path
    if place.is_dir() and not place.is_symlink():
        for folder, _, _ in os.walk(place, topdown=False):
            Path(folder).rmdir()
    save(place, data, entry.mode)
