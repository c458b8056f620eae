"""The work tree and its branch: what changed, and commits of it. All paths are relative to the store."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import StoreError
from l2mac_tui.journal.records import Commit, Label
from l2mac_tui.store.deny_files import load_deny_rules
from l2mac_tui.store.deny_rules import DenyRules
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.conversions import Conversions
from l2mac_tui.store.git.git_settings import GitSettings
from l2mac_tui.store.git.index import Index
from l2mac_tui.store.git.objects import NESTED_REPOSITORY, Edits, Objects
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.git.status import GitOutput, read_status, run_status
from l2mac_tui.store.git.users_git import Overtaken, Traces, UserAtWork, command_at_work
from l2mac_tui.store.reading.outlines import Outlines
from l2mac_tui.store.records import Entry, Files, Scan, Status, commit_message, paths_changed_by
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.file_blobs import FileBlobs
from l2mac_tui.store.worktree.ignores import Ignores
from l2mac_tui.store.worktree.letter_case import LetterCase
from l2mac_tui.store.worktree.paths import respelled
from l2mac_tui.store.worktree.scan_cache import ScanCache
from l2mac_tui.store.worktree.secret_files import Found, SecretFiles
from l2mac_tui.text import brief_list, decoded, unescape_bytes


def _edited(files: Files, edits: Edits) -> Files:
    files = dict(files)
    for path, entry in edits.items():
        if entry:
            files[path] = entry
        else:
            del files[path]
    return files


class FileStore:
    """Not thread-safe: one thread makes every call. `files` is replaced, never changed, so any thread may read it."""

    def __init__(self, repository: Repository, folder: Path, branch: str, head: str | None) -> None:
        self.repository = repository
        self.root = repository.root
        self.folder = folder
        self.branch = branch
        self.home = self  # for a lane, the user's store
        self.checkout_name = ""  # for a lane, the checkout that it is in
        self.objects = Objects(repository)
        self.outlines = Outlines()
        self.scans = ScanCache(repository)
        self.ignores = Ignores(repository, folder, self.scans)
        self.conversions = Conversions(repository, folder)
        self.letter_case = LetterCase(self.root)
        self.secret_files = SecretFiles(repository)
        self.git_settings = GitSettings(repository)
        self._data_folders: list[str] = []
        self.head = head or ""
        self.files: Files = {}
        if head:
            self.files = self.objects.files(head)
            if not self.conversions.are_known:
                self.conversions.learn(self.files)
        self._traces = Traces(repository.git_dir)
        self._blobs = FileBlobs(self.objects, self.conversions, self.letter_case)
        self._index = Index(repository)

    def start_caching(self) -> None:
        """Remember scans of the work tree for as long as it does not change. `close` must follow."""
        if not self.letter_case.is_ignored:  # or one file could change under two names
            self.scans.start()

    def close(self) -> None:
        self.scans.close()
        self.repository.close()

    def _git_status(self, *, quick: bool) -> GitOutput:
        def look() -> tuple[GitOutput, int]:
            return run_status(self.repository), len(self.scans.own_writes)

        if quick:
            output, writes_then = self.scans.answer("status", look)
            if written := self.scans.own_writes[writes_then:]:
                return output.after_commit(self.head, written)
            if output.tip == self.head:  # a landing that changes no file moves the branch all the same
                return output
        output, _ = self.scans.answer("status", look, afresh=True)
        return output

    def status(self, *, quick: bool = False) -> Status:
        """Return how the work tree differs from the last commit.

        A `quick` one may come from the cache, which misses a write through a hard link or a memory map. So nothing
        that could destroy a file may rely on it.
        """
        status = read_status(self._git_status(quick=quick), self.repository.prefix, self.files, self.ignores)
        if self.letter_case.is_ignored:
            status = replace(status, paths=self.letter_case.with_renames(status.paths, self.files))
        self._data_folders = status.data_folders
        left_alone = self.conversions.left_alone(status.paths)
        staged = {}
        for path, entry in status.staged.items():
            if path not in left_alone and not self.holds(path, entry):
                staged[path] = entry
        paths = [path for path in status.paths if path not in left_alone]
        return replace(status, paths=paths, left_alone=sorted(left_alone), staged=staged)

    def check_not_overtaken(self) -> None:
        """Raise Overtaken if the user has run a git command since the last scan. Call this before a change."""
        if self._traces.are_new:
            raise Overtaken("Another git command keeps changing the repository. Resume when it has ended.")

    def scan(self, since: str, base: str, *, quick: bool = False) -> Scan:
        """Return the commits and edits that have come after the commit `since`, and move `head` to the branch's tip."""
        traces = self._traces.now()
        if self._traces.are_new:
            verb = command_at_work(self.repository.top)
            if verb:
                raise UserAtWork(verb)
        if self._traces.are_new:  # the user may have added a submodule
            vars(self).pop("submodules", None)
        vars(self).pop("deny_rules", None)
        self.ignores.after_change()
        status = self.status(quick=quick and not self._traces.are_new)
        self._check_can_commit(status)
        found_commits = upstream.follow(self.objects, since, base, status.tip)
        if status.tip != self.head:
            self.files = self.objects.files(status.tip)
            self.head = status.tip
            self.conversions.learn(self.files, paths_changed_by(found_commits))
            status = self.status()  # what counts as new has changed with the files
            if status.tip != self.head:
                raise Overtaken("The run's branch keeps moving. Resume when it has stopped.")
        unsaved, left_out = self.differing(status.paths)
        self._traces.accept(traces)
        return Scan(status, found_commits, unsaved, left_out | status.passed_over)

    def _check_can_commit(self, status: Status) -> None:
        operation = self.repository.operation_in_progress()
        if operation:
            raise StoreError(f"A git {operation} is in progress. Finish or abort it, then resume.")
        self.check_branch(status)
        if status.conflicts:  # as `git stash pop` leaves them
            raise StoreError(f"Resolve the conflict in {brief_list(status.conflicts)} and `git add` it, then resume.")

    def check_branch(self, status: Status) -> None:
        """Raise StoreError unless the work tree is on the run's branch."""
        if status.branch == self.branch and status.tip != "(initial)":
            return
        if self.repository.commit_named(f"refs/heads/{self.branch}"):
            command = f"git switch {self.branch}"
        else:
            command = f"git switch -c {self.branch} {self.head[:12]}"
        raise StoreError(f"The work tree has left the run's branch. Go back with: {command}")

    def differing(self, paths: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
        """Return the paths among these that differ from the last commit, and why others cannot be committed."""
        if len(self.files) + len(paths) > limits.STORE_FILES:
            raise StoreError(f"The store has over {limits.STORE_FILES:,} files. Ignore some, or use a subfolder.")
        unsaved = []
        left_out = {}
        in_lfs = self.conversions.lfs.among(paths)
        for path in paths:
            committed = self.files.get(path)
            try:
                if self._blobs.entry_of(path, committed, in_lfs=path in in_lfs) != committed:
                    unsaved.append(path)
            except disk.CannotCommit as error:
                left_out[path] = str(error)
        return tuple(unsaved), left_out

    def files_on_disk(self) -> Files:
        """Return what a commit of everything would hold now."""
        unsaved, _left_out = self.differing(self.status().paths)
        edits = {path: self._blobs.entry_of(path, self.files.get(path)) for path in unsaved}
        return _edited(self.files, edits)

    def new_secret_in(self, path: str, data: bytes) -> str | None:
        """Return the name of a secret that these bytes hold, and that the file's last commit does not."""
        return self._blobs.new_secret_in(data, self.files.get(path))

    def write_blob(self, path: str, *, in_lfs: bool | None = None) -> Entry | None:
        """Put the file, as it is on disk, among git's objects. Return its entry, or None if there is no file."""
        return self._blobs.write(path, self.files.get(path), in_lfs=in_lfs)

    def holds(self, path: str, entry: Entry | None) -> bool:
        """Tell whether the disk has this file of a commit or, for None, no file."""
        if self.letter_case.on_disk(path) != path:
            return entry is None
        if entry is None:
            return disk.holds(self.root, path, None)
        if disk.holds(self.root, path, entry.blob):
            return True
        # The bytes differ, but a conversion may still turn them into the same blob.
        try:
            converted = self._blobs.entry_of(path, self.files.get(path))
        except disk.CannotCommit:
            return False
        return converted is not None and converted.blob == entry.blob

    def commit(self, paths: Sequence[str], label: Label) -> Commit | None:
        """Commit the paths as they are on disk. Return None if no byte changed."""
        if not paths:
            return None
        from_top = [self.repository.prefix + path for path in paths]
        all_are_committed = False
        self.scans.before_commit(from_top)
        try:
            edits = self._edits_for(paths)
            if not edits:
                return None
            self.update_index(edits)
            commit = self.advance(edits, label)
            all_are_committed = all(edits.get(path) for path in paths)
            return commit
        finally:
            self.scans.after_commit(from_top, all_are_committed=all_are_committed)

    def _edits_for(self, paths: Sequence[str]) -> Edits:
        edits = {}
        in_lfs = self.conversions.lfs.among(paths)
        for path in paths:
            with suppress(disk.CannotCommit):
                entry = self.write_blob(path, in_lfs=path in in_lfs)
                if entry != self.files.get(path):
                    edits[path] = entry
        return edits

    def without_builds(self, paths: Sequence[str]) -> list[str]:
        """Drop new compiled programs and objects from what a process wrote, and treat them as ignored from now on."""
        built = {path for path in paths if path not in self.files and disk.is_compiled(self.root, path)}
        self.ignores.protect([self.repository.prefix + path for path in built])
        return [path for path in paths if path not in built]

    def advance(self, edits: Edits, label: Label) -> Commit:
        """Move the branch to a new commit of the edits, unless someone else has moved it."""
        name = self.objects.commit(self.head, edits, commit_message(label))
        differences = {path: (self.files.get(path), entry) for path, entry in edits.items()}
        changes = self.objects.changes(differences)
        self.move_on(name, edits, label.subject)
        return Commit(name, label, changes)

    def move_on(self, commit: str, edits: Edits, reason: str) -> None:
        """Move the branch to a later commit, which differs from `head` by `edits`."""
        self._move_branch(commit, reason)
        self.files = _edited(self.files, edits)
        self.head = commit
        self.objects.pack_if_due()

    def _move_branch(self, commit: str, reason: str) -> None:
        self.repository.git("update-ref", "-m", reason, f"refs/heads/{self.branch}", commit, self.head)

    def update_index(self, edits: Edits) -> None:
        """Apply the edits to git's index, in a way that is not later taken for a git command of the user's."""
        self._index.update(edits)
        self._traces.accept_index()

    def spelled(self, name: str) -> str:
        """Return what an agent means by `name`, unless a file really has that name."""
        if os.path.lexists(self.root / name) or unescape_bytes(name) in self.files:
            return name
        return respelled(name)

    @property
    def nested_repositories(self) -> list[str]:
        """Return the store's submodules, and the other folders that history could not take at the last look."""
        prefix = self.repository.prefix
        submodules = {path.removeprefix(prefix) for path in self.submodules if path.startswith(prefix)}
        return sorted(submodules.union(self._data_folders))

    def secrets(self, ignored: Collection[str]) -> Found:
        """Return the repository's secret files, by path from its top. `ignored` must just have been listed."""
        repositories = {*self.submodules, *self.ignores.repositories}
        return self.secret_files.among(ignored, repositories, self.files, self.deny_rules.unreadable)

    @cached_property
    def deny_rules(self) -> DenyRules:
        """Return the rules as the user's own folder had them at the last scan."""
        users = self.home.repository
        return load_deny_rules(users.top, users.prefix)

    def from_top(self, path: str) -> str:
        return os.path.normpath(self.repository.prefix + path)

    def may_be_read(self, path: str) -> bool:
        return not self.deny_rules.against_reading(self.from_top(path))

    def data_paths(self, ignored: Iterable[str], left_out: Iterable[str]) -> set[str]:
        """Return the store's files and folders that history does not hold. `ignored` is from the top."""
        prefix = self.repository.prefix
        if prefix:
            ignored = [path.removeprefix(prefix) for path in ignored if path.startswith(prefix)]
        return set(ignored).union(left_out, self.conversions.hidden, self.nested_repositories)

    @cached_property
    def submodules(self) -> list[str]:
        """Return the paths of the repository's submodules, from its top."""
        listing = split_paths(self.repository.git("ls-files", "--stage", "-z"))
        return [item.partition("\t")[2] for item in listing if item.startswith(NESTED_REPOSITORY)]

    def text(self, path: str) -> str:
        """Return a committed file's text, for quoting. It is empty if there is no such file."""
        if path not in self.files:
            return ""
        data = self.objects.read(self.files[path].blob)
        return decoded(data).strip()

    def write(self, path: str, data: bytes | None) -> None:
        """Write to a path that `agent_files.locate` gave. None deletes the file."""
        if Path(path).name == ".gitignore":
            self.ignores.before_change()
        if data is None:
            disk.remove(self.root, [path])
        else:
            disk.save(self.root / path, data)
        self.ignores.after_change()

    def move(self, path: str, to: str) -> None:
        """Rename a file in one step, so that a crash leaves it under one name or the other."""
        if ".gitignore" in (Path(path).name, Path(to).name):
            self.ignores.before_change()
        (self.root / to).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).rename(self.root / to)
        disk.remove_empty_folders(self.root, disk.folders_above(path))
        self.ignores.after_change()
