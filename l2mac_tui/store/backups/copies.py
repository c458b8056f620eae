"""Copies of the data that history does not hold, taken before a command so that a rollback can bring it back.

A data path is a file or a whole folder that is out of history, such as one that an ignore rule names.
"""

import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from l2mac_tui.journal.records import Version
from l2mac_tui.store.backups.copy_folder import CopyFolder
from l2mac_tui.store.backups.copy_index import CopyIndex, IndexedFile
from l2mac_tui.store.backups.data_changes import ChangeFinder, Changes, Process
from l2mac_tui.store.backups.inventory import Choice, Inventory, Listing, listing_of
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.cache_file import CacheFile
from l2mac_tui.store.worktree.name_rules import may_be_output


@dataclass
class Taken:
    """What is left without a copy as a process begins."""

    uncopied: list[str]  # data paths that are too large, or that could not be read or copied
    git_folders: list[str]  # of nested repositories, left for the sandbox to guard
    is_disk_full: bool = False


class Copies:
    """Call `take` and `settle` before a process, and `changes` after it. Paths are relative to the store."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._folder = CopyFolder(folder / "copies")
        self._index = CopyIndex(root, self._folder)
        self._made_file = CacheFile(folder / "made.json", list[str])
        self._made = set(self._made_file.load() or ())  # data paths that a process made
        self._replaced: set[str] = set()  # files of which a version has been kept since the run was opened
        self._inventory = Inventory(root)
        self._process: Process | None = None
        self.folders: dict[str, disk.Folder] = {}  # in the copied data paths, at the last look

    def take(self, data_paths: Collection[str], skipped: Collection[str] = (), *, guards_git: bool = False) -> Taken:
        """Copy what has changed since the last process. `skipped` are files and folders that must get no copy.

        With `guards_git`, a sandbox makes the history of the user's nested repositories read-only.
        """
        process = Process(disk.time_for_stamps(), set(data_paths), skipped, guards_git)
        self._remember_made(self._made & process.data_paths)
        choice = self._choose(process.data_paths, process)
        taken = Taken(uncopied=choice.too_large, git_folders=[])
        for listing in choice.to_copy.values():
            taken.git_folders += listing.git_folders
        self._copy_all(choice.to_copy, taken)
        process.folders = set(self.folders)
        process.uncopied = set(taken.uncopied)
        self._process = process
        return taken

    def _copy_all(self, listings: dict[str, Listing], taken: Taken) -> None:
        """Make the index hold just these files, each with a copy. Add what fails to `taken`."""
        index = self._index
        index.forget_missing_copies()
        indexed: dict[str, IndexedFile] = {}
        just_copied: list[str] = []
        for data_path, listing in listings.items():
            try:
                files = {path: index.copy_if_changed(path, stamp) for path, stamp in listing.files.items()}
            except OSError as error:
                taken.uncopied.append(data_path)
                if error.errno in disk.NO_ROOM:
                    taken.is_disk_full = True
                continue
            just_copied += [path for path, file in files.items() if file is not index.files.get(path)]
            indexed |= files
        index.files = indexed
        taken.uncopied += index.recopy_changed(just_copied)

    def too_large(self, data_paths: set[str]) -> list[str]:
        """Return the data paths that `take` would not copy, where there is no sandbox."""
        choice = self._choose(data_paths, Process(began=0, data_paths=data_paths))
        return sorted(choice.too_large)

    def settle(self, exposed: Iterable[str], read_only: Collection[str]) -> None:
        """Finish what `take` began. The process can change `exposed`, which have no copy, but not `read_only`."""
        process = self._process
        assert process
        # Each of these folders is guarded as a whole, so no data path inside it needs a copy.
        guarded_folders = set(read_only) - process.data_paths
        if guarded_folders:
            copied = process.data_paths - process.uncopied
            inside = {path for path in copied if not guarded_folders.isdisjoint(disk.folders_above(path))}
            self._inventory.mark_too_large(inside)
            process.uncopied |= inside
        for path in exposed:
            stamp = self.stamp_of(path)
            if stamp:
                self._index.files[path] = IndexedFile.without_copy(stamp)
        self.save()

    def changes(self, data_paths: Collection[str], *, is_running: bool = False) -> Changes:
        """Return what the process has done. The index is saved only later, so a crash repeats this.

        While it `is_running`, each version that has settled is copied, since it may be one that the user saved.
        """
        if is_running:  # what the last look found has been recorded by now
            self.save()
        process = self._process
        listings: dict[str, Listing] = {}
        made: set[str] = set()
        if process:
            new_data_paths = process.new_data_paths(data_paths)
            self._remember_made(self._made | new_data_paths)
            listings = self._choose(set(data_paths), process).to_copy
            made = {*new_data_paths, *process.new_folders(self.folders)}
            process.data_paths.update(data_paths)
            process.folders.update(self.folders)

        finder = ChangeFinder(self._index, process, self._replaced, is_running=is_running)
        changes = finder.find(listings.values())
        made.update(changes.made)
        changes.made = [path for path in sorted(made) if made.isdisjoint(disk.folders_above(path))]
        if not is_running:
            self._process = None
        return changes

    def _choose(self, data_paths: set[str], process: Process) -> Choice:
        choice = self._inventory.choose(data_paths, partial(self._listing_for, process), self._must_be_writable)
        folders: dict[str, disk.Folder] = {}
        for listing in choice.to_copy.values():
            folders.update(listing.folders)
        self.folders = folders
        return choice

    def _listing_for(self, process: Process, data_path: str) -> Listing:
        # A build may clone a repository, and must be able to remove it.
        is_build = may_be_output(data_path) and not disk.is_repository(self._root, data_path)
        is_guarded = process.guards_git and data_path not in self._made and not is_build
        return listing_of(self._root, data_path, process.skipped, without_git=is_guarded)

    def _must_be_writable(self, data_path: str) -> bool:
        if data_path in self._made:
            return True
        if disk.is_repository(self._root, data_path):  # a submodule is built in its own folder
            return True
        written = (path for path, file in self._index.files.items() if file.by_process)
        return any(f"{path}/".startswith(f"{data_path}/") for path in written)

    def _remember_made(self, made: set[str]) -> None:
        if made != self._made:
            self._made_file.save(sorted(made))
            self._made = made

    def save(self) -> None:
        """Store the index, and drop the copies that are no longer needed."""
        self._index.save()

    def was_made(self, data_path: str) -> bool:
        """Tell whether a process made this data path."""
        return data_path in self._made

    def was_written_by_process(self, path: str) -> bool:
        file = self._index.files.get(path)
        if not file or not file.by_process:
            return False
        return file.stamp == self.stamp_of(path)

    def is_lasting(self, version: Version) -> bool:
        """Tell whether the version is kept for good: it is the user's, or was data when a process removed it."""
        return self._folder.is_kept_as(version, "lasting")

    def has_copy(self, version: Version) -> bool:
        return self._folder.find(version) is not None

    def stamp_of(self, path: str) -> disk.Stamp | None:
        return self._index.stamp_of(path)

    def copy_now(self, path: str) -> Version | None:
        """Return the version on disk. Its copy lasts until the next process, unless `replace` retains it."""
        earlier = self._index.files.get(path)
        if earlier and earlier.version.digest and not self.has_copy(earlier.version):
            del self._index.files[path]
        file = self._index.from_disk(path)
        if not file or stat.S_ISDIR(file.stamp.mode):
            return None
        return file.version

    def can_replace(self, path: str, now: Version | None, then: Version | None, leaving: Collection[str] = ()) -> bool:
        """Tell whether `replace` would work and lose nothing. `leaving` are files that will be gone by then."""
        if disk.is_blocked(self._root, path, leaving):
            return False
        return all(version is None or self.has_copy(version) for version in (now, then))

    def retain(self, version: Version | None) -> None:
        """Keep the version's copy until the user deletes it."""
        if version:
            self._folder.keep(version, "lasting")

    def replace(self, path: str, now: Version | None, then: Version | None) -> None:
        """Keep the version that is there `now`, and put `then` at the path. None stands for no file."""
        self.retain(now)
        if then is None:
            disk.remove(self._root, [path])
        else:
            self._folder.restore(then, self._root / path)
