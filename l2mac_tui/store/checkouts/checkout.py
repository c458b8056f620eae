"""A disposable copy of the store as a commit has it.

Git fills it through a repository of its own, which borrows the user's objects. So their work tree, index, refs and
list of work trees play no part.
"""

import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from l2mac_tui.errors import StoreError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.records import Entry, blob_hash
from l2mac_tui.store.worktree import disk

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def clear(folder: Path) -> None:
    """Removes the checkouts in a folder, also where a command has taken away the right to."""
    with suppress(OSError):
        if left := list(folder.iterdir()):
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as discarded:
                for place in left:
                    place.rename(Path(discarded, place.name))


class Checkout:
    """Use it only on the store's thread."""

    # Cargo rebuilds what has changed, and would take minutes to rebuild the rest.
    kept: tuple[str, ...] = ("**/target/debug/",)

    def __init__(self, store: FileStore, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self.top = folder / "files"
        self.git_dir = folder / ".git"
        self.root = self.top / store.repository.prefix
        self._repository: Repository | None = None
        # With no sandbox: its own copies of dependencies, by path from the top, each with the state of its source.
        self.dependencies: dict[str, object] = {}

    def _create(self) -> Repository:
        theirs = self._store.repository
        clear(self._folder)
        self.dependencies = {}
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self.root.mkdir(parents=True)
        repository = Repository.borrowed(self.root, self._folder)
        disk.save(repository.git_dir / "objects/info/alternates", bytes(theirs.common_dir / "objects"))
        if (theirs.common_dir / "shallow").exists():
            shutil.copyfile(theirs.common_dir / "shallow", repository.git_dir / "shallow")
        line_ends = {name: value for name, value in theirs.config.items() if name in ("core.autocrlf", "core.eol")}
        repository.overrides |= {**line_ends, "checkout.workers": "0", "core.sparseCheckout": "false"}
        return repository

    def move_to(self, commit: str) -> None:
        """Whatever was done in it is undone."""
        if self._repository and self.root.is_dir():
            with suppress(StoreError, OSError):
                return self._fill(self._repository, commit)
        self._repository = self._create()
        return self._fill(self._repository, commit)

    def _fill(self, repository: Repository, commit: str) -> None:
        theirs = self._store.repository
        tree = commit and theirs.line("rev-parse", "--verify", "--quiet", f"{commit}:{theirs.prefix}", ok=(0, 1))
        self._clean(repository)
        repository.git("read-tree", "--reset", "-u", tree or _EMPTY_TREE)
        if commit and not theirs.prefix:
            self.point_at(commit)

    def point_at(self, commit: str) -> None:
        disk.save(self.git_dir / "HEAD", f"{commit}\n".encode())

    def _clean(self, repository: Repository) -> None:
        if (self.git_dir / "index").exists():
            own = (os.path.relpath(self.top / path, repository.top) for path in self.dependencies)
            kept = (*self.kept, *(f"/{glob.escape(path)}" for path in own))
            repository.git("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in kept))

    def show_git(self, *, shown: bool, at: Path | None = None) -> None:
        """With it, a command's git finds the checkout's own repository. The sandbox mounts the user's in its place."""
        link = (at or self.root) / ".git"
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link)
        if shown:
            disk.save(link, b"gitdir: %s\n" % bytes(self.git_dir))
        else:
            link.unlink(missing_ok=True)

    def copy_from_store(self, paths: Collection[str]) -> None:
        """Make these files as they are on disk in the store."""
        found = {path: disk.load(self._store.root, path) for path in paths}
        disk.remove(self.root, [path for path in paths if not found[path]])
        for path, file in found.items():
            if file and not disk.is_blocked(self.root, path, ()):
                disk.put(self.root, path, Entry(file[0], ""), file[1])

    def lay_over(self, files: Mapping[str, Entry | bytes | None]) -> None:
        """None removes a file."""
        disk.remove(self.root, [path for path, new in files.items() if new is None])
        for path, new in files.items():
            if new is None or disk.is_blocked(self.root, path, set()):
                continue
            if isinstance(new, bytes):
                disk.put(self.root, path, Entry(disk.FILE, blob_hash(new)), new)
            else:
                disk.put(
                    self.root, path, new, self._store.conversions.to_disk(path, self._store.objects.read(new.blob))
                )
