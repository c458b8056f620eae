"""Gives a checkout what git does not hold: the store's dependencies and data, but no secret and nothing built."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import (
    is_build_output,
    is_dependency,
    is_disposable,
    is_tied_to_its_place,
    looks_secret,
    may_be_output,
)

_MODULES = "node_modules"
_COPIED_BYTES, _COPIED_FILES = 50_000_000, 2000  # in all, since they are copied again after every move


def _is_environment(place: Path) -> bool:
    return any(os.access(place / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def _sizes(place: Path) -> Iterator[int]:
    return (stamp.size for stamp in disk.stamps_within(place) if not stat.S_ISDIR(stamp.mode))


def _copy(source: Path, target: Path, hidden: Collection[Path] = ()) -> None:
    def secrets(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) in hidden] if hidden else []

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=secrets, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _is_small(source: Path) -> bool:
    sizes = list(islice(_sizes(source), _COPIED_FILES + 1))
    return len(sizes) <= _COPIED_FILES and sum(sizes) <= _COPIED_BYTES


def _copy_if_small(checkout: Checkout, source: Path, place: str, hidden: Collection[Path]) -> None:
    is_free = not (os.path.lexists(checkout.root / place) or disk.is_blocked(checkout.root, place, set()))
    if is_free and _is_small(source):
        with suppress(OSError):
            (checkout.root / place).parent.mkdir(parents=True, exist_ok=True)
            _copy(source, checkout.root / place, hidden)


def _state_of(source: Path) -> object:
    """Return what an install changes. Hidden folders are left out, since tools keep their scratch in them."""
    if not source.is_dir():
        return disk.stamp(str(source))
    entries = (entry for entry in source.iterdir() if not (entry.name.startswith(".") and entry.is_dir()))
    return {entry.name: disk.stamp(str(entry)) for entry in entries}


def _copy_once(store: FileStore, checkout: Checkout, path: str, left_out: Collection[str] = ()) -> None:
    """Copy a place, by its path from the top, unless the checkout has it from an earlier move.

    With no sandbox, a link would let a command change the user's own. `left_out` are paths from the top too.
    """
    top = store.repository.top
    source = top / path
    target = checkout.top / path
    state = _state_of(source)
    has_own_install = path not in checkout.dependencies and any(entry.is_file() for entry in target.glob(".*"))
    if has_own_install or (checkout.dependencies.get(path) == state and os.path.lexists(target)):
        return

    def skipped(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if os.path.relpath(f"{folder}/{name}", top) in left_out] if left_out else []

    checkout.dependencies[path] = None  # should the copy break off
    shutil.rmtree(target, ignore_errors=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=skipped, dirs_exist_ok=True)
        _point_links_at_checkout(source, target, top, checkout.top)
    else:
        target.unlink(missing_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)
    checkout.dependencies[path] = state


def _point_links_at_checkout(source: Path, target: Path, top: Path, own_top: Path) -> None:
    """A workspace's own packages are links, which must lead to the checkout's code."""
    for link in (entry for pattern in ("*", "@*/*", ".bin/*") for entry in target.glob(pattern) if entry.is_symlink()):
        original = Path(os.path.normpath((source / link.relative_to(target)).parent / link.readlink()))
        link.unlink()
        link.symlink_to(own_top / original.relative_to(top) if original.is_relative_to(top) else original)


def _copy_surroundings(store: FileStore, checkout: Checkout) -> None:
    """For a store that is one folder of a repository. Large data, caches and secrets are left out."""
    top = store.repository.top
    prefix = store.repository.prefix
    ignored = (path for path in store.ignores.ignored_now() if not path.startswith(prefix) and not is_dependency(path))
    left_out = {path for path in ignored if looks_secret(path) or is_disposable(top, path) or not _is_small(top / path)}
    for folder in ("", *disk.folders_above(prefix.rstrip("/"))):
        for entry in (top / folder).iterdir():
            path = entry.relative_to(top).as_posix()
            is_there = path not in checkout.dependencies and os.path.lexists(checkout.top / path)
            if entry.name != ".git" and path not in left_out and not is_there and not prefix.startswith(f"{path}/"):
                with suppress(OSError):
                    _copy_once(store, checkout, path, left_out)


def _converted(store: FileStore, checkout: Checkout, commit: str) -> set[str]:
    """Tracked files that the store has in another form than git does. Older versions in LFS are put in place here."""
    lfs = store.conversions.lfs
    changed = store.objects.between(commit, store.head)
    checkout.lay_over({path: changed[path][0] for path in lfs.among(changed)})
    return {*store.conversions.hidden, *lfs.among(store.files)} - changed.keys()


def share_files(
    store: FileStore,
    checkout: Checkout,
    commit: str,
    ignored: Collection[str],
    places: Collection[str],
    *,
    mounting: bool,
    for_work: bool = False,
) -> list[str]:
    """`places` are the store's, out of history. What is small is copied. Returns what a sandbox is to mount.

    `ignored` is the listing that they come from, with paths from the top.
    `for_work` is for a lane, whose processes must find what they would in the store: builds and large data too.
    """
    to_mount: list[str] = []
    bytes_left = _COPIED_BYTES
    files_left = _COPIED_FILES
    converted = _converted(store, checkout, commit) if commit else set()
    disk.remove(checkout.root, converted)
    hidden = {store.repository.top / path for path in store.secrets(ignored).secrets}
    repositories = set(store.nested_repositories)
    for place in sorted({*places, *converted, *repositories}):
        source = store.root / place
        target = checkout.root / place
        name = place.rpartition("/")[2]
        is_needed = is_dependency(place) or place in repositories
        is_installed = name == _MODULES or _is_environment(source)
        is_built = is_disposable(store.root, place) or is_build_output(place)
        if is_built and not (is_needed or is_installed or place in converted):
            if for_work and is_build_output(place) and (mounting or not is_tied_to_its_place(source)):
                _copy_if_small(checkout, source, place, hidden)
            continue
        if disk.is_too_deep(place):
            continue
        if not os.path.lexists(source) or disk.is_blocked(checkout.root, place, set()) or target.is_file():
            continue
        sizes = [] if is_installed else list(islice(_sizes(source), files_left + 1))
        with suppress(OSError):  # a test that needs it fails, and so claims nothing
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink() or (not is_installed and len(sizes) <= files_left and sum(sizes) <= bytes_left):
                _copy(source, target, hidden)
                bytes_left = bytes_left - sum(sizes)
                files_left = files_left - len(sizes)
            elif may_be_output(place) and source.is_dir() and not is_needed:  # a build must be able to write there
                target.mkdir(exist_ok=True)
            elif mounting:
                to_mount.append(place)
            elif is_needed:
                _copy_once(store, checkout, store.repository.prefix + place)
            elif place in converted:
                _copy(source, target)
            elif for_work:  # a proof or a review must not change data through a link
                disk.remove_empty_folders(checkout.root, [place])
                target.symlink_to(source)
    if not mounting and store.repository.prefix:
        _copy_surroundings(store, checkout)
    return to_mount
