"""Looks at a run's files and commits. It changes nothing, so it also serves a run that another process owns."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from l2mac_tui import pictures
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.journal.state.commits import CommitRecord, Span
from l2mac_tui.journal.state.fold import state_at
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session import points
from l2mac_tui.session.attempts import Attempt, attempts_at
from l2mac_tui.session.blame import Blame
from l2mac_tui.session.points import Point
from l2mac_tui.session.stored import SpanEnds, diff_of, ends_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import Entry, Files
from l2mac_tui.store.worktree import disk
from l2mac_tui.workspace.git_thread import GitThread

_Result = TypeVar("_Result")


class HistoryReader:
    def __init__(self, run: MainRun, store: FileStore, thread: GitThread) -> None:
        self._run = run
        self._store = store
        self._thread = thread

    async def _call(self, work: Callable[[FileStore], _Result]) -> _Result:
        return await self._thread.call(self._store, work)

    @property
    def files(self) -> Files:
        """Return the files of the last commit."""
        return self._store.files

    async def text_of(self, path: str, version: Entry | None, *, on_disk: bool = False) -> str:
        """Return a committed version of a file, or the one on disk. Refuse a file that cannot be shown."""
        content = await self._content_of(path, version, on_disk=on_disk)
        try:
            return await asyncio.to_thread(lambda: Document.of(content, path).shown)
        except CallError as error:  # the file is binary
            raise Refusal(str(error)) from error

    async def picture_of(self, path: str, version: Entry | None, *, on_disk: bool = False) -> pictures.Encoded:
        content = await self._content_of(path, version, on_disk=on_disk)
        try:
            return await asyncio.to_thread(pictures.encode, content)
        except pictures.BadPicture as problem:
            raise Refusal(f"{path} {problem}.") from problem

    async def _content_of(self, path: str, version: Entry | None, *, on_disk: bool) -> bytes:
        try:
            return await self._call(lambda store: _load(store, path, version, on_disk=on_disk))
        except disk.CannotCommit as error:
            raise Refusal(f"This file cannot be shown: it is {error}.") from error

    async def diff(self, span: Span, *, in_full: bool = False) -> str:
        if not span.paths:
            return ""
        return await self._call(lambda store: diff_of(store, span, in_full=in_full))

    async def ends_of(self, span: Span) -> SpanEnds:
        return await self._call(lambda store: ends_of(store, span))

    async def files_at(self, commit: str) -> Files:
        return await self._call(lambda store: store.objects.files(commit))

    async def attempts_at(self, instruction: str) -> list[Attempt]:
        events = list(self._run.events)
        return await asyncio.to_thread(attempts_at, events, instruction)

    async def author_of_line(self, commit: str, path: str, line: int) -> CommitRecord | None:
        blame = Blame(self._run)
        return await self._call(lambda store: blame.author_of_line(store, commit, path, line))

    async def lines_of(self, state: State, requirement: str) -> dict[str, list[int]]:
        """Return the lines that stand for a requirement in this state, by file."""
        from l2mac_tui.session import tracing  # it would delay the first frame

        blame = Blame(self._run)
        snapshot = state.snapshot()
        return await self._call(lambda store: tracing.lines_of(store, blame, snapshot, requirement))

    def point_of_commit(self, commit: str) -> Point:
        return points.point_of_commit(self._run, commit)

    async def state_and_files_at(self, point: Point) -> tuple[State, Files]:
        """Return the state and the files at that point."""
        seq = point.seq
        if point.unlanded and point.lanes:
            seq = max(point.lanes.values())
        events = list(self._run.events)
        state = await asyncio.to_thread(state_at, events, seq)
        files = await self.files_at(point.shown)
        return state, files


def _load(store: FileStore, path: str, version: Entry | None, *, on_disk: bool) -> bytes:
    content = None
    if on_disk:
        content = _content_on_disk(store.root, path)
    elif version:
        content = store.objects.read(version.blob)

    if content is not None:
        lfs_file = store.conversions.lfs.content(content)
        if lfs_file:
            content = _content_on_disk(lfs_file.parent, lfs_file.name)
    if content is None:
        raise Refusal("This file has been deleted. Its commits still have it.")
    return content


def _content_on_disk(folder: Path, path: str) -> bytes | None:
    found = disk.load(folder, path)
    if not found:
        return None
    _mode, content = found
    return content
