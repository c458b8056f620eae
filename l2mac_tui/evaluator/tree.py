"""The store's files as an evaluator reads them. Use it only on the store's thread.

Paths and folders are relative to the store, which is itself the folder "".
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from l2mac_tui.environment.active_recipe import NO_ACTIVE_RECIPE
from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.evaluator.path_index import PathIndex
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.records import Entry, Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded


def within(path: str, folder: str) -> bool:
    """Tell whether the path is the folder, or lies under it."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def inside(path: str, folder: str) -> str:
    """Return the path relative to a folder that it lies under."""
    return path.removeprefix(f"{folder}/")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def upward(folder: str) -> Iterator[str]:
    """Yield the folder, then each one above it."""
    yield folder
    while folder:
        folder = folder_of(folder)
        yield folder


def nearest(folder: str, among: Collection[str]) -> str | None:
    """Return the innermost of the folders in `among` that is this folder or lies above it."""
    for above in upward(folder):
        if above in among:
            return above
    return None


@dataclass
class _SharedWork:
    """What the trees of one store share. A tree is made for each plan, and these take long in a large store."""

    latest_index: PathIndex | None = None
    base: str = ""
    base_files: Files = field(default_factory=dict)
    recipe_installs: dict[Path, object] = field(default_factory=dict)


_shared_work: WeakKeyDictionary[FileStore, _SharedWork] = WeakKeyDictionary()


class Tree:
    def __init__(self, store: FileStore, files: Files, base: str = "", touched: Collection[str] = ()) -> None:
        """`base` is the commit that the run's work began from, and `touched` is what its agents have changed."""
        # Environments are found and made for the user's folder, `root`.
        # A lane's files are elsewhere, in `root_on_disk`, and the sandbox mounts them over that folder.
        self.root = store.home.root
        self.root_on_disk = store.root
        self.top = store.home.repository.top
        self.cache = cache_of(self.root) / store.checkout_name
        self.files = files
        self.touched = frozenset(touched)
        self.recipe = NO_ACTIVE_RECIPE
        self._store = store
        self._base = base
        self._texts: dict[str, str] = {}
        self._shared = _shared_work.setdefault(store, _SharedWork())

    def with_files(self, files: Mapping[str, Entry | bytes | None]) -> "Tree":
        """Return this tree as it would be with some files replaced. None removes a file."""
        entries = dict(self.files)
        texts = {}
        for path, new in files.items():
            if new is None:
                entries.pop(path, None)
                continue
            data = new if isinstance(new, bytes) else self._store.objects.read(new.blob)
            entries[path] = Entry(disk.FILE, blob_hash(data))
            texts[path] = decoded(data)

        tree = Tree(self._store, entries, self._base, self.touched)
        tree.recipe = self.recipe
        tree._texts = texts  # these files are not on disk as the new tree has them
        tree.paths = PathIndex(entries, self.paths)  # not shared, since the store's next commit does not follow from it
        return tree

    @cached_property
    def paths(self) -> PathIndex:
        index = PathIndex(self.files, self._shared.latest_index)
        self._shared.latest_index = index
        return index

    @property
    def recipe_installs(self) -> dict[Path, object]:
        """Return what the recipe's install was last made from, for each folder that this session has run it in."""
        return self._shared.recipe_installs

    def text(self, path: str) -> str:
        """Return a file's text, or "" if there is no such file.

        A link reads as "" too: this runs outside the sandbox, and must not follow one out of the store.
        """
        if path not in self.files:
            return ""
        if path not in self._texts:
            self._texts[path] = decoded(disk.bytes_at(self.root_on_disk, path))
        return self._texts[path]

    @cached_property
    def _base_files(self) -> Files:
        if not self._base:
            return self.files
        if self._shared.base != self._base:
            self._shared.base_files = self._store.objects.files(self._base)
            self._shared.base = self._base
        return self._shared.base_files

    def existed(self, path: str) -> bool:
        """Tell whether the file was there before the run's work."""
        return path in self._base_files

    def original(self, path: str) -> str:
        """Return a file's text as it was before the run's work."""
        entry = self._base_files.get(path)
        if entry is None:
            return ""
        if entry == self.files.get(path):
            return self.text(path)
        return decoded(self._store.objects.read(entry.blob))

    def folders_with(self, *names: str) -> list[str]:
        """Return the folders that have a file with one of these names."""
        by_name = self.paths.grouped(name_of)
        folders: set[str] = set()
        for name in names:
            folders.update(map(folder_of, by_name.get(name, ())))
        return sorted(folders)

    def has(self, folder: str, *names: str) -> bool:
        """Tell whether the folder has a file with one of these names."""
        return any(posixpath.join(folder, name) in self.files for name in names)

    def has_file_or_folder(self, path: str) -> bool:
        return path in self.files or any(within(folder, path) for folder in self.paths.grouped(folder_of))

    def disk_folders_upward(self, folder: str) -> list[Path]:
        """Return the folder's path on disk, then that of each folder above it up to the top of the repository."""
        start = self.root / folder
        return [path for path in (start, *start.parents) if path.is_relative_to(self.top)]

    def words_in(self, folder: str, words: Collection[str]) -> set[str]:
        """Return those of the words that the folder's code holds."""
        return queries.words_found(self._store, words, folder)
