"""The main view of a file, a diff or some output. It takes the Context pane's place while it is needed."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Comment
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.pictures import has_picture_name
from l2mac_tui.reports import patches
from l2mac_tui.text import MARKDOWN_SUFFIXES
from l2mac_tui.ui import styling
from l2mac_tui.ui.panes.diff_sheet import DiffSheet
from l2mac_tui.ui.panes.sheets import Location, Sheet, TextSheet
from l2mac_tui.ui.pictures import picture_lines
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import MUTED, styled
from l2mac_tui.ui.view import View
from l2mac_tui.ui.wrapping import wrapper_for

# Both of these are given the width.
_Paint = Callable[[int], list[Content]]
_LayOut = Callable[[int], Awaitable[Sheet]]

_PICTURE_DATA = re.compile(r'((?:"data": "|"data:image/\w+;base64,)[\w+/]{24})([\w+/=]{200,})')
_LONGEST_FILE = 2_000_000
_ROWS_COLOURED_AHEAD = 60
_WIDTH_WHILE_HIDDEN = 80


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    lay_out: _LayOut  # it does its work in another thread
    note: str = ""
    path: str | None = None  # set if the lines are those of a file
    line: int | None = None  # the line at which the page opens
    files: list[patches.FileDiff] = field(default_factory=list)  # set if the page is a diff
    span: Span | None = None  # and so is this
    follows_end: bool = False  # it grows, and the cursor stays at its end until the user moves it


def in_thread(make_sheet: Callable[[int], Sheet]) -> _LayOut:
    """Return a page's `lay_out` that calls `make_sheet` with the width, in another thread."""
    return lambda width: asyncio.to_thread(make_sheet, width)


async def file_page(
    view: View, path: str, *, rendered: bool = False, dark: bool = True, line: int | None = None
) -> Page:
    """Return the page for a file of the store. With `rendered`, Markdown is shown as a preview."""
    entry = view.files.get(path)
    on_disk = path in view.unsaved_here
    try:
        if has_picture_name(path):
            picture = await view.session.history.picture_of(path, entry, on_disk=on_disk)
            return Page(path, "", _without_numbers(partial(picture_lines, picture.base64)), note="picture")
        text = await view.session.history.text_of(path, entry, on_disk=on_disk)
    except Refusal as refusal:
        reason = str(refusal)
        return Page(path, "", _without_numbers(lambda _: styling.plain_lines(reason, MUTED)))

    note = ""
    if len(text) > _LONGEST_FILE:
        note = "only the start is shown"
    elif on_disk:
        note = "your edit, not yet committed"

    if rendered and path.lower().endswith(MARKDOWN_SUFFIXES):
        paint = partial(styling.markdown_lines, text, dark=dark)
        return Page(path, text, _without_numbers(paint, Location(path)), note or "preview")
    lay_out = in_thread(partial(_source_sheet, text, path))
    return Page(path, text, lay_out, note, path=path, line=line)


def _source_sheet(text: str, path: str, width: int) -> Sheet:
    lines = styling.code_lines(text[:_LONGEST_FILE], path)
    digits = len(str(len(lines)))
    return TextSheet(lines, width, partial(Location, path), gutter=digits + 2, wrap=wrapper_for(path))


async def diff_page(view: View, title: str, span: Span, preface: _Paint = lambda _: []) -> Page:
    """Return the page for a diff. `preface` draws the lines above it."""
    patch = await view.session.history.diff(span, in_full=True)
    files = await asyncio.to_thread(patches.parse, patch)

    async def lay_out(width: int) -> Sheet:
        # They are copied here, since the other thread must not read the live state.
        comments = dict(view.session.state.reading.comments)
        return await asyncio.to_thread(_diff_sheet, files, comments, preface, width)

    return Page(title, patch, lay_out, note="diff", files=files, span=span)


def _diff_sheet(files: list[patches.FileDiff], comments: dict[int, Comment], preface: _Paint, width: int) -> Sheet:
    sheet = DiffSheet(files, width, comments, preface(width))
    # Drawing the first rows now keeps their colouring off the event loop too.
    for index in range(min(len(sheet.line_numbers), _ROWS_COLOURED_AHEAD)):
        sheet.row(index)
    return sheet


def text_page(title: str, text: str) -> Page:
    return Page(title, text, _without_numbers(lambda _: styling.plain_lines(text)))


def markdown_page(title: str, text: str, note: str, *, dark: bool) -> Page:
    paint = partial(styling.markdown_lines, text, dark=dark)
    return Page(title, text, _without_numbers(paint), note)


def request_page(body: Json) -> Page:
    text = json.dumps(body, indent=2, ensure_ascii=False)
    shown = _PICTURE_DATA.sub(lambda found: f"{found[1]}… ({len(found[2]):,} more characters)", text)
    lay_out = _without_numbers(lambda _: styling.code_lines(shown, "request.json"))
    return Page("Raw request", text, lay_out, note="the body, as sent")


def _without_numbers(paint: _Paint, location: Location | None = None) -> _LayOut:
    """Return the `lay_out` of a page that has no line numbers. Every line leads to the same location."""

    def make_sheet(width: int) -> Sheet:
        return TextSheet(paint(width), width, location_of=lambda _: location)

    return in_thread(make_sheet)


class Viewer(Rows):
    empty = "Choose a file or a commit to see it here."

    def __init__(self) -> None:
        super().__init__("viewer")
        self.page: Page | None = None
        self.sheet = Sheet()
        self.anchor_row: int | None = None  # the selected lines run from here to the cursor
        self._sheet_width = 0
        self._requested_page: Page | None = None  # the latest, whose layout may not be ready yet
        self._request_count = 0
        self._shown_request = 0

    def count(self) -> int:
        return len(self.sheet.line_numbers)

    def shows_cursor(self) -> bool:
        return self.has_focus or bool(self.page and self.page.line)

    def row(self, index: int) -> Content:
        row = self.sheet.row(index)
        first, last = self.selection_rows
        if self.anchor_row is not None and first <= index <= last:
            return row.stylize("on $accent 22%")
        return row

    def text_of(self, index: int) -> str:
        return self.sheet.text(index)

    @property
    def selection_rows(self) -> tuple[int, int]:
        """Return the first and the last selected row. With no selection, both are the cursor's."""
        if self.anchor_row is None:
            return self.cursor, self.cursor
        return min(self.cursor, self.anchor_row), max(self.cursor, self.anchor_row)

    @property
    def line_number(self) -> int:
        if not self.count():
            return 0
        return self.sheet.line_numbers[self.cursor]

    @property
    def location(self) -> Location | None:
        """Return the line of a file that the cursor's row shows or refers to."""
        if not self.count():
            return None
        return self.sheet.location(self.cursor)

    def selected_text(self) -> str:
        """Return the selected lines or, with no selection, the whole page."""
        if self.anchor_row is None:
            return self.page.text if self.page else ""
        first, last = self.selection_rows
        lines = [self.sheet.text(index) for index in range(first, last + 1) if self.sheet.starts_line(index)]
        return "\n".join(lines)

    def on_resize(self) -> None:
        if self.page and self.room != self._sheet_width:
            self.call_later(self.show_again)

    async def show_again(self) -> None:
        await self.show(self._requested_page)

    async def show(self, page: Page | None) -> None:
        """Lay out the page and show it, unless a later one has been shown meanwhile. Keys that wait need a page."""
        self._requested_page = page
        self._request_count += 1
        request = self._request_count
        width = self.room
        sheet = Sheet()
        if page:
            sheet = await page.lay_out(width or _WIDTH_WHILE_HIDDEN)
        if request < self._shown_request:
            return
        self._shown_request = request
        self._sheet_width = width
        self._replace_page(page, sheet)
        self.on_resize()  # the viewer may have been hidden, or resized in the meantime

    def _replace_page(self, page: Page | None, sheet: Sheet) -> None:
        """Put the page on the screen. For another version of the same page, the cursor stays on its line."""
        is_same = page and self.page and page.title == self.page.title and page.line == self.page.line
        line = self.line_number
        rows_above = self.cursor - int(self.scroll_y)
        was_at_end = self.cursor >= self.count() - 1

        self.page = page
        self.sheet = sheet
        self.anchor_row = None
        if page:
            self.set_titles(styled(styling.one_row(page.title)), styled(page.note))
        else:
            self.set_titles(styled("Viewer"), styled())
        self.changed()

        if page and page.follows_end and (was_at_end or not is_same):
            self.jump(self.count() - 1, self.size.height - 1)
            return
        if is_same:
            self.jump(sheet.row_of(line), rows_above)
            return
        self.forget_search()
        opening_row = 0
        if page and page.line:
            opening_row = sheet.row_of(page.line)
        self.jump(opening_row, self.size.height // 3)
