"""Finds a folder's runs and reads them, without the lock: another process may be writing one."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal, journals_in
from l2mac_tui.journal.events import Paused
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.opening import data_folder, lock_file
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.lock import is_held
from l2mac_tui.workspace.work_tree import adoption


class CommitsGone(Refusal):
    """Git has pruned them."""


@dataclass(frozen=True)
class StoredRun:
    repository: Repository
    number: int
    path: Path

    def read(self) -> MainRun:
        """Its journal is closed."""
        with closing(Journal(self.path)) as journal:
            run = MainRun(journal)
        if run.state.running and not self._is_open():
            run.record_later(Paused())  # a killed run never recorded that it stopped
        return run

    def _is_open(self) -> bool:
        """Whoever holds the lock is writing the journal that changed last."""
        stamps = {run.number: disk.stamp(f"{run.path}-wal") for run in self.with_siblings()}
        newest = max(
            ((stamp.changed, number) for number, stamp in stamps.items() if stamp and stamp.size), default=None
        )
        return is_held(lock_file(self.repository)) and (newest is None or newest[1] == self.number)

    def with_siblings(self) -> list["StoredRun"]:
        """All of the folder's runs, oldest first."""
        return [StoredRun(self.repository, *item) for item in journals_in(self.path.parent).items()]

    @property
    def is_latest(self) -> bool:
        return self.number == max(journals_in(self.path.parent))

    def has_commits(self, state: State) -> bool:
        return bool(self.repository.commit_named(state.position.head))

    def check_commits(self, state: State) -> None:
        if not self.has_commits(state):
            raise CommitsGone(
                f"The commits of run {self.number} are no longer in the repository. `status`, `report` and `export` "
                "still read it, and `run` starts a new one."
            )

    def successor_on(self, branch: str) -> int | None:
        """The later run that took the name of this one's branch, once that was deleted."""
        for later in self.with_siblings():
            with suppress(Refusal):
                if later.number > self.number and later.read().state.start.branch == branch:
                    return later.number
        return None

    def followed(self, objects: Objects) -> MainRun:
        """With what the user has done on its branch since it last looked. Nothing is recorded."""
        run = self.read()
        state = run.state
        tip = self.repository.commit_named(f"refs/heads/{state.start.branch}")
        is_at_rest = not state.running and not state.position.intent
        if tip and is_at_rest and self.has_commits(state) and not self.successor_on(state.start.branch):
            follow_to(run, objects, tip)
        return run


def follow_to(run: MainRun, objects: Objects, tip: str) -> None:
    for found in upstream.follow(objects, run.state.position.head, run.state.history.base, tip):
        run.record_later(adoption(found))


def all_runs(root: Path) -> list[StoredRun]:
    """Oldest first."""
    if not (repository := Repository.find(root) if root.is_dir() else None):
        return []
    return [StoredRun(repository, *item) for item in journals_in(data_folder(repository)).items()]


def locate_run(root: Path, number: int | None = None) -> StoredRun:
    """By default, the latest."""
    if not (runs := all_runs(root)):
        raise Refusal(
            f'There is no run in {root}. Start one with: l2mac-tui run "TASK", or name its folder with -C DIR.'
        )
    if found := runs[-1] if number is None else next((run for run in runs if run.number == number), None):
        return found
    raise Refusal(f"There is no run {number} in {root}. See them with: l2mac-tui runs")


def read_state(root: Path, number: int | None = None) -> State:
    return locate_run(root, number).read().state


def find_state(root: Path) -> State | None:
    """The latest run, unless its commits have been pruned."""
    runs = all_runs(root)
    return state if runs and runs[-1].has_commits(state := runs[-1].read().state) else None


def states_of(root: Path) -> dict[int, State | None]:
    """None for a journal that cannot be read."""
    states: dict[int, State | None] = {}
    for run in all_runs(root):
        states[run.number] = None
        with suppress(Refusal):
            states[run.number] = run.read().state
    return states


@contextmanager
def looking_at(stored: StoredRun) -> Iterator[tuple[State, FileStore]]:
    with tempfile.TemporaryDirectory() as scratch, closing(stored.repository):
        store = FileStore(stored.repository, Path(scratch), "", None)
        yield stored.followed(store.objects).state, store


def ends_of(store: FileStore, span: Span) -> tuple[str, str, list[str]]:
    """Two commits that differ by the span's work alone, and its paths."""
    return rebased_commit(store.objects, span.old, span.old_base, span.new_base).commit, span.new, span.paths


def patch_of(store: FileStore, span: Span, form: str) -> bytes:
    return store.repository.git(*queries.patch(store, *ends_of(store, span), form))
