"""A disposable copy of the store as a commit has it.

Git fills it through a repository of its own, which reads the user's objects. So the user's work tree, index, refs
and list of work trees play no part.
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
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_LINE_END_SETTINGS = ("core.autocrlf", "core.eol")


def clear(folder: Path) -> None:
    """Remove the checkouts in a folder, even where a command has taken away the permission to."""
    with suppress(OSError):
        checkouts = list(folder.iterdir())
        if not checkouts:
            return
        # A temporary directory resets permissions as it cleans up.
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as trash:
            for checkout in checkouts:
                checkout.rename(Path(trash, checkout.name))


class Checkout:
    """Use it only on the store's thread."""

    # These survive a move. Cargo rebuilds what has changed, and would take minutes to rebuild the rest.
    kept: tuple[str, ...] = ("**/target/debug/",)

    def __init__(self, store: FileStore, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self.top = folder / "files"
        self.git_dir = folder / ".git"
        self.root = self.top / store.repository.prefix
        self._repository: Repository | None = None
        # A checkout has its own copies of dependencies that are not mounted. This maps the path of each, from the top,
        # to the state that its source had.
        self.dependencies: dict[str, object] = {}

    def move_to(self, commit: str) -> None:
        """Give the checkout the files of a commit. Whatever was done in it is undone."""
        if self._repository and self.root.is_dir():
            with suppress(StoreError, OSError):  # a damaged checkout is made afresh
                self._fill(self._repository, commit)
                return
        self._repository = self._create()
        self._fill(self._repository, commit)

    def _create(self) -> Repository:
        users = self._store.repository
        clear(self._folder)
        self.dependencies = {}
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self.root.mkdir(parents=True)
        repository = Repository.borrowed(self.root, self._folder)
        disk.save(repository.git_dir / "objects/info/alternates", bytes(users.common_dir / "objects"))
        shallow = users.common_dir / "shallow"
        if shallow.exists():
            shutil.copyfile(shallow, repository.git_dir / "shallow")
        for name, value in users.config.items():
            if name in _LINE_END_SETTINGS:
                repository.overrides[name] = value
        repository.overrides["checkout.workers"] = "0"
        repository.overrides["core.sparseCheckout"] = "false"
        return repository

    def _fill(self, repository: Repository, commit: str) -> None:
        users = self._store.repository
        tree = ""
        if commit:
            tree = users.line("rev-parse", "--verify", "--quiet", f"{commit}:{users.prefix}", ok=(0, 1))
        self._clean(repository)
        repository.git("read-tree", "--reset", "-u", tree or _EMPTY_TREE)
        if commit and not users.prefix:
            self.point_at(commit)

    def _clean(self, repository: Repository) -> None:
        if not (self.git_dir / "index").exists():
            return
        excludes = [f"--exclude={pattern}" for pattern in self.kept]
        for dependency in self.dependencies:
            path = os.path.relpath(self.top / dependency, repository.top)
            excludes.append(f"--exclude=/{glob.escape(path)}")
        repository.git("clean", "-ffdxq", *excludes)

    def differing(self) -> tuple[set[str], set[str]]:
        """Return the commit's files that have changed here, and the new files that the store would not ignore."""
        assert self._repository
        changed = split_paths(self._repository.git("ls-files", "-z", "--modified"))
        new = split_paths(self._repository.git("ls-files", "-z", "--others", "--exclude-standard"))
        prefix = self._store.repository.prefix
        ignored = self._store.ignores.ignored_among([prefix + path for path in new])
        return set(changed), {path for path in new if prefix + path not in ignored}

    def point_at(self, commit: str) -> None:
        disk.save(self.git_dir / "HEAD", f"{commit}\n".encode())

    def show_git(self, *, shown: bool, at: Path | None = None) -> None:
        """Add or remove the `.git` file that leads a command's git to the checkout's own repository.

        A sandbox mounts the user's repository there instead.
        """
        link = (at or self.root) / ".git"
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link)
        if shown:
            disk.save(link, b"gitdir: %s\n" % bytes(self.git_dir))
        else:
            link.unlink(missing_ok=True)

    def copy_from_store(self, paths: Collection[str]) -> None:
        """Make these files as they are on disk in the store."""
        files = {path: disk.load(self._store.root, path) for path in paths}
        disk.remove(self.root, [path for path in paths if not files[path]])
        for path, file in files.items():
            if file and not disk.is_blocked(self.root, path):
                mode, data = file
                disk.put(self.root, path, mode, data)

    def lay_over(self, files: Mapping[str, Entry | bytes | None]) -> None:
        """Write these files over the checkout's own. None removes a file."""
        disk.remove(self.root, [path for path, new in files.items() if new is None])
        for path, new in files.items():
            if new is None or disk.is_blocked(self.root, path):
                continue
            if isinstance(new, bytes):
                is_program = os.access(self.root / path, os.X_OK) and (self.root / path).is_file()
                disk.put(self.root, path, disk.PROGRAM if is_program else disk.FILE, new)
            else:
                blob = self._store.objects.read(new.blob)
                disk.put(self.root, path, new.mode, self._store.conversions.to_disk(path, blob))
