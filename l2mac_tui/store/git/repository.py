"""Calls to git that no setting, hook, filter or variable of the user's can break or turn into a program."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l2mac_tui.config.credentials import secret_variables
from l2mac_tui.errors import Refusal, StoreError
from l2mac_tui.store.git.users_git import Overtaken, UserAtWork, command_at_work
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import one_line

if TYPE_CHECKING:
    from git import Git

_SAFE = {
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
_OLDEST_GIT = (2, 31)  # older ones ignore settings that are given in variables, and say nothing
_LOCK_TRIES = 10
_MANY_OBJECTS = 50


@cache
def _executable() -> str:
    """Found once, so that a program named git that appears in the store later is never run."""
    if not (found := shutil.which("git")):
        raise Refusal("git is not installed, or not on PATH. Install git and try again.")
    program = str(Path(found).absolute())
    said = subprocess.run([program, "version"], capture_output=True, text=True, errors="replace", cwd="/", check=False)
    version = re.search(r"(\d+)\.(\d+)", said.stdout)
    if not version or (int(version[1]), int(version[2])) < _OLDEST_GIT:
        raise Refusal(
            f"{program} ({one_line(said.stdout or said.stderr)}) is too old: it would run the repository's hooks and "
            f"filters. Install git {'.'.join(map(str, _OLDEST_GIT))} or later."
        )
    return program


def _git_in(folder: Path) -> "Git":
    program = _executable()
    from l2mac_tui.store.git.command import GitCommand

    git = GitCommand(folder, program)
    git.update_environment(**dict.fromkeys(secret_variables() & os.environ.keys(), ""))
    git.update_environment(GIT_OPTIONAL_LOCKS="0", GIT_NO_REPLACE_OBJECTS="1")
    # A partial clone would fetch what it lacks, through whatever programs its settings name.
    git.update_environment(GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="none")
    return git


def _start(git: "Git", args: Sequence[str], source: Any = subprocess.PIPE) -> Any:
    return git.execute(["git", *args], istream=source, as_process=True)


def _unreadable(name: str) -> StoreError:
    return StoreError(f"git cannot read the object {name}. Check the repository with git fsck.")


def _call(git: "Git", args: Sequence[str], data: bytes = b"") -> tuple[int, bytes, str]:
    process = _start(git, args)
    output, errors = process.communicate(data)
    return process.returncode, output, errors.decode(errors="replace")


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
        self.overrides = dict(_SAFE)
        self._git = _git_in(top)
        self._config: dict[str, str] | None = None
        self._config_stamp: disk.Stamp | None = None
        self._settings_from: Repository | None = None
        self._inherited = set(os.environ)  # a stored run, once read, may name more variables as secret

    @classmethod
    def find(cls, root: Path) -> "Repository | None":
        """The repository that holds `root`, which need not exist yet."""
        nearest = next(folder for folder in (root, *root.parents) if folder.is_dir())
        query = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format"]
        status, output, errors = _call(_git_in(nearest), query)
        if status and "not a git repository" in errors:
            return None
        if status:
            raise Refusal(f"git cannot work in {nearest}: {one_line(errors, 400)}")
        top, git_dir, common_dir, hashes = os.fsdecode(output).removesuffix("\n").split("\n")[:4]
        if hashes != "sha1":
            why = "uses SHA-256 objects, and only SHA-1 works" if hashes == "sha256" else "has a line break in its path"
            raise Refusal(f"The repository around {root} {why}. Work in a copy of its files, with -C DIR.")
        return cls(root, Path(top), Path(git_dir), (nearest / common_dir).resolve())

    @classmethod
    def create(cls, root: Path) -> "Repository":
        files = ("-c", "init.defaultRefFormat=files")  # a checkout's HEAD is written as a file
        status, _, errors = _call(_git_in(root), [*files, "init", "--quiet", "--template=", "--object-format=sha1"])
        if status:
            disk.check_room(root)
            raise Refusal(f"Cannot make a repository in {root}: {one_line(errors, 400)}")
        return cls(root, root, root / ".git", root / ".git")

    @classmethod
    def borrowed(cls, root: Path, scratch: Path) -> "Repository":
        """Lets git look at a folder that has no repository, without putting one there."""
        git_dir = cls.create(scratch).git_dir
        repository = cls(root, root, git_dir, git_dir)
        repository._git.update_environment(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(root))
        return repository

    @classmethod
    def beside(cls, theirs: "Repository", top: Path, git_dir: Path) -> "Repository":
        """Another work tree and index for the same objects and settings, which their repository knows nothing of."""
        repository = cls(top / theirs.prefix, top, git_dir, theirs.common_dir)
        repository._settings_from = theirs
        objects = str(theirs.common_dir / "objects")
        repository._git.update_environment(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(top), GIT_OBJECT_DIRECTORY=objects)
        return repository

    @property
    def config(self) -> dict[str, str]:
        """It is read again when the repository's own file changes, since that may name a new hook or filter."""
        if self._settings_from:
            return self._settings_from.config
        stamp = disk.stamp(f"{self.common_dir}/config")
        if self._config is None or stamp != self._config_stamp:
            self._git.update_environment(GIT_CONFIG_COUNT="0")  # or our own overrides would be listed
            listing = _call(self._git, ["config", "--list", "-z"])[1]
            self._config = {key: value for key, _, value in (item.partition("\n") for item in split_paths(listing))}
            self._config_stamp = stamp
        return self._config

    def _apply_overrides(self) -> None:
        sections = {key.rpartition(".")[0] for key in self.config if key.startswith(("filter.", "hook."))}
        filters = [name for name in sections if name.startswith("filter.")]
        muted = {f"{name}.{key}": "" for name in filters for key in ("clean", "smudge", "process", "required")}
        muted |= {f"{name}.enabled": "false" for name in sections if name.startswith("hook.")}
        settings = {**self.overrides, **muted}
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._git.update_environment(**variables, **dict.fromkeys(secret_variables() & self._inherited, ""))

    def git(self, *args: str, data: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        self._apply_overrides()
        for attempt in range(_LOCK_TRIES):
            status, output, errors = _call(self._git, args, data)
            if status in ok:
                return output
            if ".lock': File exists" not in errors and "cannot lock references" not in errors:
                disk.check_room(self.top, self.common_dir)
                fault = Overtaken if "but expected" in errors else StoreError
                raise fault(f"git {args[0]} failed: {one_line(errors, 400)}")
            time.sleep(0.02 * attempt)  # editors hold the index for a moment to refresh it
        if verb := command_at_work(self.top):
            raise UserAtWork(verb)
        named, is_named, _ = errors.partition(".lock': File exists")
        lock = named.rpartition("'")[2] if is_named else self.common_dir / "reftable/tables.list"
        raise StoreError(f"Another git process holds {lock}.lock. End that process, or delete the file.")

    def succeeds(self, *args: str) -> bool:
        self._apply_overrides()
        return not _call(self._git, args)[0]

    def line(self, *args: str, ok: Sequence[int] = (0,)) -> str:
        return os.fsdecode(self.git(*args, ok=ok)).removesuffix("\n")

    def first_bytes(self, limit: int, *args: str) -> tuple[bytes, str]:
        """The start of a command's output and its errors, without waiting for the rest."""
        self._apply_overrides()
        process = _start(self._git, args)
        output: bytes = process.stdout.read(limit)
        if len(output) == limit:
            process.kill()
        return output, process.communicate()[1].decode(errors="replace")

    def start(self, *args: str) -> Any:
        """Start a command that goes on reading its input. It is stopped when the result is no longer referred to."""
        self._apply_overrides()
        return _start(self._git, args)

    def read_object(self, name: str) -> bytes:
        try:
            return self._git.get_object_data(name)[3]
        except ValueError as error:
            self._git.clear_cache()
            raise _unreadable(name) from error

    def read_objects(self, names: Sequence[str]) -> Iterator[bytes]:
        """In order, one at a time. Many are asked for at once, which spares a round trip for each."""
        if len(names) < _MANY_OBJECTS:
            yield from map(self.read_object, names)
            return
        self._apply_overrides()
        with tempfile.TemporaryFile() as asked:
            asked.write("\n".join(names).encode())
            asked.seek(0)
            process = _start(self._git, ["cat-file", "--batch", "--buffer"], asked)
        with process.proc as reader:
            for name in names:
                _, _, size = reader.stdout.readline().rpartition(b" ")
                data = reader.stdout.read(int(size) + 1) if size.strip().isdigit() else b""
                if not data or len(data) <= int(size):
                    raise _unreadable(name)
                yield data[:-1]

    def pathspec(self, path: str = "") -> str:
        return f":(literal){os.path.normpath(self.prefix + path)}"

    def commit_named(self, name: str) -> str:
        """The full hash, or "" where there is no such commit."""
        return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1, 128))

    def commits(self, *query: str) -> list[str]:
        """Oldest first."""
        return self.line("rev-list", "--reverse", *query, "--").split()

    def fork_of(self, one: str, other: str) -> str:
        """Empty where they have no commit in common."""
        return self.line("merge-base", one, other, ok=(0, 1))

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return earlier == later or self.succeeds("merge-base", "--is-ancestor", earlier, later)

    def attributes(self, paths: Sequence[str], *names: str) -> list[tuple[str, str]]:
        """Each path in the store for which one of the attributes is set, with its value."""
        asked = join_paths([self.prefix + path for path in paths])
        items = split_paths(self.git("check-attr", "-z", "--stdin", *names, data=asked)) if paths else []
        pairs = zip(items[::3], items[2::3], strict=True)
        return [(path.removeprefix(self.prefix), v) for path, v in pairs if v not in ("unspecified", "unset")]

    def unused_branch(self, wanted: str) -> str:
        taken = self.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
        if wanted.partition("/")[0] in taken:
            wanted = wanted.replace("/", "-")
        names = (wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 3)))
        return next(name for name in names if not any(f"{branch}/".startswith(f"{name}/") for branch in taken))

    def operation_in_progress(self) -> str | None:
        has_reftable = (self.git_dir / "reftable").is_dir()
        # With reftable, two of the markers are refs and not files. Both operations also leave this message.
        may_have_refs = has_reftable and (self.git_dir / "MERGE_MSG").exists()
        for marker, name in _IN_PROGRESS.items():
            if (self.git_dir / marker).exists() or (may_have_refs and marker.isupper() and self._has_ref(marker)):
                return name
        return None

    def _has_ref(self, name: str) -> bool:
        return self.succeeds("show-ref", "--exists", name)

    def lacks_files_of(self, commit: str) -> bool:
        """Whether this is a partial clone that has not fetched them all."""
        if not any(key.endswith((".promisor", ".partialclone")) for key in self.config):
            return False
        return b"\n?" in self.git("rev-list", "--objects", "--no-walk", "--missing=print", commit)

    def clear_locks(self) -> None:
        """Only for locks that a dead run left."""
        branch = (self.git_dir / "HEAD").read_text(errors="surrogateescape").removeprefix("ref: ").strip()
        locks = [self.git_dir / "index.lock", self.git_dir / "HEAD.lock", self.common_dir / f"{branch}.lock"]
        locks += [*self.common_dir.glob("refs/l2mac/**/*.lock"), *self.common_dir.glob("packed-refs.[ln]*")]
        locks += [*self.git_dir.glob("reftable/*.lock"), *self.common_dir.glob("reftable/*.lock")]
        # The dead run's last child may still be at work, or a commit of the user's that waits in an editor.
        if any(lock.exists() for lock in locks) and not command_at_work(self.top):
            for lock in locks:
                lock.unlink(missing_ok=True)

    def close(self) -> None:
        self._git.clear_cache()
