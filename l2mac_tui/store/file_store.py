"""The work tree and its branch: what changed, and commits of it. All paths are relative to the store."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.config.credentials import secrets_held
from l2mac_tui.errors import CallError, StoreError
from l2mac_tui.journal.records import Commit, Label
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.conversions import Conversions
from l2mac_tui.store.git.git_settings import GitSettings
from l2mac_tui.store.git.objects import NESTED_REPOSITORY, Edits, Objects
from l2mac_tui.store.git.repository import Repository, join_paths, split_paths
from l2mac_tui.store.git.status import GitOutput, read_status, run_status
from l2mac_tui.store.git.users_git import Overtaken, Traces, UserAtWork, command_at_work
from l2mac_tui.store.reading.outlines import Outlines
from l2mac_tui.store.records import Entry, Files, Scan, Status, blob_hash, commit_message
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import Ignores
from l2mac_tui.store.worktree.letter_case import LetterCase
from l2mac_tui.store.worktree.paths import confine, respelled
from l2mac_tui.store.worktree.scan_cache import ScanCache
from l2mac_tui.store.worktree.secret_files import Found, SecretFiles
from l2mac_tui.text import brief_list, decoded, unescape_bytes

_UPDATES_PER_TREE_CACHE = 25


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
        self.home, self.checkout_name = self, ""  # for a lane, the user's store and the checkout that it is in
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
        self.files: Files = self.objects.files(head) if head else {}
        if head and not self.conversions.are_known:
            self.conversions.learn(self.files)
        self._traces = Traces(repository.git_dir)
        self._tracks_modes = repository.config.get("core.filemode", "true") != "false"
        self._index_updates = 0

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

        output, writes_then = self.scans.answer("status", look, afresh=not quick)
        if written := self.scans.own_writes[writes_then:]:
            return output.after_commit(self.head, written)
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
        staged = {p: entry for p, entry in status.staged.items() if p not in left_alone and not self.holds(p, entry)}
        paths = [path for path in status.paths if path not in left_alone]
        return replace(status, paths=paths, left_alone=sorted(left_alone), staged=staged)

    def give_way(self) -> None:
        """Before a change. Raises Overtaken if the user has run a git command since the last survey."""
        if self._traces.are_new:
            raise Overtaken("Another git command keeps changing the repository. Resume when it has ended.")

    def scan(self, since: str, base: str, *, quick: bool = False) -> Scan:
        traces = self._traces.now()
        if self._traces.are_new and (verb := command_at_work(self.repository.top)):
            raise UserAtWork(verb)
        if self._traces.are_new:  # the user may have added a submodule
            vars(self).pop("_submodules", None)
        self.ignores.after_change()
        status = self.status(quick=quick and not self._traces.are_new)
        if operation := self.repository.operation_in_progress():
            raise StoreError(f"A git {operation} is in progress. Finish or abort it, then resume.")
        self.check_branch(status)
        if status.conflicts:  # as `git stash pop` leaves them
            raise StoreError(f"Resolve the conflict in {brief_list(status.conflicts)} and `git add` it, then resume.")
        found_commits = upstream.follow(self.objects, since, base, status.tip)
        if status.tip != self.head:
            self.head, self.files = status.tip, self.objects.files(status.tip)
            self.conversions.learn(self.files, [path for found in found_commits for path in found.commit.paths])
            if (status := self.status()).tip != self.head:  # what counts as new has changed with the files
                raise Overtaken("The run's branch keeps moving. Resume when it has stopped.")
        unsaved, left_out = self.differing(status.paths)
        self._traces.accept(traces)
        return Scan(status, found_commits, unsaved, left_out | status.passed_over)

    def check_branch(self, status: Status) -> None:
        if status.branch != self.branch or status.tip == "(initial)":
            exists = self.repository.commit_named(f"refs/heads/{self.branch}")
            way = f"git switch {self.branch}" if exists else f"git switch -c {self.branch} {self.head[:12]}"
            raise StoreError(f"The work tree has left the run's branch. Go back with: {way}")

    def differing(self, paths: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
        """Of these paths, the ones that differ from the last commit, and why others cannot be committed."""
        if len(self.files) + len(paths) > limits.STORE_FILES:
            raise StoreError(f"The store has over {limits.STORE_FILES:,} files. Ignore some, or use a subfolder.")
        unsaved = []
        left_out = {}
        in_lfs = self.conversions.lfs.among(paths)
        for path in paths:
            try:
                if self._entry(path, in_lfs=path in in_lfs) != self.files.get(path):
                    unsaved.append(path)
            except disk.Unfit as unfit:
                left_out[path] = str(unfit)
        return tuple(unsaved), left_out

    def files_on_disk(self) -> Files:
        """What a commit of everything would hold now."""
        return _edited(self.files, {path: self._entry(path) for path in self.differing(self.status().paths)[0]})

    def _load(self, path: str, in_lfs: bool | None) -> tuple[str, bytes] | None:
        """The mode and the blob that a commit would give the file."""
        if self.letter_case.on_disk(path) != path:
            return None
        lfs = self.conversions.lfs
        place = f"{self.root}/{path}"
        stamp = disk.stamp(place) if (lfs.among([path]) if in_lfs is None else in_lfs) else None
        if (
            stamp
            and stat.S_ISREG(stamp.mode)
            and os.access(place, os.R_OK)
            and not disk.is_behind_link(self.root, path)
        ):
            mode = disk.PROGRAM if stamp.mode & stat.S_IXUSR else disk.FILE
            data = lfs.pointer(path, stamp)
        elif (found := disk.load(self.root, path)) and found[0] != disk.LINK:
            mode = found[0]
            data = self.conversions.to_blob(path, found[1])
            if secret := self.new_secret_in(path, data):
                raise disk.Unfit(f"{disk.HOLDS_SECRET} {secret}")
        else:
            return found
        return mode if self._tracks_modes else self.files[path].mode if path in self.files else disk.FILE, data

    def new_secret_in(self, path: str, data: bytes) -> str | None:
        """Return the name of a secret that these bytes hold, and that the file's last commit does not."""
        names = secrets_held(data)
        if names and path in self.files:
            names -= secrets_held(self.objects.read(self.files[path].blob))
        return min(names, default=None)

    def _entry(self, path: str, *, in_lfs: bool | None = None) -> Entry | None:
        found = self._load(path, in_lfs)
        return Entry(found[0], blob_hash(found[1])) if found else None

    def stored(self, path: str, *, in_lfs: bool | None = None) -> Entry | None:
        """Puts the file, as it is on disk, among git's objects."""
        in_lfs = bool(self.conversions.lfs.among([path])) if in_lfs is None else in_lfs
        if not (found := self._load(path, in_lfs)):
            return None
        blob = self.conversions.lfs.take(path, found[1]) if in_lfs and found[0] != disk.LINK else found[1]
        return Entry(found[0], self.objects.write("blob", blob, path))

    def holds(self, path: str, entry: Entry | None) -> bool:
        """Whether the disk has this file of a commit or, for None, no file."""
        if self.letter_case.on_disk(path) != path:
            return entry is None
        if disk.holds(self.root, path, entry.blob if entry else None):
            return True
        try:
            return entry is not None and (found := self._entry(path)) is not None and found.blob == entry.blob
        except disk.Unfit:
            return False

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
            with suppress(disk.Unfit):
                entry = self.stored(path, in_lfs=path in in_lfs)
                if entry != self.files.get(path):
                    edits[path] = entry
        return edits

    def without_builds(self, paths: Sequence[str]) -> list[str]:
        """Of what a process wrote, new compiled programs and objects are from now on treated as ignored."""
        built = {path for path in paths if path not in self.files and disk.is_compiled(self.root, path)}
        self.ignores.protect([self.repository.prefix + path for path in built])
        return [path for path in paths if path not in built]

    def advance(self, edits: Edits, label: Label) -> Commit:
        """Moves the branch to a new commit, unless someone else has moved it."""
        name = self.objects.commit(self.head, edits, commit_message(label))
        changes = self.objects.changes({path: (self.files.get(path), entry) for path, entry in edits.items()})
        self.move_on(name, edits, label.subject)
        return Commit(name, label, changes)

    def move_on(self, commit: str, edits: Edits, reason: str) -> None:
        """To a later commit, which differs by `edits`."""
        self._move_branch(commit, reason)
        self.head, self.files = commit, _edited(self.files, edits)
        self.objects.pack_if_due()

    def _move_branch(self, commit: str, reason: str) -> None:
        self.repository.git("update-ref", "-m", reason, f"refs/heads/{self.branch}", commit, self.head)

    def update_index(self, edits: Edits) -> None:
        """Keeps the index equal to the commit, and so the user's `git status` clean."""
        prefix = self.repository.prefix
        by_name = []
        by_blob = []
        for path, entry in edits.items():
            # By name git also notes the file's times, which keeps status quick; but it may convert line ends.
            if entry and b"\r" not in (data := disk.bytes_at(self.root, path)) and blob_hash(data) == entry.blob:
                by_name.append(prefix + path)
            else:
                by_blob.append(f"{' '.join(entry or Entry('0', '0' * 40))}\t{prefix}{path}")
        for options, items in ((["--index-info"], by_blob), (["--add", "--remove", "--replace", "--stdin"], by_name)):
            if items:
                self.repository.git("update-index", "-z", *options, data=join_paths(items))
        self._index_updates += 1
        if self._index_updates % _UPDATES_PER_TREE_CACHE == 0:
            # Notes each folder's tree in the index, so that status need not read every tree that was ever touched.
            self.repository.git("write-tree", ok=(0, 128))
        self._traces.accept_index()

    def spelled(self, name: str) -> str:
        """What an agent means by `name`, unless a file really has that name."""
        if os.path.lexists(self.root / name) or unescape_bytes(name) in self.files:
            return name
        return respelled(name)

    def locate(self, name: str, *, writing: bool = False, follow: bool = True) -> str:
        """The path that an agent may use for `name`."""
        name = self.spelled(name)
        path = confine(self.repository, name, writing=writing, follow=follow)
        if path not in self.files and (raw := unescape_bytes(path)) in self.files:
            path = confine(self.repository, raw, writing=writing, follow=follow)
        if (real := self.letter_case.on_disk(path)) != path:
            raise CallError(f"On this disk, which ignores letter case, {name} is {real}. Use that spelling.")
        from_top = os.path.normpath(self.repository.prefix + path)
        if path not in self.files and from_top != ".":
            if self.ignores.is_ignored(from_top):
                raise CallError(
                    f"{name} is ignored by git (a secret, a cache or a build product), so it is off limits."
                )
            if any(f"{from_top}/".startswith(f"{nested}/") for nested in self._submodules):
                raise CallError(f"{name} is inside a nested repository, which is left alone.")
        if self.conversions.left_alone([path]):
            raise CallError(f"{name} is off limits: git filters or encrypts it, or is told to overlook its changes.")
        return path

    @property
    def nested_repositories(self) -> list[str]:
        """The submodules inside the store, and the other folders that history could not take at the last look."""
        prefix = self.repository.prefix
        submodules = {path.removeprefix(prefix) for path in self._submodules if path.startswith(prefix)}
        return sorted(submodules.union(self._data_folders))

    def secrets(self, ignored: Collection[str]) -> Found:
        """Return those of the whole repository, by path from its top. `ignored` must just have been listed."""
        return self.secret_files.among(ignored, {*self._submodules, *self.ignores.repositories}, self.files)

    def data_places(self, ignored: Iterable[str], left_out: Iterable[str]) -> set[str]:
        """Return the store's files and folders that history does not hold. `ignored` is from the top."""
        prefix = self.repository.prefix
        places = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)} if prefix else set(ignored)
        return places.union(left_out, self.conversions.hidden, self.nested_repositories)

    @cached_property
    def _submodules(self) -> list[str]:
        listing = split_paths(self.repository.git("ls-files", "--stage", "-z"))
        return [item.partition("\t")[2] for item in listing if item.startswith(NESTED_REPOSITORY)]

    def read(self, path: str) -> bytes | None:
        """The bytes of a located path, or None where there is no file."""
        place = Path(os.path.normpath(self.root / path))
        try:
            if place.is_dir() and not place.is_symlink():
                raise CallError(f"{path} is a folder. Name a file; list_files shows them.")
            found = disk.load(place.parent, place.name)
        except disk.Unfit as error:
            raise CallError(f"{path} is {error}, so the file tools cannot open it. Use a command.") from error
        except OSError as error:
            raise CallError(f"Cannot read {path}: {error.strerror}.") from error
        if not found and os.path.lexists(place):
            raise CallError(f"{path} is not a regular file.")
        return found[1] if found else None

    def text(self, path: str) -> str:
        """A committed file, for quoting; empty if there is none."""
        return decoded(self.objects.read(self.files[path].blob)).strip() if path in self.files else ""

    def write(self, path: str, data: bytes | None) -> None:
        """Changes a located path on disk; None deletes it."""
        if Path(path).name == ".gitignore":
            self.ignores.before_change()
        if data is None:
            disk.remove(self.root, [path])
        else:
            disk.save(self.root / path, data)
        self.ignores.after_change()

    def move(self, path: str, to: str) -> None:
        """Between located paths, in one step, so that a crash leaves the file in one place or the other."""
        if ".gitignore" in (Path(path).name, Path(to).name):
            self.ignores.before_change()
        (self.root / to).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).rename(self.root / to)
        disk.remove_empty_folders(self.root, disk.folders_above(path))
        self.ignores.after_change()
