"""Tools that look at the store. Every answer is bounded, and says how to see more."""

import os
from difflib import get_close_matches
from pathlib import PurePosixPath

from pydantic import Field

from l2mac_tui.errors import CallError
from l2mac_tui.journal.events import FileSeen
from l2mac_tui.runtime.pages import pages
from l2mac_tui.runtime.store_map import every_file, folder_summary
from l2mac_tui.store import history
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import blob_hash
from l2mac_tui.text import count
from l2mac_tui.tools.base import CallContext, Tool
from l2mac_tui.tools.document import Document

_LONGEST_LINE = 4000
_FOOTER_BYTES = 250


def no_such_file(store: FileStore, path: str) -> CallError:
    name = PurePosixPath(path).name
    similar = [known for known in store.files if known.endswith(f"/{name}") or known == name][:3]
    similar = similar or get_close_matches(path, list(store.files)[:2000], cutoff=0.8)
    return CallError(f"There is no file {path}." + (f" Did you mean {' or '.join(similar)}?" if similar else ""))


class ListFiles(Tool):
    """List the files in a folder, or in the whole store."""

    name = "list_files"
    path: str = "."

    async def run(self, ctx: CallContext) -> None:
        def look(store: FileStore) -> str:
            folder = store.locate(self.path)
            paths = history.tracked_under(store, folder)
            if not paths and not os.path.lexists(store.root / folder):
                raise CallError(f"There is no folder {self.path}.")
            if not paths:
                return "No files."
            return every_file(paths, room) or folder_summary(paths, room, "" if folder == "." else folder)

        room = min(ctx.room, 8000) - _FOOTER_BYTES
        ctx.answer(await ctx.workspace.call(look))


class ReadFile(Tool):
    """Read a text file. offset is the first line (from 1) and limit the number of lines."""

    name = "read_file"
    path: str
    offset: int = Field(1, ge=0)
    limit: int = Field(2000, ge=1)

    async def run(self, ctx: CallContext) -> None:
        if page := pages(ctx.state).get(self.path):
            return ctx.answer(self._page(page(), ctx.room)[0])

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
        legend = "\n[Not UTF-8: \\xNN stands for one byte, here and in what you write.]" if document.is_legacy else ""
        text, end = self._page(document.shown, ctx.room)
        before = ctx.agent.seen.get(path)
        known = before.lines if before and before.blob == blob else 0
        if known is not None and self.offset <= known + 1:
            known = None if end is None else max(known, end)
        return ctx.answer(text + legend, seen={path: FileSeen(blob, known)})

    def _page(self, text: str, room: int) -> tuple[str, int | None]:
        """The page, and its last line's number unless that ends the file."""
        if not text:
            return "[The file is empty.]", None
        # A fixed width, so that offsets mean the same from one page to the next.
        whole = text.removesuffix("\n").split("\n")
        lines = [line[at : at + _LONGEST_LINE] for line in whole for at in range(0, len(line) or 1, _LONGEST_LINE)]
        first = max(self.offset, 1) - 1
        if first >= len(lines):
            raise CallError(f"The file has only {count(len(lines), 'line')}.")
        page: list[str] = []
        left = room - _FOOTER_BYTES
        for line in lines[first : first + self.limit]:
            if (left := left - len(line.encode()) - 1) < 0 and page:
                break
            page.append(line)
        end = first + len(page)
        more = f" Go on with offset {end + 1}." if end < len(lines) else ""
        split = f" Lines over {_LONGEST_LINE} characters count as several." if len(lines) > len(whole) else ""
        footer = f"\n[Lines {first + 1}-{end} of {len(lines)}.{more}{split}]" if first or more or split else ""
        return "\n".join(page) + footer, end if more else None


class SearchFiles(Tool):
    """Find the lines that match a regular expression, in a file, a folder or the whole store."""

    name = "search_files"
    pattern: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")
    path: str = "."

    async def run(self, ctx: CallContext) -> None:
        matches = await ctx.workspace.call(lambda store: history.search(store, self.pattern, store.locate(self.path)))
        lines: list[str] = []
        left = min(ctx.room, 8000) - _FOOTER_BYTES
        for path, number, text in matches:
            line = f"{path}:{number}: {text}"
            if (left := left - len(line.encode(errors="replace")) - 1) < 0:
                files = count(len({path for path, _, _ in matches}), "file")
                lines.append(
                    f"[At least {len(matches) - len(lines):,} more, in {files} in all. Narrow the pattern or path.]"
                )
                break
            lines.append(line)
        ctx.answer("\n".join(lines) or "No matches.")
