"""A list with a cursor that draws only its visible rows, so its length costs nothing."""

import re
from bisect import bisect_left, bisect_right
from itertools import groupby

from textual import events
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from l2mac_tui.text import one_line
from l2mac_tui.ui.keys import IN_A_PANE, bindings
from l2mac_tui.ui.styling import MUTED, WARN, plain_lines, styled, wrapped


class Rows(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS = [*bindings(IN_A_PANE, "{}")]
    COMPONENT_CLASSES = {"rows--cursor"}
    empty = ""  # what will appear here

    class Moved(Message):
        """The user moved the cursor, or pressed enter."""

        def __init__(self, rows: "Rows", *, chosen: bool) -> None:
            super().__init__()
            self.rows, self.chosen = rows, chosen

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self._strips: LRUCache[object, Strip] = LRUCache(512)
        self._titles: tuple[Content, Content | None] = Content(), None
        self._shown_titles: object = None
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
            self._shown_titles, self.border_title, self.border_subtitle = shown, title, subtitle

    def changed(self) -> None:
        self.cursor = max(min(self.cursor, self.count() - 1), 0)
        self.virtual_size = Size(0, self.count())
        self.refresh()

    def place(self, index: int) -> None:
        """Puts the cursor on a row and brings it into view."""
        self.cursor = max(min(index, self.count() - 1), 0)
        height, top = self.scrollable_content_region.height, int(self.scroll_y)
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
        self._sought, self._tally = text, f"{number + 1} of {len(rows):,}"
        self._show_titles()
        self.go(rows[number])
        return True

    def forget_search(self) -> None:
        if self._sought:
            self._sought = self._tally = ""
            self._show_titles()
            self.refresh()

    def watch_show_vertical_scrollbar(self, shown: bool) -> None:
        if shown:  # it does not follow the scrolling while it is hidden
            self.vertical_scrollbar.position = self.scroll_y

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def _line(self, y: int, width: int) -> tuple[Content, bool]:
        """What stands there, and whether the cursor does."""
        index, rows = int(self.scroll_y) + y, self.count()
        if rows:
            content = self.row(index) if index < rows else Content()
        else:
            lines = wrapped(plain_lines(self.empty, MUTED), width)
            content = lines[y] if y < len(lines) else Content()
        if self._sought:
            for found in re.finditer(re.escape(self._sought), content.plain, re.IGNORECASE):
                content = content.stylize(f"bold reverse {WARN}", *found.span())
        return content, index == self.cursor and rows > 0 and self.shows_cursor()

    def render_line(self, y: int) -> Strip:
        width = self.room
        content, is_cursor = self._line(y, width)
        style = self.get_visual_style("rows--cursor") if is_cursor else self.visual_style
        fitted = content.truncate(width, ellipsis=True, pad=True)
        strips = Visual.to_strips(self, fitted, width, 1, style, apply_selection=False) if width > 0 else []
        return strips[0] if strips else Strip.blank(width, style.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Keeps finished lines by their content. Textual keeps them by place, and so draws all again at each change."""
        width, top, height = self.room, self.gutter.top, self.size.height
        shape = self.outer_size.width, width, crop.column_span, self.has_focus

        def key(y: int) -> object:
            if not 0 <= y - top < height:
                return shape, y < top, self._shown_titles
            content, is_cursor = self._line(y - top, width)
            return shape, content.plain, tuple(content.spans), is_cursor

        strips: list[Strip] = []
        keyed = [(y, each := key(y), self._strips.get(each)) for y in crop.line_range]
        for is_kept, group in groupby(keyed, lambda line: line[2] is not None):
            places, keys, kept = zip(*group, strict=True)
            if is_kept:
                strips += kept
                continue
            self._styles_cache.clear()
            drawn = super().render_lines(Region(crop.x, places[0], crop.width, len(places)))
            for each, strip in zip(keys, drawn, strict=True):
                self._strips[each] = strip
            strips += drawn
        return strips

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
