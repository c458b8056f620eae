"""Keeps what a process could destroy and the branch does not hold: ignored data, and versions saved while it runs."""

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, TypeVar

from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS, StorePaths, guarding, hidden_places
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import DataChange, Kept, Version
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.backups import versions
from l2mac_tui.store.backups.copies import Changes, Copies, Taken
from l2mac_tui.store.backups.modes import ModeChanges, Modes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Scan
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.mentions import Mentions

_LOOK_SECONDS = 0.3
_Result = TypeVar("_Result")


def in_words(changes: dict[str, DataChange]) -> str:
    removed = [path for path, change in changes.items() if not change.after]
    changed = [path for path, change in changes.items() if change.after]
    return " and ".join(f"{verb} ({brief_list(p)})" for verb, p in (("removed", removed), ("changed", changed)) if p)


class UserBackups:
    def __init__(
        self, run: Run, store: FileStore, call: Callable[[Callable[[FileStore], Any]], Awaitable[Any]]
    ) -> None:
        self._run = run
        self._call = call
        self.copies = Copies(store.root, store.folder)
        store.secret_files.was_written_by_process = self.copies.was_written_by_process
        self._modes = Modes(store)
        self._knows_modes = False
        self._lookout = versions.Lookout(store)
        self._mentions = Mentions()
        self._places: set[str] = set()  # these three are as the process began
        self._left_out: set[str] = set()
        self._read_only: list[str] = []
        self._notable: dict[str, DataChange] = {}  # what it has done so far
        self._made: set[str] = set()

    def news(self, topic: str, paths: Collection[str]) -> list[str]:
        return self._mentions.new_among(topic, paths)

    async def too_large_to_copy(self) -> list[str]:
        left_out = set(self._run.state.history.left_out)
        too_large: list[str] = await self._call(
            lambda store: self.copies.too_large(store.data_places(store.ignores.ignored_now(), left_out))
        )
        return too_large

    async def before_process(self, runner: Runner, ignored: list[str], scan: Scan) -> None:
        paths = runner.store
        if runner.sandboxed:
            # What the sandbox hides is safe where it is.
            taken = await self._copy_data(ignored, scan, hidden_places(paths), guards_git=True)
            guarded = frozenset([*taken.uncopied, *taken.git_folders]).difference(runner.writable_paths)
            runner.store = await self._call(lambda _: guarding(paths, guarded))
            exposed = sorted(runner.writable_paths.intersection(taken.uncopied))
        else:
            taken = await self._copy_data(ignored, scan, (), guards_git=False)
            if taken.is_disk_full:
                raise disk.full(paths.root)
            exposed = sorted(taken.uncopied)
        await self._settle(exposed, runner.store.names_of(runner.store.read_only))
        self._tell_of_large(runner.store, taken.git_folders, exposed)

    async def _copy_data(self, ignored: list[str], scan: Scan, hidden: Collection[str], *, guards_git: bool) -> Taken:
        """`ignored` is from the top of the repository. `hidden` is from the store, and gets no copy."""
        self._lookout.clear()
        self._left_out = scan.never_committed
        self._notable = {}
        self._made = set()

        def copy(store: FileStore) -> Taken:
            self._places = store.data_places(ignored, self._left_out)
            taken = self.copies.take(self._places, hidden, guards_git=guards_git)
            # Should the process take away a repository's .git, its files must not be taken for new ones.
            theirs = (place for place in scan.status.data_folders if not self.copies.was_made(place))
            store.ignores.protect([store.repository.prefix + place for place in theirs])
            return taken

        taken: Taken = await self._call(copy)
        return taken

    async def _settle(self, exposed: list[str], read_only: list[str]) -> None:
        """Follow `_copy_data` with what has become of the places that have no copy."""
        self._read_only = read_only

        def settle(store: FileStore) -> None:
            self.copies.settle(exposed, read_only)
            self._modes.before_process(self._without_modes(store, self._places), self.copies.folders)

        await self._call(settle)

    def _without_modes(self, store: FileStore, places: set[str]) -> set[str]:
        return {place for place in places if place not in store.files}.union(self._read_only)

    def _tell_of_large(self, paths: StorePaths, git_folders: list[str], exposed: list[str]) -> None:
        read_only = [place for place in paths.names_of(paths.read_only) if place not in git_folders]
        for fate, places in (("commands and checks can only read", read_only), ("nothing can bring back", exposed)):
            if news := self.news(fate, places):
                self._run.signal(Notice(f"Out of history and with no copy, so {fate}: {brief_list(news)}"))
        for mount in paths.stand_ins:
            for place in self.news("stand-in", paths.names_of([mount.target])):
                self._run.signal(
                    Notice(
                        f"Your {place} is too large to copy or holds a secret, so processes can only read it, "
                        f"under {BEHIND_STAND_INS}. What they write to {place} goes to {mount.source}."
                    )
                )

    async def watching(self, work: Awaitable[_Result], by: str | None) -> _Result:
        """Await the process. It is stopped if the user switches branch, since it would write onto that one."""

        def look(store: FileStore) -> tuple[Kept | None, Changes]:
            status = store.status(quick=True)
            if store.repository.operation_in_progress():
                return None, Changes()
            store.check_branch(status)
            kept = self._lookout.overwritten()
            unfit = self._lookout.note(status.paths)
            places = store.data_places(store.ignores.ignored_now(), self._left_out.union(unfit))
            return kept, self.copies.changes(places, is_running=True)

        process = asyncio.ensure_future(work)
        pause = _LOOK_SECONDS
        try:
            while not (await asyncio.wait([process], timeout=pause))[0]:
                began = time.monotonic()
                looking = asyncio.ensure_future(self._call(look))
                try:
                    await asyncio.shield(looking)
                finally:  # also after an interrupt, since what it has seen is reported only once
                    kept, changes = await looking
                    self._record(kept)
                    if event := self._event_of(changes, {}, by):
                        self._run.record(event)
                pause = max(_LOOK_SECONDS, time.monotonic() - began)  # half the time at most, in a very large store
            return process.result()
        finally:
            if process.cancel():
                await asyncio.wait([process])

    def _event_of(self, changes: Changes, modes: ModeChanges, by: str | None) -> ev.DataChanged | None:
        self._made.update(changes.new_files)
        files = changes.files | self._made_again(changes.new_files)
        for path, (before, after) in changes.files.items():
            if path in self._notable:
                self._notable[path] = DataChange(self._notable[path].before, after)
            elif path in changes.notable:
                self._notable[path] = DataChange(before, after)
        if not (changes.files or changes.made or modes):
            return None
        is_work = any(path not in self._made for path in changes.files)
        return ev.DataChanged(files, by if is_work else None, modes, tuple(changes.made))

    def _made_again(self, new_files: dict[str, Version]) -> dict[str, DataChange]:
        """A rollback must tell such a file from one that the user has changed since."""
        records = self._run.state.history.data if new_files else ()
        known = {path for record in records for path in new_files.keys() & record.event.changes.keys()}
        return {path: DataChange(None, new_files[path]) for path in known}

    async def after_process(self, scan: Scan, by: str | None) -> tuple[ev.DataChanged | None, dict[str, DataChange]]:
        """Return the last of the process's changes to record, and all that are worth telling its agent of.

        `by` is the instruction, for an agent's command.
        """

        def look(store: FileStore) -> tuple[Kept | None, Changes, ModeChanges]:
            places = store.data_places(store.ignores.ignored_now(), scan.never_committed)
            changes = self.copies.changes(places)
            return (
                self._lookout.overwritten(),
                changes,
                self._modes.after_process(self._without_modes(store, places), self.copies.folders),
            )

        kept, changes, modes = await self._call(look)
        self._record(kept)
        event = self._event_of(changes, modes, by)
        notable = {path: change for path, change in self._notable.items() if path not in self._made}
        passing = [path for path, change in self._notable.items() if path in self._made and not change.after]
        self._notable = {}
        if passing and self.news("passing", [""]):  # once, since tests make such files all the time
            said = f"Files out of history came and went while a process ran: {brief_list(passing)}. `log` has copies."
            self._run.signal(Notice(said))
        removed = self.news("removed", [path for path, change in notable.items() if not change.after])
        if news := {path: notable[path] for path in (*removed, *self.news("changed", notable))}:
            lost = [path for path, change in news.items() if change.before and not change.before.digest]
            fate = f"There is no copy of {brief_list(lost)}." if lost else "A rollback brings back what was there."
            when = "a command" if by else "the checks"
            self._run.signal(Notice(f"While {when} ran, files out of history were {in_words(news)}. {fate}"))
        return event, notable

    async def modes_at_risk(self, paths: Iterable[str]) -> ModeChanges:
        """Return the permissions and empty folders that changing these files could lose."""
        modes: ModeChanges = await self._call(lambda _: self._modes.before_change(paths))
        return modes

    async def note_modes(self, paths: Iterable[str]) -> None:
        self._record_modes(await self.modes_at_risk(paths))

    async def note_every_mode(self, paths: Iterable[str]) -> None:
        """For permissions that are about to be changed themselves, so that usual ones count too."""
        self._record_modes(await self._call(lambda _: self._modes.before_change(paths, usual_too=True)))

    async def note_users_change(self, paths: list[str]) -> None:
        def note(store: FileStore) -> ModeChanges:
            is_first = not self._knows_modes
            self._knows_modes = True
            return self._modes.after_users_change([*paths, *(store.files if is_first else ())])

        if paths or not self._knows_modes:
            self._record_modes(await self._call(note))

    def _record_modes(self, modes: ModeChanges) -> None:
        if modes:
            self._run.record(ev.DataChanged({}, None, modes))

    async def keep_staged(self, scan: Scan) -> None:
        """A commit of ours replaces what the index has for its files."""
        known = {pair for kept in self._run.state.history.kept for pair in kept.blobs.items()}
        if staged := {path: entry for path, entry in scan.status.staged.items() if (path, entry.blob) not in known}:
            self._record(await self._call(lambda store: versions.keep_staged(store, staged)))

    def _record(self, kept: Kept | None) -> None:
        if kept:
            self._run.record(ev.VersionsKept(kept))
            if news := self.news(kept.why, kept.blobs):
                self._run.signal(Notice(kept_in_words(kept, news)))


def kept_in_words(kept: Kept, paths: list[str]) -> str:
    what = "was staged and differs from the file" if kept.why == "staged" else "was overwritten while a process ran"
    example = shlex.quote(f"{kept.commit[:10]}:./{paths[0]}")
    return f"Kept a version of {brief_list(paths, 4)} that {what}. To see it: git show {example}"
