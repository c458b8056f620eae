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


class UnsavedWork(Refusal):
    def __init__(self, paths: tuple[str, ...]) -> None:
        super().__init__(
            f"{count(len(paths), 'file')} here {'is' if len(paths) == 1 else 'are'} not committed: "
            f"{brief_list(paths)}. "
            "Commit first, or pass --allow-dirty to save this work as the first commit of the run's branch."
        )
        self.paths = paths


@dataclass(frozen=True)
class Opened:
    store: FileStore
    base: str
    saved: Commit | None
    kept: Kept | None


def data_folder(repository: Repository) -> Path:
    """Where a store's journals live. Each work tree, and each subfolder used as a store, has its own."""
    name = hashlib.sha256(os.fsencode(repository.prefix)).hexdigest()[:12] if repository.prefix else "root"
    return repository.git_dir / "l2mac" / name


def lock_file(repository: Repository) -> Path:
    return repository.git_dir / "l2mac" / "lock"


def repository_of(root: Path) -> Repository | None:
    """The repository that a store at `root` belongs to. A folder that the one around it ignores is no part of it."""
    repository = Repository.find(root)
    if repository and repository.prefix:
        # People keep their settings in a repository at home; projects below it are not meant to join it.
        at_home = repository.top == Path.home().resolve()
        if at_home or repository.git("check-ignore", "--", f"./{repository.prefix}", ok=(0, 1)):
            return None
    return repository


def inspect(root: Path, *, allow_dirty: bool) -> None:
    """Refuses a folder that cannot become a store. Changes nothing."""
    if root in (Path.home().resolve(), Path(root.anchor)):
        raise Refusal(f"{root} is too wide for a file store. Give the project a folder of its own with -C DIR.")
    nearest = next(place for place in (root, *root.parents) if os.path.lexists(place))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise Refusal(f"Cannot write in {nearest}: {error.strerror}. Choose another folder with -C DIR.") from error
    repository = repository_of(root)
    if repository and (operation := repository.operation_in_progress()):
        raise Refusal(f"A git {operation} is in progress in {repository.top}. Finish or abort it first.")
    if repository and (head := repository.commit_named("HEAD")) and repository.lacks_files_of(head):
        raise Refusal(
            f"{repository.top} is a partial clone that lacks files of its last commit, and l2mac-tui never fetches. "
            "Get them with `git sparse-checkout disable`, or with `git archive HEAD >/dev/null` to stay sparse."
        )
    if not root.exists() or not any(root.iterdir()):
        return
    with as_it_stands(root) as store:
        if clashing := store.letter_case.clashes(store.files):
            raise Refusal(
                f"This disk ignores letter case, so it cannot hold all of {brief_list(clashing)}. "
                "Rename one in git, or work on a disk that tells them apart."
            )
        unsaved, _ = store.differing((status := store.status()).paths)
    if status.conflicts:
        raise Refusal(f"Resolve the conflict in {brief_list(status.conflicts)} and `git add` it first.")
    if unsaved and not allow_dirty:
        raise UnsavedWork(unsaved)


@contextmanager
def as_it_stands(root: Path) -> Iterator[FileStore]:
    """A store for looking at a folder. Nothing is written in the folder or its repository."""
    with tempfile.TemporaryDirectory() as scratch:
        repository = repository_of(root) or Repository.borrowed(root, Path(scratch))
        with closing(repository):
            store = FileStore(repository, Path(scratch), "", repository.commit_named("HEAD"))
            yield store


def ensure_repository(root: Path, *, own: bool = False) -> Repository:
    root.mkdir(parents=True, exist_ok=True)
    return (None if own else repository_of(root)) or Repository.create(root)


def begin_branch(repository: Repository) -> Opened:
    name = re.sub(r"[^\w]+", "-", repository.root.name).strip("-").lower()[:60] or "run"
    branch = repository.unused_branch(f"l2mac/{name}")
    store = FileStore(repository, data_folder(repository), branch, repository.commit_named("HEAD"))
    base = store.head = store.head or store.objects.commit(None, {}, "Start\n")
    repository.git("update-ref", f"refs/heads/{branch}", base, "")
    repository.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    store.conversions.learn(store.files)
    status = store.status()
    kept = versions.keep_staged(store, status.staged) if status.staged else None
    return Opened(store, base, store.commit(status.paths, Label("Save work from before the run", "user")), kept)
