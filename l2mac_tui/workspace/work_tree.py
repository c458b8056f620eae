"""Changes to the file store, kept in step with the journal.

Git and the journal cannot change together. So each change records its intent first, and `settle` finishes
whatever a crash, an interrupt, a full disk or the user's own git left open.
"""

import asyncio
import errno
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from l2mac_tui.config.credentials import secrets_held
from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit, Label
from l2mac_tui.journal.state.fold import can_apply
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.messages import call_result
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Unsaved, Waiting
from l2mac_tui.store.backups import versions
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.users_git import Overtaken, UserAtWork
from l2mac_tui.store.records import LONGEST_SUBJECT, FoundCommit, Scan, blob_hash, paths_changed_by
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.paths import is_run_by_other_tools
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.workspace.git_thread import GitThread
from l2mac_tui.workspace.notices import describe_data_changes, describe_left_out
from l2mac_tui.workspace.protocols import Backups, Effects, Workspace

_Result = TypeVar("_Result")
_DISK_FAILURES = (*disk.NO_ROOM, errno.EIO, errno.EROFS)
_MOST_TIMES_OVERTAKEN = 20
_WAIT_SECONDS = 0.2


def adoption_event(found: FoundCommit) -> ev.Committed:
    """Return the event that records a commit on the run's branch as the user's."""
    label = Label(found.commit.label.subject, "user")
    commit = Commit(found.commit.hash, label, found.commit.changes)
    if found.upstream:
        return ev.Integrated(commit, upstream=found.upstream)
    return ev.Committed(commit)


class WorkTree:
    """A `Workspace` for one folder that git commits from: the user's own, or a lane's checkout."""

    def __init__(self, run: Run, store: FileStore, thread: GitThread, backups: Backups) -> None:
        self._run = run
        self.store = store
        self.thread = thread
        self.backups = backups
        self.waits_for_user = False  # otherwise a git command of theirs that is still running is an error
        # It tells whether an agent's server has run between commands, and so may have changed files too.
        self.take_whether_loose: Callable[[State], bool] = lambda _: False

    async def call(self, work: Callable[[FileStore], _Result]) -> _Result:
        return await self.thread.call(self.store, work)

    async def _with_retries(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        """Make the attempt, and repeat it whenever a git command of the user's has come between."""
        times_overtaken = 0
        has_waited = False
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
                times_overtaken += 1
                if times_overtaken == _MOST_TIMES_OVERTAKEN:
                    raise

    async def sync(self, only_for: set[str] | None = None, *, quick: bool = False) -> Scan:
        """Adopt the user's commits, and commit their other edits.

        With `only_for`, the edits are committed only if one of those paths is among them.
        """

        async def attempt() -> Scan:
            await self._settle()
            scan = await self._scan(quick=quick)
            await self._adopt(scan.found_commits)
            await self.backups.note_users_change([*paths_changed_by(scan.found_commits), *scan.unsaved])
            if only_for is None or not only_for.isdisjoint((*scan.unsaved, *scan.status.staged)):
                await self._commit_users_edits(scan)
            return scan

        return await self._with_retries(attempt)

    async def _commit_users_edits(self, scan: Scan) -> None:
        await self.backups.keep_staged(scan)
        may_be_agents = self.take_whether_loose(self._run.state)
        if not scan.unsaved:
            return
        if may_be_agents:
            await self._commit_as_agents(scan)
            return
        subject = one_line(f"Outside edit: {brief_list(scan.unsaved, 3)}", LONGEST_SUBJECT)
        commit = await self.call(lambda store: store.commit(scan.unsaved, Label(subject, "user")))
        if commit:
            self._run.record(ev.Committed(commit, outside_edit=True))
            self._run.signal(Unsaved(()))

    async def _commit_as_agents(self, scan: Scan) -> None:
        """Commit changes of unknown origin. As the user's, they could remove a test or change the recipe unjudged."""
        instruction = self._run.state.current
        assert instruction
        label = Label("Files changed while a server was open to the user", "command", instruction.id)
        commit = await self._commit_output(scan, label)
        if commit:
            self._run.record(ev.Committed(commit, maybe_users=True))
            self._run.signal(Unsaved(()))

    async def _scan(self, *, quick: bool = False) -> Scan:
        state = self._run.state
        head = state.position.head
        base = state.history.base
        scan = await self.call(lambda store: store.scan(head, base, quick=quick))
        newly_left_out = {path: why for path, why in scan.left_out.items() if path not in state.history.left_out}
        if newly_left_out:
            self._run.record(ev.LeftOut(tuple(newly_left_out)))
            self._run.signal(Notice(describe_left_out(newly_left_out)))
        return scan

    async def _adopt(self, found_commits: tuple[FoundCommit, ...]) -> None:
        for found in found_commits:
            upstream = found.upstream
            if upstream:
                needed = (self._run.state.position.head, upstream.base)
                await self.call(partial(versions.hold, message="Keep the run's earlier commits", commits=needed))
            self._run.record(adoption_event(found))
            if upstream:
                text = f"Going on from your “{found.commit.label.subject}”."
                if upstream.own:
                    text += f" It also changed the run's work in {brief_list(upstream.own)}."
                self._run.signal(Notice(text))

    def _end_change(self, commit: Commit | None, *before: ev.Event | None, maybe_users: bool = False) -> None:
        """Record the events in `before`, together with the event that closes the open intent."""
        events = [event for event in before if event]
        if not commit:
            self._run.record(*events, ev.Settled())
            return
        self._run.record(*events, ev.Committed(commit, maybe_users))
        if commit.label.origin != "rollback":
            flagged = [change.path for change in commit.changes if is_run_by_other_tools(change.path)]
            if flagged:
                self._run.signal(Notice(f"Review {brief_list(flagged)}: other tools run it outside the sandbox."))
            if RECIPE_FILE in commit.paths:
                text = f"Review {RECIPE_FILE}: this run takes only what was added, but later runs go by all of it."
                self._run.signal(Notice(text))

    async def write(self, label: Label, path: str, data: bytes | None, was: str | None, result: ev.CallEnded) -> None:
        """Put `data` in place of the blob `was`, and commit it. None deletes the file."""
        if data and secrets_held(data):
            secret = await self.call(lambda store: store.new_secret_in(path, data))
            if secret:
                why = f"{disk.HOLDS_SECRET} {secret}"
                raise CallError(f"Refused: {path} would be {why}, a secret. Read it from the environment.")
        blob = None if data is None else blob_hash(data)
        intent = ev.WriteBegan(label, path, blob, result)
        await self._change(intent, {path: was}, lambda store: store.write(path, data))

    async def move(self, label: Label, path: str, to: str, blob: str, result: ev.CallEnded) -> None:
        intent = ev.WriteBegan(label, to, blob, result, moved_from=path)
        await self._change(intent, {path: blob, to: None}, lambda store: store.move(path, to))

    async def _change(
        self, intent: ev.WriteBegan, before: dict[str, str | None], act: Callable[[FileStore], None]
    ) -> None:
        """Record the intent, act on it and commit. `before` has the blob that each path must still hold.

        If the user's git comes between, the call may be left pending, to be made again.
        """

        def write_and_commit(store: FileStore) -> Commit | None:
            store.check_not_overtaken()
            for path, blob in before.items():
                if not disk.holds(store.root, path, blob):
                    raise CallError(f"{path} changed a moment ago. Read it again first.")
            try:
                act(store)
            except OSError as error:
                if error.errno in _DISK_FAILURES:
                    raise
                raise CallError(f"Cannot write {intent.path}: {error.strerror}.") from error
            return store.commit(list(before), intent.label)

        await self.backups.note_modes(before)
        self._run.record(intent)
        try:
            commit = await self.call(write_and_commit)
            self._end_change(commit, intent.result)
        except CallError:
            self._end_change(None)
            raise
        except (Overtaken, UserAtWork):
            await self.sync()

    async def commit_command(self, label: Label, call: ev.Call | None = None) -> Effects:
        """Commit all that a process has changed. `end_command` must follow."""
        known = set(self._run.state.history.left_out)

        async def attempt() -> tuple[Commit | None, Scan]:
            scan = await self._scan()
            await self._adopt(scan.found_commits)
            await self.backups.keep_staged(scan)
            commit = await self._commit_output(scan, label)
            return commit, scan

        commit, scan = await self._with_retries(attempt)
        by = label.instruction if call else None
        data, notable = await self.backups.after_process(scan, by)
        left_out = {path: why for path, why in scan.left_out.items() if path not in known or _is_about_a_secret(why)}
        return Effects(commit, data, notable, left_out)

    async def _commit_output(self, scan: Scan, label: Label) -> Commit | None:
        return await self.call(lambda store: store.commit(store.without_builds(scan.unsaved), label))

    def end_command(self, effects: Effects, *results: ev.Event, maybe_users: bool = False) -> None:
        self._end_change(effects.commit, effects.data, *results, maybe_users=maybe_users)

    async def settle(self) -> None:
        await self._with_retries(self._settle)

    async def _settle(self) -> None:
        intent = self._run.state.position.intent
        if isinstance(intent, ev.WriteBegan):
            await self._finish_write(intent)
        elif isinstance(intent, ev.CommandBegan):
            await self._finish_command(intent)

    async def _commit_made_for(self, label: Label) -> tuple[Commit | None, Scan]:
        """Find the commit of an interrupted change, if it got that far. The user's commits before it are adopted."""
        scan = await self._scan()
        for index, found in enumerate(scan.found_commits):
            if found.commit.label.origin == label.origin:
                await self._adopt(scan.found_commits[:index])
                return found.commit, scan
        await self._adopt(scan.found_commits)
        return None, scan

    async def _finish_write(self, intent: ev.WriteBegan) -> None:
        await self.call(lambda store: disk.discard_draft(store.root / intent.path))
        commit, _ = await self._commit_made_for(intent.label)
        if commit is None:
            was_written = await self.call(lambda store: disk.holds(store.root, intent.path, intent.blob))
            if not was_written:
                self._end_change(None)  # the call is still waiting, and is made again
                return
            paths = [intent.path]
            if intent.moved_from:
                paths.append(intent.moved_from)
            commit = await self.call(lambda store: store.commit(paths, intent.label))
        self._end_change(commit, *self._still_applicable([intent.result]))

    async def _finish_command(self, intent: ev.CommandBegan) -> None:
        label = intent.label
        commit, scan = await self._commit_made_for(label)
        await self.backups.keep_staged(scan)
        if commit is None:
            commit = await self._commit_output(scan, label)
        by = label.instruction if intent.call else None
        data, notable = await self.backups.after_process(scan, by)
        results = []
        if intent.call:
            text = prompt("partly_run")
            if notable:
                text += " " + prompt("data_changed", what=describe_data_changes(notable))
            results.append(call_result(self._run.journal, intent.call, text, ok=False))
        self._end_change(commit, data, *self._still_applicable(results), maybe_users=True)

    def _still_applicable(self, events: Iterable[ev.Event]) -> list[ev.Event]:
        """Drop the events that no longer apply. The user may have skipped the instruction while its change was open."""
        return [event for event in events if can_apply(self._run.state, event)]


def _is_about_a_secret(reason: str) -> bool:
    return reason.startswith(disk.HOLDS_SECRET)


async def files_with_secrets(run: Run, workspace: Workspace) -> tuple[str, ...]:
    """Return the files that are kept out of history because they hold a secret."""
    if not run.state.history.left_out:
        return ()
    _unsaved, left_out = await workspace.call(lambda store: store.differing(store.status().paths))
    return tuple(path for path, why in left_out.items() if _is_about_a_secret(why))
