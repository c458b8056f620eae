"""The user's commands about files and commits: looking at them, going back to them, and finishing."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from l2mac_tui import pictures
from l2mac_tui.errors import CallError, Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord, Span
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points, rollback, rollback_preview
from l2mac_tui.session.attempts import Attempt, attempts_at
from l2mac_tui.session.blame import Blame
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview, Scope
from l2mac_tui.session.stored import StoredRun, diff_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.store.worktree import disk
from l2mac_tui.workspace.main_workspace import MainWorkspace

if TYPE_CHECKING:
    from l2mac_tui.session.finish import Extras, Finished


class HistoryCommands:
    def __init__(self, run: MainRun, workspace: MainWorkspace, driver: Driver, stored: StoredRun) -> None:
        self._run = run
        self._workspace = workspace
        self._driver = driver
        self._stored = stored

    @property
    def files(self) -> Files:
        """Return the files of the last commit."""
        return self._workspace.store.files

    async def text_of(self, path: str, version: Entry | None, *, on_disk: bool = False) -> str:
        """Return a committed version of a file, or the one on disk. Refuse a file that cannot be shown."""
        content = await self._content_of(path, version, on_disk=on_disk)
        try:
            return await asyncio.to_thread(lambda: Document.of(content, path).shown)
        except CallError as error:  # the file is binary
            raise Refusal(str(error)) from error

    async def picture_of(self, path: str, version: Entry | None, *, on_disk: bool = False) -> pictures.Encoded:
        content = await self._content_of(path, version, on_disk=on_disk)
        try:
            return await asyncio.to_thread(pictures.encode, content)
        except pictures.BadPicture as problem:
            raise Refusal(f"{path} {problem}.") from problem

    async def _content_of(self, path: str, version: Entry | None, *, on_disk: bool) -> bytes:
        try:
            return await self._workspace.call(lambda store: _load(store, path, version, on_disk=on_disk))
        except disk.CannotCommit as error:
            raise Refusal(f"This file cannot be shown: it is {error}.") from error

    async def catch_up(self) -> None:
        """Adopt the user's commits while the run is at rest. A run at work does that itself."""
        tip = await self._commit_named(f"refs/heads/{self._workspace.store.branch}")
        if tip == self._run.state.position.head or self._driver.busy:
            return
        async with self._driver.exclusive(saving=False):
            with suppress(Halt):  # for example, the user is in the middle of a rebase
                await self._workspace.adopt_commits()

    async def diff(self, span: Span, *, in_full: bool = False) -> str:
        if not span.paths:
            return ""
        return await self._workspace.call(lambda store: diff_of(store, span, in_full=in_full))

    async def save_edits(self) -> None:
        """Commit the user's edits now. A run at work does that itself."""
        if not self._driver.busy:
            async with self._driver.exclusive(saving=True):
                pass

    async def keep_lanes(self) -> None:
        """Keep the lanes' commits as they are now, so that the run can come back here after they have landed."""
        await self._workspace.release_lanes(keep_live=True)

    async def files_at(self, commit: str) -> Files:
        return await self._workspace.call(lambda store: store.objects.files(commit))

    def mark_seen(self, path: str, version: str, *, on: bool) -> None:
        self._run.record(ev.MarkedSeen(path, version, on))

    async def attempts_at(self, instruction: str) -> list[Attempt]:
        events = list(self._run.events)
        return await asyncio.to_thread(attempts_at, events, instruction)

    async def author_of_line(self, commit: str, path: str, line: int) -> CommitRecord | None:
        blame = Blame(self._run)
        return await self._workspace.call(lambda store: blame.author_of_line(store, commit, path, line))

    def point_of_commit(self, commit: str) -> Point:
        return points.point_of_commit(self._run, commit)

    async def point_named(self, revision: str, only: str | None = None) -> Point:
        """Return the point for anything that git can name, such as HEAD~2, or for a backup of one file."""
        commit = await self._commit_named(revision)
        name = commit or revision
        async with self._driver.exclusive():  # it may be a commit of the user's that the run has not adopted yet
            backup = points.point_of_backup(self._run.state, name, only)
            return backup or self.point_of_commit(name)

    def start_of(self, instruction: Instruction) -> Point:
        return points.start_of(self._run, instruction)

    def before_last_rollback(self) -> Point:
        return points.before_last_rollback(self._run)

    def before_last_replan(self) -> Point:
        return points.before_last_replan(self._run)

    def before_last_review(self) -> Point:
        return points.before_last_review(self._run)

    async def state_and_files_at(self, point: Point) -> tuple[State, Files]:
        """Return the state and the files at that point."""
        seq = point.seq
        if point.unlanded and point.lanes:
            seq = max(point.lanes.values())
        events = list(self._run.events)
        state = await asyncio.to_thread(state_at, events, seq)
        files = await self.files_at(point.shown)
        return state, files

    async def preview(self, point: Point, only: str | None = None) -> Preview:
        async with self._driver.exclusive():
            point = points.as_of_now(self._run.state, point)
            return await rollback_preview.preview(self._run, self._workspace, point, only)

    async def roll_back(self, point: Point, scope: Scope) -> None:
        async with self._driver.exclusive():
            point = points.as_of_now(self._run.state, point)
            await rollback.roll_back(self._run, self._workspace, point, scope)

    async def finish(self, branch: str | None = None, extras: "Extras | None" = None) -> "Finished":
        """Make a branch for a pull request, whichever branch is checked out.

        If that is the run's own branch, outside edits are saved first.
        """
        from l2mac_tui.session.finish import Extras, finish  # it would delay the first frame

        is_on_runs_branch = await self._workspace.call(lambda store: store.status().branch == store.branch)
        async with self._driver.exclusive(saving=is_on_runs_branch):
            return await finish(self._workspace, self._stored, branch, extras or Extras())

    async def _commit_named(self, revision: str) -> str | None:
        return await self._workspace.call(lambda store: store.repository.commit_named(revision))


def _load(store: FileStore, path: str, version: Entry | None, *, on_disk: bool) -> bytes:
    content = None
    if on_disk:
        content = _content_on_disk(store.root, path)
    elif version:
        content = store.objects.read(version.blob)

    if content is not None:
        lfs_file = store.conversions.lfs.content(content)
        if lfs_file:
            content = _content_on_disk(lfs_file.parent, lfs_file.name)
    if content is None:
        raise Refusal("This file has been deleted. Its commits still have it.")
    return content


def _content_on_disk(folder: Path, path: str) -> bytes | None:
    found = disk.load(folder, path)
    if not found:
        return None
    _mode, content = found
    return content
