"""Remembers what a look at the whole work tree found, for as long as nothing in the tree changes.

Such a look takes time in proportion to the number of files, and most turns change only a file that we wrote ourselves.
Where the kernel cannot report changes, nothing is remembered.
"""

import posixpath
from collections.abc import Callable, Collection, Hashable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.folder_events import CannotWatch, FolderEvents

_Answer = TypeVar("_Answer")
_RULE_FILES = (".gitignore", ".gitattributes")  # a change to one can change what git says of other files
_LIST_IGNORED = ("--porcelain", "-z", "--no-renames", "--ignored=matching", "--ignore-submodules=all", "-uall")
_PRIVATE_RULES = ("info/exclude", "info/attributes")
_TABLES = "reftable/tables.list"
_IGNORED = "ignored"


class Ignored(NamedTuple):
    """What git does not look into. The paths are from the top of the repository."""

    paths: list[str]
    repositories: list[str]  # nested ones that git does not track


class ScanCache:
    """It remembers nothing until `start`. Not thread-safe."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._events: FolderEvents | None = None
        self._answers: dict[Hashable, Any] = {}
        self._changed: dict[str, bool] = {}  # since those were found, and whether each is a folder
        git_dir = repository.git_dir
        common_dir = repository.common_dir
        # Git's own files that its answers depend on. With reftable, the list of tables changes whenever HEAD does.
        self._changed_by_commits = [git_dir / "index", *(each / _TABLES for each in (git_dir, common_dir))]
        self._git_files = [git_dir / "HEAD", common_dir / "config", *(common_dir / name for name in _PRIVATE_RULES)]
        self._git_stamps: dict[Path, disk.Stamp | None] = {}
        self.own_writes: list[str] = []  # from the top. The remembered answers were found before these were committed

    def start(self) -> None:
        try:
            self._events = FolderEvents(self._repository.top)
        except CannotWatch:
            return
        self._changed = {"": True}

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events = None
        self._forget()

    def answer(self, question: Hashable, look: Callable[[], _Answer], *, afresh: bool = False) -> _Answer:
        """Return the remembered answer, or call `look` if there is none. The caller must allow for `own_writes`."""
        self._catch_up()
        if afresh or question not in self._answers:
            self._answers[question] = look()
        answer: _Answer = self._answers[question]
        return answer

    def ignored(self) -> Ignored:
        return self.answer(_IGNORED, self._list_ignored)

    def before_commit(self, paths: Collection[str]) -> None:
        """Stop counting these files as changed. They must be read after this, and `after_commit` must follow."""
        if not self._events:
            return
        self._read_events(self._events)
        for path in paths:
            folder, name = posixpath.split(path)
            if name in _RULE_FILES or self._changed.get(path):
                continue
            try:
                self._watch_new_folders_above(self._events, path)
            except CannotWatch:
                self.close()
                return
            self._changed.pop(path, None)
            self._changed.pop(posixpath.join(folder, disk.DRAFT), None)

    def after_commit(self, paths: Collection[str], *, all_are_committed: bool) -> None:
        if all_are_committed:
            self.own_writes += paths
            self._git_stamps |= _stamps_of(self._changed_by_commits)
        else:
            self._forget()

    def _watch_new_folders_above(self, events: FolderEvents, path: str) -> None:
        for folder in disk.folders_above(path):
            if folder in self._changed and folder not in events.watched:
                del self._changed[folder]
                self._changed |= events.watch(folder)

    def _read_events(self, events: FolderEvents) -> None:
        for path, is_folder in events.read().items():
            self._changed[path] = is_folder or self._changed.get(path, False)
        stamps = _stamps_of([*self._git_files, *self._changed_by_commits])
        if stamps != self._git_stamps:
            self._git_stamps = stamps
            self._changed[""] = True

    def _catch_up(self) -> None:
        """Forget all answers if anything has changed."""
        if not self._events:
            self._forget()
            return
        self._read_events(self._events)
        if not self._changed:
            return
        self._forget()
        if any(is_folder or posixpath.basename(path) in _RULE_FILES for path, is_folder in self._changed.items()):
            try:
                self._watch_again(self._events)
            except CannotWatch:
                self.close()
        else:
            self._changed = {}

    def _watch_again(self, events: FolderEvents) -> None:
        before = self._list_ignored()
        events.watch_tree(skip=set(before.paths), only_top_of=set(before.repositories))
        # The rules may have changed before their folder was watched. Then the next call starts again.
        after = self._list_ignored()
        self._answers[_IGNORED] = after
        self._changed = {}
        if not {*before.paths, *before.repositories} <= {*after.paths, *after.repositories}:
            self._changed[""] = True

    def _forget(self) -> None:
        self._answers = {}
        self.own_writes = []

    def _list_ignored(self) -> Ignored:
        ignored = Ignored([], [])
        for item in split_paths(self._repository.git("status", *_LIST_IGNORED)):
            path = item[3:].rstrip("/")
            if item.startswith("!"):
                ignored.paths.append(path)
            elif item.startswith("?") and item.endswith("/"):
                ignored.repositories.append(path)
        return ignored


def _stamps_of(files: list[Path]) -> dict[Path, disk.Stamp | None]:
    return {file: disk.stamp(str(file)) for file in files}
