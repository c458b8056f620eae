"""Gives a checkout what git does not hold: the store's dependencies and data, but no secret and nothing built."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.store.checkouts import file_copying
from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import (
    has_absolute_paths,
    is_build_output,
    is_dependency,
    is_disposable,
    may_be_output,
)

_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def share_files(
    store: FileStore,
    checkout: Checkout,
    commit: str,
    ignored: Collection[str],
    wanted: Collection[str],
    *,
    mounting: bool,
    for_work: bool = False,
    writable: Collection[str] = (),
) -> list[str]:
    """Share these files and folders of the store. Copy what is small, and return what a sandbox is to mount.

    `ignored` is the listing that they come from, with paths from the top.
    `for_work` is for a lane, whose processes must find what they would in the store: builds and large data too.
    The `writable` folders are copied however large they are, since a mount would be read-only.
    """
    converted: set[str] = set()
    if commit:
        converted = _prepare_converted_files(store, checkout, commit)
    disk.remove(checkout.root, converted)
    secrets = {store.repository.top / path for path in store.secrets(ignored).secrets}
    repositories = set(store.nested_repositories)
    sharer = _Sharer(
        store, checkout, converted, secrets, repositories, mounting=mounting, for_work=for_work, writable=writable
    )
    for path in sorted({*wanted, *converted, *repositories}):
        sharer.share(path)
    if not mounting and store.repository.prefix:
        file_copying.copy_surroundings(store, checkout)
    return sharer.to_mount


def _prepare_converted_files(store: FileStore, checkout: Checkout, commit: str) -> set[str]:
    """Return the tracked files to share, because the store has them in another form than git does.

    Where the commit has an older version of a file in LFS, that version is written into the checkout instead.
    """
    lfs = store.conversions.lfs
    changed = store.objects.between(commit, store.head)
    older_versions = {path: changed[path][0] for path in lfs.among(changed)}
    checkout.lay_over(older_versions)
    return {*store.conversions.hidden, *lfs.among(store.files)} - changed.keys()


def _is_installed_packages(source: Path, path: str) -> bool:
    if path.rpartition("/")[2] == "node_modules":
        return True
    return any(os.access(source / name, os.F_OK) for name in _ENVIRONMENT_MARKERS)


@dataclass
class _Sharer:
    """Decides for each path in the store whether a checkout gets a copy, a mount, a link or nothing."""

    store: FileStore
    checkout: Checkout
    converted: set[str]
    secrets: set[Path]
    repositories: set[str]
    mounting: bool
    for_work: bool
    writable: Collection[str]
    room: file_copying.Size = file_copying.COPY_LIMIT  # what may still be copied
    to_mount: list[str] = field(default_factory=list)

    def share(self, path: str) -> None:
        source = self.store.root / path
        target = self.checkout.root / path
        is_needed = is_dependency(path) or path in self.repositories
        is_installed = _is_installed_packages(source, path)
        is_built = is_disposable(self.store.root, path) or is_build_output(path)
        if is_built and not (is_needed or is_installed or path in self.converted):
            self._share_build(path)
            return
        if disk.is_too_deep(path) or not os.path.lexists(source):
            return
        if disk.is_blocked(self.checkout.root, path) or target.is_file():
            return

        size = file_copying.Size(files=0, bytes=0)
        if not is_installed:
            size = file_copying.size_of(source, self.room)
        is_small = not is_installed and size.fits(self.room)
        with suppress(OSError):  # a test that needs the file fails, and so proves nothing
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink() or is_small:
                file_copying.copy(source, target, self.secrets)
                self.room = self.room.minus(size)
            else:
                self._share_large(path, is_needed=is_needed)

    def _share_build(self, path: str) -> None:
        """Give a lane a copy of build output that is small. Caches are never shared."""
        source = self.store.root / path
        target = self.checkout.root / path
        if not self.for_work or not is_build_output(path):
            return
        if not self.mounting and has_absolute_paths(source):
            return
        if os.path.lexists(target) or disk.is_blocked(self.checkout.root, path):
            return
        if file_copying.is_small(source):
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                file_copying.copy(source, target, self.secrets)

    def _share_large(self, path: str, *, is_needed: bool) -> None:
        source = self.store.root / path
        target = self.checkout.root / path
        if may_be_output(path) and source.is_dir() and not is_needed:  # a build must be able to write there
            target.mkdir(exist_ok=True)
        elif self.mounting and path in self.writable:
            from_top = self.store.repository.prefix + path
            file_copying.copy_once(self.store, self.checkout, from_top, self.secrets, for_sandbox=True)
        elif self.mounting:
            self.to_mount.append(path)
        elif is_needed:
            file_copying.copy_once(self.store, self.checkout, self.store.repository.prefix + path)
        elif path in self.converted:
            file_copying.copy(source, target)
        elif self.for_work:  # a proof or a review must not change data through a link
            disk.remove_empty_folders(self.checkout.root, [path])
            target.symlink_to(source)
