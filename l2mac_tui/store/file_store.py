"""The work tree and its branch: what changed, and commits of it. All paths are relative to the store."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import CallError, StoreError
from l2mac_tui.store import disk
from l2mac_tui.store.ignores import Ignores
from l2mac_tui.store.objects import Edits, Files, Objects, blob_hash
from l2mac_tui.store.paths import confine, is_git_internal
from l2mac_tui.store.records import Commit, Entry, Label, Survey
from l2mac_tui.store.repository import Repository, join_paths, split_paths
from l2mac_tui.text import unix_lines

_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class FileStore:
    """Not thread-safe: one thread makes every call. `files` is replaced, never changed, so any thread may read it."""

    def __init__(self, repository: Repository, folder: Path, branch: str, head: str | None) -> None:
        self.repository, self.root, self.branch = repository, repository.root, branch
        self.objects = Objects(repository)
        self.ignores = Ignores(repository, folder)
        self.head = head or ""
        self.files: Files = self.objects.files(head) if head else {}
        self._tracks_modes = repository.config.get("core.filemode", "true") != "false"

    def status(self) -> tuple[dict[str, str], list[str]]:
        """Git's branch headers, and the paths that may differ from the last commit."""
        prefix, headers, paths = self.repository.prefix, {}, set()
        options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "-uall", "--no-renames")
        output = self.repository.git("status", *options, "--ignore-submodules=all", "--", self.repository.pathspec())
        for item in split_paths(output):
            if item[0] == "#":
                _, key, value = item.split(" ", 2)
                headers[key] = value
                continue
            path = item.split(" ", _FIELDS_BEFORE_PATH[item[0]])[-1]
            known = item[0] != "?" or path.removeprefix(prefix) in self.files
            # A trailing slash is a nested repository.
            if not path.endswith("/") and not is_git_internal(path) and (known or not self.ignores.is_protected(path)):
                paths.add(path.removeprefix(prefix))
        return headers, sorted(paths)

    def survey(self, since: str) -> Survey:
        headers, paths = self.status()
        if operation := self.repository.operation_in_progress():
            raise StoreError(f"A git {operation} is in progress. Finish or abort it, then resume.")
        if headers["branch.head"] != self.branch:
            raise StoreError(f"The work tree has left the run's branch. Go back with: git switch {self.branch}")
        tip = headers["branch.oid"]
        commits = self._commits_between(since, tip) if tip != since else ()
        if tip != self.head:
            self.head, self.files = tip, self.objects.files(tip)
        return Survey(commits, *self.differing(paths))

    def differing(self, paths: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of these paths, the ones that differ from the last commit, and the ones too large to commit."""
        if len(self.files) + len(paths) > limits.STORE_FILES:
            raise StoreError(f"The store has over {limits.STORE_FILES:,} files. Ignore some, or use a subfolder.")
        unsaved, oversized = [], []
        for path in paths:
            try:
                found = self._load(path)
            except disk.Oversized:
                oversized.append(path)
            else:
                if (Entry(found[0], blob_hash(found[1])) if found else None) != self.files.get(path):
                    unsaved.append(path)
        return tuple(unsaved), tuple(oversized)

    def _load(self, path: str) -> tuple[str, bytes] | None:
        found = disk.load(self.root, path)
        if found and not self._tracks_modes and found[0] != disk.LINK:
            return self.files[path].mode if path in self.files else disk.FILE, found[1]
        return found

    def _commits_between(self, since: str, tip: str) -> tuple[Commit, ...]:
        if tip == "(initial)" or self.repository.line("merge-base", since, tip, ok=(0, 1)) != since:
            raise StoreError(
                f"The branch {self.branch} was rewritten and no longer holds the run's last commit. Put it back "
                f"with: git reset --soft {since[:12]} (your files stay as they are), or start again with run --new."
            )
        commits, parent = [], since
        query = ("rev-list", "--reverse", "--first-parent", "--ancestry-path", f"{since}..{tip}")
        for name in self.repository.line(*query).split() or [tip]:
            changes = tuple(
                self.objects.change(path, *pair) for path, pair in self.objects.between(parent, name).items()
            )
            commits.append(Commit(name, self.objects.label_of(name), changes))
            parent = name
        return tuple(commits)

    def commit(self, paths: Iterable[str], label: Label) -> Commit | None:
        """Commits the paths as they are on disk. None if no byte changed."""
        edits: dict[str, Entry | None] = {}
        for path in paths:
            try:
                found = self._load(path)
            except disk.Oversized:
                continue
            entry = Entry(found[0], self.objects.write("blob", found[1])) if found else None
            if entry != self.files.get(path):
                edits[path] = entry
        if not edits:
            return None
        self.update_index(edits)
        return self.advance(edits, label)

    def advance(self, edits: Edits, label: Label) -> Commit:
        """Moves the branch to a new commit, unless someone else has moved it."""
        name = self.objects.commit(self.head, edits, label.message)
        changes = tuple(self.objects.change(path, self.files.get(path), entry) for path, entry in edits.items())
        self.repository.git("update-ref", "-m", label.subject, f"refs/heads/{self.branch}", name, self.head)
        files = dict(self.files)
        for path, entry in edits.items():
            if entry:
                files[path] = entry
            else:
                del files[path]
        self.head, self.files = name, files
        return Commit(name, label, changes)

    def update_index(self, edits: Edits) -> None:
        """Keeps the user's `git status` clean."""
        for options, present in ((["--force-remove"], False), (["--add", "--remove", "--replace"], True)):
            if paths := [self.repository.prefix + path for path, entry in edits.items() if bool(entry) == present]:
                self.repository.git("update-index", *options, "-z", "--stdin", data=join_paths(paths))

    def locate(self, name: str, *, writing: bool = False, follow: bool = True) -> str:
        """The path that an agent may use for `name`."""
        path = confine(self.repository, name, writing=writing, follow=follow)
        from_top = os.path.normpath(self.repository.prefix + path)
        if path not in self.files and from_top != "." and self.ignores.ignored_among([from_top]):
            raise CallError(f"{name} is ignored by git (a secret, a cache or a build product), so it is off limits.")
        return path

    def read(self, path: str) -> bytes | None:
        """The bytes of a located path, or None where there is no file."""
        place = Path(os.path.normpath(self.root / path))
        try:
            if place.is_dir() and not place.is_symlink():
                raise CallError(f"{path} is a folder. Name a file; list_files shows them.")
            found = disk.load(place.parent, place.name)
        except disk.Oversized as error:
            size = place.stat().st_size
            raise CallError(f"{path} has {size:,} bytes, too many for the file tools. Use a command.") from error
        except OSError as error:
            raise CallError(f"Cannot read {path}: {error.strerror}.") from error
        if not found and os.path.lexists(place):
            raise CallError(f"{path} is not a regular file.")
        return found[1] if found else None

    def text(self, path: str) -> str:
        """A committed file, for quoting; empty if there is none."""
        data = self.objects.read(self.files[path].blob) if path in self.files else b""
        return unix_lines(data.decode(json.detect_encoding(data), "replace")).strip()

    def write(self, path: str, data: bytes | None) -> None:
        """Changes a located path on disk; None deletes it."""
        if Path(path).name == ".gitignore":
            self.ignores.protect()
        if data is None:
            disk.remove(self.root, path)
        else:
            disk.save(self.root / path, data)
