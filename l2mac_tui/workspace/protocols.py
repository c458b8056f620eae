"""What an agent's turn needs of its files. The user's work tree is one kind of workspace, and a lane is another."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol, TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit, DataChange, Label
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Scan

_Result = TypeVar("_Result")


class Effects(NamedTuple):
    """What a process did to the store."""

    commit: Commit | None
    data: ev.DataChanged | None  # as far as it has not been recorded
    notable_data: dict[str, DataChange]
    left_out: dict[str, str]  # new things that history cannot take, with the reason


class Backups(Protocol):
    """Keeps what a change could destroy and git could not bring back. `by` is the instruction, for its commands."""

    async def before_process(self, runner: Runner, ignored: list[str], scan: Scan) -> None:
        """Copy the ignored data, and have the runner guard what has no copy."""

    async def watching(self, work: Awaitable[_Result], by: str | None) -> _Result:
        """Await the process, and keep the versions of files that it overwrites."""

    async def after_process(self, scan: Scan, by: str | None) -> tuple[ev.DataChanged | None, dict[str, DataChange]]:
        """Return the last of the process's changes to record, and all that are worth telling its agent of."""

    async def note_modes(self, paths: Iterable[str]) -> None:
        """Record the permissions and empty folders that changing these files could lose."""

    async def note_users_change(self, paths: list[str]) -> None:
        """Learn the permissions of files that the user has changed."""

    async def keep_staged(self, scan: Scan) -> None:
        """Keep what the user has staged, since a commit of ours replaces it."""

    def news(self, topic: str, paths: Collection[str]) -> list[str]:
        """Return the paths that have not been mentioned under this topic before."""


class Workspace(Protocol):
    """Changes files, and keeps git and the journal in step."""

    @property
    def store(self) -> FileStore: ...

    @property
    def backups(self) -> Backups: ...

    async def call(self, work: Callable[[FileStore], _Result]) -> _Result:
        """Do work with the store on the one thread that owns git. Give the work a snapshot, never the live state."""

    async def sync(self, *, quick: bool = False) -> Scan:
        """Adopt the user's commits, and commit their other edits. `FileStore.status` says when `quick` will do."""

    async def settle(self) -> None:
        """Finish a change that a crash, an interrupt, a full disk or the user's own git left open."""

    async def write(self, label: Label, path: str, data: bytes | None, was: str | None, result: ev.CallEnded) -> None:
        """Put `data` in place of the blob `was`, and commit it. None deletes the file."""

    async def move(self, label: Label, path: str, to: str, blob: str, result: ev.CallEnded) -> None:
        """Rename a file that still holds `blob`, and commit that."""

    async def commit_command(self, label: Label, call: ev.Call | None = None) -> Effects:
        """Commit all that has changed since `CommandBegan` was recorded. `end_command` must follow."""

    def end_command(self, effects: Effects, *results: ev.Event, maybe_users: bool = False) -> None:
        """Record the command's commit together with its results."""


class Objection(NamedTuple):
    """Why an agent may not complete its instruction yet."""

    text: str
    events: tuple[ev.Event, ...] = ()  # to record with the refusal


class Ending(Protocol):
    """How a finished instruction reaches the run's branch."""

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Enter a block in which the files are as they will be on the branch. The other methods need it."""

    async def objection_to_agent(self, conflicts_reason: str) -> Objection | None:
        """Return what the agent must deal with first, if anything."""

    async def objection_to_user(self) -> str | None:
        """Return why the user cannot accept the instruction, if they cannot."""

    async def complete(self, results: Sequence[ev.CallEnded], completed: ev.Completed, conflicts_reason: str) -> bool:
        """Record the completion. Return False, and record nothing, if the branch has moved since the turn began."""
