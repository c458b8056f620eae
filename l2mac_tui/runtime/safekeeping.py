"""Keeps what a process could destroy and the branch does not hold: ignored data, and versions saved while it runs."""

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

from l2mac_tui.journal import events as ev
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Notice
from l2mac_tui.store import versions
from l2mac_tui.store.copies import Copies
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import DataChange, Kept, Survey
from l2mac_tui.text import brief_list

_LOOK_SECONDS = 0.3
_Result = TypeVar("_Result")


def in_words(changes: dict[str, DataChange]) -> str:
    removed = [path for path, change in changes.items() if not change.after]
    changed = [path for path, change in changes.items() if change.after]
    return " and ".join(f"{verb} ({brief_list(p)})" for verb, p in (("removed", removed), ("changed", changed)) if p)


def places_of(store: FileStore, ignored: list[str], survey: Survey) -> set[str]:
    """The store's files and folders that history does not hold."""
    prefix = store.repository.prefix
    places = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)}
    places |= {*survey.left_out, *survey.status.left_alone, *store.conversions.hidden}
    return places.difference(survey.status.passed_over)


class Safekeeping:
    def __init__(
        self, run: Run, store: FileStore, call: Callable[[Callable[[FileStore], Any]], Awaitable[Any]]
    ) -> None:
        self._run, self._call = run, call
        self.copies, self._lookout = Copies(store.root, store.folder), versions.Lookout(store)
        self._told: set[tuple[str, str]] = set()

    def _news(self, topic: str, paths: Collection[str]) -> list[str]:
        """Checks do the same things round after round, so each path is mentioned once."""
        news = [path for path in paths if (topic, path) not in self._told]
        self._told.update((topic, path) for path in news)
        return news

    async def copy_data(self, ignored: list[str], survey: Survey, never: Collection[str]) -> list[str]:
        """`ignored` is from the top, and `never` from the store. Returns the user's places that have no copy."""
        self._lookout.clear()
        uncopied: list[str] = await self._call(lambda store: self.copies.take(places_of(store, ignored, survey), never))
        return uncopied

    def tell_of_large(self, read_only: list[str], exposed: list[str]) -> None:
        for fate, paths in (("commands and checks can only read", read_only), ("nothing can bring back", exposed)):
            if news := self._news(fate, paths):
                self._run.signal(
                    Notice(f"Out of history, and too large to copy or unreadable, so {fate}: {brief_list(news)}")
                )

    async def watching(self, work: Awaitable[_Result]) -> _Result:
        """Awaits the process. It is stopped if the user switches branch, since it would write onto that one."""

        def look(store: FileStore) -> Kept | None:
            status = store.status()
            if store.repository.operation_in_progress():
                return None
            store.check_branch(status)
            kept = self._lookout.overwritten()
            self._lookout.note(status.paths)
            return kept

        process, pause = asyncio.ensure_future(work), _LOOK_SECONDS
        try:
            while not (await asyncio.wait([process], timeout=pause))[0]:
                began = time.monotonic()
                self._record(await self._call(look))
                pause = max(_LOOK_SECONDS, time.monotonic() - began)  # half the time at most, in a very large store
            return process.result()
        finally:
            if process.cancel():
                await asyncio.wait([process])

    async def after_process(self, survey: Survey, by: str | None) -> ev.DataChanged | None:
        """`by` is the instruction, for an agent's command."""
        self._record(await self._call(lambda _: self._lookout.overwritten()))
        changes: dict[str, DataChange] = await self._call(
            lambda store: self.copies.changes(places_of(store, store.ignores.ignored_now(), survey))
        )
        removed = self._news("removed", [path for path, change in changes.items() if not change.after])
        if news := {path: changes[path] for path in (*removed, *self._news("changed", changes))}:
            lost = [path for path, change in news.items() if change.before and not change.before.digest]
            fate = f"There is no copy of {brief_list(lost)}." if lost else "A rollback brings back what was there."
            when = "a command" if by else "the checks"
            self._run.signal(Notice(f"While {when} ran, files out of history were {in_words(news)}. {fate}"))
        return ev.DataChanged(changes, by) if changes else None

    async def keep_staged(self, survey: Survey) -> None:
        """A commit of ours replaces what the index has for its files."""
        known = {pair for kept in self._run.state.history.kept for pair in kept.blobs.items()}
        if staged := {path: entry for path, entry in survey.status.staged.items() if (path, entry.blob) not in known}:
            self._record(await self._call(lambda store: versions.keep_staged(store, staged)))

    def _record(self, kept: Kept | None) -> None:
        if kept:
            self._run.record(ev.VersionsKept(kept))
            if news := self._news(kept.why, kept.blobs):
                self._run.signal(Notice(kept_in_words(kept, news)))


def kept_in_words(kept: Kept, paths: list[str]) -> str:
    what = "was staged and differs from the file" if kept.why == "staged" else "was overwritten while a process ran"
    example = shlex.quote(f"{kept.commit[:10]}:./{paths[0]}")
    return f"Kept a version of {brief_list(paths, 4)} that {what}. To see it: git show {example}"
