"""Files on disk as git sees them: a mode and bytes. A write is whole or not at all."""

# pathlib would take most of a large rollback's time, and would tidy the target of a link.
# ruff: noqa: PTH108, PTH112, PTH114, PTH115, PTH123, PTH211

import errno
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.errors import StoreError
from l2mac_tui.store.records import Entry, blob_hash

DRAFT = ".l2mac-draft"
FILE = "100644"
PROGRAM = "100755"
LINK = "120000"
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")  # Linux, macOS, Java, archives
_LONGEST_PATH = 2000
_SETTLED_SECONDS = 0.15
_LEAST_ROOM = 1_000_000
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
TOO_DEEP = "too deep in folders"
HOLDS_SECRET = "holding the value of"


class Unfit(Exception):
    """History cannot take the file. The message says what the file is."""


class Stamp(NamedTuple):
    """Differs once a file has been written."""

    changed: int
    size: int
    inode: int
    mode: int


class Folder(NamedTuple):
    mode: int
    is_empty: bool


def stamp(place: str) -> Stamp | None:
    try:
        return stamp_from(os.lstat(place))
    except OSError:
        return None


def stamp_from(info: os.stat_result) -> Stamp:
    return Stamp(info.st_ctime_ns, info.st_size, info.st_ino, info.st_mode)


def time_for_stamps() -> int:
    """Whatever is written from now on has this time or a later one. Files get theirs from a clock that lags."""
    return time.time_ns() - 10_000_000


def has_settled(stamp: Stamp) -> bool:
    """A file that changed a moment ago may be half written."""
    return time.time() - stamp.changed / 1e9 >= _SETTLED_SECONDS


def copy_times(source: Path, target: Path) -> None:
    info = source.stat()
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


def full(place: Path) -> StoreError:
    return StoreError(f"The disk that holds {place} is full. Free some space there, then resume.")


def check_room(*places: Path) -> None:
    for place in places:
        with suppress(FileNotFoundError):
            if shutil.disk_usage(place).free < _LEAST_ROOM:
                raise full(place)


def is_too_deep(path: str) -> bool:
    return path.count("/") > limits.PATH_DEPTH or len(path) > _LONGEST_PATH


def folders_above(path: str) -> list[str]:
    return list(accumulate(path.split("/")[:-1], lambda above, name: f"{above}/{name}"))


def folders_above_all(paths: Iterable[str]) -> set[str]:
    parents = {path.rpartition("/")[0] for path in paths} - {""}  # very many files may share a few
    return parents.union(*map(folders_above, parents))


def is_within(path: str, places: Set[str]) -> bool:
    """Whether it is one of the places, or lies inside one."""
    return not places.isdisjoint((path, *folders_above(path)))


def _is_folder(place: str) -> bool:
    return os.path.isdir(place) and not os.path.islink(place)


def stamps_within(place: Path) -> Iterator[Stamp]:
    """Yield those of a file, or of a folder and all that can be read in it. It follows no link."""
    waiting = [str(place)]
    while waiting:
        path = waiting.pop()
        if found := stamp(path):
            yield found
            if stat.S_ISDIR(found.mode):
                with suppress(OSError):
                    waiting += (f"{path}/{name}" for name in os.listdir(path))  # noqa: PTH208


def is_empty_folder(place: Path) -> bool:
    with suppress(OSError), os.scandir(place) as entries:
        return not place.is_symlink() and next(entries, None) is None
    return False


def is_behind_link(root: Path, path: str) -> bool:
    return any(os.path.islink(f"{root}/{folder}") for folder in folders_above(path))


def load(root: Path, path: str) -> tuple[str, bytes] | None:
    """The mode and bytes at a path, or None where git would see no file."""
    place = f"{root}/{path}"
    if is_too_deep(path):
        raise Unfit(TOO_DEEP)
    try:
        info = os.lstat(place)
        if is_behind_link(root, path):
            return None
        if stat.S_ISLNK(info.st_mode):
            return LINK, os.readlink(os.fsencode(place))
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > limits.FILE_BYTES:
            raise Unfit(f"over {limits.FILE_BYTES // 10**6} MB")
        with open(place, "rb", buffering=0) as file:
            return PROGRAM if info.st_mode & stat.S_IXUSR else FILE, file.readall()
    except PermissionError as error:
        raise Unfit("unreadable") from error
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP):
            return None
        raise


def bytes_at(root: Path, path: str) -> bytes:
    """Empty for anything but a regular file of a size that history takes. It follows no link."""
    try:
        found = load(root, path)
    except Unfit:
        return b""
    return found[1] if found and found[0] != LINK else b""


def is_compiled(root: Path, path: str) -> bool:
    return starts_with(root, path, _COMPILED)


def starts_with(root: Path, path: str, starts: tuple[bytes, ...]) -> bool:
    found = stamp(f"{root}/{path}")
    with suppress(OSError):
        if found and stat.S_ISREG(found.mode):
            with open(f"{root}/{path}", "rb", buffering=0) as file:
                return file.read(max(map(len, starts))).startswith(starts)
    return False


def holds(root: Path, path: str, blob: str | None) -> bool:
    """Whether the path holds exactly this blob or, for None, no file."""
    try:
        found = load(root, path)
    except Unfit:
        return False
    return (blob_hash(found[1]) if found else None) == blob


def save(place: Path, data: bytes | Path, mode: str | None = None, *, permissions: int | None = None) -> None:
    """Bytes, or a copy of a file. An existing file's permissions stay, apart from what `mode` says of running it."""
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = place.with_name(DRAFT)
    draft.unlink(missing_ok=True)
    try:
        if mode == LINK:
            os.symlink(data, draft)
        else:
            if permissions is not None:
                draft.touch(0o600)
            shutil.copyfile(data, draft) if isinstance(data, Path) else draft.write_bytes(data)
            bits = stat.S_IMODE((place if place.is_file() and not place.is_symlink() else draft).stat().st_mode)
            bits = bits if permissions is None else permissions
            draft.chmod(with_run_bit(bits, is_program=mode == PROGRAM) if mode else bits)
        draft.replace(place)
    finally:
        discard_draft(place)


def with_run_bit(bits: int, *, is_program: bool) -> int:
    """Whoever may read a program may run it."""
    if bool(bits & stat.S_IXUSR) == is_program:
        return bits
    return bits | stat.S_IXUSR | (bits & 0o444) >> 2 if is_program else bits & ~0o111


def discard_draft(place: Path) -> None:
    with suppress(OSError):
        place.with_name(DRAFT).unlink()


def remove(root: Path, paths: Iterable[str]) -> None:
    """Removes the files, and the folders that this leaves empty."""
    folders: set[str] = set()
    for path in paths:
        if not is_behind_link(root, path):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                os.unlink(f"{root}/{path}")
            folders.update(folders_above(path))
    remove_empty_folders(root, folders)


def remove_empty_folders(root: Path, folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()


def is_repository(root: Path, folder: str) -> bool:
    return os.path.lexists(f"{root}/{folder}/.git")


def is_in_nested_repository(root: Path, path: str) -> bool:
    return any(is_repository(root, folder) for folder in folders_above(path))


def is_blocked(root: Path, path: str, leaving: Collection[str]) -> bool:
    """Whether something that is not in `leaving` stands where a new file must go."""
    for folder in folders_above(path):
        if folder not in leaving and os.path.lexists(f"{root}/{folder}") and not _is_folder(f"{root}/{folder}"):
            return True
    if not _is_folder(f"{root}/{path}") or is_behind_link(root, path):
        return False
    waiting = [path]
    while waiting:
        inner = waiting.pop()
        if is_too_deep(inner) or (_is_folder(f"{root}/{inner}") and not os.access(f"{root}/{inner}", os.R_OK)):
            return True
        if _is_folder(f"{root}/{inner}"):
            waiting += (f"{inner}/{name}" for name in os.listdir(f"{root}/{inner}"))  # noqa: PTH208
        elif inner not in leaving:
            return True
    return False


def is_writable(root: Path, path: str) -> bool:
    """Whether the nearest folder above it may be changed."""
    folders = (f"{root}/{folder}" for folder in (*reversed(folders_above(path)), "."))
    return os.access(next(filter(os.path.isdir, folders)), os.W_OK | os.X_OK)


def remove_tree_of_folders(place: Path) -> None:
    """Make way for a file, where there is a folder that holds only folders."""
    if _is_folder(str(place)):
        for folder, _, _ in os.walk(place, topdown=False):
            Path(folder).rmdir()


def put(root: Path, path: str, entry: Entry, data: bytes | Path, permissions: int | None = None) -> None:
    remove_tree_of_folders(root / path)
    save(root / path, data, entry.mode, permissions=permissions)
