"""Versions of files that never reach the run's branch: staged, or overwritten while a command ran.

They are commits under a ref of their own, which also keeps commits that a rebase has replaced from being pruned.
"""

from l2mac_tui.journal.records import Kept
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.store.worktree import disk


def _ref(store: FileStore) -> str:
    return f"refs/l2mac/kept/{store.branch.replace('/', '-')}"


def hold(
    store: FileStore, message: str, commits: tuple[str, ...] = (), files: Files | None = None, ref: str = ""
) -> str:
    """Makes the commits, and these versions of files, reachable. Returns the commit that does."""
    repository = store.repository
    objects = store.objects
    ref = ref or _ref(store)
    last = repository.commit_named(ref)
    tree = objects.edited_tree(objects.tree_of(store.head), objects.from_top(files or {}))
    name = objects.new_commit(tree, tuple(filter(None, (last, *commits))), f"{message}\n")
    repository.git("update-ref", ref, name, last)
    return name


def keep_staged(store: FileStore, staged: Files) -> Kept:
    return Kept(hold(store, "Keep what was staged", files=staged), {p: e.blob for p, e in staged.items()}, "staged")


class Lookout:
    """Watches the files while a process runs. Nothing tells its changes from the user's, so every version counts."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self._held: dict[str, tuple[disk.Stamp, Entry]] = {}

    def note(self, paths: list[str]) -> list[str]:
        """Store these files as they are now. Return those that history cannot take."""
        unfit = []
        for path in paths:
            stamp = disk.stamp(f"{self._store.root}/{path}")
            if path in self._held or not stamp or not disk.has_settled(stamp):
                continue
            try:
                entry = None if disk.is_compiled(self._store.root, path) else self._store.stored(path)
            except disk.Unfit:
                unfit.append(path)
                continue
            if entry and entry != self._store.files.get(path):
                self._held[path] = stamp, entry
        return unfit

    def overwritten(self) -> Kept | None:
        """Keeps the noted versions that have left the disk."""
        store = self._store
        stale = [path for path, (stamp, _) in self._held.items() if disk.stamp(f"{store.root}/{path}") != stamp]
        lost = {path: self._held[path][1] for path in stale if not store.holds(path, self._held[path][1])}
        name = hold(store, "Keep what was overwritten while a command ran", files=lost) if lost else None
        for path in stale:
            del self._held[path]
        return Kept(name, {path: entry.blob for path, entry in lost.items()}, "overwritten") if name else None

    def clear(self) -> None:
        self._held.clear()
