"""Finds a folder's runs and reads them. It takes no lock, since another process may be writing one of them."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.database import Journal, journals_in, number_of
from l2mac_tui.journal.events import Paused
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.invocation import command_in
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.opening import claim_file, data_folder, lock_file
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree.lock import Holder, holder_of
from l2mac_tui.workspace.work_tree import adoption_event

ReadRun = MainRun  # one whose journal is closed, so that a front end can hold it and record nothing


class CommitsGone(Refusal):
    """Git has pruned a run's commits."""


@dataclass(frozen=True)
class StoredRun:
    repository: Repository
    number: int
    path: Path  # of its journal

    @classmethod
    def at(cls, repository: Repository, journal: Path) -> "StoredRun":
        return cls(repository, number_of(journal), journal)

    def read(self) -> ReadRun:
        was_owned = self.owner()  # it may end while it is being read
        with closing(Journal(self.path)) as journal:
            run = MainRun(journal)
        if run.state.running and not was_owned and not self.owner():
            run.record_later(Paused(has_died=True))  # a killed run never recorded that it stopped
        return run

    @property
    def name(self) -> str:
        """Return what tells this run from the work tree's others, in whichever of its folders they are."""
        return f"{self.path.parent.name}/{self.path.name}"

    def owner(self) -> Holder | None:
        """Return the process that has this run open or, between two owners, the one that is taking it over."""
        next_owner = holder_of(claim_file(self.repository))  # first, since it takes the lock before it drops this
        for holder in (holder_of(lock_file(self.repository)), next_owner):
            if holder and holder.journal == self.name:
                return holder
        return None

    @property
    def owners_pid(self) -> int | None:
        owner = self.owner()
        return owner.pid if owner else None

    @property
    def log_file(self) -> Path:
        """Return the file that gets what the run prints while it is detached."""
        return self.path.with_suffix(".log")

    def command(self, *words: str) -> str:
        """Return a command about this run for the user to paste."""
        if self.is_latest:
            return command_in(self.repository.root, *words)
        return command_in(self.repository.root, *words, "--run", str(self.number))

    def goes_on_hint(self) -> str:
        return (
            f"The run goes on in process {self.owners_pid}. `wait`, `send` and `pause` reach it. "
            f"To watch it: {self.command('resume')}"
        )

    def resume_hint(self, state: State) -> str:
        if not state.done:
            return f"The run is saved. To go on: {self.command('resume')}"
        again = self.command() if self.is_latest else self.command("resume")
        return f"The run is done. To see it again: {again}"

    def with_siblings(self) -> list["StoredRun"]:
        """Return all of the folder's runs, oldest first."""
        return _runs_in(self.repository, self.path.parent)

    @property
    def is_latest(self) -> bool:
        return self.number == max(journals_in(self.path.parent), default=self.number)

    def has_commits(self, state: State) -> bool:
        return bool(self.repository.commit_named(state.position.head))

    def check_commits(self, state: State) -> None:
        if not self.has_commits(state):
            raise CommitsGone(
                f"The commits of run {self.number} are no longer in the repository. `status` and `report` "
                "still read it, and `run` starts a new one."
            )

    def successor_on(self, branch: str) -> int | None:
        """Return the number of a later run that took the name of this run's branch after it was deleted."""
        for other in self.with_siblings():
            with suppress(Refusal):
                if other.number > self.number and other.read().state.start.branch == branch:
                    return other.number
        return None

    def followed(self, objects: Objects) -> MainRun:
        """Return the run together with what the user has since done on its branch. Nothing is recorded."""
        run = self.read()
        state = run.state
        tip = self.repository.commit_named(f"refs/heads/{state.start.branch}")
        is_at_rest = not state.running and not state.position.intent
        if tip and is_at_rest and self.has_commits(state) and not self.successor_on(state.start.branch):
            follow_to(run, objects, tip)
        return run


def follow_to(run: MainRun, objects: Objects, tip: str) -> None:
    """Let a run that is only being read adopt the commits up to `tip`."""
    for found in upstream.follow(objects, run.state.position.head, run.state.history.base, tip):
        run.record_later(adoption_event(found))


def _runs_in(repository: Repository, folder: Path) -> list[StoredRun]:
    return [StoredRun(repository, number, path) for number, path in journals_in(folder).items()]


def all_runs(root: Path) -> list[StoredRun]:
    """Return the folder's runs, oldest first."""
    if not root.is_dir():
        return []
    repository = Repository.find(root)
    if not repository:
        return []
    return _runs_in(repository, data_folder(repository))


def locate_run(root: Path, number: int | None = None) -> StoredRun:
    """Return the run with that number, or by default the latest."""
    runs = all_runs(root)
    if not runs:
        raise Refusal(
            f'There is no run in {root}. Start one with: l2mac-tui run "TASK", or name its folder with -C DIR.'
        )
    if number is None:
        return runs[-1]
    for run in runs:
        if run.number == number:
            return run
    raise Refusal(f"There is no run {number} in {root}. See them with: l2mac-tui runs")


def locate_run_at_work(root: Path, number: int | None = None) -> StoredRun:
    """Return the run with that number. By default that is the one that a process owns, or else the latest."""
    if number is None:
        for run in all_runs(root):
            if run.owner():
                return run
    return locate_run(root, number)


def read_state(root: Path, number: int | None = None) -> State:
    return locate_run(root, number).read().state


def find_state(root: Path) -> State | None:
    """Return the latest run's state, or None if there is no run or git has pruned its commits."""
    runs = all_runs(root)
    if not runs:
        return None
    latest = runs[-1]
    state = latest.read().state
    if not latest.has_commits(state):
        return None
    return state


def states_of(root: Path) -> dict[int, State | None]:
    """Return each run's state by its number. A journal that cannot be read gives None."""
    states: dict[int, State | None] = {}
    for run in all_runs(root):
        try:
            states[run.number] = run.read().state
        except Refusal:
            states[run.number] = None
    return states


@contextmanager
def open_for_reading(stored: StoredRun) -> Iterator[tuple[MainRun, FileStore]]:
    """Give the run, and a store for reading its commits."""
    with tempfile.TemporaryDirectory() as scratch, closing(stored.repository):
        store = FileStore(stored.repository, Path(scratch), "", None)
        yield stored.followed(store.objects), store


class SpanEnds(NamedTuple):
    old: str
    new: str
    paths: list[str]


def ends_of(store: FileStore, span: Span) -> SpanEnds:
    """Return two commits that differ by the span's work alone, and the paths of that work."""
    old = rebased_commit(store.objects, span.old, span.old_base, span.new_base).commit
    return SpanEnds(old, span.new, span.paths)


def patch_of(store: FileStore, span: Span, form: str) -> bytes:
    ends = ends_of(store, span)
    git_arguments = queries.patch(store, ends.old, ends.new, ends.paths, form)
    return store.repository.git(*git_arguments)


def diff_of(store: FileStore, span: Span, *, in_full: bool) -> str:
    """Return the span's diff to read. `in_full` is for a person, and otherwise it is cut for a model."""
    ends = ends_of(store, span)
    return queries.diff(store, ends.old, ends.new, ends.paths, renames=in_full, in_full=in_full)
