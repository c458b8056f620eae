"""The tools that look over a file, a folder or a glob: list_files, outline and search_files.

Every answer is limited in size, and says how to see more.
"""

import os

from pydantic import Field

from l2mac_tui.errors import CallError
from l2mac_tui.prompting.signatures import outline, signatures, text_of
from l2mac_tui.prompting.store_map import every_file, folder_summary
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import searching
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES
from l2mac_tui.store.reading.searching import Line, Selection
from l2mac_tui.text import brief_list, count
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import FOOTER_BYTES, CallContext
from l2mac_tui.tools.libraries import libraries_for, not_installed
from l2mac_tui.tools.missing_paths import no_such_file_or_folder

_MAX_ANSWER_BYTES = 8000
_MAX_CONTEXT_LINES = 50


def _room(ctx: CallContext) -> int:
    return min(ctx.room, _MAX_ANSWER_BYTES) - FOOTER_BYTES


async def _select(ctx: CallContext, name: str) -> Selection:
    """Return the files that a name stands for, or raise: a mistyped path must never give the answer "nothing"."""
    try:
        return await ctx.workspace.call(lambda store: _select_in_store(store, name))
    except CallError as error:
        libraries = await libraries_for(ctx, name, error)
    selection = await ctx.workspace.call(lambda store: searching.select_in_library(name, libraries.locate))
    if not selection or not selection.paths:
        raise not_installed(name)
    return selection


def _select_in_store(store: FileStore, name: str) -> Selection:
    selection = searching.select(store, name)
    if selection.paths or selection.folder == ".":
        return selection
    if selection.folder is None:
        raise CallError(f"No file matches {name}. Only ** crosses folders, as in src/**/*.py.")
    if os.path.lexists(store.root / selection.folder):
        raise CallError(f"{name} is empty, or holds only what is kept out of git. A command can look there.")
    raise no_such_file_or_folder(store, name, selection.folder)


class ListFiles(Tool):
    """List the files in a folder or glob."""

    name = "list_files"
    kind = "search"
    roles = EVERY_ROLE
    path: str = "."

    async def run(self, ctx: CallContext) -> None:
        selection = await _select(ctx, self.path)
        if not selection.paths:
            ctx.answer("No files.")
            return
        room = _room(ctx)
        folder = ""
        if selection.folder and selection.folder != ".":
            folder = selection.folder
        ctx.answer(every_file(selection.paths, room) or folder_summary(selection.paths, room, folder))


class Outline(Tool):
    """Show the definitions in a file or folder, with signatures and line numbers."""

    name = "outline"
    kind = "search"
    roles = EVERY_ROLE
    path: str

    async def run(self, ctx: CallContext) -> None:
        room = _room(ctx)
        selection = await _select(ctx, self.path)
        if selection.library:
            text = await ctx.workspace.call(lambda store: _outline_in_library(store, selection, room))
        else:
            text = await ctx.workspace.call(lambda store: self._outline(store, selection.paths, room))
        ctx.answer(text or "No definitions were found. Use read_file or search_files.")

    def _outline(self, store: FileStore, paths: list[str], room: int) -> str:
        if len(paths) == 1:
            path = paths[0]
            definitions = store.outlines.of({path: text_of(store, path)})
            return outline(definitions[path])
        sources = [path for path in paths if path.endswith(SOURCE_SUFFIXES)]
        sources.sort(key=lambda path: path.count("/"))
        shown = signatures(store, sources, room, numbered=True)
        parts = list(shown.values())
        not_shown = [path for path in paths if path not in shown]
        if shown and not_shown:
            parts.append(f"[Not shown: {brief_list(not_shown, 6)}.]")
        return "\n\n".join(parts)


def _outline_in_library(store: FileStore, selection: Selection, room: int) -> str:
    assert selection.library
    path, *others = selection.paths
    if others:
        return f"Name one of its files:\n{every_file(selection.paths, room) or folder_summary(selection.paths, room)}"
    data = agent_files.read_at(selection.library.on_disk(path), path) or b""
    return outline(store.outlines.of({path: Document.of(data, path).shown})[path])


class SearchFiles(Tool):
    """Find the lines that match a regular expression. path is a file, folder or glob; context is lines around each."""

    name = "search_files"
    kind = "search"
    roles = EVERY_ROLE
    pattern: str = Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")
    path: str = "."
    context: int = Field(0, ge=0)

    async def run(self, ctx: CallContext) -> None:
        if _spans_lines(self.pattern):
            raise CallError("A search looks at one line at a time. Search for one line, with context.")
        selection = await _select(ctx, self.path)
        notes, found = await ctx.workspace.call(lambda store: self._search(store, selection))
        listing = _list_lines(found, _room(ctx), with_context=self.context > 0)
        ctx.answer("\n".join(notes + listing))

    def _search(self, store: FileStore, selection: Selection) -> tuple[list[str], list[Line]]:
        """Return any notes for the agent, and the lines that were found."""
        pattern = self.pattern.strip("\n")
        context = min(self.context, _MAX_CONTEXT_LINES)
        try:
            lines = searching.search(store, pattern, selection, context)
        except ValueError as error:
            lines = searching.search(store, pattern, selection, context, literally=True)
            if not lines:
                raise CallError(f"The search failed: {error}. The pattern is a regular expression.") from error
            return ["[That is no regular expression, so it was taken as plain text.]"], lines
        if not lines:
            return [_describe_no_matches(store, selection)], []
        return [], lines


def _spans_lines(pattern: str) -> bool:
    if "\n" in pattern.strip("\n"):
        return True
    # Neither an escaped backslash before an n nor the class [^\n] asks for a line break.
    stripped = pattern.replace("\\\\", "").replace(r"^\n", "")
    return r"\n" in stripped


def _describe_no_matches(store: FileStore, selection: Selection) -> str:
    unsearched = searching.unsearched(store, selection)
    text = f"No matches in {count(len(selection.paths) - len(unsearched), 'file')}."
    if unsearched:
        text += f" Not searched, being binary, UTF-16, filtered or denied: {brief_list(unsearched, 4)}."
    return text


def _list_lines(found: list[Line], room: int, *, with_context: bool) -> list[str]:
    """List as many lines as fit in `room` bytes, and say where the other matches are."""
    shown: list[str] = []
    previous = None
    for line in found:
        text = _format_line(line, previous, with_context=with_context)
        room -= len(text.encode(errors="replace")) + 1
        if room < 0:
            break
        shown.append(text)
        previous = line

    other_matches = [line for line in found[len(shown) :] if line.is_match]
    if other_matches:
        files = list(dict.fromkeys(line.path for line in other_matches))
        shown.append(f"[At least {len(other_matches):,} more, in {brief_list(files, 3)}. Narrow the pattern or path.]")
    return shown


def _format_line(line: Line, previous: Line | None, *, with_context: bool) -> str:
    """With context, give each passage a heading and leave its lines bare, so that an edit can copy them."""
    if not with_context:
        return f"{line.path}:{line.number}: {line.text}"
    if previous and previous.path == line.path and previous.number + 1 == line.number:
        return line.text
    return f"[{line.path}, from line {line.number}]\n{line.text}"
