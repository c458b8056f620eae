"""Versions of files that never reach the run's branch: staged, or overwritten while a command ran.

They are commits under a ref of their own, which also keeps commits that a rebase has replaced from being pruned.
"""

from typing import NamedTuple

from l2mac_tui.journal.records import Kept
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.store.worktree import disk


def hold(
    store: FileStore, message: str, commits: tuple[str, ...] = (), files: Files | None = None, ref: str = ""
) -> str:
    """Make the commits, and these versions of files, reachable from a ref. Return the ref's new commit."""
    repository = store.repository
    objects = store.objects
    if not ref:
        ref = f"refs/l2mac/kept/{store.branch.replace('/', '-')}"
    previous = repository.commit_named(ref)
    parents = tuple(commit for commit in (previous, *commits) if commit)
    tree = objects.edited_tree(objects.tree_of(store.head), objects.from_top(files or {}))
    backup = objects.new_commit(tree, parents, f"{message}\n")
    repository.git("update-ref", ref, backup, previous)
    return backup


def keep_staged(store: FileStore, staged: Files) -> Kept:
    backup = hold(store, "Keep what was staged", files=staged)
    return Kept(backup, _blobs_of(staged), "staged")


def _blobs_of(files: Files) -> dict[str, str]:
    return {path: entry.blob for path, entry in files.items()}


class _NotedVersion(NamedTuple):
    stamp: disk.Stamp
    entry: Entry


class OverwriteGuard:
    """Watches the files while a process runs. Nothing tells its changes from the user's, so every version counts."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self._noted: dict[str, _NotedVersion] = {}

    def note(self, paths: list[str]) -> list[str]:
        """Store these files as they are now. Return those that history cannot take."""
        store = self._store
        rejected = []
        for path in paths:
            stamp = self._stamp(path)
            if path in self._noted or not stamp or not disk.has_settled(stamp):
                continue
            if disk.is_compiled(store.root, path):
                continue
            try:
                entry = store.write_blob(path)
            except disk.CannotCommit:
                rejected.append(path)
                continue
            if entry and entry != store.files.get(path):
                self._noted[path] = _NotedVersion(stamp, entry)
        return rejected

    def overwritten(self) -> Kept | None:
        """Back up the noted versions that are no longer on disk."""
        stale = {path: noted.entry for path, noted in self._noted.items() if self._stamp(path) != noted.stamp}
        lost = {path: entry for path, entry in stale.items() if not self._store.holds(path, entry)}
        kept = None
        if lost:
            backup = hold(self._store, "Keep what was overwritten while a command ran", files=lost)
            kept = Kept(backup, _blobs_of(lost), "overwritten")
        for path in stale:
            del self._noted[path]
        return kept

    def clear(self) -> None:
        self._noted.clear()

    def _stamp(self, path: str) -> disk.Stamp | None:
        return disk.stamp(f"{self._store.root}/{path}")
