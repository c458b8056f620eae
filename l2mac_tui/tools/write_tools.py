"""The tools that change a file: write_file, edit_file, move_file and delete_file."""

import os
from functools import partial
from pathlib import PurePosixPath

from pydantic import Field

from l2mac_tui import limits
from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document, is_prose
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import count, decoded, shorten, unix_lines
from l2mac_tui.tools import matching
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.file_changes import (
    TOO_LARGE,
    Action,
    CurrentFile,
    NewContent,
    change_file,
    is_folder,
    read_for_change,
)
from l2mac_tui.tools.placeholders import find_placeholder


class WriteFile(Tool):
    """Create a file, or replace the whole of one that you have read."""

    name = "write_file"
    kind = "write"
    streams = True
    path: str = Field(description="Relative, with no leading slash")
    content: str

    async def run(self, ctx: CallContext) -> None:
        await change_file(ctx, self.path, Action.WRITE, self._new_content)

    def _new_content(self, old: CurrentFile) -> NewContent:
        if not old.data:
            return NewContent(self.content.encode())
        try:
            document = Document.of(old.data, old.path)
        except CallError:  # a binary file has no style to keep
            return NewContent(self.content.encode())
        data = document.rewritten(self.content)
        _require_no_placeholder(old.path, document, data)
        return NewContent(data)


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
        await change_file(ctx, self.path, Action.EDIT, partial(self._new_content, in_book=in_book))

    def _new_content(self, old: CurrentFile, *, in_book: bool) -> NewContent:
        document = Document.of(old.data or b"", old.path)
        if not self.old_text:
            return NewContent(document.extended(self.new_text, as_paragraph=in_book))
        text = unix_lines(document.text)
        old_text = document.sought(self.old_text)
        found = matching.find(text, old_text, self.new_text, everywhere=self.replace_all, in_prose=is_prose(old.path))
        if sum(len(replacement.text) for replacement in found.replacements) > limits.FILE_BYTES:
            raise CallError(TOO_LARGE)
        data = document.edited(found.replacements)
        _require_no_placeholder(old.path, document, data)
        note = found.repair
        if self.replace_all:
            note = f"Replaced in {count(len(found.replacements), 'place')}. {note}".strip()
        return NewContent(data, note)


def _require_no_placeholder(path: str, old: Document, new: bytes) -> None:
    found = find_placeholder(path, old.shown, decoded(new))
    if found:
        raise CallError(
            f'Refused: "{found.remark}" stands where this change would erase {count(found.lines_lost, "line")}, '
            f'from "{shorten(found.first_lost, 60)}". Nothing fills it in: write those lines out, or edit a '
            "smaller part. To delete them on purpose, leave that remark out, or add it in a later edit."
        )


class MoveFile(Tool):
    """Move or rename a file."""

    name = "move_file"
    kind = "write"
    path: str
    to: str

    async def run(self, ctx: CallContext) -> None:
        path, data = await read_for_change(ctx, self.path, Action.MOVE)
        target = await ctx.workspace.call(lambda store: self._target(store, path))
        blob = blob_hash(data or b"")
        seen_before = ctx.agent.seen.get(path) or FileSeen(blob, lines=0)
        seen = {target: seen_before, path: FileSeen(None)}
        result = ctx.result(f"Moved {path} to {target}. What refers to it has not been changed.", seen=seen)
        label = ctx.label(f"{Action.MOVE.value} {path} to {target}", "agent")
        await ctx.workspace.move(label, path, target, blob, result)

    def _target(self, store: FileStore, source: str) -> str:
        """Return the file's new path. If `to` is a folder, the file keeps its name."""
        target = agent_files.locate(store, self.to, writing=True, follow=False)
        if self.to.endswith(("/", "\\")) or is_folder(store, target):
            target = agent_files.locate(store, f"{target}/{PurePosixPath(source).name}", writing=True, follow=False)
        if os.path.lexists(store.root / target):
            raise CallError(f"{target} exists. Choose another name, or delete it first.")
        return target


class DeleteFile(Tool):
    """Delete a file."""

    name = "delete_file"
    kind = "write"
    path: str

    async def run(self, ctx: CallContext) -> None:
        await change_file(ctx, self.path, Action.DELETE, lambda _: NewContent(None))
