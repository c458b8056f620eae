"""Files on disk as git sees them: a mode and bytes. A write is whole or not at all."""

# pathlib would take most of a large rollback's time, and would normalise the target of a link.
# ruff: noqa: PTH108, PTH112, PTH114, PTH115, PTH123, PTH208, PTH211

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
from l2mac_tui.store.records import blob_hash

DRAFT = ".l2mac-draft"  # a file is written under this name, and then renamed
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

# Git's modes.
FILE = "100644"
PROGRAM = "100755"
LINK = "120000"

# Reasons why history cannot take a file.
TOO_DEEP = "too deep in folders"
HOLDS_SECRET = "holding the value of"

_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")  # Linux, macOS, Java, archives
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)
_LONGEST_PATH = 2000
_SETTLED_SECONDS = 0.15
_FILE_CLOCK_LAG_NS = 10_000_000
_LEAST_ROOM = 1_000_000
_READ_BITS = 0o444
_EXECUTE_BITS = 0o111


class CannotCommit(Exception):
    """History cannot take the file. The message says what the file is."""


class Stamp(NamedTuple):
    """The part of a file's stat data that differs once the file has been written."""

    changed: int
    size: int
    inode: int
    mode: int


class Folder(NamedTuple):
    mode: int
    is_empty: bool


def stamp(path: str) -> Stamp | None:
    try:
        return stamp_from(os.lstat(path))
    except OSError:
        return None


def stamp_from(info: os.stat_result) -> Stamp:
    return Stamp(info.st_ctime_ns, info.st_size, info.st_ino, info.st_mode)


def stamps_within(start: Path) -> Iterator[Stamp]:
    """Yield the stamp of a file, or those of a folder and all that can be read in it. No link is followed."""
    waiting = [str(start)]
    while waiting:
        path = waiting.pop()
        found = stamp(path)
        if not found:
            continue
        yield found
        if stat.S_ISDIR(found.mode):
            with suppress(OSError):
                waiting += [f"{path}/{name}" for name in os.listdir(path)]


def time_for_stamps() -> int:
    """Return a time that no file written from now on is older than. Files get theirs from a clock that lags."""
    return time.time_ns() - _FILE_CLOCK_LAG_NS


def has_settled(stamp: Stamp) -> bool:
    """Tell whether a moment has passed since the file changed. Until then it may be half written."""
    return time.time() - stamp.changed / 1e9 >= _SETTLED_SECONDS


def copy_times(source: Path, target: Path) -> None:
    info = source.stat()
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


def full(path: Path) -> StoreError:
    return StoreError(f"The disk that holds {path} is full. Free some space there, then resume.")


def check_room(*paths: Path) -> None:
    """Raise StoreError if a disk that holds one of the paths is full."""
    for path in paths:
        with suppress(FileNotFoundError):
            if shutil.disk_usage(path).free < _LEAST_ROOM:
                raise full(path)


def is_too_deep(path: str) -> bool:
    return path.count("/") > limits.PATH_DEPTH or len(path) > _LONGEST_PATH


def folders_above(path: str) -> list[str]:
    """Return the folders on the way to a path: `a` and `a/b` for `a/b/c`."""
    folder_names = path.split("/")[:-1]
    return list(accumulate(folder_names, lambda above, name: f"{above}/{name}"))


def folders_above_all(paths: Iterable[str]) -> set[str]:
    parents = {path.rpartition("/")[0] for path in paths} - {""}  # very many files may share a few
    return parents.union(*map(folders_above, parents))


def is_within(path: str, paths: Set[str]) -> bool:
    """Tell whether the path is one of these files and folders, or lies inside one."""
    return not paths.isdisjoint((path, *folders_above(path)))


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_empty_folder(path: Path) -> bool:
    with suppress(OSError), os.scandir(path) as entries:
        return not path.is_symlink() and not any(entries)
    return False


def is_file_in(folder: Path, path: Path) -> bool:
    """Tell whether the path leads to a file somewhere below the folder."""
    return Path(os.path.realpath(path)).is_relative_to(folder) and os.path.isfile(path)  # noqa: PTH113


def is_behind_link(root: Path, path: str) -> bool:
    return any(os.path.islink(f"{root}/{folder}") for folder in folders_above(path))


def is_repository(root: Path, folder: str) -> bool:
    return os.path.lexists(f"{root}/{folder}/.git")


def is_in_nested_repository(root: Path, path: str) -> bool:
    return any(is_repository(root, folder) for folder in folders_above(path))


def is_blocked(root: Path, path: str, leaving: Collection[str] = ()) -> bool:
    """Tell whether something that is not in `leaving` stands where a new file must go."""
    for folder in folders_above(path):
        full_path = f"{root}/{folder}"
        if folder not in leaving and os.path.lexists(full_path) and not _is_real_folder(full_path):
            return True
    if not _is_real_folder(f"{root}/{path}") or is_behind_link(root, path):
        return False
    return _may_hold_other_files(root, path, leaving)


def _may_hold_other_files(root: Path, folder: str, leaving: Collection[str]) -> bool:
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        full_path = f"{root}/{path}"
        if is_too_deep(path):
            return True
        if _is_real_folder(full_path):
            if not os.access(full_path, os.R_OK):
                return True
            waiting += [f"{path}/{name}" for name in os.listdir(full_path)]
        elif path not in leaving:
            return True
    return False


def is_writable(root: Path, path: str) -> bool:
    """Tell whether the nearest existing folder above the path may be changed."""
    nearest = "."
    for folder in reversed(folders_above(path)):
        if os.path.isdir(f"{root}/{folder}"):
            nearest = folder
            break
    return os.access(f"{root}/{nearest}", os.W_OK | os.X_OK)


def load(root: Path, path: str) -> tuple[str, bytes] | None:
    """Return the mode and bytes at a path, or None where git would see no file."""
    full_path = f"{root}/{path}"
    if is_too_deep(path):
        raise CannotCommit(TOO_DEEP)
    try:
        info = os.lstat(full_path)
        if is_behind_link(root, path):
            return None
        if stat.S_ISLNK(info.st_mode):
            return LINK, os.readlink(os.fsencode(full_path))
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > limits.FILE_BYTES:
            raise CannotCommit(f"over {limits.FILE_BYTES // 10**6} MB")
        mode = PROGRAM if info.st_mode & stat.S_IXUSR else FILE
        with open(full_path, "rb", buffering=0) as file:
            return mode, file.readall()
    except PermissionError as error:
        raise CannotCommit("unreadable") from error
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise


def bytes_at(root: Path, path: str) -> bytes:
    """Return the bytes of a regular file of a size that history takes, or else none. No link is followed."""
    try:
        found = load(root, path)
    except CannotCommit:
        return b""
    if not found:
        return b""
    mode, data = found
    if mode == LINK:
        return b""
    return data


def holds(root: Path, path: str, blob: str | None) -> bool:
    """Tell whether the path holds exactly this blob or, for None, no file."""
    try:
        found = load(root, path)
    except CannotCommit:
        return False
    if not found:
        return blob is None
    _, data = found
    return blob_hash(data) == blob


def is_compiled(root: Path, path: str) -> bool:
    return starts_with(root, path, _COMPILED)


def starts_with(root: Path, path: str, starts: tuple[bytes, ...]) -> bool:
    full_path = f"{root}/{path}"
    found = stamp(full_path)
    if not found or not stat.S_ISREG(found.mode):
        return False
    longest = max(map(len, starts))
    try:
        with open(full_path, "rb", buffering=0) as file:
            return file.read(longest).startswith(starts)
    except OSError:
        return False


def save(path: Path, data: bytes | Path, mode: str | None = None, *, permissions: int | None = None) -> None:
    """Write bytes, or a copy of a file. An existing file keeps its permissions, but `mode` decides if it can run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFT)
    draft.unlink(missing_ok=True)
    try:
        if mode == LINK:
            os.symlink(data, draft)
        else:
            if permissions is not None:
                draft.touch(0o600)  # the file may be private, also while it is written
            if isinstance(data, Path):
                shutil.copyfile(data, draft)
            else:
                draft.write_bytes(data)
            bits = _default_permissions(path, draft)
            if permissions is not None:
                bits = permissions
            if mode:
                bits = with_run_bit(bits, is_program=mode == PROGRAM)
            draft.chmod(bits)
        draft.replace(path)
    finally:
        discard_draft(path)


def _default_permissions(target: Path, draft: Path) -> int:
    if target.is_file() and not target.is_symlink():
        return stat.S_IMODE(target.stat().st_mode)
    return stat.S_IMODE(draft.stat().st_mode)


def with_run_bit(bits: int, *, is_program: bool) -> int:
    """Return the permissions with the execute bits set or cleared. Whoever may read a program may run it."""
    if bool(bits & stat.S_IXUSR) == is_program:
        return bits
    if not is_program:
        return bits & ~_EXECUTE_BITS
    execute_for_readers = (bits & _READ_BITS) >> 2
    return bits | stat.S_IXUSR | execute_for_readers


def discard_draft(path: Path) -> None:
    with suppress(OSError):
        path.with_name(DRAFT).unlink()


def put(root: Path, path: str, mode: str, data: bytes | Path, permissions: int | None = None) -> None:
    """Save a file, also where empty folders are in its way."""
    remove_tree_of_folders(root / path)
    save(root / path, data, mode, permissions=permissions)


def remove(root: Path, paths: Iterable[str]) -> None:
    """Remove the files, and the folders that this leaves empty."""
    folders: set[str] = set()
    for path in paths:
        if is_behind_link(root, path):
            continue
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            os.unlink(f"{root}/{path}")
        folders.update(folders_above(path))
    remove_empty_folders(root, folders)


def remove_empty_folders(root: Path, folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):  # inner ones first
        with suppress(OSError):
            (root / folder).rmdir()


def remove_tree_of_folders(path: Path) -> None:
    """Make way for a file, where there is a folder that holds only folders."""
    if _is_real_folder(str(path)):
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()
