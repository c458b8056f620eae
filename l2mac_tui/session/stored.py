"""Finds a folder's run and reads it, without the lock: another process may be writing it."""

import tempfile
from contextlib import closing
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal, latest_journal
from l2mac_tui.journal.events import Paused
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.run import Run
from l2mac_tui.store import history
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.lock import is_held
from l2mac_tui.store.opening import data_folder, lock_file
from l2mac_tui.store.repository import Repository


def find_journal(root: Path) -> tuple[Repository, Path] | None:
    repository = Repository.find(root) if root.is_dir() else None
    path = latest_journal(data_folder(repository)) if repository else None
    return (repository, path) if repository and path else None


def locate_run(root: Path) -> tuple[Repository, Path]:
    if found := find_journal(root):
        return found
    raise Refusal(f'There is no run in {root}. Start one with: l2mac-tui run "TASK", or name its folder with -C DIR.')


def read_state(root: Path) -> State:
    repository, path = locate_run(root)
    with closing(Journal(path)) as journal:
        run = Run(journal)
    if run.state.running and not is_held(lock_file(repository)):
        run.record_later(Paused())  # a killed run never recorded that it stopped
    return run.state


def find_state(root: Path) -> State | None:
    return read_state(root) if find_journal(root) else None


def read_diff(root: Path, old: str, new: str, paths: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return history.diff(FileStore(locate_run(root)[0], Path(scratch), "", None), old, new, paths)
