"""How a finished instruction reaches the run's branch. Lanes land one at a time, each checked as it will stand."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Halt, StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.fold_lanes import users_changes
from l2mac_tui.journal.state.lane import Lane
from l2mac_tui.parallel.conflicts import objection_to_conflicts
from l2mac_tui.parallel.lane_run import LaneRun
from l2mac_tui.parallel.lane_workspace import LaneWorkspace
from l2mac_tui.parallel.migration_clash import migration_clash
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.backups import versions
from l2mac_tui.store.backups.sqlite_files import database_of
from l2mac_tui.store.checkouts.lane_data import to_land
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.replay import replayed
from l2mac_tui.store.worktree import restore
from l2mac_tui.text import brief_list, sendable
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.protocols import Objection


class Branch:
    """The run's branch, with the locks by which lanes share it."""

    def __init__(self, workspace: MainWorkspace) -> None:
        self.workspace = workspace
        self.changing = asyncio.Lock()  # held briefly, for any use of the workspace
        self.landing = asyncio.Lock()  # held for a whole turn, checks included
        self.queue: list[str] = []  # the lanes that want to land; the first is landing


class Landing:
    """The `Ending` of an instruction that worked in a lane."""

    def __init__(self, run: LaneRun, workspace: LaneWorkspace, branch: Branch) -> None:
        self._run = run
        self._main = run.main
        self._name = run.name
        self._workspace = workspace
        self._branch = branch
        self._earlier_conflicts: set[str] = set()  # those from before this turn to land

    @property
    def _lane(self) -> Lane:
        return self._main.state.lanes[self._name]

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the lanes ahead to land, and then bring this one up to date with the branch."""
        self._earlier_conflicts = set(self._lane.conflicts)
        self._branch.queue.append(self._name)
        try:
            self._run.signal(Working("waiting to land"))
            async with self._branch.landing:
                self._run.signal(Working("landing"))
                await self._workspace.sync()
                await self._catch_up(is_landing=True)
                yield
        finally:
            self._branch.queue.remove(self._name)

    async def follow_user(self, *, after_rest: bool = False) -> None:
        """Bring in the user's changes. Between turns, nothing else changes an agent's files."""
        if self._lane.position.intent:
            await self._workspace.fill()
            await self._workspace.settle()
        if after_rest:
            await self._workspace.follow_data()
        await self._catch_up(is_landing=False)

    async def _catch_up(self, *, is_landing: bool) -> None:
        async with self._branch.changing:
            await self._branch.workspace.sync(quick=True)
            if self._needs_replay(is_landing=is_landing):
                await self._replay(self._lane, self._main.state.position.head)
        await self._workspace.fill()

    def _needs_replay(self, *, is_landing: bool) -> bool:
        state = self._main.state
        lane = self._lane
        is_behind = not state.is_up_to_date(lane)
        if is_landing:
            # After a command the checkout may hold what will not land, so it is made afresh for the checks.
            return is_behind or bool(lane.data) or lane.has_run_commands
        if not is_behind:
            return False
        return bool(users_changes(state, lane)) or not lane.position.agent

    async def _replay(self, lane: Lane, onto: str) -> None:
        """Make the lane's commits again on top of `onto`, and record which changes met a conflict."""
        base = lane.base
        head = lane.position.head
        commits = [record.commit for record in lane.commits]
        data = dict(lane.data)
        copies = self._branch.workspace.backups.copies

        def replay(store: FileStore) -> ev.CaughtUp:
            result = replayed(store.objects, base, commits, onto)
            conflicts = {path: sendable(redact(text)) for path, text in result.conflicts.items()}
            landing_data = to_land(store, copies, data)
            lost_data = tuple(sorted(data.keys() - landing_data.keys()))
            for path in lost_data:
                if path == database_of(path):  # a database's side files get no message of their own
                    conflicts[path] = prompt("data_conflict")
            if conflicts:  # the lane's own ref goes when it lands, and its agent may give these changes up
                versions.hold(store, "Keep changes that met a conflict", (head,))
            changed = tuple(store.objects.between(head, result.head))
            return ev.CaughtUp(onto, result.commits, changed, conflicts, lost_data)

        caught_up = await self._branch.workspace.call(replay)
        self._run.record(caught_up)

    async def objection_to_agent(self, conflicts_reason: str) -> Objection | None:
        return await objection_to_conflicts(self._workspace, self._run.state, conflicts_reason)

    async def objection_to_user(self) -> str | None:
        new_conflicts = sorted(self._lane.conflicts.keys() - self._earlier_conflicts)
        if new_conflicts:
            return (
                f"Its changes to {brief_list(new_conflicts)} conflict with what has landed. Go on, for its agent to "
                "resolve that; or accept again, to leave those changes out."
            )
        state = self._run.state.snapshot()
        clash = await self._workspace.call(lambda store: migration_clash(store, state))
        if clash:
            return f"It cannot land: {clash}. Go on, for its agent to renumber its own."
        return None

    async def complete(self, results: Sequence[ev.CallEnded], completed: ev.Completed, conflicts_reason: str) -> bool:
        """Land the lane's commits and its completion.

        Return False if the branch has moved since the turn began, or the user has just sent a message.
        """
        lane = self._lane
        notes = len(self._main.state.notes)
        if lane.conflicts:
            completed = replace(
                completed,
                given_up=tuple(lane.conflicts),
                given_up_reason=conflicts_reason,
                given_up_in=tuple(lane.before_conflicts),
            )
        home = self._branch.workspace
        commits = tuple(record.commit for record in lane.commits)
        head = lane.position.head
        paths = paths_in(lane.commits)
        async with self._branch.changing:
            # What the user is saving elsewhere is committed afterwards, or they could put the landing off for ever.
            await home.sync(only_for=paths)
            if not self._main.state.is_up_to_date(lane):
                return False
            await self._require_folder_can_take(head)
            modes = await home.backups.modes_at_risk([*lane.data, *paths])
            if len(self._main.state.notes) > notes:
                return False
            await home.perform(ev.LandingBegan(lane.base, commits, dict(lane.data), tuple(results), completed, modes))
        return self._name not in self._main.state.lanes

    async def _require_folder_can_take(self, head: str) -> None:
        """Raise StoreError if the lane's files cannot all be written to the user's folder."""
        home = self._branch.workspace
        clashing = await home.call(lambda store: store.letter_case.clashes(self._workspace.store.files))
        if clashing:
            raise StoreError(
                "Finished work cannot land: your disk ignores letter case, so it cannot hold all of "
                f"{brief_list(clashing)}. Have one renamed, with `resume --message`."
            )
        plan = await home.call(lambda store: restore.plan(store, head))
        if plan.left_alone:
            raise StoreError(
                f"Finished work cannot land, since {brief_list(plan.left_alone)} in your folder is in its way or "
                "cannot be written. Fix that, then resume."
            )

    async def settle(self) -> None:
        """Finish what an interrupt or a halt left open. Whatever stays open is tried again before anything else."""
        with suppress(Halt):
            intent = self._main.state.position.intent
            if isinstance(intent, ev.LandingBegan) and intent.completed.instruction == self._name:
                async with self._branch.changing:
                    await self._branch.workspace.settle()
            elif self._workspace.is_filled:
                await self._workspace.settle()
