"""The store's files as an evaluator reads them. Use it only on the store's thread."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.records import Entry, Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded


def within(path: str, folder: str) -> bool:
    """Paths and folders are relative to the store, which is itself ""."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def inside(path: str, folder: str) -> str:
    """A path that is within the folder, from there."""
    return path.removeprefix(f"{folder}/")


def upward(folder: str) -> Iterator[str]:
    """The folder, then each one above it."""
    yield folder
    while folder:
        yield (folder := folder.rpartition("/")[0])


def nearest(folder: str, among: Collection[str]) -> str | None:
    return next((above for above in upward(folder) if above in among), None)


class Tree:
    def __init__(
        self,
        store: FileStore,
        files: Files,
        base: str = "",
        touched: Collection[str] = (),
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """`base` is the commit that the run's work began from, and `touched` what its agents have changed.

        `texts` are of files that are not on disk as this tree has them.
        """
        # Environments are found and made for the user's folder. A lane's files are elsewhere, and shown in its place.
        self.root = store.home.root
        self.top = store.home.repository.top
        self.real_root = store.root
        self.files, self.touched, self.cache = files, frozenset(touched), cache_of(self.root) / store.checkout_name
        self._store = store
        self._base = base
        self._texts = dict(texts or {})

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
        return Tree(self._store, entries, self._base, self.touched, texts)

    def text(self, path: str) -> str:
        """Empty for a link: this runs outside the sandbox, and must not follow one out of the store."""
        if path not in self._texts:
            self._texts[path] = decoded(disk.bytes_at(self.real_root, path)) if path in self.files else ""
        return self._texts[path]

    @cached_property
    def _base_files(self) -> Files:
        return self._store.objects.files(self._base) if self._base else self.files

    def existed(self, path: str) -> bool:
        return path in self._base_files

    def original(self, path: str) -> str:
        """As it was before the run's work."""
        entry = self._base_files.get(path)
        if entry == self.files.get(path):
            return self.text(path)
        return decoded(self._store.objects.read(entry.blob)) if entry else ""

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """For each file name, the folders that have it."""
        folders = defaultdict(list)
        for path in self.files:
            folder, _, name = path.rpartition("/")
            folders[name].append(folder)
        return dict(folders)

    def folders_with(self, *names: str) -> list[str]:
        return sorted({folder for name in names for folder in self.by_name.get(name, ())})

    def has(self, folder: str, *names: str) -> bool:
        return any(posixpath.join(folder, name) in self.files for name in names)

    def places_above(self, folder: str) -> list[Path]:
        """On disk: the folder, then each one above it up to the top of the repository."""
        start = self.root / folder
        return [place for place in (start, *start.parents) if place.is_relative_to(self.top)]

    def words_in(self, folder: str, words: Collection[str]) -> set[str]:
        return queries.words_found(self._store, words, folder)
