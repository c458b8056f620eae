"""The user's own work tree. Besides writes and commands, it is where lanes land and where rollbacks happen."""

import asyncio
from functools import partial

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit, DataChange
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.backups import modes
from l2mac_tui.store.checkouts.lane_data import to_land
from l2mac_tui.store.checkouts.lane_store import release_lanes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.worktree import restore
from l2mac_tui.store.worktree.name_rules import is_byproduct
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.git_thread import GitThread
from l2mac_tui.workspace.notices import describe_data_changes
from l2mac_tui.workspace.user_backups import UserBackups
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
        """Save the user's edits and roll back, or finish a rollback that has already made its commit."""
        made, scan = await self._commit_made_for(intent.label)
        if made is None:
            if intent.data or intent.modes:
                await self._clear_the_way(intent)
                scan = await self._scan()
            await self._commit_users_edits(scan)
        await self._finish_rollback(intent, made)

    async def adopt_commits(self) -> None:
        """Adopt what the user has committed, and leave their other edits alone."""
        if self._run.state.position.intent is None:
            scan = await self._scan()
            await self._adopt(scan.found_commits)

    async def perform(self, intent: ev.RollbackBegan | ev.LandingBegan) -> None:
        """Record the intent, and then act on it in the same way as after a crash."""
        self._run.record(intent)
        await self.settle()

    async def release_lanes(self, *, keep_live: bool = False) -> None:
        """Delete the refs of lanes, apart from those that may yet land."""
        state = self._run.state
        if state.has_had_lanes:
            landed = {item.id for item in state.registry.instructions if item.status == "done"}
            live = {lane.id for lane in state.live_lanes}
            await self.call(partial(release_lanes, live=live, landed=landed, keep_live=keep_live))

    async def _finish_landing(self, intent: ev.LandingBegan) -> None:
        await self._scan()
        landed_data = await self.call(partial(self._land, intent))
        if landed_data is None:
            self._run.record(ev.Settled())  # the call is still waiting, and is made again
            return
        changes = {path: change for path, change in landed_data.items() if change.before != change.after}
        self._run.record(*self._landing_events(intent, changes))
        self._tell_of_landed_data(changes, clashes=sorted(intent.data.keys() - landed_data.keys()))

    def _land(self, intent: ev.LandingBegan, store: FileStore) -> dict[str, DataChange] | None:
        """Bring in the lane's commits and data. Return the data that landed, or None if the commits could not."""
        last = intent.commits[-1].hash if intent.commits else intent.parent
        if not restore.land(store, intent.parent, last, f"Land {intent.completed.instruction}"):
            return None
        copies = self.backups.copies
        data = to_land(store, copies, intent.data)
        restore.put_data(store, copies, data)
        return {path: change for path, change in data.items() if copies.copy_now(path) == change.after}

    def _landing_events(self, intent: ev.LandingBegan, changes: dict[str, DataChange]) -> list[ev.Event]:
        name = intent.completed.instruction
        events: list[ev.Event] = [ev.Landed(name)]
        if changes or intent.modes:
            events.append(ev.DataChanged(changes, name, intent.modes))
        events += [ev.Committed(commit) for commit in intent.commits]
        results = [ev.InLane(name, result) for result in intent.results]
        return events + self._still_applicable([*results, intent.completed])

    def _tell_of_landed_data(self, changes: dict[str, DataChange], clashes: list[str]) -> None:
        replaced = {path: change for path, change in changes.items() if change.before and not is_byproduct(path)}
        if replaced:
            what = describe_data_changes(replaced)
            text = f"With a landing, files out of history were {what}. A rollback brings back what was there."
            self._run.signal(Notice(text))
        if clashes:
            text = f"Left as you have them, although a command changed them in its lane: {brief_list(clashes)}"
            self._run.signal(Notice(text))

    async def _clear_the_way(self, intent: ev.RollbackBegan) -> None:
        await self.backups.note_every_mode(intent.modes)
        await self.call(lambda store: restore.clear_the_way(store, self.backups.copies, intent.data, intent.modes))

    async def _finish_rollback(self, intent: ev.RollbackBegan, made: Commit | None) -> None:
        commit = await self._restore_files(intent, made)
        events: list[ev.Event] = []
        if intent.data:
            events.append(ev.DataChanged(intent.data, None))
        if intent.to is not None:
            rolled_back = self._run.rollback_to(intent.to, intent.lanes, intent.keep)
            # What the user did since still holds, and may have ended the agent.
            all_events = [*self._run.events, rolled_back]
            state_after = await asyncio.to_thread(state_at, all_events, len(all_events))
            events += [rolled_back, *self._run.answers_at(state_after)]
        self._end_change(commit, *events)

    async def _restore_files(self, intent: ev.RollbackBegan, made: Commit | None) -> Commit:
        """Put back files, data and permissions. Return the rollback's commit, which is `made` if there is one."""
        base = self._run.state.history.base
        copies = self.backups.copies

        def plan(store: FileStore) -> restore.Restoration:
            target = rebased_commit(store.objects, intent.commit, intent.base or base, base).commit
            return restore.plan(store, target, intent.only, intent.keep)

        def put_back(store: FileStore) -> Commit:
            commit = made or restore.commit(store, restoration, intent.label)
            restore.check_out(store, commit.hash, modes=intent.modes)
            restore.put_data(store, copies, intent.data)
            modes.put_back(store.root, intent.modes, store.files)
            return commit

        await self.release_lanes(keep_live=True)
        if not made:
            restoration = await self.call(plan)
            await self.backups.note_modes([*restoration.edits, *intent.data])
        return await self.call(put_back)

    def close(self) -> None:
        if not self._run.state.position.intent:
            self.thread.submit(self.backups.copies.save)
        self.thread.submit(self.store.close)
        self.thread.close()
