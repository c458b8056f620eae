"""Gives a checkout what git does not hold: the store's dependencies and data, but no secret and nothing built."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from l2mac_tui.store import disk
from l2mac_tui.store.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.ignores import is_build_output, is_disposable, is_tied_to_its_place, looks_secret

_MODULES = "node_modules"
_DEPENDENCY = re.compile(r"node_modules|vendor|\.yarn|\.pnp\..*|\.pnpm-store|\.eggs|\.terraform|.*\.(egg-info|so)")
_COPIED_BYTES, _COPIED_FILES = 50_000_000, 2000  # in all, since they are copied again after every move


def _is_environment(place: Path) -> bool:
    return any(os.access(place / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def _sizes(place: Path) -> Iterator[int]:
    below = (f"{folder}/{name}" for folder, _, names in os.walk(place) for name in names)
    paths = below if place.is_dir() and not place.is_symlink() else [str(place)]
    return (stamp.size for path in paths if (stamp := disk.stamp(path)))


def _copy(source: Path, target: Path) -> None:
    def secrets(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if looks_secret(name, surely=True)]

    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=secrets, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _copy_if_small(checkout: Checkout, source: Path, place: str) -> None:
    sizes = list(islice(_sizes(source), _COPIED_FILES + 1))
    is_free = not (os.path.lexists(checkout.root / place) or disk.is_blocked(checkout.root, place, set()))
    if is_free and len(sizes) <= _COPIED_FILES and sum(sizes) <= _COPIED_BYTES:
        with suppress(OSError):
            (checkout.root / place).parent.mkdir(parents=True, exist_ok=True)
            _copy(source, checkout.root / place)


def _link_modules(source: Path, target: Path, store_root: Path, root: Path) -> None:
    """Package by package, so that a workspace's own packages lead into the checkout."""
    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        real = Path(os.path.realpath(entry))
        if (target / entry.name).is_symlink():
            continue
        if entry.name.startswith(("@", ".bin")) and real == entry and entry.is_dir():
            _link_modules(entry, target / entry.name, store_root, root)
        elif real.is_relative_to(store_root) and _MODULES not in real.relative_to(store_root).parts:
            (target / entry.name).symlink_to(root / real.relative_to(store_root))
        elif not entry.name.startswith(".") or entry.name in (".pnpm", ".prisma"):  # the others are tools' scratch
            (target / entry.name).symlink_to(entry)


def _link_surroundings(store: FileStore, checkout: Checkout) -> None:
    """For a store that is one folder of a repository."""
    source, target = store.repository.top, checkout.top
    for name in Path(store.repository.prefix).parts:
        for entry in source.iterdir():
            if entry.name in (name, ".git") or os.path.lexists(target / entry.name):
                continue
            if entry.name == _MODULES and entry.is_dir():
                _link_modules(entry, target / entry.name, store.root, checkout.root)
            else:
                (target / entry.name).symlink_to(entry)
        source, target = source / name, target / name


def _converted(store: FileStore, checkout: Checkout, commit: str) -> set[str]:
    """Tracked files that the store has in another form than git does. Older versions in LFS are put in place here."""
    lfs, changed = store.conversions.lfs, store.objects.between(commit, store.head)
    checkout.lay_over({path: changed[path][0] for path in lfs.among(changed)})
    return {*store.conversions.hidden, *lfs.among(store.files)} - changed.keys()


def lend(
    store: FileStore,
    checkout: Checkout,
    commit: str,
    places: Collection[str],
    *,
    mounting: bool,
    for_work: bool = False,
) -> list[str]:
    """`places` are the store's, out of history. What is small is copied. Returns what a sandbox is to mount.

    `for_work` is for a lane, whose processes must find what they would in the store: builds and large data too.
    """
    to_mount: list[str] = []
    bytes_left, files_left = _COPIED_BYTES, _COPIED_FILES
    converted = _converted(store, checkout, commit)
    disk.remove(checkout.root, converted)
    for place in sorted({*places, *converted, *store.nested_repositories}):
        source, target, name = store.root / place, checkout.root / place, place.rpartition("/")[2]
        is_dependency = bool(_DEPENDENCY.fullmatch(name)) or place in store.nested_repositories
        is_installed = name == _MODULES or _is_environment(source)
        is_built = is_disposable(store.root, place) or is_build_output(place)
        if is_built and not (is_dependency or is_installed or place in converted):
            if for_work and is_build_output(place) and (mounting or not is_tied_to_its_place(source)):
                _copy_if_small(checkout, source, place)
            continue
        if not os.path.lexists(source) or disk.is_blocked(checkout.root, place, set()) or target.is_file():
            continue
        sizes = [] if is_installed else list(islice(_sizes(source), files_left + 1))
        with suppress(OSError):  # a test that needs it fails, and so claims nothing
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink() or (not is_installed and len(sizes) <= files_left and sum(sizes) <= bytes_left):
                _copy(source, target)
                bytes_left, files_left = bytes_left - sum(sizes), files_left - len(sizes)
            elif mounting:
                to_mount.append(place)
            elif name == _MODULES:
                if not any(entry.is_file() for entry in target.glob(".*")):  # or the lane has installed its own
                    _link_modules(source, target, store.root, checkout.root)
            elif place in converted:
                _copy(source, target)
            elif is_dependency or for_work:  # a proof or a review must not change data through a link
                disk.remove_empty_folders(checkout.root, [place])
                target.symlink_to(source)
    if not mounting:
        _link_surroundings(store, checkout)
    return to_mount
