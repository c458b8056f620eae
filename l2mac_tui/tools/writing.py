"""Tools that change a file. Each change is one commit, and none overwrites what the agent has not seen."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum

from pydantic import Field

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import count
from l2mac_tui.tools.base import CallContext, Tool
from l2mac_tui.tools.document import Document
from l2mac_tui.tools.reading import no_such_file


class _Action(Enum):
    """Each value opens the commit's subject."""

    WRITE = "Write"
    EDIT = "Edit"
    DELETE = "Delete"


async def _change(
    ctx: CallContext, name: str, action: _Action, make: Callable[[str, bytes | None], bytes | None]
) -> None:
    """`make` gets the path and its present bytes, and returns the new ones; None is no file."""
    workspace = ctx.workspace

    def load(store: FileStore) -> tuple[str, bytes | None, bool]:
        path = store.locate(name, writing=True, follow=action is not _Action.DELETE)
        if (old := store.read(path)) is None and action is not _Action.WRITE:
            raise no_such_file(store, path)
        return path, old, store.holds(path, store.files.get(path))

    path, old, is_committed = await workspace.call(load)
    if not is_committed:
        await workspace.sync()
        path, old, is_committed = await workspace.call(load)
    if not is_committed:
        raise CallError(f"{path} has changes that git is told to overlook. They would be lost, so leave it alone.")
    was, seen = None if old is None else blob_hash(old), ctx.agent.seen.get(path)
    if seen and seen.blob and old is None:
        gone = f"{path} was deleted since you saw it. Write it again only if it is needed."
        return ctx.answer(gone, ok=False, seen={path: FileSeen(None)})
    if seen and seen.blob != was:
        raise CallError(f"{path} has changed since you last saw it. Read it again, and keep those changes.")
    new = await workspace.call(lambda _: make(path, old))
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
        raise CallError(f"A file is limited to {limits.FILE_BYTES:,} bytes. Split it.")
    result = ctx.result(await _report(ctx, path, new), seen=now_seen)
    return await workspace.write(ctx.label(f"{action.value} {path}", "agent"), path, new, was, result)


async def _report(ctx: CallContext, path: str, data: bytes | None) -> str:
    if data is None:
        return f"Deleted {path}."
    domain = ctx.state.start.domain
    size = count(len(data.split()), "word") if domain.measure == "words" else count(len(data.splitlines()), "line")
    evaluator = evaluator_of(domain)
    if wanted := await ctx.workspace.call(lambda store: evaluator.wanted_size(path, store.text)):
        size += f"; it needs {wanted}"
    problems = await ctx.gate.errors_in(path, data)
    saved = f"Saved {path} ({size})."
    return "\n".join([saved, "It has errors to mend:", *problems[:10]]) if problems else saved


class WriteFile(Tool):
    """Create a file, or replace the whole of one that you have read."""

    name = "write_file"
    streams = True
    path: str = Field(description="Relative, with no leading slash")
    content: str

    async def run(self, ctx: CallContext) -> None:
        await _change(ctx, self.path, _Action.WRITE, self._content)

    def _content(self, path: str, old: bytes | None) -> bytes:
        document = None
        with suppress(CallError):  # a binary file has no style to keep
            document = Document.of(old, path) if old else None
        return document.rewritten(self.content) if document else self.content.encode()


class EditFile(Tool):
    """Replace old_text, which must be in the file exactly once, with new_text. An empty old_text appends."""

    name = "edit_file"
    streams = True
    path: str
    old_text: str
    new_text: str

    async def run(self, ctx: CallContext) -> None:
        is_prose = ctx.state.start.domain.measure == "words"

        def content(path: str, old: bytes | None) -> bytes:
            document = Document.of(old or b"", path)
            if self.old_text:
                return document.edited(self.old_text, self.new_text)
            return document.extended(self.new_text, as_paragraph=is_prose)

        await _change(ctx, self.path, _Action.EDIT, content)


class DeleteFile(Tool):
    """Delete a file."""

    name = "delete_file"
    path: str

    async def run(self, ctx: CallContext) -> None:
        await _change(ctx, self.path, _Action.DELETE, lambda _path, _old: None)
