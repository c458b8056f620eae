"""The user's own work tree. Besides writes and commands, it is where lanes land and where rollbacks happen."""

import asyncio
from functools import partial

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit, DataChange
from l2mac_tui.journal.state.fold import fits, state_at
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.backups import modes
from l2mac_tui.store.checkouts.lane_data import to_land
from l2mac_tui.store.checkouts.lane_store import release_lanes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.worktree import restore
from l2mac_tui.store.worktree.ignores import is_byproduct
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.git_thread import GitThread
from l2mac_tui.workspace.user_backups import UserBackups, in_words
from l2mac_tui.workspace.work_tree import WorkTree


class MainWorkspace(WorkTree):
    _run: MainRun
    backups: UserBackups

    def __init__(self, run: MainRun, store: FileStore) -> None:
        super().__init__(run, store, GitThread(), UserBackups(run, store, self.call))
        self.thread.submit(store.start_caching)

    async def _settle(self) -> None:
        intent = self._run.state.position.intent
        if isinstance(intent, ev.LandingBegan):
            await self._finish_landing(intent)
        elif isinstance(intent, ev.RollbackBegan):
            await self._roll_back(intent)
        else:
            await super()._settle()

    async def _roll_back(self, intent: ev.RollbackBegan) -> None:
        made, scan = await self._commit_made_for(intent.label)
        if made is None:
            if intent.data or intent.modes:
                await self._clear_the_way(intent)
                scan = await self._scan()
            await self._save_as_users(scan)
        await self._finish_rollback(intent, made)

    async def adopt_commits(self) -> None:
        """Only what the user has committed."""
        if self._run.state.position.intent is None:
            await self._adopt((await self._scan()).found_commits)

    async def perform(self, intent: ev.RollbackBegan | ev.LandingBegan) -> None:
        self._run.record(intent)
        await self.settle()

    async def release_lanes(self, *, keep_live: bool = False) -> None:
        """Leaves a ref only to those that may yet land."""
        state = self._run.state
        if state.has_had_lanes:
            landed = {item.id for item in state.registry.instructions if item.status == "done"}
            live = {lane.id for lane in state.live_lanes}
            await self.call(partial(release_lanes, live=live, landed=landed, keep_live=keep_live))

    async def _finish_landing(self, intent: ev.LandingBegan) -> None:
        name = intent.completed.instruction
        copies = self.backups.copies
        last = intent.commits[-1].hash if intent.commits else intent.parent

        def land(store: FileStore) -> dict[str, DataChange] | None:
            if not restore.land(store, intent.parent, last, f"Land {name}"):
                return None
            restore.put_data(store, copies, data := to_land(store, copies, intent.data))
            return {path: change for path, change in data.items() if copies.copy_now(path) == change.after}

        await self._scan()
        if (data := await self.call(land)) is None:  # the call is still waiting, and is made again
            return self._run.record(ev.Settled())
        changes = {path: change for path, change in data.items() if change.before != change.after}
        ending = [*(ev.InLane(name, result) for result in intent.results), intent.completed]
        self._run.record(
            ev.Landed(name),
            *([ev.DataChanged(changes, name, intent.modes)] if changes or intent.modes else []),
            *map(ev.Committed, intent.commits),
            *(event for event in ending if fits(self._run.state, event)),
        )
        if yours := {path: change for path, change in changes.items() if change.before and not is_byproduct(path)}:
            said = (
                f"With a landing, files out of history were {in_words(yours)}. A rollback brings back what was there."
            )
            self._run.signal(Notice(said))
        if clashes := sorted(intent.data.keys() - data.keys()):
            said = f"Left as you have them, although a command changed them in its lane: {brief_list(clashes)}"
            self._run.signal(Notice(said))
        return None

    async def _clear_the_way(self, intent: ev.RollbackBegan) -> None:
        await self.backups.note_every_mode(intent.modes)
        await self.call(lambda store: restore.clear_the_way(store, self.backups.copies, intent.data, intent.modes))

    async def _finish_rollback(self, intent: ev.RollbackBegan, made: Commit | None) -> None:
        base = self._run.state.history.base
        copies = self.backups.copies

        def plan(store: FileStore) -> restore.Restoration:
            target = rebased_commit(store.objects, intent.commit, intent.base or base, base).commit
            return restore.plan(store, target, intent.only, intent.keep)

        def restore_files(store: FileStore) -> Commit:
            commit = made or restore.commit(store, restoration, intent.label)
            restore.check_out(store, commit.hash, modes=intent.modes)
            restore.put_data(store, copies, intent.data)
            modes.put_back(store.root, intent.modes, store.files)
            return commit

        await self.release_lanes(keep_live=True)
        if not made:
            restoration = await self.call(plan)
            await self.backups.note_modes([*restoration.edits, *intent.data])
        commit = await self.call(restore_files)
        data = ev.DataChanged(intent.data, None) if intent.data else None
        if intent.to is None:
            self._close(commit, data)
            return
        rolled_back = self._run.rollback_to(intent.to, intent.lanes, intent.keep)
        events = [*self._run.events, rolled_back]  # what the user did since still holds, and may have ended the agent
        then = await asyncio.to_thread(state_at, events, len(events))
        self._close(commit, data, rolled_back, *self._run.answers_at(then))

    def close(self) -> None:
        if not self._run.state.position.intent:
            self.thread.submit(self.backups.copies.save)
        self.thread.submit(self.store.close)
        self.thread.close()
