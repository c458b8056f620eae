"""Tools that change a file. Each change is one commit, and none overwrites what the agent has not seen."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import PurePosixPath
from typing import NamedTuple

from pydantic import Field

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document, is_prose
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import count, decoded, shorten, unix_lines
from l2mac_tui.tools import matching
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.formats import format_errors, has_format
from l2mac_tui.tools.reading import no_such_file
from l2mac_tui.tools.stand_ins import stand_in

_TOO_LARGE = f"A file is limited to {limits.FILE_BYTES:,} bytes. Split it."


class _Action(Enum):
    """Each value opens the commit's subject."""

    WRITE = "Write"
    EDIT = "Edit"
    MOVE = "Move"
    DELETE = "Delete"


class _Made(NamedTuple):
    data: bytes | None  # none: no file
    remark: str = ""


async def _present(ctx: CallContext, name: str, action: _Action) -> tuple[str, bytes | None]:
    """The path and its bytes. Whatever the user has saved there is committed first."""

    def load(store: FileStore) -> tuple[str, bytes | None, bool]:
        path = store.locate(name, writing=True, follow=action in (_Action.WRITE, _Action.EDIT))
        if action is _Action.MOVE and path not in store.files and os.path.isdir(store.root / path):  # noqa: PTH112
            raise CallError(f"{path} is a folder. Move its files one by one, or use mv in a command.")
        if (old := store.read(path)) is None and action is not _Action.WRITE:
            raise no_such_file(store, path)
        return path, old, store.holds(path, store.files.get(path)) or bool(store.new_secret_in(path, old or b""))

    path, old, is_committed = await ctx.workspace.call(load)
    if not is_committed:
        await ctx.workspace.sync()
        path, old, is_committed = await ctx.workspace.call(load)
    if not is_committed:
        raise CallError(f"{path} has changes that git is told to overlook. They would be lost, so leave it alone.")
    return path, old


async def _change(ctx: CallContext, name: str, action: _Action, make: Callable[[str, bytes | None], _Made]) -> None:
    """`make` gets the path and its present bytes."""
    workspace = ctx.workspace
    path, old = await _present(ctx, name, action)
    was = None if old is None else blob_hash(old)
    seen = ctx.agent.seen.get(path)
    if seen and seen.blob and old is None:
        gone = f"{path} was deleted since you saw it. Write it again only if it is needed."
        return ctx.answer(gone, ok=False, seen={path: FileSeen(None)})
    if seen and seen.blob != was:
        raise CallError(f"{path} has changed since you last saw it. Read it again, and keep those changes.")
    new, remark = await workspace.call(lambda _: make(path, old))
    unread = seen.lines is not None if seen else old is not None
    now_seen = {
        path: FileSeen(None if new is None else blob_hash(new), 0 if unread and action is _Action.EDIT else None)
    }
    if new == old:
        return ctx.answer(f"{path} already has this content. Nothing changed.", seen=now_seen)
    if unread and action is _Action.WRITE:
        raise CallError(
            f"{path} exists and you have not read all of it. Read it first, or change a part with edit_file."
        )
    if new and len(new) > limits.FILE_BYTES:
        raise CallError(_TOO_LARGE)
    result = ctx.result(await _report(ctx, path, old, new, remark), seen=now_seen)
    return await workspace.write(ctx.label(f"{action.value} {path}", "agent"), path, new, was, result)


async def _report(ctx: CallContext, path: str, old: bytes | None, data: bytes | None, remark: str) -> str:
    if data is None:
        return f"Deleted {path}."
    domain = ctx.state.start.domain
    size = count(len(data.split()), "word") if domain.measure == "words" else count(len(data.splitlines()), "line")
    evaluator = evaluator_of(domain)
    if wanted := await ctx.workspace.call(lambda store: evaluator.wanted_size(path, store.text)):
        size += f"; it needs {wanted}"
    problems = await ctx.gate.errors_in(path, data)
    if has_format(path):
        problems += await asyncio.to_thread(format_errors, path, old, data)
    saved = f"Saved {path} ({size}). {remark}".strip()
    return "\n".join([saved, "It has errors to mend:", *problems[:10]]) if problems else saved


def _refuse_stand_in(path: str, old: Document, new: bytes) -> None:
    if found := stand_in(path, old.shown, decoded(new)):
        raise CallError(
            f'Refused: "{found.remark}" stands where this change would erase {count(found.lines_lost, "line")}, '
            f'from "{shorten(found.first_lost, 60)}". Nothing fills it in: write those lines out, or edit a '
            "smaller part. To delete them on purpose, leave that remark out, or add it in a later edit."
        )


class WriteFile(Tool):
    """Create a file, or replace the whole of one that you have read."""

    name = "write_file"
    kind = "write"
    streams = True
    path: str = Field(description="Relative, with no leading slash")
    content: str

    async def run(self, ctx: CallContext) -> None:
        await _change(ctx, self.path, _Action.WRITE, self._content)

    def _content(self, path: str, old: bytes | None) -> _Made:
        document = None
        with suppress(CallError):  # a binary file has no style to keep
            document = Document.of(old, path) if old else None
        if not document:
            return _Made(self.content.encode())
        _refuse_stand_in(path, document, new := document.rewritten(self.content))
        return _Made(new)


class EditFile(Tool):
    """Replace old_text, which must be in the file exactly once unless replace_all, with new_text. An empty old_text
    appends."""

    name = "edit_file"
    kind = "write"
    streams = True
    path: str
    old_text: str
    new_text: str
    replace_all: bool = False

    async def run(self, ctx: CallContext) -> None:
        in_book = ctx.state.start.domain.measure == "words"

        def content(path: str, old: bytes | None) -> _Made:
            document = Document.of(old or b"", path)
            if not self.old_text:
                return _Made(document.extended(self.new_text, as_paragraph=in_book))
            sought = document.sought(self.old_text)
            found = matching.find(
                unix_lines(document.text), sought, self.new_text, everywhere=self.replace_all, in_prose=is_prose(path)
            )
            if sum(len(each.text) for each in found.replacements) > limits.FILE_BYTES:
                raise CallError(_TOO_LARGE)
            _refuse_stand_in(path, document, new := document.edited(found.replacements))
            places = f"Replaced in {count(len(found.replacements), 'place')}." if self.replace_all else ""
            return _Made(new, f"{places} {found.repair}".strip())

        await _change(ctx, self.path, _Action.EDIT, content)


class MoveFile(Tool):
    """Move or rename a file."""

    name = "move_file"
    kind = "write"
    path: str
    to: str

    async def run(self, ctx: CallContext) -> None:
        path, data = await _present(ctx, self.path, _Action.MOVE)

        def target(store: FileStore) -> str:
            to = store.locate(self.to, writing=True, follow=False)
            if self.to.endswith(("/", "\\")) or os.path.isdir(store.root / to):  # noqa: PTH112 - Path raises on a long name
                to = store.locate(f"{to}/{PurePosixPath(path).name}", writing=True, follow=False)
            if os.path.lexists(store.root / to):
                raise CallError(f"{to} exists. Choose another name, or delete it first.")
            return to

        to = await ctx.workspace.call(target)
        blob = blob_hash(data or b"")
        seen = {to: ctx.agent.seen.get(path) or FileSeen(blob, 0), path: FileSeen(None)}
        result = ctx.result(f"Moved {path} to {to}. What refers to it has not been changed.", seen=seen)
        await ctx.workspace.move(ctx.label(f"{_Action.MOVE.value} {path} to {to}", "agent"), path, to, blob, result)


class DeleteFile(Tool):
    """Delete a file."""

    name = "delete_file"
    kind = "write"
    path: str

    async def run(self, ctx: CallContext) -> None:
        await _change(ctx, self.path, _Action.DELETE, lambda _path, _old: _Made(None))
