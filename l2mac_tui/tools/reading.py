"""Tools that read text a page at a time: a file, or the agent's own changes."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from pydantic import Field

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import pages
from l2mac_tui.prompting.signatures import outline
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.reading import queries
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import brief_list, count, lines_within
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import FOOTER_BYTES, CallContext

_LONGEST_LINE = 4000
_PAGE_LINES = 2000


def no_such_file(store: FileStore, path: str) -> CallError:
    name = PurePosixPath(path).name
    similar = [known for known in store.files if known.endswith(f"/{name}") or known == name][:3]
    similar = similar or get_close_matches(path, list(store.files)[:2000], cutoff=0.8)
    return CallError(f"There is no file {path}." + (f" Did you mean {' or '.join(similar)}?" if similar else ""))


def _page(text: str, offset: int, limit: int, room: int) -> tuple[str, int | None]:
    """The page, and its last line's number unless that ends the text."""
    if not text:
        return "[The file is empty.]", None
    # A fixed width, so that offsets mean the same from one page to the next.
    whole = text.removesuffix("\n").split("\n")
    lines = [line[at : at + _LONGEST_LINE] for line in whole for at in range(0, len(line) or 1, _LONGEST_LINE)]
    first = max(offset, 1) - 1
    if first >= len(lines):
        raise CallError(f"There are only {count(len(lines), 'line')}.")
    page = list(lines_within(lines[first : first + limit], room - FOOTER_BYTES)) or [lines[first]]
    end = first + len(page)
    more = f" Go on with offset {end + 1}." if end < len(lines) else ""
    split = f" Lines over {_LONGEST_LINE} characters count as several." if len(lines) > len(whole) else ""
    footer = f"\n[Lines {first + 1}-{end} of {len(lines)}.{more}{split}]" if first or more or split else ""
    return "\n".join(page) + footer, end if more else None


class ReadFile(Tool):
    """Read a text file. offset is the first line (from 1) and limit the number of lines."""

    name = "read_file"
    kind = "read"
    roles = EVERY_ROLE
    path: str
    offset: int = Field(1, ge=0)
    limit: int = Field(_PAGE_LINES, ge=1)

    async def run(self, ctx: CallContext) -> None:
        if page := pages(ctx.state, ctx.run.journal).get(self.path):
            return ctx.answer(_page(page(), self.offset, self.limit, ctx.room)[0])

        def load(store: FileStore) -> tuple[str, bytes]:
            path = store.locate(self.path)
            if (data := store.read(path)) is None:
                raise no_such_file(store, path)
            return path, data

        path, data = await ctx.workspace.call(load)
        blob = blob_hash(data)
        try:
            document = Document.of(data, path)
        except CallError as binary:
            return ctx.answer(str(binary), seen={path: FileSeen(blob)})
        before = ctx.agent.seen.get(path)
        known = before.lines if before and before.blob == blob else 0
        if text := await self._outline_instead(ctx, path, document.shown):
            return ctx.answer(text, seen={path: FileSeen(blob, known)})
        text, end = _page(document.shown, self.offset, self.limit, ctx.room)
        if known is not None and self.offset <= known + 1:
            known = None if end is None else max(known, end)
        return ctx.answer(text + document.legend, seen={path: FileSeen(blob, known)})

    async def _outline_instead(self, ctx: CallContext, path: str, text: str) -> str:
        """Where the whole file was asked for, and would leave too little room to work in."""
        if self.model_fields_set & {"offset", "limit"} or len(text.encode()) <= context_window.uncrowding_bytes(
            ctx.agent
        ):
            return ""
        definitions = await ctx.workspace.call(lambda store: store.outlines.of({path: text})[path])
        if len(definitions) < 2:
            return ""
        size = count(len(text.splitlines()), "line")
        heading = f"[An outline, since all {size} would crowd out your work. Give offset and limit to read a part.]"
        return f"{heading}\n{outline(definitions, min(len(text) // 2, ctx.room - FOOTER_BYTES))}"


class ShowDiff(Tool):
    """Show what has been changed for your instruction."""

    name = "show_diff"
    kind = "diff"
    path: str = "."
    offset: int = Field(1, ge=0)

    async def run(self, ctx: CallContext) -> None:
        if not (span := ctx.state.history.span_of(ctx.instruction.id)):
            return ctx.answer("Nothing has been changed.")

        def diff(store: FileStore) -> str:
            under = store.locate(self.path)
            paths = [p for p in span.paths if under in (".", p) or p.startswith(f"{under}/") or fnmatchcase(p, under)]
            if not paths and span.paths:
                raise CallError(f"{self.path} is not among the changed files: {brief_list(span.paths)}.")
            old = rebased_commit(store.objects, span.old, span.old_base, span.new_base).commit
            return queries.diff(store, old, span.new, paths, renames=True) if paths else ""

        text = await ctx.workspace.call(diff)
        return ctx.answer(
            _page(text, self.offset, _PAGE_LINES, ctx.room)[0] if text else "It is as it was at the start."
        )
