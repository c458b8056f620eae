"""Changes to the file store, kept in step with the journal.

Git and the journal cannot change together. So each change records its intent first, and `settle` finishes
whatever a crash, an interrupt or a full disk left open.
"""

import asyncio
import errno
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from l2mac_tui import limits
from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError, StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.fold import fits
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Notice, Unsaved
from l2mac_tui.store import disk, restore
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.objects import blob_hash
from l2mac_tui.store.paths import is_run_by_other_tools
from l2mac_tui.store.records import Commit, Label, Survey
from l2mac_tui.text import brief_list, one_line

_Result = TypeVar("_Result")
_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)


class Workspace:
    def __init__(self, run: Run, store: FileStore) -> None:
        self._run, self.store = run, store
        self._thread = ThreadPoolExecutor(1, "git")

    async def call(self, work: Callable[[FileStore], _Result]) -> _Result:
        """Every use of the store goes through here, onto the one thread that owns git."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, self.store)
        except OSError as error:
            where = f" at {error.filename}" if error.filename else ""
            raise StoreError(
                f"The file store failed{where}: {error.strerror or error}. Mend that, then resume."
            ) from error

    async def sync(self) -> None:
        """Commits outside edits as the user's."""
        await self.settle()
        survey = await self._survey()
        self._adopt(survey.commits)
        await self.save_as_users(survey.unsaved)

    async def save_as_users(self, paths: tuple[str, ...]) -> None:
        label = Label(one_line(f"Outside edit: {brief_list(paths, 3)}", 72), "user")
        if paths and (commit := await self.call(lambda store: store.commit(paths, label))):
            self._run.record(ev.Committed(commit, outside_edit=True))
            self._run.signal(Unsaved(()))

    async def _survey(self) -> Survey:
        survey = await self.call(lambda store: store.survey(self._run.state.position.head))
        if news := tuple(path for path in survey.oversized if path not in self._run.state.history.left_out):
            self._run.record(ev.LeftOut(news))
            self._run.signal(
                Notice(f"Kept out of history, being over {limits.FILE_BYTES // 10**6} MB: {brief_list(news)}")
            )
        return survey

    def _adopt(self, commits: tuple[Commit, ...]) -> None:
        for commit in commits:
            self._run.record(ev.Committed(Commit(commit.hash, Label(commit.label.subject, "user"), commit.changes)))

    def _close(self, commit: Commit | None, *before: ev.Event, maybe_users: bool = False) -> None:
        self._run.record(*before, ev.Committed(commit, maybe_users) if commit else ev.Settled())
        if commit and commit.label.origin != "rollback":
            flagged = [change.path for change in commit.changes if is_run_by_other_tools(change.path)]
            if flagged:
                self._run.signal(Notice(f"Review {brief_list(flagged)}: other tools run it outside the sandbox."))

    async def write(self, label: Label, path: str, data: bytes | None, was: str | None, result: ev.CallEnded) -> None:
        """Puts `data` (None deletes) in place of the blob `was`."""

        def write_and_commit(store: FileStore) -> Commit | None:
            if not disk.holds(store.root, path, was):
                raise CallError(f"{path} changed a moment ago. Read it again first.")
            try:
                store.write(path, data)
            except OSError as error:
                if error.errno in _FAULTS_OF_THE_DISK:
                    raise
                raise CallError(f"Cannot write {path}: {error.strerror}.") from error
            return store.commit([path], label)

        self._run.record(ev.WriteBegan(label, path, None if data is None else blob_hash(data), result))
        try:
            commit = await self.call(write_and_commit)
        except CallError:
            self._close(None)
            raise
        self._close(commit, result)

    def begin_command(self, label: Label, call: ev.Call | None) -> None:
        """Whatever changes from here until `commit_command` is the command's."""
        self._run.record(ev.CommandBegan(label, call))

    async def commit_command(self, label: Label) -> Commit | None:
        """None if it changed nothing. `end_command` must follow."""
        survey = await self._survey()
        self._adopt(survey.commits)
        return await self.call(lambda store: store.commit(store.without_builds(survey.unsaved), label))

    def end_command(self, commit: Commit | None, *results: ev.Event) -> None:
        self._close(commit, *results)

    async def roll_back(self, intent: ev.RollbackBegan) -> None:
        self._run.record(intent)
        await self._finish_rollback(intent, None)

    async def _finish_rollback(self, intent: ev.RollbackBegan, made: Commit | None) -> None:
        def restore_files(store: FileStore) -> Commit:
            commit = made or restore.commit(
                store, restore.plan(store, intent.commit, intent.only, intent.keep), intent.label
            )
            restore.check_out(store, commit.hash)
            return commit

        commit = await self.call(restore_files)
        if intent.to is None:
            return self._close(commit)
        return self._close(commit, *await asyncio.to_thread(self._run.going_back, intent.to, intent.keep))

    async def settle(self) -> None:
        intent = self._run.state.position.intent
        if intent is None:
            return
        if isinstance(intent, ev.WriteBegan):
            await self.call(lambda store: disk.discard_draft(store.root / intent.path))
        survey = await self._survey()
        commits = survey.commits
        position = next((n for n, commit in enumerate(commits) if commit.label.origin == intent.label.origin), None)
        made = None if position is None else commits[position]
        self._adopt(commits[:position])
        match intent:
            case ev.WriteBegan(label, path, blob, result):
                if not made and await self.call(lambda store: disk.holds(store.root, path, blob)):
                    made = await self.call(lambda store: store.commit([path], label))
                self._close(made, *self._if_awaited([result] if made else []))  # with no commit, it is still pending
            case ev.CommandBegan(label, call):
                made = made or await self.call(lambda store: store.commit(survey.unsaved, label))
                results = [self._run.result(call, prompt("partly_run"), ok=False)] if call else []
                self._close(made, *self._if_awaited(results), maybe_users=True)
            case ev.RollbackBegan():
                if not made:
                    await self.save_as_users(survey.unsaved)
                await self._finish_rollback(intent, made)

    def _if_awaited(self, results: list[ev.CallEnded]) -> list[ev.CallEnded]:
        """The user may have skipped the instruction while its change was open."""
        return [result for result in results if fits(self._run.state, result)]

    def close(self) -> None:
        self._thread.submit(self.store.repository.close)
        self._thread.shutdown()
