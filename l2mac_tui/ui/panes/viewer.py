"""The main view of a file, a diff or a raw request. It takes the Context pane's place while it is needed."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.history import Span
from l2mac_tui.llm.protocol import Json
from l2mac_tui.ui import styling
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import MUTED, styled
from l2mac_tui.ui.view import View

_LONGEST_FILE = 2_000_000


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    paint: Callable[[int], list[Content]]  # from the width; it runs off the event loop
    note: str = ""
    path: str | None = None  # set where the lines are those of a file, and are numbered


async def file_page(view: View, path: str, *, rendered: bool, dark: bool) -> Page:
    entry, on_disk = view.files.get(path), path in view.unsaved and not view.past

    try:
        text = await view.session.history.text_of(path, entry, on_disk=on_disk)
    except Refusal as refusal:
        reason = str(refusal)
        return Page(path, "", lambda _: styling.plain_lines(reason, MUTED))
    note = "your edit, not yet committed" if on_disk else ""
    if len(text) > _LONGEST_FILE:
        note = "only the start is shown"
    if rendered and path.lower().endswith((".md", ".markdown")):
        return Page(path, text, partial(styling.markdown_lines, text, dark=dark), note or "preview")
    return Page(path, text, lambda _: styling.code_lines(text[:_LONGEST_FILE], path), note, path)


async def diff_page(view: View, title: str, span: Span) -> Page:
    diff = await view.session.history.diff(span)
    return Page(
        title,
        diff,
        lambda _: styling.diff_lines(diff) if diff else styling.plain_lines("No file changed.", MUTED),
        "diff",
    )


def text_page(title: str, text: str, note: str) -> Page:
    return Page(title, text, lambda _: styling.plain_lines(text), note)


def request_page(body: Json) -> Page:
    text = json.dumps(body, indent=2, ensure_ascii=False)
    return Page("Raw request", text, lambda _: styling.code_lines(text, "request.json"), "the body, as sent")


class Viewer(Rows):
    empty = "Choose a file or a commit to see it here."

    def __init__(self) -> None:
        super().__init__("viewer")
        self.page: Page | None = None
        self._rows: list[tuple[int, bool, Content]] = []  # line number, whether the line starts here, text
        self._gutter = self._width = 0

    def count(self) -> int:
        return len(self._rows)

    def shows_cursor(self) -> bool:
        return self.has_focus

    def row(self, index: int) -> Content:
        number, starts, line = self._rows[index]
        return styled((f"{number if starts else '':>{self._gutter - 1}} ", "$quiet"), line) if self._gutter else line

    @property
    def line_number(self) -> int:
        return self._rows[self.cursor][0] if self._rows else 0

    def on_resize(self) -> None:
        if self.page and self.room != self._width:
            self.call_later(self._show_again)

    async def _show_again(self) -> None:
        await self.show(self.page)

    async def show(self, page: Page | None) -> None:
        is_same = page and self.page and (page.title, page.note) == (self.page.title, self.page.note)
        self.page, self._width = page, self.room
        gutter = len(str(page.text.count("\n") + 1)) + 2 if page and page.path else 0
        width = (self._width or 80) - gutter

        def lay_out() -> list[tuple[int, bool, Content]]:
            lines = enumerate(page.paint(width) if page else [], 1)
            return [(n, not at, piece) for n, line in lines for at, piece in enumerate(styling.wrapped([line], width))]

        rows = await asyncio.to_thread(lay_out)
        if self.page is page:
            self._rows, self._gutter = rows, gutter
            if not is_same:
                self.cursor, self.scroll_y = 0, 0
            self.set_titles(
                styled(page.title.replace("\n", "␊") if page else "Viewer"), styled(page.note if page else "")
            )
            self.changed()

    def selected_text(self) -> str:
        return self.page.text if self.page else ""
