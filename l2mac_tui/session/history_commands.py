"""The user's commands about files and commits: looking at them, going back to them, and finishing."""

import asyncio

from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.journal.state import CommitRecord, Instruction, State
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.session import finish, rollback
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.rollback import Point, Preview, Scope
from l2mac_tui.store import disk, history
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.tools.document import Document


class HistoryCommands:
    def __init__(self, run: Run, workspace: Workspace, driver: Driver) -> None:
        self._run, self._workspace, self._driver = run, workspace, driver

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
            if not found:
                raise Refusal("This file has been deleted. Its commits still have it.")
            return Document.of(found[1], path).shown

        try:
            return await self._workspace.call(load)
        except disk.Oversized as error:
            raise Refusal("This file is too large to show.") from error
        except CallError as binary:
            raise Refusal(str(binary)) from binary

    async def diff(self, old: str, new: str, paths: list[str]) -> str:
        return await self._workspace.call(lambda store: history.diff(store, old, new, paths))

    async def author_of_line(self, commit: str, path: str, line: int) -> CommitRecord | None:
        return await rollback.author_of_line(self._run, self._workspace, commit, path, line)

    def point_of_commit(self, commit: str) -> Point:
        return rollback.point_of_commit(self._run, commit)

    async def point_named(self, revision: str) -> Point:
        """For anything that git can name, such as HEAD~2."""
        commit = await self._workspace.call(lambda store: store.repository.commit_named(revision))
        async with self._driver.exclusive():  # it may be a commit of the user's that the run has not met yet
            return self.point_of_commit(commit or revision)

    def start_of(self, instruction: Instruction) -> Point:
        return rollback.start_of(self._run, instruction)

    def before_last_rollback(self) -> Point:
        return rollback.before_last_rollback(self._run)

    async def as_it_was(self, point: Point) -> tuple[State, Files]:
        state = await asyncio.to_thread(self._run.state_at, point.seq)
        return state, await self._workspace.call(lambda store: store.objects.files(point.commit))

    async def preview(self, point: Point, only: str | None = None) -> Preview:
        async with self._driver.exclusive():
            return await rollback.preview(self._run, self._workspace, point, only)

    async def roll_back(self, point: Point, scope: Scope) -> None:
        async with self._driver.exclusive():
            await self._workspace.roll_back(rollback.intent_of(self._run.state, point, scope))

    async def finish(self) -> str:
        """Returns what to tell the user."""
        async with self._driver.exclusive():
            return await finish.finish(self._run.state, self._workspace)
