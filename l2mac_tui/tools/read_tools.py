"""The tools that read text a page at a time: read_file and show_diff."""

import asyncio

from pydantic import Field

from l2mac_tui.environment.lasting import Log
from l2mac_tui.errors import CallError
from l2mac_tui.globs import Glob, anywhere_if_bare
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.pictures import has_picture_name, starts_as_picture
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import WEB_PAGE_PREFIX, pages
from l2mac_tui.prompting.signatures import outline
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.reading import queries
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import brief_list, count
from l2mac_tui.tools import pictures
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import FOOTER_BYTES, CallContext
from l2mac_tui.tools.libraries import libraries_for, not_installed
from l2mac_tui.tools.missing_paths import no_such_file
from l2mac_tui.tools.paging import PAGE_LINES, Page, page_of
from l2mac_tui.tools.web_tool import as_material


class ReadFile(Tool):
    """Read a text file, also an installed library's, or see a picture. offset is the first line (from 1) and limit
    the number of lines."""

    name = "read_file"
    kind = "read"
    roles = EVERY_ROLE
    path: str
    offset: int = Field(1, ge=0)
    limit: int = Field(PAGE_LINES, ge=1)

    async def run(self, ctx: CallContext) -> None:
        # Some paths name a text in the journal, such as the whole output of a command.
        text_in_journal = pages(ctx.state, ctx.run.journal).get(self.path)
        log = self._log(ctx)
        if text_in_journal and self.path.startswith(WEB_PAGE_PREFIX):
            ctx.answer(as_material(text_in_journal(), self.path, self.offset, self.limit, ctx.room))
        elif text_in_journal:
            ctx.answer(page_of(text_in_journal(), self.offset, self.limit, ctx.room).text)
        elif log:
            variables = await ctx.gate.runners.variables()
            ctx.answer(page_of(variables.cut(log.text()), self.offset, self.limit, ctx.room).text)
        else:
            await self._read_file(ctx)

    def _log(self, ctx: CallContext) -> Log | None:
        """Return the output of a service or of a command in the background, if the path names one."""
        opened = ctx.gate.runners.of_agents.current(ctx.state)
        if not opened:
            return None
        return next((each.log for each in opened.supervisor.lasting if each.log.path == self.path), None)

    async def _read_file(self, ctx: CallContext) -> None:
        try:
            path, data = await ctx.workspace.call(self._load)
        except CallError as error:
            await self._read_outside_store(ctx, error)
        else:
            await self._read_from_store(ctx, path, data)

    async def _read_outside_store(self, ctx: CallContext, not_in_store: CallError) -> None:
        """Read a picture that the journal has, or a file of an installed library."""
        picture = pictures.in_journal(ctx, self.path)
        if picture:
            await pictures.show_stored(ctx, picture)
            return
        libraries = await libraries_for(ctx, self.path, not_in_store)
        file = await ctx.workspace.call(lambda _: libraries.locate(self.path))
        if not file:
            raise not_installed(self.path)
        data = await asyncio.to_thread(agent_files.read_at, file, self.path) or b""
        if starts_as_picture(data):
            await pictures.show(ctx, self.path, data)
            return
        document = Document.of(data, self.path)
        text = await self._outline_instead(ctx, self.path, document.shown)
        ctx.answer(text or page_of(document.shown, self.offset, self.limit, ctx.room).text)

    async def _read_from_store(self, ctx: CallContext, path: str, data: bytes) -> None:
        blob = blob_hash(data)
        try:
            document = Document.of(data, path)
        except CallError as is_binary:
            if has_picture_name(path) or starts_as_picture(data):
                await pictures.show(ctx, path, data, seen={path: FileSeen(blob)})
            else:
                ctx.answer(str(is_binary), seen={path: FileSeen(blob)})
            return

        lines_read: int | None = 0  # from the start of the file; none means all of them
        seen_before = ctx.agent.seen.get(path)
        if seen_before and seen_before.blob == blob:
            lines_read = seen_before.lines
        outline_text = await self._outline_instead(ctx, path, document.shown)
        if outline_text:
            ctx.answer(outline_text, seen={path: FileSeen(blob, lines_read)})
            return

        page = page_of(document.shown, self.offset, self.limit, ctx.room)
        lines_read = self._lines_read_after(page, lines_read)
        ctx.answer(page.text + document.legend, seen={path: FileSeen(blob, lines_read)})

    def _load(self, store: FileStore) -> tuple[str, bytes]:
        path = agent_files.locate(store, self.path)
        data = agent_files.read(store, path)
        if data is None:
            raise no_such_file(store, path)
        return path, data

    def _lines_read_after(self, page: Page, lines_read: int | None) -> int | None:
        """Add the page to the lines that have been read, unless it leaves a gap after them."""
        if lines_read is None or self.offset > lines_read + 1:
            return lines_read
        if page.last_line is None:
            return None
        return max(lines_read, page.last_line)

    async def _outline_instead(self, ctx: CallContext, path: str, text: str) -> str:
        """Return an outline if the whole file was asked for and would leave too little room to work in."""
        if self.model_fields_set & {"offset", "limit"}:
            return ""
        if len(text.encode()) <= context_window.comfortable_read_bytes(ctx.agent):
            return ""
        definitions = await ctx.workspace.call(lambda store: store.outlines.of({path: text})[path])
        if len(definitions) < 2:
            return ""
        size = count(len(text.splitlines()), "line")
        heading = f"[An outline, since all {size} would crowd out your work. Give offset and limit to read a part.]"
        room = min(len(text) // 2, ctx.room - FOOTER_BYTES)
        return f"{heading}\n{outline(definitions, room)}"


class ShowDiff(Tool):
    """Show what has been changed for your instruction."""

    name = "show_diff"
    kind = "diff"
    path: str = "."
    offset: int = Field(1, ge=0)

    async def run(self, ctx: CallContext) -> None:
        span = ctx.state.history.span_of(ctx.instruction.id)
        if not span:
            ctx.answer("Nothing has been changed.")
            return
        diff = await ctx.workspace.call(lambda store: self._diff(store, span))
        if diff:
            ctx.answer(page_of(diff, self.offset, PAGE_LINES, ctx.room).text)
        else:
            ctx.answer("It is as it was at the start.")

    def _diff(self, store: FileStore, span: Span) -> str:
        wanted = agent_files.locate(store, self.path)
        if not span.paths:
            return ""
        paths = _selected([path for path in span.paths if store.may_be_read(path)], wanted)
        if not paths:
            raise CallError(f"{self.path} is not among the changed files: {brief_list(span.paths)}.")
        old = rebased_commit(store.objects, span.old, span.old_base, span.new_base).commit
        return queries.diff(store, old, span.new, paths, renames=True)


def _selected(paths: list[str], wanted: str) -> list[str]:
    """Return the paths for which `wanted` is the file itself, a folder above it, or a glob that matches it."""
    by_name = [path for path in paths if wanted in (".", path) or path.startswith(f"{wanted}/")]
    glob = Glob(f"{anywhere_if_bare(wanted)}/**", paths)
    return by_name or [path for path in paths if glob.matches(path)]
