"""Copies files and folders from the user's work tree into a checkout."""

import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_dependency, is_disposable, looks_secret

_PACKAGE_LINKS = ("*", "@*/*", ".bin/*")  # where node_modules has them


class Size(NamedTuple):
    files: int
    bytes: int

    def fits(self, limit: "Size") -> bool:
        return self.files <= limit.files and self.bytes <= limit.bytes

    def minus(self, other: "Size") -> "Size":
        return Size(self.files - other.files, self.bytes - other.bytes)


COPY_LIMIT = Size(files=2000, bytes=50_000_000)  # in all, since the files are copied again after every move


def size_of(source: Path, limit: Size) -> Size:
    """Measure a file or a folder. Counting stops once there are more files than the limit allows."""
    sizes = (stamp.size for stamp in disk.stamps_within(source) if not stat.S_ISDIR(stamp.mode))
    counted = list(islice(sizes, limit.files + 1))
    return Size(len(counted), sum(counted))


def is_small(source: Path) -> bool:
    return size_of(source, COPY_LIMIT).fits(COPY_LIMIT)


def copy(source: Path, target: Path, left_out: Collection[Path] = ()) -> None:
    """Copy a file or a folder, and follow no link. `left_out` are whole paths inside the source."""

    def names_to_skip(folder: str, names: list[str]) -> list[str]:
        if not left_out:
            return []
        return [name for name in names if Path(folder, name) in left_out]

    if _is_real_folder(source):
        shutil.copytree(source, target, symlinks=True, ignore=names_to_skip, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def copy_once(
    store: FileStore, checkout: Checkout, path: str, left_out: Collection[Path] = (), *, for_sandbox: bool = False
) -> None:
    """Copy a file or a folder, by its path from the top, unless the checkout has it from an earlier move.

    With no sandbox, a link in its stead would let a command change the user's own.
    """
    top = store.repository.top
    source = top / path
    target = checkout.top / path
    state = _state_of(source)
    has_own_install = path not in checkout.dependencies and any(entry.is_file() for entry in target.glob(".*"))
    if has_own_install:
        return
    if checkout.dependencies.get(path) == state and os.path.lexists(target):
        return

    checkout.dependencies[path] = None  # in case the copy is interrupted
    shutil.rmtree(target, ignore_errors=True)
    if _is_real_folder(source):
        copy(source, target, left_out)
        if not for_sandbox:  # which shows the checkout at the store's own path
            _point_links_at_checkout(source, target, top, checkout.top)
    else:
        target.unlink(missing_ok=True)
        copy(source, target)
    checkout.dependencies[path] = state


def _state_of(source: Path) -> object:
    """Return what an install changes. Hidden folders are left out, since tools keep temporary files in them."""
    if not source.is_dir():
        return disk.stamp(str(source))
    stamps = {}
    for entry in source.iterdir():
        is_hidden_folder = entry.name.startswith(".") and entry.is_dir()
        if not is_hidden_folder:
            stamps[entry.name] = disk.stamp(str(entry))
    return stamps


def _point_links_at_checkout(source: Path, target: Path, users_top: Path, checkout_top: Path) -> None:
    """Make the links to a workspace's own packages lead to the checkout's code."""
    for pattern in _PACKAGE_LINKS:
        for link in target.glob(pattern):
            if not link.is_symlink():
                continue
            users_link = source / link.relative_to(target)
            destination = Path(os.path.normpath(users_link.parent / link.readlink()))
            if destination.is_relative_to(users_top):
                destination = checkout_top / destination.relative_to(users_top)
            link.unlink()
            link.symlink_to(destination)


def copy_surroundings(store: FileStore, checkout: Checkout) -> None:
    """Copy the rest of the repository, for a store that is one folder of it."""
    top = store.repository.top
    prefix = store.repository.prefix
    left_out = _left_out_of_surroundings(store)
    for folder in ("", *disk.folders_above(prefix.rstrip("/"))):
        for entry in (top / folder).iterdir():
            path = entry.relative_to(top).as_posix()
            holds_store = prefix.startswith(f"{path}/")
            is_checked_out = path not in checkout.dependencies and os.path.lexists(checkout.top / path)
            if entry.name == ".git" or entry in left_out or holds_store or is_checked_out:
                continue
            with suppress(OSError):
                copy_once(store, checkout, path, left_out)


def _left_out_of_surroundings(store: FileStore) -> set[Path]:
    """Return the secrets, caches and large data outside the store."""
    top = store.repository.top
    left_out = set()
    for path in store.ignores.ignored_now():
        if path.startswith(store.repository.prefix) or is_dependency(path):
            continue
        if looks_secret(path) or is_disposable(top, path) or not is_small(top / path):
            left_out.add(top / path)
    return left_out
