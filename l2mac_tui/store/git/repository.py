"""Calls to git that no setting, hook, filter or variable of the user's can break or turn into a program."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from l2mac_tui.config.credentials import secret_variables
from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.store.git.processes import git_in, run_git, start_git
from l2mac_tui.store.git.users_git import Overtaken, UserAtWork, command_at_work
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import one_line

_SAFE_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.autocrlf": "false",
    "core.safecrlf": "false",
    "core.quotePath": "false",
    "diff.suppressBlankEmpty": "false",
    "core.ignoreStat": "false",
    "core.untrackedCache": "false",
    "color.ui": "false",
    "log.showSignature": "false",
    "submodule.recurse": "false",
}
_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_LOCK_EXISTS = ".lock': File exists"
_LOCK_TRIES = 10
_LOCK_PAUSE_SECONDS = 0.02
_LONGEST_ERROR = 400
_MANY_OBJECTS = 50


def _unreadable(name: str) -> StoreError:
    return StoreError(f"git cannot read the object {name}. Check the repository with git fsck.")


def _without_filters_and_hooks(config: dict[str, str]) -> dict[str, str]:
    """Return settings that turn off every filter and hook that `config` names."""
    settings = {}
    for key in config:
        if not key.startswith(("filter.", "hook.")):
            continue
        section = key.rpartition(".")[0]
        if section.startswith("filter."):
            for name in ("clean", "smudge", "process", "required"):
                settings[f"{section}.{name}"] = ""
        elif section.startswith("hook."):
            settings[f"{section}.enabled"] = "false"
    return settings


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


class Repository:
    """The repository around a store. Not thread-safe."""

    def __init__(self, root: Path, top: Path, git_dir: Path, common_dir: Path) -> None:
        self.root = root
        self.top = top
        self.git_dir = git_dir
        self.common_dir = common_dir
        self.prefix = "" if root == top else f"{root.relative_to(top).as_posix()}/"
        self.overrides = dict(_SAFE_SETTINGS)
        self._git = git_in(top)
        self._config: dict[str, str] | None = None
        self._config_stamp: disk.Stamp | None = None
        self._settings_from: Repository | None = None
        self._inherited = set(os.environ)  # a stored run, once read, may name more variables as secret

    @classmethod
    def find(cls, root: Path) -> "Repository | None":
        """Return the repository that holds `root`, which need not exist yet."""
        nearest = root
        while not nearest.is_dir() and nearest != nearest.parent:
            nearest = nearest.parent
        query = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format"]
        result = run_git(git_in(nearest), query)
        if result.status:
            if "not a git repository" in result.errors:
                return None
            raise Refusal(f"git cannot work in {nearest}: {one_line(result.errors, _LONGEST_ERROR)}")

        lines = os.fsdecode(result.output).removesuffix("\n").split("\n")
        top, git_dir, common_dir, object_format = lines[:4]
        if object_format == "sha1":
            return cls(root, Path(top), Path(git_dir), (nearest / common_dir).resolve())
        if object_format == "sha256":
            why = "uses SHA-256 objects, and only SHA-1 works"
        else:
            why = "has a line break in its path"
        raise Refusal(f"The repository around {root} {why}. Work in a copy of its files, with -C DIR.")

    @classmethod
    def create(cls, root: Path) -> "Repository":
        refs_as_files = ("-c", "init.defaultRefFormat=files")  # a checkout's HEAD is written as a file
        result = run_git(git_in(root), [*refs_as_files, "init", "--quiet", "--template=", "--object-format=sha1"])
        if result.status:
            disk.check_room(root)
            raise Refusal(f"Cannot make a repository in {root}: {one_line(result.errors, _LONGEST_ERROR)}")
        return cls(root, root, root / ".git", root / ".git")

    @classmethod
    def borrowed(cls, root: Path, scratch: Path) -> "Repository":
        """Let git look at a folder that has no repository, without putting one there."""
        git_dir = cls.create(scratch).git_dir
        repository = cls(root, root, git_dir, git_dir)
        repository._git.update_environment(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(root))
        return repository

    @classmethod
    def beside(cls, theirs: "Repository", top: Path, git_dir: Path) -> "Repository":
        """Return another work tree and index for the same objects and settings. `theirs` knows nothing of it."""
        repository = cls(top / theirs.prefix, top, git_dir, theirs.common_dir)
        repository._settings_from = theirs
        objects = str(theirs.common_dir / "objects")
        repository._git.update_environment(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(top), GIT_OBJECT_DIRECTORY=objects)
        return repository

    @property
    def config(self) -> dict[str, str]:
        """Return git's settings. They are read again when their file changes, as it may name a new hook or filter."""
        if self._settings_from:
            return self._settings_from.config
        stamp = disk.stamp(f"{self.common_dir}/config")
        if self._config is None or stamp != self._config_stamp:
            self._config = self._read_config()
            self._config_stamp = stamp
        return self._config

    def _read_config(self) -> dict[str, str]:
        self._git.update_environment(GIT_CONFIG_COUNT="0")  # or our own overrides would be listed
        listing = run_git(self._git, ["config", "--list", "-z"]).output
        config = {}
        for item in split_paths(listing):
            key, _, value = item.partition("\n")
            config[key] = value
        return config

    def _apply_overrides(self) -> None:
        settings = self.overrides | _without_filters_and_hooks(self.config)
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            variables[f"GIT_CONFIG_KEY_{number}"] = key
            variables[f"GIT_CONFIG_VALUE_{number}"] = value
        blanked_secrets = dict.fromkeys(secret_variables() & self._inherited, "")
        self._git.update_environment(**variables, **blanked_secrets)

    def git(self, *args: str, data: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        """Run a command with `data` as its input, and return its output. `ok` has the exit codes to accept."""
        self._apply_overrides()
        for attempt in range(_LOCK_TRIES):
            status, output, errors = run_git(self._git, args, data)
            if status in ok:
                return output
            is_locked = _LOCK_EXISTS in errors or "cannot lock references" in errors
            if not is_locked:
                disk.check_room(self.top, self.common_dir)
                message = f"git {args[0]} failed: {one_line(errors, _LONGEST_ERROR)}"
                if "but expected" in errors:  # someone else has moved the ref
                    raise Overtaken(message)
                raise StoreError(message)
            time.sleep(_LOCK_PAUSE_SECONDS * attempt)  # editors hold the index for a moment to refresh it
        raise self._lock_error(errors)

    def _lock_error(self, errors: str) -> StoreError:
        verb = command_at_work(self.top)
        if verb:
            return UserAtWork(verb)
        if _LOCK_EXISTS in errors:
            before_ending = errors.partition(_LOCK_EXISTS)[0]
            locked_file = before_ending.rpartition("'")[2]
        else:
            locked_file = str(self.common_dir / "reftable/tables.list")
        return StoreError(f"Another git process holds {locked_file}.lock. End that process, or delete the file.")

    def succeeds(self, *args: str) -> bool:
        self._apply_overrides()
        return run_git(self._git, args).status == 0

    def line(self, *args: str, ok: Sequence[int] = (0,)) -> str:
        return os.fsdecode(self.git(*args, ok=ok)).removesuffix("\n")

    def first_bytes(self, limit: int, *args: str) -> tuple[bytes, str]:
        """Return the start of a command's output and its errors, without waiting for the rest."""
        self._apply_overrides()
        process = start_git(self._git, args)
        output: bytes = process.stdout.read(limit)
        if len(output) == limit:
            process.kill()
        _rest, errors = process.communicate()
        return output, errors.decode(errors="replace")

    def start(self, *args: str) -> Any:
        """Start a command that goes on reading its input. It is stopped when the result is no longer referred to."""
        self._apply_overrides()
        return start_git(self._git, args)

    def read_object(self, name: str) -> bytes:
        try:
            _name, _kind, _size, data = self._git.get_object_data(name)
        except ValueError as error:
            self._git.clear_cache()
            raise _unreadable(name) from error
        return data

    def read_objects(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yield the objects in order. Many are asked for at once, which spares a round trip for each."""
        if len(names) < _MANY_OBJECTS:
            yield from map(self.read_object, names)
            return
        self._apply_overrides()
        with tempfile.TemporaryFile() as asked:
            asked.write("\n".join(names).encode())
            asked.seek(0)
            process = start_git(self._git, ["cat-file", "--batch", "--buffer"], asked)
        with process.proc as reader:
            for name in names:
                header = reader.stdout.readline()
                last_word = header.rpartition(b" ")[2].strip()
                if not last_word.isdigit():
                    raise _unreadable(name)
                size = int(last_word)
                data = reader.stdout.read(size + 1)  # a line break follows the object
                if len(data) <= size:
                    raise _unreadable(name)
                yield data[:-1]

    def pathspec(self, path: str = "") -> str:
        return f":(literal){os.path.normpath(self.prefix + path)}"

    def commit_named(self, name: str) -> str:
        """Return the full hash, or "" where there is no such commit."""
        return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1, 128))

    def commits(self, *query: str) -> list[str]:
        """Return the commits that `git rev-list` finds, oldest first."""
        return self.line("rev-list", "--reverse", *query, "--").split()

    def fork_of(self, one: str, other: str) -> str:
        """Return the latest commit that the two have in common, or "" if there is none."""
        return self.line("merge-base", one, other, ok=(0, 1))

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return earlier == later or self.succeeds("merge-base", "--is-ancestor", earlier, later)

    def attributes(self, paths: Sequence[str], *names: str) -> list[tuple[str, str]]:
        """Return each of the store's paths for which one of the attributes is set, with its value."""
        if not paths:
            return []
        asked = join_paths([self.prefix + path for path in paths])
        items = split_paths(self.git("check-attr", "-z", "--stdin", *names, data=asked))
        found = []
        for path, value in zip(items[::3], items[2::3], strict=True):  # the attribute's name is between them
            if value not in ("unspecified", "unset"):
                found.append((path.removeprefix(self.prefix), value))
        return found

    def unused_branch(self, wanted: str) -> str:
        """Return `wanted` or, if git could not make a branch of that name, a name like it."""
        taken = self.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
        if wanted.partition("/")[0] in taken:  # a branch cannot also be a folder of branches
            wanted = wanted.replace("/", "-")
        name = wanted
        number = 1
        while any(f"{branch}/".startswith(f"{name}/") for branch in taken):
            number += 1
            name = f"{wanted}-{number}"
        return name

    def operation_in_progress(self) -> str | None:
        has_reftable = (self.git_dir / "reftable").is_dir()
        # With reftable, two of the markers are refs and not files. Both operations also leave this message.
        may_have_refs = has_reftable and (self.git_dir / "MERGE_MSG").exists()
        for marker, name in _IN_PROGRESS.items():
            if (self.git_dir / marker).exists():
                return name
            if may_have_refs and marker.isupper() and self._has_ref(marker):
                return name
        return None

    def _has_ref(self, name: str) -> bool:
        return self.succeeds("show-ref", "--exists", name)

    def lacks_files_of(self, commit: str) -> bool:
        """Tell whether this is a partial clone that has not fetched all of the commit's files."""
        if not any(key.endswith((".promisor", ".partialclone")) for key in self.config):
            return False
        return b"\n?" in self.git("rev-list", "--objects", "--no-walk", "--missing=print", commit)

    def clear_locks(self) -> None:
        """Delete git's lock files. Call this only for those that a dead run left."""
        head = (self.git_dir / "HEAD").read_text(errors="surrogateescape")
        branch = head.removeprefix("ref: ").strip()
        locks = [
            self.git_dir / "index.lock",
            self.git_dir / "HEAD.lock",
            self.common_dir / f"{branch}.lock",
            *self.common_dir.glob("refs/l2mac/**/*.lock"),
            *self.common_dir.glob("packed-refs.[ln]*"),
            *self.git_dir.glob("reftable/*.lock"),
            *self.common_dir.glob("reftable/*.lock"),
        ]
        # The dead run's last child may still be at work, or a commit of the user's that waits in an editor.
        if any(lock.exists() for lock in locks) and not command_at_work(self.top):
            for lock in locks:
                lock.unlink(missing_ok=True)

    def close(self) -> None:
        self._git.clear_cache()
