"""Turns a folder into a file store: a repository, a branch of the run's own, and the user's work saved first."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import Commit, Kept, Label
from l2mac_tui.store.backups import versions
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.text import brief_list, count

_FOLDER_HASH_LENGTH = 12
_LONGEST_BRANCH_NAME = 60


class UnsavedWork(Refusal):
    def __init__(self, paths: tuple[str, ...]) -> None:
        verb = "is" if len(paths) == 1 else "are"
        super().__init__(
            f"{count(len(paths), 'file')} here {verb} not committed: {brief_list(paths)}. "
            "Commit first, or pass --allow-dirty to save this work as the first commit of the run's branch."
        )
        self.paths = paths


@dataclass(frozen=True)
class Opened:
    store: FileStore
    base: str
    saved: Commit | None  # the user's uncommitted work
    kept: Kept | None  # the backup of what they had staged


def data_folder(repository: Repository) -> Path:
    """Return where a store's journals live. Each work tree, and each subfolder used as a store, has its own."""
    name = "root"
    if repository.prefix:
        name = hashlib.sha256(os.fsencode(repository.prefix)).hexdigest()[:_FOLDER_HASH_LENGTH]
    return repository.git_dir / "l2mac" / name


def lock_file(repository: Repository) -> Path:
    return repository.git_dir / "l2mac" / "lock"


def claim_file(repository: Repository) -> Path:
    """Return the lock of the process that is next in line for the writer's lock."""
    return repository.git_dir / "l2mac" / "next"


def repository_of(root: Path) -> Repository | None:
    """Return the repository that a store at `root` belongs to. An ignored folder belongs to none."""
    repository = Repository.find(root)
    if not repository or not repository.prefix:
        return repository
    # People keep their settings in a repository at home; projects below it are not meant to join it.
    if repository.top == Path.home().resolve():
        return None
    if repository.git("check-ignore", "--", f"./{repository.prefix}", ok=(0, 1)):
        return None
    return repository


def inspect(root: Path, *, allow_dirty: bool) -> None:
    """Refuse a folder that cannot become a store. Nothing is changed."""
    if root in (Path.home().resolve(), Path(root.anchor)):
        raise Refusal(f"{root} is too wide for a file store. Give the project a folder of its own with -C DIR.")
    _check_writable(root)
    repository = repository_of(root)
    if repository:
        _check_repository(repository)
    if root.exists() and any(root.iterdir()):
        _check_files(root, allow_dirty=allow_dirty)


def _check_writable(root: Path) -> None:
    nearest = root
    while not os.path.lexists(nearest) and nearest != nearest.parent:
        nearest = nearest.parent
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise Refusal(f"Cannot write in {nearest}: {error.strerror}. Choose another folder with -C DIR.") from error


def _check_repository(repository: Repository) -> None:
    operation = repository.operation_in_progress()
    if operation:
        raise Refusal(f"A git {operation} is in progress in {repository.top}. Finish or abort it first.")
    head = repository.commit_named("HEAD")
    if head and repository.lacks_files_of(head):
        raise Refusal(
            f"{repository.top} is a partial clone that lacks files of its last commit, and l2mac-tui never fetches. "
            "Get them with `git sparse-checkout disable`, or with `git archive HEAD >/dev/null` to stay sparse."
        )


def _check_files(root: Path, *, allow_dirty: bool) -> None:
    with open_read_only(root) as store:
        clashing = store.letter_case.clashes(store.files)
        if clashing:
            raise Refusal(
                f"This disk ignores letter case, so it cannot hold all of {brief_list(clashing)}. "
                "Rename one in git, or work on a disk that tells them apart."
            )
        status = store.status()
        unsaved, _ = store.differing(status.paths)
    if status.conflicts:
        raise Refusal(f"Resolve the conflict in {brief_list(status.conflicts)} and `git add` it first.")
    if unsaved and not allow_dirty:
        raise UnsavedWork(unsaved)


@contextmanager
def open_read_only(root: Path) -> Iterator[FileStore]:
    """Open a store only to look at a folder. Nothing is written in the folder or its repository."""
    with tempfile.TemporaryDirectory() as scratch:
        repository = repository_of(root) or Repository.borrowed(root, Path(scratch))
        with closing(repository):
            yield FileStore(repository, Path(scratch), "", repository.commit_named("HEAD"))


def ensure_repository(root: Path, *, own: bool = False) -> Repository:
    """Return the folder's repository, and create one if it has none. With `own`, one around it does not count."""
    root.mkdir(parents=True, exist_ok=True)
    if own:
        return Repository.create(root)
    return repository_of(root) or Repository.create(root)


def begin_branch(repository: Repository) -> Opened:
    """Switch to a new branch for the run, and commit the user's unsaved work on it."""
    name = re.sub(r"[^\w]+", "-", repository.root.name).strip("-").lower()
    branch = repository.unused_branch(f"l2mac/{name[:_LONGEST_BRANCH_NAME] or 'run'}")
    store = FileStore(repository, data_folder(repository), branch, repository.commit_named("HEAD"))
    if not store.head:
        store.head = store.objects.commit(None, {}, "Start\n")
    base = store.head
    repository.git("update-ref", f"refs/heads/{branch}", base, "")
    repository.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    store.conversions.learn(store.files)

    status = store.status()
    kept = None
    if status.staged:
        kept = versions.keep_staged(store, status.staged)
    saved = store.commit(status.paths, Label("Save work from before the run", "user"))
    return Opened(store, base, saved, kept)
