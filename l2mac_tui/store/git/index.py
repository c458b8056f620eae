"""Keeps git's index equal to our commits, so that the user's `git status` stays clean."""

from l2mac_tui.store.git.objects import Edits
from l2mac_tui.store.git.repository import Repository, join_paths
from l2mac_tui.store.records import Entry, blob_hash
from l2mac_tui.store.worktree import disk

_UPDATES_PER_TREE_CACHE = 25
_REMOVED = Entry("0", "0" * 40)  # as `git update-index --index-info` spells a removal


class Index:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._updates = 0

    def update(self, edits: Edits) -> None:
        repository = self._repository
        by_name = []
        by_blob = []
        for path, entry in edits.items():
            from_top = repository.prefix + path
            if entry and self._can_add_by_name(path, entry):
                by_name.append(from_top)
            else:
                mode, blob = entry or _REMOVED
                by_blob.append(f"{mode} {blob}\t{from_top}")
        if by_blob:
            repository.git("update-index", "-z", "--index-info", data=join_paths(by_blob))
        if by_name:
            repository.git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", data=join_paths(by_name))

        self._updates += 1
        if self._updates % _UPDATES_PER_TREE_CACHE == 0:
            # This notes each folder's tree in the index, so that status need not read every tree that was ever touched.
            repository.git("write-tree", ok=(0, 128))

    def _can_add_by_name(self, path: str, entry: Entry) -> bool:
        # Given a name, git also notes the file's times, which keeps status quick. But it may convert line ends.
        data = disk.bytes_at(self._repository.root, path)
        return b"\r" not in data and blob_hash(data) == entry.blob
