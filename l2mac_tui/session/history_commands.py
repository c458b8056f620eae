"""The user's commands about files and commits: going back to them, and finishing."""

from contextlib import suppress
from typing import TYPE_CHECKING

from l2mac_tui.errors import Halt
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points, rollback, rollback_preview
from l2mac_tui.session.driver import Driver
from l2mac_tui.session.history_reader import HistoryReader
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Preview, Scope
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.workspace.main_workspace import MainWorkspace

if TYPE_CHECKING:
    from l2mac_tui.session.finish import Extras, Finished


class HistoryCommands(HistoryReader):
    def __init__(self, run: MainRun, workspace: MainWorkspace, driver: Driver, stored: StoredRun) -> None:
        super().__init__(run, workspace.store, workspace.thread)
        self._workspace = workspace
        self._driver = driver
        self._stored = stored

    async def catch_up(self) -> None:
        """Adopt the user's commits while the run is at rest. A run at work does that itself."""
        tip = await self._commit_named(f"refs/heads/{self._workspace.store.branch}")
        if tip == self._run.state.position.head or self._driver.busy:
            return
        async with self._driver.exclusive(saving=False):
            with suppress(Halt):  # for example, the user is in the middle of a rebase
                await self._workspace.adopt_commits()

    async def save_edits(self) -> None:
        """Commit the user's edits now. A run at work does that itself."""
        if not self._driver.busy:
            async with self._driver.exclusive(saving=True):
                pass

    async def keep_lanes(self) -> None:
        """Keep the lanes' commits as they are now, so that the run can come back here after they have landed."""
        await self._workspace.release_lanes(keep_live=True)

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
