"""The main view of a file, a diff or some output. It takes the Context pane's place while it is needed."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.llm.protocol import Json
from l2mac_tui.reports import patches
from l2mac_tui.text import MARKDOWN_SUFFIXES
from l2mac_tui.ui import styling
from l2mac_tui.ui.panes.diff_sheet import DiffSheet
from l2mac_tui.ui.panes.sheets import Place, Sheet, TextSheet
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import MUTED, styled
from l2mac_tui.ui.view import View

_LONGEST_FILE = 2_000_000


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    lay_out: Callable[[int], Sheet]  # from the width; it runs off the event loop
    note: str = ""
    path: str | None = None  # set where the lines are those of a file
    line: int | None = None  # where it opens
    files: list[patches.FileDiff] = field(default_factory=list)  # of a diff


def _unnumbered(paint: Callable[[int], list[Content]], place: Place | None = None) -> Callable[[int], Sheet]:
    return lambda width: TextSheet(paint(width), width, 0, lambda _: place)


async def file_page(
    view: View, path: str, *, rendered: bool = False, dark: bool = True, line: int | None = None
) -> Page:
    entry = view.files.get(path)
    on_disk = path in view.unsaved_here
    try:
        text = await view.session.history.text_of(path, entry, on_disk=on_disk)
    except Refusal as refusal:
        reason = str(refusal)
        return Page(path, "", _unnumbered(lambda _: styling.plain_lines(reason, MUTED)))
    note = "your edit, not yet committed" if on_disk else ""
    if len(text) > _LONGEST_FILE:
        note = "only the start is shown"
    if rendered and path.lower().endswith(MARKDOWN_SUFFIXES):
        paint = partial(styling.markdown_lines, text, dark=dark)
        return Page(path, text, _unnumbered(paint, Place(path)), note or "preview")

    def lay_out(width: int) -> Sheet:
        lines = styling.code_lines(text[:_LONGEST_FILE], path)
        return TextSheet(lines, width, len(str(len(lines))) + 2, partial(Place, path))

    return Page(path, text, lay_out, note, path, line)


async def diff_page(view: View, title: str, span: Span, preface: Callable[[int], list[Content]] = lambda _: []) -> Page:
    """`preface` gives the lines above it, from the width."""
    patch = await view.session.history.diff(span, in_full=True)
    files = await asyncio.to_thread(patches.parse, patch)

    def lay_out(width: int) -> Sheet:
        sheet = DiffSheet(files, width, dict(view.session.state.reading.comments), preface(width))
        for index in range(min(len(sheet.lines), 60)):  # so that the first colouring is off the event loop too
            sheet.row(index)
        return sheet

    return Page(title, patch, lay_out, "diff", files=files)


def text_page(title: str, text: str, note: str) -> Page:
    return Page(title, text, _unnumbered(lambda _: styling.plain_lines(text)), note)


def markdown_page(title: str, text: str, note: str, *, dark: bool) -> Page:
    return Page(title, text, _unnumbered(partial(styling.markdown_lines, text, dark=dark)), note)


def request_page(body: Json) -> Page:
    text = json.dumps(body, indent=2, ensure_ascii=False)
    return Page(
        "Raw request", text, _unnumbered(lambda _: styling.code_lines(text, "request.json")), "the body, as sent"
    )


class Viewer(Rows):
    empty = "Choose a file or a commit to see it here."

    def __init__(self) -> None:
        super().__init__("viewer")
        self.page: Page | None = None
        self.sheet = Sheet()
        self.anchor_row: int | None = None  # the other end of the selected lines
        self._width = 0
        self._asked: list[Page | None] = [None]  # the latest request, which may still be being laid out

    def count(self) -> int:
        return len(self.sheet.lines)

    def shows_cursor(self) -> bool:
        return self.has_focus or bool(self.page and self.page.line)

    def row(self, index: int) -> Content:
        start, end = self.selection_rows
        row = self.sheet.row(index)
        return row.stylize("on $accent 22%") if self.anchor_row is not None and start <= index <= end else row

    def text_of(self, index: int) -> str:
        return self.sheet.text(index)

    @property
    def selection_rows(self) -> tuple[int, int]:
        other = self.cursor if self.anchor_row is None else self.anchor_row
        return min(self.cursor, other), max(self.cursor, other)

    @property
    def line_number(self) -> int:
        return self.sheet.lines[self.cursor] if self.count() else 0

    @property
    def file_place(self) -> Place | None:
        return self.sheet.place(self.cursor) if self.count() else None

    def on_resize(self) -> None:
        if self.page and self.room != self._width:
            self.call_later(self.show_again)

    async def show_again(self) -> None:
        await self.show(self._asked[0])

    async def show(self, page: Page | None) -> None:
        """Another version of the same page keeps the cursor on its line."""
        asked = self._asked = [page]
        width = self.room
        sheet = await asyncio.to_thread(page.lay_out, width or 80) if page else Sheet()
        if self._asked is not asked:
            return
        is_same = page and self.page and (page.title, page.line) == (self.page.title, self.page.line)
        line = self.line_number
        offset = self.cursor - int(self.scroll_y)
        self.page = page
        self.sheet = sheet
        self._width = width
        self.anchor_row = None
        self.set_titles(styled(styling.one_row(page.title) if page else "Viewer"), styled(page.note if page else ""))
        self.changed()
        if is_same:
            self.jump(sheet.row_of(line), offset)
        else:
            self.forget_search()
            self.jump(sheet.row_of(page.line) if page and page.line else 0, self.size.height // 3)
        self.on_resize()  # it may have been hidden, or resized meanwhile

    def selected_text(self) -> str:
        if self.anchor_row is None:
            return self.page.text if self.page else ""
        start, end = self.selection_rows
        return "\n".join(self.sheet.text(at) for at in range(start, end + 1) if self.sheet.starts_line(at))
