"""A list with a cursor that draws only its visible rows, so its length costs nothing."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Hashable

from textual import events
from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.visual import Visual

from l2mac_tui.text import one_line
from l2mac_tui.ui.keys import IN_A_PANE, bindings
from l2mac_tui.ui.lines import Lines
from l2mac_tui.ui.styling import MUTED, WARN, plain_lines, styled, wrapped


class Rows(Lines, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [*bindings(IN_A_PANE)]
    COMPONENT_CLASSES = {"rows--cursor"}
    empty = ""  # what will appear here

    class Moved(Message):
        """The user moved the cursor, or pressed enter."""

        def __init__(self, rows: "Rows", *, chosen: bool) -> None:
            super().__init__()
            self.rows = rows
            self.chosen = chosen

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self._titles: tuple[Content, Content | None] = Content(), None
        self._shown_titles: Hashable = None
        self._sought = self._tally = ""

    def count(self) -> int:
        raise NotImplementedError

    def row(self, index: int) -> Content:
        raise NotImplementedError

    def selected_text(self) -> str:
        return self.row(self.cursor).plain.strip() if self.count() else ""

    def moved(self) -> None:
        """The user moved the cursor."""

    def chosen(self) -> None:
        """The user pressed enter."""

    def shows_cursor(self) -> bool:
        return True

    @property
    def room(self) -> int:
        return self.scrollable_content_region.width

    def set_titles(self, title: Content, subtitle: Content | None = None) -> None:
        self._titles = title, subtitle
        self._show_titles()

    def _show_titles(self) -> None:
        title, subtitle = self._titles
        if self._sought:
            subtitle = styled((f"“{one_line(self._sought, 12)}” {self._tally}", WARN))
        if (shown := (title.markup, subtitle and subtitle.markup)) != self._shown_titles:
            self._shown_titles = shown
            self.border_title = title
            self.border_subtitle = subtitle

    def changed(self) -> None:
        self.cursor = max(min(self.cursor, self.count() - 1), 0)
        self.set_length(self.count())

    def place(self, index: int) -> None:
        """Puts the cursor on a row and brings it into view."""
        self.cursor = max(min(index, self.count() - 1), 0)
        height = self.scrollable_content_region.height
        top = int(self.scroll_y)
        margin = min(2, height // 4)
        wanted = min(max(top, self.cursor + margin - height + 1), self.cursor - margin)
        if height and wanted != top:
            self.scroll_to(y=wanted, animate=False, immediate=True, force=True)
        self.refresh()

    def go(self, index: int) -> None:
        self.place(index)
        self.moved()
        self.post_message(self.Moved(self, chosen=False))

    def jump(self, index: int, rows_above: int) -> None:
        self.cursor = max(min(index, self.count() - 1), 0)
        self.scroll_to(y=max(self.cursor - rows_above, 0), animate=False, immediate=True, force=True)
        self.refresh()

    def text_of(self, index: int) -> str:
        """What a search looks at."""
        return self.row(index).plain

    def matches(self, wanted: str) -> list[int]:
        """The rows that hold the text, which is casefolded. A pane may unfold in order to show them."""
        return [index for index in range(self.count()) if wanted in self.text_of(index).casefold()]

    def find(self, text: str, step: int = 1) -> bool:
        """Goes to the next or the previous row that holds the text, in any letter case."""
        if not (rows := self.matches(text.casefold())):
            self.forget_search()
            return False
        number = (bisect_right(rows, self.cursor) if step > 0 else bisect_left(rows, self.cursor) - 1) % len(rows)
        self._sought = text
        self._tally = f"{number + 1} of {len(rows):,}"
        self._show_titles()
        self.go(rows[number])
        return True

    def forget_search(self) -> None:
        if self._sought:
            self._sought = self._tally = ""
            self._show_titles()
            self.refresh()

    def _line(self, y: int) -> tuple[Content, bool]:
        """What stands there, and whether the cursor does."""
        index = int(self.scroll_y) + y
        rows = self.count()
        if rows:
            content = self.row(index) if index < rows else Content()
        else:
            lines = wrapped(plain_lines(self.empty, MUTED), self.room)
            content = lines[y] if y < len(lines) else Content()
        if self._sought:
            for found in re.finditer(re.escape(self._sought), content.plain, re.IGNORECASE):
                content = content.stylize(f"bold reverse {WARN}", *found.span())
        return content, index == self.cursor and rows > 0 and self.shows_cursor()

    def render_line(self, y: int) -> Strip:
        width = self.room
        content, is_cursor = self._line(y)
        style = self.get_visual_style("rows--cursor") if is_cursor else self.visual_style
        fitted = content.truncate(width, ellipsis=True, pad=True)
        strips = Visual.to_strips(self, fitted, width, 1, style, apply_selection=False) if width > 0 else []
        return strips[0] if strips else Strip.blank(width, style.rich_style)

    def line_key(self, y: int) -> Hashable:
        content, is_cursor = self._line(y)
        return content.plain, tuple(content.spans), is_cursor

    def frame_key(self) -> Hashable:
        return self._shown_titles

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and (index := int(self.scroll_y) + offset.y) < self.count():
            self.go(index)
            if event.chain == 2:
                self.action_choose()

    def action_choose(self) -> None:
        if self.count():
            self.chosen()
            self.post_message(self.Moved(self, chosen=True))

    def action_down(self) -> None:
        self.go(self.cursor + 1)

    def action_up(self) -> None:
        self.go(self.cursor - 1)

    def action_page_down(self) -> None:
        self.go(self.cursor + self.scrollable_content_region.height)

    def action_page_up(self) -> None:
        self.go(self.cursor - self.scrollable_content_region.height)

    def action_first(self) -> None:
        self.go(0)

    def action_last(self) -> None:
        self.go(self.count() - 1)
