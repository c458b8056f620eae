"""Gives the work tree the files of another commit, without touching anything that git does not hold."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from l2mac_tui.journal.records import Commit, DataChange, Label, Version
from l2mac_tui.store.backups.copies import Copies
from l2mac_tui.store.backups.modes import ModeChanges, open_folders
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk


@dataclass(frozen=True)
class Restoration:
    edits: dict[str, Entry | None]
    left_alone: tuple[str, ...]  # the disk holds something there that history does not


def plan(
    store: FileStore, target: str, only: str | None = None, keep: Collection[str] = (), cleared: Collection[str] = ()
) -> Restoration:
    """Work out which files can become as the target commit has them, without losing anything.

    `cleared` is for a preview: the files and folders that `clear_the_way` will have dealt with.
    """
    differences = store.objects.between(store.head, target)
    wanted = {path: pair for path, pair in differences.items() if path not in keep and only in (None, path)}
    store.conversions.lfs.among(wanted)  # asks git once about all the files, and caches the answers

    changeable: dict[str, Entry | None] = {}
    for path, (old, new) in wanted.items():
        if _can_change(store, path, old, cleared):
            changeable[path] = new

    leaving = {path for path, new in changeable.items() if new is None}.union(cleared)
    edits = {}
    for path, new in changeable.items():
        if new is None or not disk.is_blocked(store.root, path, leaving):
            edits[path] = new
    left_alone = tuple(path for path in wanted if path not in edits)
    return Restoration(edits, left_alone)


def _can_change(store: FileStore, path: str, committed: Entry | None, cleared: Collection[str]) -> bool:
    is_saved = path in cleared or store.holds(path, committed)
    if not is_saved:
        return False
    will_be_writable = bool(cleared) and any(folder in cleared for folder in disk.folders_above(path))
    if not will_be_writable and not disk.is_writable(store.root, path):
        return False
    return not disk.is_in_nested_repository(store.root, path)


def clear_the_way(store: FileStore, copies: Copies, data: Mapping[str, DataChange], modes: ModeChanges) -> None:
    """Undo what a process did that would keep files from going back. This can be repeated."""
    open_folders(store.root, modes)
    for path, (now, then) in data.items():
        entry = store.files.get(path)
        if then or store.holds(path, entry):
            continue
        if not _has_same_bytes(copies.copy_now(path), now):
            continue
        if entry:
            copies.retain(now)
            blob = store.objects.read(entry.blob)
            disk.put(store.root, path, entry.mode, store.conversions.to_disk(path, blob))
        else:
            copies.replace(path, now, None)
    open_folders(store.root, modes)  # also those that a file stood in the way of


def commit(store: FileStore, restoration: Restoration, label: Label) -> Commit:
    """Commit the edits before the disk changes, so that `check_out` can finish the job after a crash."""
    store.ignores.before_change()
    return store.advance(restoration.edits, label)


def land(store: FileStore, parent: str, last: str, reason: str) -> bool:
    """Move the branch over a lane's commits, and then the disk. This can be repeated.

    Return False if other commits came first.
    """
    if store.head == parent and parent != last:
        edits = {path: new for path, (_, new) in store.objects.between(parent, last).items()}
        if any(os.path.basename(path) == ".gitignore" for path in edits):  # noqa: PTH119
            store.ignores.before_change()
        store.check_not_overtaken()
        store.move_on(last, edits, reason)
    elif not store.repository.is_ancestor(last, store.head):
        return False
    check_out(store, last, parent)
    return True


def check_out(store: FileStore, name: str, since: str = "", modes: ModeChanges | None = None) -> None:
    """Make the disk follow a commit. This can be repeated; a file that has changed since its parent is not touched."""
    differences = store.objects.between(since or f"{name}^", name)
    permissions = _permissions_of_moved_files(store, differences)
    for path, change in (modes or {}).items():
        if change.before and stat.S_ISREG(change.before):
            permissions[path] = stat.S_IMODE(change.before)
    disk.remove(store.root, _files_to_remove(store, differences))
    _write_files(store, differences, permissions)
    store.update_index({path: new for path, (_, new) in differences.items()})
    store.ignores.after_change()


def _files_to_remove(store: FileStore, differences: Differences) -> Iterator[str]:
    """Yield the deleted files one at a time, so that each is checked just before it is removed."""
    for path, (old, new) in differences.items():
        if new:
            continue
        # A file that is gone already may have left empty folders.
        if store.holds(path, old) or not os.path.lexists(store.root / path):
            yield path


def _write_files(store: FileStore, differences: Differences, permissions: Mapping[str, int]) -> None:
    entries = {path: new for path, (_, new) in differences.items() if new}
    # Attributes go first, since they decide the form of other files.
    paths = sorted(entries, key=lambda path: not path.endswith(".gitattributes"))
    blobs = store.repository.read_objects([entries[path].blob for path in paths])
    for path, blob in zip(paths, blobs, strict=True):
        old, _ = differences[path]
        if store.holds(path, old) and not disk.is_blocked(store.root, path):
            data = store.conversions.to_disk(path, blob)
            disk.put(store.root, path, entries[path].mode, data, permissions.get(path))


def _permissions_of_moved_files(store: FileStore, differences: Differences) -> dict[str, int]:
    """Return the permissions of moved files by their new path, so that a private file stays private."""
    deleted_by_blob = {old.blob: path for path, (old, new) in differences.items() if old and not new}
    permissions = {}
    for path, (old, new) in differences.items():
        if old or not new or new.blob not in deleted_by_blob:
            continue
        stamp = disk.stamp(f"{store.root}/{deleted_by_blob[new.blob]}")
        if stamp and stat.S_ISREG(stamp.mode):
            permissions[path] = stat.S_IMODE(stamp.mode)
    return permissions


def put_data(store: FileStore, copies: Copies, data: Mapping[str, DataChange]) -> None:
    """Bring back files that history does not hold. This can be repeated."""
    if not data:
        return
    store.ignores.before_change()
    store.ignores.protect([store.repository.prefix + path for path in data if path not in store.files])
    removals_first = sorted(data, key=lambda path: data[path].after is not None)  # they make room
    for path in removals_first:
        now, then = data[path]
        is_in_history = store.holds(path, store.files.get(path))
        if is_in_history:
            if then and copies.can_replace(path, None, then):
                copies.replace(path, None, then)
        elif _has_same_bytes(copies.copy_now(path), now) and copies.can_replace(path, now, then):
            copies.replace(path, now, then)
    store.ignores.after_change()


def _has_same_bytes(one: Version | None, other: Version | None) -> bool:
    """Compare two versions without their permissions, since those are restored first."""
    if one is None or other is None:
        return one is other
    return one.digest == other.digest
