"""The user's commands about files and commits: looking at them, going back to them, and finishing."""

import asyncio
from contextlib import suppress

from l2mac_tui.errors import CallError, Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord, Span
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import finish, points, rollback
from l2mac_tui.session.attempts import Attempt, attempts_at
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview, Scope
from l2mac_tui.session.stored import StoredRun, ends_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.store.worktree import disk
from l2mac_tui.workspace.main_workspace import MainWorkspace


class HistoryCommands:
    def __init__(self, run: MainRun, workspace: MainWorkspace, driver: Driver, stored: StoredRun) -> None:
        self._run = run
        self._workspace = workspace
        self._driver = driver
        self._stored = stored

    @property
    def files(self) -> Files:
        """As of the last commit."""
        return self._workspace.store.files

    async def text_of(self, path: str, version: Entry | None, *, on_disk: bool = False) -> str:
        """A committed version of a file, or the one on disk. Refuses what cannot be shown."""

        def load(store: FileStore) -> str:
            if on_disk:
                found = disk.load(store.root, path)
            else:
                found = (version.mode, store.objects.read(version.blob)) if version else None
            if found and (content := store.conversions.lfs.content(found[1])):
                found = disk.load(content.parent, content.name)
            if not found:
                raise Refusal("This file has been deleted. Its commits still have it.")
            return Document.of(found[1], path).shown

        try:
            return await self._workspace.call(load)
        except disk.Unfit as error:
            raise Refusal(f"This file cannot be shown: it is {error}.") from error
        except CallError as binary:
            raise Refusal(str(binary)) from binary

    async def catch_up(self) -> None:
        """Adopts the user's commits while the run is at rest. A run at work does that itself."""
        branch = f"refs/heads/{self._workspace.store.branch}"
        tip = await self._workspace.call(lambda store: store.repository.commit_named(branch))
        if tip != self._run.state.position.head and not self._driver.busy:
            async with self._driver.exclusive(saving=False):
                with suppress(Halt):  # as in mid-rebase
                    await self._workspace.adopt_commits()

    async def diff(self, span: Span, *, in_full: bool = False) -> str:
        def make(store: FileStore) -> str:
            return queries.diff(store, *ends_of(store, span), renames=in_full, in_full=in_full)

        return await self._workspace.call(make) if span.paths else ""

    async def save_edits(self) -> None:
        """Commits the user's edits now. A run at work does that itself."""
        if not self._driver.busy:
            async with self._driver.exclusive():
                pass

    async def keep_lanes(self) -> None:
        """Their commits as they are now, for going back to this moment after they have landed."""
        await self._workspace.release_lanes(keep_live=True)

    async def files_at(self, commit: str) -> Files:
        return await self._workspace.call(lambda store: store.objects.files(commit))

    def mark_seen(self, path: str, version: str, *, on: bool) -> None:
        self._run.record(ev.MarkedSeen(path, version, on))

    async def attempts_at(self, instruction: str) -> list[Attempt]:
        return await asyncio.to_thread(attempts_at, list(self._run.events), instruction)

    async def author_of_line(self, commit: str, path: str, line: int) -> CommitRecord | None:
        return await self._workspace.call(lambda store: rollback.author_of_line(store, self._run, commit, path, line))

    def point_of_commit(self, commit: str) -> Point:
        return points.point_of_commit(self._run, commit)

    async def point_named(self, revision: str, only: str | None = None) -> Point:
        """For anything that git can name, such as HEAD~2."""
        commit = await self._workspace.call(lambda store: store.repository.commit_named(revision))
        async with self._driver.exclusive():  # it may be a commit of the user's that the run has not met yet
            return points.point_of_kept(self._run.state, commit or revision, only) or self.point_of_commit(
                commit or revision
            )

    def start_of(self, instruction: Instruction) -> Point:
        return points.start_of(self._run, instruction)

    def before_last_rollback(self) -> Point:
        return points.before_last_rollback(self._run)

    def before_last_replan(self) -> Point:
        return points.before_last_replan(self._run)

    def before_last_review(self) -> Point:
        return points.before_last_review(self._run)

    async def as_it_was(self, point: Point) -> tuple[State, Files]:
        seq = max(point.lanes.values()) if point.unlanded and point.lanes else point.seq
        state = await asyncio.to_thread(self._run.state_at, seq)
        return state, await self.files_at(point.shown)

    async def preview(self, point: Point, only: str | None = None) -> Preview:
        async with self._driver.exclusive():
            return await rollback.preview(self._run, self._workspace, points.as_of_now(self._run.state, point), only)

    async def roll_back(self, point: Point, scope: Scope) -> None:
        async with self._driver.exclusive():
            await rollback.roll_back(self._run, self._workspace, points.as_of_now(self._run.state, point), scope)

    async def finish(self, branch: str | None = None) -> finish.Finished:
        """It works from any branch. On the run's own, outside edits are saved first."""
        is_on_it = await self._workspace.call(lambda store: store.status().branch == store.branch)
        async with self._driver.exclusive(saving=is_on_it):
            return await self._workspace.call(lambda store: finish.finish(store, self._stored, branch))
