"""Keeps what a process could destroy and the branch does not hold: ignored data, and versions saved while it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS, StorePaths, hidden_paths, with_guards
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import DataChange, Kept, Version
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.backups import versions
from l2mac_tui.store.backups.copies import Copies, Taken
from l2mac_tui.store.backups.data_changes import Changes
from l2mac_tui.store.backups.modes import ModeChanges, Modes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Scan
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.already_mentioned import Mentions
from l2mac_tui.workspace.notices import describe_kept, describe_process_changes

_LOOK_SECONDS = 0.3
_Result = TypeVar("_Result")


class _LastLook(NamedTuple):
    """What is found once a process has ended."""

    kept: Kept | None
    changes: Changes
    modes: ModeChanges


class UserBackups:
    """The `Backups` of the user's own work tree. `call` does work on the thread that owns git."""

    def __init__(
        self, run: Run, store: FileStore, call: Callable[[Callable[[FileStore], Any]], Awaitable[Any]]
    ) -> None:
        self._run = run
        self._call = call
        self.copies = Copies(store.root, store.folder)
        store.secret_files.was_written_by_process = self.copies.was_written_by_process
        self._modes = Modes(store)
        self._knows_modes = False
        self._overwrite_guard = versions.OverwriteGuard(store)
        self._mentions = Mentions()

        # These are as the process began.
        self._data_paths: set[str] = set()
        self._left_out: set[str] = set()
        self._read_only: list[str] = []

        # These hold what the process has done so far.
        self._notable: dict[str, DataChange] = {}
        self._made: set[str] = set()

    def news(self, topic: str, paths: Collection[str]) -> list[str]:
        return self._mentions.new_among(topic, paths)

    async def too_large_to_copy(self) -> list[str]:
        left_out = set(self._run.state.history.left_out)

        def find(store: FileStore) -> list[str]:
            paths = store.data_paths(store.ignores.ignored_now(), left_out)
            return self.copies.too_large(paths)

        too_large: list[str] = await self._call(find)
        return too_large

    async def before_process(self, runner: Runner, ignored: list[str], scan: Scan) -> None:
        """Copy the ignored data, and have the runner guard what has no copy."""
        paths = runner.store
        if runner.sandboxed:
            # What the sandbox hides is safe where it is.
            taken = await self._copy_data(ignored, scan, hidden_paths(paths), guards_git=True)
            guarded = frozenset([*taken.uncopied, *taken.git_folders]).difference(runner.writable_paths)
            runner.store = await self._call(lambda _: with_guards(paths, guarded))
            exposed = sorted(runner.writable_paths.intersection(taken.uncopied))
        else:
            taken = await self._copy_data(ignored, scan, (), guards_git=False)
            if taken.is_disk_full:
                raise disk.full(paths.root)
            exposed = sorted(taken.uncopied)
        read_only = runner.store.names_of(runner.store.read_only)
        await self._finish_preparing(exposed, read_only)
        self._tell_of_uncopied([path for path in read_only if path not in taken.git_folders], exposed)
        self._tell_of_stand_ins(runner.store)

    async def _copy_data(self, ignored: list[str], scan: Scan, hidden: Collection[str], *, guards_git: bool) -> Taken:
        """Copy all data but `hidden`, which is relative to the store. `ignored` is from the top of the repository."""
        self._overwrite_guard.clear()
        self._left_out = scan.never_committed
        self._notable = {}
        self._made = set()

        def copy(store: FileStore) -> Taken:
            self._data_paths = store.data_paths(ignored, self._left_out)
            taken = self.copies.take(self._data_paths, hidden, guards_git=guards_git)
            # Should the process take away a repository's .git, its files must not be taken for new ones.
            users_folders = [path for path in scan.status.data_folders if not self.copies.was_made(path)]
            store.ignores.protect([store.repository.prefix + path for path in users_folders])
            return taken

        taken: Taken = await self._call(copy)
        return taken

    async def _finish_preparing(self, exposed: list[str], read_only: list[str]) -> None:
        """Note which paths without a copy are exposed and which are read-only, and then note all permissions."""
        self._read_only = read_only

        def settle(store: FileStore) -> None:
            self.copies.settle(exposed, read_only)
            self._modes.before_process(self._without_modes(store, self._data_paths), self.copies.folders)

        await self._call(settle)

    def _without_modes(self, store: FileStore, paths: set[str]) -> set[str]:
        """Return the paths that the search for permissions skips: they have a copy, or cannot change."""
        untracked = {path for path in paths if path not in store.files}
        return untracked.union(self._read_only)

    def _tell_of_uncopied(self, read_only: list[str], exposed: list[str]) -> None:
        by_outcome = {"commands and checks can only read": read_only, "nothing can bring back": exposed}
        for outcome, paths in by_outcome.items():
            new_paths = self.news(outcome, paths)
            if new_paths:
                self._run.signal(Notice(f"Out of history and with no copy, so {outcome}: {brief_list(new_paths)}"))

    def _tell_of_stand_ins(self, paths: StorePaths) -> None:
        for mount in paths.stand_ins:
            for path in self.news("stand-in", paths.names_of([mount.target])):
                text = (
                    f"Your {path} is too large to copy or holds a secret, so processes can only read it, "
                    f"under {BEHIND_STAND_INS}. What they write to {path} goes to {mount.source}."
                )
                self._run.signal(Notice(text))

    async def watching(self, work: Awaitable[_Result], by: str | None) -> _Result:
        """Await the process. It is stopped if the user switches branch, since it would write onto that one."""
        process = asyncio.ensure_future(work)
        pause = _LOOK_SECONDS
        try:
            while True:
                done, _ = await asyncio.wait([process], timeout=pause)
                if done:
                    return process.result()
                began = time.monotonic()
                await self._record_changes_so_far(by)
                # Even in a very large store, looking takes half of the time at most.
                pause = max(_LOOK_SECONDS, time.monotonic() - began)
        finally:
            if process.cancel():
                await asyncio.wait([process])

    async def _record_changes_so_far(self, by: str | None) -> None:
        looking = asyncio.ensure_future(self._call(self._look_while_running))
        try:
            await asyncio.shield(looking)
        finally:  # also after an interrupt, since a look reports each change only once
            kept, changes = await looking
            self._record_kept(kept)
            event = self._event_of(changes, {}, by)
            if event:
                self._run.record(event)

    def _look_while_running(self, store: FileStore) -> tuple[Kept | None, Changes]:
        status = store.status()
        if store.repository.operation_in_progress():
            return None, Changes()
        store.check_branch(status)
        kept = self._overwrite_guard.overwritten()
        rejected = self._overwrite_guard.note(status.paths)
        paths = store.data_paths(store.ignores.ignored_now(), self._left_out.union(rejected))
        return kept, self.copies.changes(paths, is_running=True)

    def _event_of(self, changes: Changes, modes: ModeChanges, by: str | None) -> ev.DataChanged | None:
        """Add the changes to what the process has done so far, and return the event that records them."""
        self._made.update(changes.new_files)
        files = changes.files | self._made_again(changes.new_files)
        for path, (before, after) in changes.files.items():
            if path in self._notable:
                self._notable[path] = DataChange(self._notable[path].before, after)
            elif path in changes.notable:
                self._notable[path] = DataChange(before, after)
        if not (changes.files or changes.made or modes):
            return None
        if self._made.issuperset(changes.files):
            by = None  # changes to the process's own new files do not count as the instruction's work
        return ev.DataChanged(files, by, modes, tuple(changes.made))

    def _made_again(self, new_files: dict[str, Version]) -> dict[str, DataChange]:
        """Return the new files that the journal already knows.

        They are recorded again, since a rollback must tell such a file from one that the user has changed since.
        """
        if not new_files:
            return {}
        known: set[str] = set()
        for record in self._run.state.history.data:
            known |= new_files.keys() & record.event.changes.keys()
        return {path: DataChange(None, new_files[path]) for path in known}

    async def after_process(self, scan: Scan, by: str | None) -> tuple[ev.DataChanged | None, dict[str, DataChange]]:
        """Return the last of the process's changes to record, and all that are worth telling its agent of.

        `by` is the instruction, for an agent's command.
        """

        def look(store: FileStore) -> _LastLook:
            paths = store.data_paths(store.ignores.ignored_now(), scan.never_committed)
            changes = self.copies.changes(paths)
            kept = self._overwrite_guard.overwritten()
            modes = self._modes.after_process(self._without_modes(store, paths), self.copies.folders)
            return _LastLook(kept, changes, modes)

        found: _LastLook = await self._call(look)
        self._record_kept(found.kept)
        event = self._event_of(found.changes, found.modes, by)
        notable = {path: change for path, change in self._notable.items() if path not in self._made}
        temporary = [path for path, change in self._notable.items() if path in self._made and not change.after]
        self._notable = {}
        self._tell_of_temporary(temporary)
        self._tell_of_changed(notable, by)
        return event, notable

    def _tell_of_temporary(self, paths: list[str]) -> None:
        # This is said only once, since tests make such files all the time.
        if paths and self.news("temporary", [""]):
            text = f"Files out of history came and went while a process ran: {brief_list(paths)}. `log` has copies."
            self._run.signal(Notice(text))

    def _tell_of_changed(self, changes: dict[str, DataChange], by: str | None) -> None:
        removed = [path for path, change in changes.items() if not change.after]
        new_paths = self.news("removed", removed) + self.news("changed", changes)
        if new_paths:
            new_changes = {path: changes[path] for path in new_paths}
            self._run.signal(Notice(describe_process_changes(new_changes, by_command=bool(by))))

    async def modes_at_risk(self, paths: Iterable[str]) -> ModeChanges:
        """Return the permissions and empty folders that changing these files could lose."""
        modes: ModeChanges = await self._call(lambda _: self._modes.before_change(paths))
        return modes

    async def note_modes(self, paths: Iterable[str]) -> None:
        self._record_modes(await self.modes_at_risk(paths))

    async def note_every_mode(self, paths: Iterable[str]) -> None:
        """Record permissions that are about to be changed themselves, so that usual ones count too."""
        modes = await self._call(lambda _: self._modes.before_change(paths, usual_too=True))
        self._record_modes(modes)

    async def note_users_change(self, paths: list[str]) -> None:
        """Learn the permissions of files that the user has changed and, the first time, of all others too."""

        def note(store: FileStore) -> ModeChanges:
            if self._knows_modes:
                return self._modes.after_users_change(paths)
            self._knows_modes = True
            return self._modes.after_users_change([*paths, *store.files])

        if paths or not self._knows_modes:
            self._record_modes(await self._call(note))

    def _record_modes(self, modes: ModeChanges) -> None:
        if modes:
            self._run.record(ev.DataChanged({}, None, modes))

    async def keep_staged(self, scan: Scan) -> None:
        """Keep what the user has staged, since a commit of ours replaces what the index has for its files."""
        known: set[tuple[str, str]] = set()
        for earlier in self._run.state.history.kept:
            known.update(earlier.blobs.items())
        staged = {path: entry for path, entry in scan.status.staged.items() if (path, entry.blob) not in known}
        if staged:
            kept = await self._call(lambda store: versions.keep_staged(store, staged))
            self._record_kept(kept)

    def _record_kept(self, kept: Kept | None) -> None:
        if not kept:
            return
        self._run.record(ev.VersionsKept(kept))
        new_paths = self.news(kept.why, kept.blobs)
        if new_paths:
            self._run.signal(Notice(describe_kept(kept, new_paths)))
