"""The work tree and its branch: what changed, and commits of it. All paths are relative to the store."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import CallError, StoreError
from l2mac_tui.store import disk
from l2mac_tui.store.conversions import Conversions
from l2mac_tui.store.ignores import Ignores
from l2mac_tui.store.objects import NESTED_REPOSITORY, Edits, Objects, blob_hash
from l2mac_tui.store.paths import confine, is_git_internal
from l2mac_tui.store.records import Commit, Entry, Files, Label, Survey
from l2mac_tui.store.repository import Repository, join_paths, split_paths
from l2mac_tui.text import decoded, unescape_bytes

_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<arch>\n")  # Linux, macOS, Java, archives
_UPDATES_PER_TREE_CACHE = 25


class FileStore:
    """Not thread-safe: one thread makes every call. `files` is replaced, never changed, so any thread may read it."""

    def __init__(self, repository: Repository, folder: Path, branch: str, head: str | None) -> None:
        self.repository, self.root, self.branch = repository, repository.root, branch
        self.objects = Objects(repository)
        self.ignores = Ignores(repository, folder)
        self.conversions = Conversions(repository, folder)
        self.head = head or ""
        self.files: Files = self.objects.files(head) if head else {}
        self._tracks_modes = repository.config.get("core.filemode", "true") != "false"
        self._index_updates = 0

    def status(self) -> tuple[dict[str, str], list[str]]:
        """Git's branch headers, and the paths that may differ from the last commit."""
        prefix, headers, paths, staged = self.repository.prefix, {}, set(), []
        options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "-uall", "--no-renames")
        output = self.repository.git("status", *options, "--ignore-submodules=all", "--", self.repository.pathspec())
        for item in split_paths(output):
            if item[0] == "#":
                _, key, value = item.split(" ", 2)
                headers[key] = value
                continue
            path = item.split(" ", _FIELDS_BEFORE_PATH[item[0]])[-1]
            is_new = path.removeprefix(prefix) not in self.files
            if path.endswith("/") or is_git_internal(path) or (is_new and self.ignores.is_protected(path)):
                continue  # a trailing slash is a nested repository
            paths.add(path)
            if is_new and item[0] != "?":
                staged.append(path)
        paths -= self.ignores.ignored_among(staged) if staged else set()  # `git add .` takes secrets too
        inside = sorted(path.removeprefix(prefix) for path in paths)
        left_alone = self.conversions.left_alone(inside)
        return headers, [path for path in inside if path not in left_alone]

    def survey(self, since: str) -> Survey:
        self.ignores.after_change()
        headers, paths = self.status()
        if operation := self.repository.operation_in_progress():
            raise StoreError(f"A git {operation} is in progress. Finish or abort it, then resume.")
        if headers["branch.head"] != self.branch:
            raise StoreError(f"The work tree has left the run's branch. Go back with: git switch {self.branch}")
        tip = headers["branch.oid"]
        commits = self._commits_between(since, tip) if tip != since else ()
        if tip != self.head:
            self.head, self.files = tip, self.objects.files(tip)
            self.conversions.learn(self.files, [change.path for commit in commits for change in commit.changes])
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

    def files_on_disk(self) -> Files:
        """What a commit of everything would hold now."""
        files = dict(self.files)
        for path in self.differing(self.status()[1])[0]:
            if found := self._load(path):
                files[path] = Entry(found[0], blob_hash(found[1]))
            else:
                del files[path]
        return files

    def _load(self, path: str) -> tuple[str, bytes] | None:
        """The mode and the blob that a commit would give the file."""
        found = disk.load(self.root, path)
        if not found or found[0] == disk.LINK:
            return found
        known = self.files[path].mode if path in self.files else disk.FILE
        return found[0] if self._tracks_modes else known, self.conversions.to_blob(path, found[1])

    def holds(self, path: str, entry: Entry | None) -> bool:
        """Whether the disk has this file of a commit or, for None, no file."""
        try:
            found = self._load(path)
        except (disk.Oversized, PermissionError):
            return False
        return (found and blob_hash(found[1])) == (entry and entry.blob)

    def _commits_between(self, since: str, tip: str) -> tuple[Commit, ...]:
        if tip == "(initial)" or self.repository.line("merge-base", since, tip, ok=(0, 1)) != since:
            raise StoreError(
                f"The branch {self.branch} was rewritten and no longer holds the run's last commit. Put it back "
                f"with: git reset --soft {since[:12]} (your files stay as they are), or start again with run --new."
            )
        commits, parent = [], since
        query = ("rev-list", "--reverse", "--first-parent", "--ancestry-path", f"{since}..{tip}")
        for name in self.repository.line(*query).split() or [tip]:
            changes = self.objects.changes(self.objects.between(parent, name))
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

    def without_builds(self, paths: Sequence[str]) -> list[str]:
        """Of what a process wrote, new compiled programs and objects are from now on treated as ignored."""
        built = {p for p in paths if p not in self.files and disk.bytes_at(self.root, p).startswith(_COMPILED)}
        self.ignores.protect([self.repository.prefix + path for path in built])
        return [path for path in paths if path not in built]

    def advance(self, edits: Edits, label: Label) -> Commit:
        """Moves the branch to a new commit, unless someone else has moved it."""
        name = self.objects.commit(self.head, edits, label.message)
        changes = self.objects.changes({path: (self.files.get(path), entry) for path, entry in edits.items()})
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
        """Keeps the index equal to the commit, and so the user's `git status` clean."""
        prefix, by_name, by_blob = self.repository.prefix, [], []
        for path, entry in edits.items():
            # By name git also notes the file's times, which keeps status quick; but it may convert line ends.
            if entry and b"\r" not in disk.bytes_at(self.root, path) and self.holds(path, entry):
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

    def locate(self, name: str, *, writing: bool = False, follow: bool = True) -> str:
        """The path that an agent may use for `name`."""
        path = confine(self.repository, name, writing=writing, follow=follow)
        if path not in self.files and (raw := unescape_bytes(path)) in self.files:
            path = confine(self.repository, raw, writing=writing, follow=follow)
        from_top = os.path.normpath(self.repository.prefix + path)
        if path not in self.files and from_top != ".":
            if self.ignores.ignored_among([from_top]):
                raise CallError(
                    f"{name} is ignored by git (a secret, a cache or a build product), so it is off limits."
                )
            if any(f"{from_top}/".startswith(f"{nested}/") for nested in self._submodules):
                raise CallError(f"{name} is inside a nested repository, which is left alone.")
        if self.conversions.left_alone([path]):
            raise CallError(f"{name} is off limits: git filters or encrypts it, or is told to overlook its changes.")
        return path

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
