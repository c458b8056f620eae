"""Tools that look over a file, a folder or a glob. Every answer is bounded, and says how to see more."""

import os
from difflib import get_close_matches

from pydantic import Field

from l2mac_tui.errors import CallError
from l2mac_tui.prompting.signatures import outline, signatures, text_of
from l2mac_tui.prompting.store_map import every_file, folder_summary
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import searching
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.store.reading.searching import Line, Selection
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list, count
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import FOOTER_BYTES, CallContext

_LONGEST_ANSWER = 8000
_MOST_CONTEXT = 50


def _room(ctx: CallContext) -> int:
    return min(ctx.room, _LONGEST_ANSWER) - FOOTER_BYTES


def _selected(store: FileStore, name: str) -> Selection:
    """An answer of "nothing" must never come from a mistyped path."""
    selection = searching.select(store, name)
    if selection.paths or selection.folder == ".":
        return selection
    if selection.folder is None:
        raise CallError(f"No file matches {name}. Only ** crosses folders, as in src/**/*.py.")
    if os.path.lexists(store.root / selection.folder):
        raise CallError(f"{name} is empty, or holds only what is kept out of git. A command can look there.")
    paths = list(store.files)[:2000]
    known = {*paths, *disk.folders_above_all(paths)}
    similar = sorted(path for path in known if path.endswith(f"/{selection.folder}"))[:3]
    similar = similar or get_close_matches(selection.folder, sorted(known), cutoff=0.75)
    raise CallError(
        f"There is no file or folder {name}." + (f" Did you mean {' or '.join(similar)}?" if similar else "")
    )


class ListFiles(Tool):
    """List the files in a folder or glob."""

    name = "list_files"
    kind = "search"
    roles = EVERY_ROLE
    path: str = "."

    async def run(self, ctx: CallContext) -> None:
        _, paths, folder = await ctx.workspace.call(lambda store: _selected(store, self.path))
        room = _room(ctx)
        under = "" if folder in (".", None) else str(folder)
        ctx.answer((every_file(paths, room) or folder_summary(paths, room, under)) if paths else "No files.")


class Outline(Tool):
    """Show the definitions in a file or folder, with signatures and line numbers."""

    name = "outline"
    kind = "search"
    roles = EVERY_ROLE
    path: str

    async def run(self, ctx: CallContext) -> None:
        room = _room(ctx)

        def look(store: FileStore) -> str:
            paths = _selected(store, self.path).paths
            if len(paths) == 1:
                return outline(store.outlines.of({paths[0]: text_of(store, paths[0])})[paths[0]])
            sources = sorted((p for p in paths if p.endswith(SOURCE_SUFFIXES)), key=lambda path: path.count("/"))
            shown = signatures(store, sources, room, numbered=True)
            others = [path for path in paths if path not in shown]
            footer = [f"[Not shown: {brief_list(others, 6)}.]"] if others and shown else []
            return "\n\n".join([*shown.values(), *footer])

        ctx.answer(await ctx.workspace.call(look) or "No definitions were found. Use read_file or search_files.")


class SearchFiles(Tool):
    """Find the lines that match a regular expression. path is a file, folder or glob; context is lines around each."""

    name = "search_files"
    kind = "search"
    roles = EVERY_ROLE
    pattern: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")
    path: str = "."
    context: int = Field(0, ge=0)

    async def run(self, ctx: CallContext) -> None:
        if "\n" in self.pattern.strip("\n") or r"\n" in self.pattern.replace("\\\\", "").replace(r"^\n", ""):
            raise CallError("A search looks at one line at a time. Search for one line, with context.")
        pattern = self.pattern.strip("\n")
        context = min(self.context, _MOST_CONTEXT)

        def look(store: FileStore) -> tuple[list[str], list[Line]]:
            among = _selected(store, self.path)
            try:
                lines = searching.search(store, pattern, among, context)
            except ValueError as error:
                if lines := searching.search(store, pattern, among, context, literally=True):
                    return ["[That is no regular expression, so it was taken as plain text.]"], lines
                raise CallError(f"The search failed: {error}. The pattern is a regular expression.") from error
            if lines:
                return [], lines
            passed = searching.unsearched(store, among)
            others = f" Not searched, being binary, UTF-16 or filtered: {brief_list(passed, 4)}." if passed else ""
            return [f"No matches in {count(len(among.paths) - len(passed), 'file')}.{others}"], []

        remarks, found = await ctx.workspace.call(look)
        ctx.answer("\n".join([*remarks, *_listing(found, _room(ctx), with_context=bool(context))]))


def _listing(found: list[Line], room: int, *, with_context: bool) -> list[str]:
    """With context, each passage is headed by its place, and its lines are bare so that an edit can copy them."""
    shown: list[str] = []
    for index, line in enumerate(found):
        previous = found[index - 1] if index else None
        follows = previous and (previous.path, previous.number + 1) == (line.path, line.number)
        if not with_context:
            text = f"{line.path}:{line.number}: {line.text}"
        else:
            text = line.text if follows else f"[{line.path}, from line {line.number}]\n{line.text}"
        if (room := room - len(text.encode(errors="replace")) - 1) < 0:
            rest = [each for each in found[index:] if each.is_match]
            files = brief_list(list(dict.fromkeys(each.path for each in rest)), 3)
            return (
                [*shown, f"[At least {len(rest):,} more, in {files}. Narrow the pattern or path.]"] if rest else shown
            )
        shown.append(text)
    return shown
