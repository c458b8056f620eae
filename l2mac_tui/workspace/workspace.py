"""Changes to the file store, kept in step with the journal.

Git and the journal cannot change together. So each change records its intent first, and `settle` finishes
whatever a crash, an interrupt, a full disk or the user's own git left open.
"""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from l2mac_tui.config.credentials import secrets_held
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError, StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.fold import fits
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Unsaved, Waiting
from l2mac_tui.store.backups import modes, versions
from l2mac_tui.store.checkouts.lane_data import to_land
from l2mac_tui.store.checkouts.lane_store import release_lanes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import carried
from l2mac_tui.store.git.users_git import Overtaken, UserAtWork
from l2mac_tui.store.records import Arrival, Commit, DataChange, Label, Survey, blob_hash
from l2mac_tui.store.worktree import disk, restore
from l2mac_tui.store.worktree.ignores import is_byproduct
from l2mac_tui.store.worktree.paths import is_run_by_other_tools
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.workspace.backups import Safekeeping, in_words

_Result = TypeVar("_Result")
_FAULTS_OF_THE_DISK = (*disk.NO_ROOM, errno.EIO, errno.EROFS)
_TIMES_OVERTAKEN = 20
_WAIT_SECONDS = 0.2


class Effects(NamedTuple):
    """What a process did to the store."""

    commit: Commit | None
    data: ev.DataChanged | None  # as far as it has not been recorded
    notable_data: dict[str, DataChange]
    left_out: dict[str, str]  # new things that history cannot take, with the reason


def adoption(arrival: Arrival) -> ev.Committed:
    commit = Commit(arrival.commit.hash, Label(arrival.commit.label.subject, "user"), arrival.commit.changes)
    return ev.Integrated(commit, upstream=arrival.upstream) if arrival.upstream else ev.Committed(commit)


class Workspace:
    def __init__(self, run: Run, store: FileStore) -> None:
        self._run, self.store = run, store
        self.thread = ThreadPoolExecutor(1, "git")
        self.safekeeping = Safekeeping(run, store, self.call)
        self.waits_for_user = False  # otherwise a git command of theirs that is still running is an error

    async def call(self, work: Callable[[FileStore], _Result]) -> _Result:
        """Every use of the store goes through here, onto the one thread that owns git."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self.thread, work, self.store)
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or self.store.root)) from error
            where = f" at {error.filename}" if error.filename else ""
            raise StoreError(
                f"The file store failed{where}: {error.strerror or error}. Mend that, then resume."
            ) from error

    async def _giving_way(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        """Tries again whenever the user's git has come between."""
        times, has_waited = 0, False
        while True:
            try:
                return await attempt()
            except UserAtWork as busy:
                if not self.waits_for_user:
                    raise
                if not has_waited:
                    self._run.signal(Waiting(f"waiting for your git {busy.verb} to end"))
                has_waited = True
                await asyncio.sleep(_WAIT_SECONDS)
            except Overtaken:
                if (times := times + 1) == _TIMES_OVERTAKEN:
                    raise

    async def sync(self, only_for: set[str] | None = None) -> Survey:
        """Adopts the user's commits, and commits their other edits: with `only_for`, only if one of those has any."""

        async def attempt() -> Survey:
            await self._settle()
            survey = await self._survey()
            await self._adopt(survey.arrivals)
            arrived = [path for arrival in survey.arrivals for path in arrival.commit.paths]
            await self.safekeeping.note_users_change([*arrived, *survey.unsaved])
            if only_for is None or not only_for.isdisjoint((*survey.unsaved, *survey.status.staged)):
                await self._save_as_users(survey)
            return survey

        return await self._giving_way(attempt)

    async def files_with_secrets(self) -> tuple[str, ...]:
        """Return those that are kept out of history for that."""
        if not self._run.state.history.left_out:
            return ()
        _, unfit = await self.call(lambda store: store.differing(store.status().paths))
        return tuple(path for path, why in unfit.items() if holds_secret(why))

    async def adopt_commits(self) -> None:
        """Only what the user has committed."""
        if self._run.state.position.intent is None:
            await self._adopt((await self._survey()).arrivals)

    async def _save_as_users(self, survey: Survey) -> None:
        await self.safekeeping.keep_staged(survey)
        label = Label(one_line(f"Outside edit: {brief_list(survey.unsaved, 3)}", 72), "user")
        if survey.unsaved and (commit := await self.call(lambda store: store.commit(survey.unsaved, label))):
            self._run.record(ev.Committed(commit, outside_edit=True))
            self._run.signal(Unsaved(()))

    async def _survey(self) -> Survey:
        state = self._run.state
        survey = await self.call(lambda store: store.survey(state.position.head, state.history.base))
        if news := {path: why for path, why in survey.left_out.items() if path not in state.history.left_out}:
            self._run.record(ev.LeftOut(tuple(news)))
            self._run.signal(Notice(out_of_history(news)))
        return survey

    async def _adopt(self, arrivals: tuple[Arrival, ...]) -> None:
        for arrival in arrivals:
            if moved := arrival.upstream:
                needed = (self._run.state.position.head, moved.base)
                await self.call(partial(versions.hold, message="Keep the run's earlier commits", commits=needed))
            self._run.record(adoption(arrival))
            if moved:
                own = f" It also changed the run's work in {brief_list(moved.own)}." if moved.own else ""
                self._run.signal(Notice(f"Going on from your “{arrival.commit.label.subject}”.{own}"))

    def _close(self, commit: Commit | None, *before: ev.Event | None, maybe_users: bool = False) -> None:
        self._run.record(*filter(None, before), ev.Committed(commit, maybe_users) if commit else ev.Settled())
        if commit and commit.label.origin != "rollback":
            flagged = [change.path for change in commit.changes if is_run_by_other_tools(change.path)]
            if flagged:
                self._run.signal(Notice(f"Review {brief_list(flagged)}: other tools run it outside the sandbox."))

    async def write(self, label: Label, path: str, data: bytes | None, was: str | None, result: ev.CallEnded) -> None:
        """Puts `data` (None deletes) in place of the blob `was`."""
        if data and secrets_held(data) and (secret := await self.call(lambda store: store.new_secret_in(path, data))):
            why = f"{disk.HOLDS_SECRET} {secret}"
            raise CallError(f"Refused: {path} would be {why}, a secret. Read it from the environment.")
        intent = ev.WriteBegan(label, path, None if data is None else blob_hash(data), result)
        await self._change(intent, {path: was}, lambda store: store.write(path, data))

    async def move(self, label: Label, path: str, to: str, blob: str, result: ev.CallEnded) -> None:
        intent = ev.WriteBegan(label, to, blob, result, moved_from=path)
        await self._change(intent, {path: blob, to: None}, lambda store: store.move(path, to))

    async def _change(
        self, intent: ev.WriteBegan, before: dict[str, str | None], act: Callable[[FileStore], None]
    ) -> None:
        """`before` has the blob that each path must still hold. The call may be left pending, to be made again."""

        def write_and_commit(store: FileStore) -> Commit | None:
            store.give_way()
            for path, blob in before.items():
                if not disk.holds(store.root, path, blob):
                    raise CallError(f"{path} changed a moment ago. Read it again first.")
            try:
                act(store)
            except OSError as error:
                if error.errno in _FAULTS_OF_THE_DISK:
                    raise
                raise CallError(f"Cannot write {intent.path}: {error.strerror}.") from error
            return store.commit(list(before), intent.label)

        await self.safekeeping.note_modes(before)
        self._run.record(intent)
        try:
            self._close(await self.call(write_and_commit), intent.result)
        except CallError:
            self._close(None)
            raise
        except (Overtaken, UserAtWork):
            await self.sync()

    def begin_command(self, label: Label, call: ev.Call | None, *, reaches_outside: bool = False) -> None:
        """Whatever changes from here until `commit_command` is committed as the command's."""
        self._run.record(ev.CommandBegan(label, call, reaches_outside))

    async def commit_command(self, label: Label, call: ev.Call | None = None) -> Effects:
        """`end_command` must follow."""
        known = set(self._run.state.history.left_out)

        async def attempt() -> tuple[Commit | None, Survey]:
            survey = await self._survey()
            await self._adopt(survey.arrivals)
            await self.safekeeping.keep_staged(survey)
            return await self.call(lambda store: store.commit(store.without_builds(survey.unsaved), label)), survey

        commit, survey = await self._giving_way(attempt)
        data, notable = await self.safekeeping.after_process(survey, label.instruction if call else None)
        left_out = {path: why for path, why in survey.left_out.items() if path not in known or holds_secret(why)}
        return Effects(commit, data, notable, left_out)

    def end_command(self, effects: Effects, *results: ev.Event, maybe_users: bool = False) -> None:
        self._close(effects.commit, effects.data, *results, maybe_users=maybe_users)

    async def carry_out(self, intent: ev.RollbackBegan | ev.LandingBegan) -> None:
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
        name, copies = intent.completed.instruction, self.safekeeping.copies
        last = intent.commits[-1].hash if intent.commits else intent.parent

        def land(store: FileStore) -> dict[str, DataChange] | None:
            if not restore.land(store, intent.parent, last, f"Land {name}"):
                return None
            restore.put_data(store, copies, data := to_land(store, copies, intent.data))
            return {path: change for path, change in data.items() if copies.copy_now(path) == change.after}

        await self._survey()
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
        await self.safekeeping.note_every_mode(intent.modes)
        await self.call(lambda store: restore.clear_the_way(store, self.safekeeping.copies, intent.data, intent.modes))

    async def _finish_rollback(self, intent: ev.RollbackBegan, made: Commit | None) -> None:
        base, copies = self._run.state.history.base, self.safekeeping.copies

        def plan(store: FileStore) -> restore.Restoration:
            target = carried(store.objects, intent.commit, intent.base or base, base).commit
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
            await self.safekeeping.note_modes([*restoration.edits, *intent.data])
        commit = await self.call(restore_files)
        data = ev.DataChanged(intent.data, None) if intent.data else None
        if intent.to is None:
            return self._close(commit, data)
        return self._close(
            commit, data, *await asyncio.to_thread(self._run.going_back, intent.to, intent.keep, intent.lanes)
        )

    async def settle(self) -> None:
        await self._giving_way(self._settle)

    async def _settle(self) -> None:
        intent = self._run.state.position.intent
        if intent is None:
            return
        if isinstance(intent, ev.LandingBegan):
            await self._finish_landing(intent)
            return
        if isinstance(intent, ev.WriteBegan):
            await self.call(lambda store: disk.discard_draft(store.root / intent.path))
        survey = await self._survey()
        origins = [arrival.commit.label.origin for arrival in survey.arrivals]
        position = origins.index(intent.label.origin) if intent.label.origin in origins else None
        made = None if position is None else survey.arrivals[position].commit
        await self._adopt(survey.arrivals[:position])
        match intent:
            case ev.WriteBegan(label, path, blob, result, moved_from):
                is_written = bool(made) or await self.call(lambda store: disk.holds(store.root, path, blob))
                if is_written and not made:
                    paths = [path, moved_from] if moved_from else [path]
                    made = await self.call(lambda store: store.commit(paths, label))
                self._close(made, *self._if_awaited([result] if is_written else []))
            case ev.CommandBegan(label, call):
                await self.safekeeping.keep_staged(survey)
                made = made or await self.call(lambda store: store.commit(store.without_builds(survey.unsaved), label))
                data, notable = await self.safekeeping.after_process(survey, label.instruction if call else None)
                said = f"{prompt('partly_run')} {prompt('data_changed', what=in_words(notable)) if notable else ''}"
                results = [self._run.result(call, said.strip(), ok=False)] if call else []
                self._close(made, data, *self._if_awaited(results), maybe_users=True)
            case ev.RollbackBegan():
                if not made:
                    if intent.data or intent.modes:
                        await self._clear_the_way(intent)
                        survey = await self._survey()
                    await self._save_as_users(survey)
                await self._finish_rollback(intent, made)

    def _if_awaited(self, results: list[ev.CallEnded]) -> list[ev.CallEnded]:
        """The user may have skipped the instruction while its change was open."""
        return [result for result in results if fits(self._run.state, result)]

    def close(self) -> None:
        if not self._run.state.position.intent:
            self.thread.submit(self.safekeeping.copies.save)
        self.thread.submit(self.store.repository.close)
        self.thread.shutdown()


def holds_secret(reason: str) -> bool:
    return reason.startswith(disk.HOLDS_SECRET)


def out_of_history(left_out: dict[str, str]) -> str:
    return "Out of history: " + brief_list([f"{one_line(path, 80)} ({why})" for path, why in left_out.items()])
