"""Gives the work tree the files of another commit, without touching anything that git does not hold."""

import os
import stat
from collections.abc import Collection, Mapping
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
    """`cleared` is for a preview: the files and folders that `clear_the_way` will have dealt with."""

    def can_change(path: str, now: Entry | None) -> bool:
        is_opened = bool(cleared) and any(folder in cleared for folder in disk.folders_above(path))
        is_saved = path in cleared or store.holds(path, now)
        return is_saved and (is_opened or disk.is_writable(store.root, path))

    wanted = {
        path: pair
        for path, pair in store.objects.between(store.head, target).items()
        if path not in keep and only in (None, path)
    }
    store.conversions.lfs.among(wanted)  # one question to git, in place of one for each file
    saved = {
        path
        for path, (now, _) in wanted.items()
        if can_change(path, now) and not disk.is_in_nested_repository(store.root, path)
    }
    leaving = {path for path in saved if wanted[path][1] is None}.union(cleared)
    edits = {
        path: then
        for path, (_, then) in wanted.items()
        if path in saved and not (then and disk.is_blocked(store.root, path, leaving))
    }
    return Restoration(edits, tuple(path for path in wanted if path not in edits))


def clear_the_way(store: FileStore, copies: Copies, data: Mapping[str, DataChange], modes: ModeChanges) -> None:
    """Undo what a process did that would keep files from going back. Can be repeated."""
    open_folders(store.root, modes)
    for path, (now, then) in data.items():
        entry = store.files.get(path)
        if then or store.holds(path, entry) or not _is_same(copies.copy_now(path), now):
            continue
        if entry:
            copies.retain(now)
            disk.put(store.root, path, entry, store.conversions.to_disk(path, store.objects.read(entry.blob)))
        else:
            copies.replace(path, now, None)
    open_folders(store.root, modes)  # also those that a file stood in the way of


def commit(store: FileStore, restoration: Restoration, label: Label) -> Commit:
    """The commit comes first, so that `check_out` can finish the job after a crash."""
    store.ignores.before_change()
    return store.advance(restoration.edits, label)


def land(store: FileStore, parent: str, last: str, reason: str) -> bool:
    """Moves the branch over a lane's commits, and then the disk. Can be repeated. False if others came first."""
    if store.head == parent != last:
        edits = {path: new for path, (_, new) in store.objects.between(parent, last).items()}
        if any(os.path.basename(path) == ".gitignore" for path in edits):  # noqa: PTH119
            store.ignores.before_change()
        store.give_way()
        store.move_on(last, edits, reason)
    elif not store.repository.is_ancestor(last, store.head):
        return False
    check_out(store, last, parent)
    return True


def check_out(store: FileStore, name: str, since: str = "", modes: ModeChanges | None = None) -> None:
    """Makes the disk follow a commit. Can be repeated; a file that has changed since its parent is not touched."""
    differences = store.objects.between(since or f"{name}^", name)
    going = ((path, old) for path, (old, new) in differences.items() if not new)
    permissions = _permissions_of_moved_files(store, differences)
    permissions |= {
        path: stat.S_IMODE(mode) for path, (mode, _, _) in (modes or {}).items() if mode and stat.S_ISREG(mode)
    }
    # A file that is gone already may have left empty folders.
    disk.remove(store.root, (p for p, old in going if store.holds(p, old) or not os.path.lexists(store.root / p)))
    coming = [(path, old, new) for path, (old, new) in differences.items() if new]
    coming.sort(key=lambda item: not item[0].endswith(".gitattributes"))  # they decide the form of other files
    blobs = store.repository.read_objects([new.blob for _, _, new in coming])
    for (path, old, new), blob in zip(coming, blobs, strict=True):
        if store.holds(path, old) and not disk.is_blocked(store.root, path, set()):
            disk.put(store.root, path, new, store.conversions.to_disk(path, blob), permissions.get(path))
    store.update_index({path: new for path, (_, new) in differences.items()})
    store.ignores.after_change()


def _permissions_of_moved_files(store: FileStore, differences: Differences) -> dict[str, int]:
    """Return them by the new path, so that a private file stays private."""
    sources = {old.blob: path for path, (old, new) in differences.items() if old and not new}
    moves = ((path, sources.get(new.blob)) for path, (old, new) in differences.items() if new and not old)
    stamps = {path: disk.stamp(f"{store.root}/{source}") for path, source in moves if source}
    return {path: stat.S_IMODE(stamp.mode) for path, stamp in stamps.items() if stamp and stat.S_ISREG(stamp.mode)}


def put_data(store: FileStore, copies: Copies, data: Mapping[str, DataChange]) -> None:
    """Brings back files that history does not hold. Can be repeated."""
    if not data:
        return
    store.ignores.before_change()
    store.ignores.protect([store.repository.prefix + path for path in data if path not in store.files])
    for path, (now, then) in sorted(data.items(), key=lambda item: item[1].after is not None):  # removals make room
        is_in_history = store.holds(path, store.files.get(path))
        if is_in_history and then and copies.can_replace(path, None, then):
            copies.replace(path, None, then)
        elif not is_in_history and _is_same(copies.copy_now(path), now) and copies.can_replace(path, now, then):
            copies.replace(path, now, then)
    store.ignores.after_change()


def _is_same(one: Version | None, other: Version | None) -> bool:
    """Their permissions may differ, since those go back first."""
    return one == other or bool(one and other and one.digest == other.digest)
