"""A list with a cursor. It draws only its visible rows, so its length costs nothing."""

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
from l2mac_tui.ui.styling import MUTED, WARN, plain_lines, styled
from l2mac_tui.ui.wrapping import wrapped

_SCROLL_MARGIN = 2  # rows that stay visible beyond the cursor
_MAX_SEARCH_CHARS_SHOWN = 12
_DOUBLE_CLICK = 2


class Rows(Lines, can_focus=True):
    """A subclass supplies `count` and `row`, and calls `changed` when its rows have changed."""

    ALLOW_SELECT = False
    BINDINGS = [*bindings(IN_A_PANE)]
    COMPONENT_CLASSES = {"rows--cursor"}
    empty = ""  # says what will appear here, while there are no rows

    class Moved(Message):
        """The user moved the cursor, or pressed enter."""

        def __init__(self, rows: "Rows", *, chosen: bool) -> None:
            super().__init__()
            self.rows = rows
            self.chosen = chosen

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self.focus_key = ""  # shown in the title
        self.wanted_width = 0  # of the longest row, if the pane's column should fit that
        self._pane_title = Content()
        self._pane_subtitle: Content | None = None
        self._titles_on_border: Hashable = None
        self._search_term = ""
        self._search_position = ""  # such as "2 of 5"

    # What a subclass supplies

    def count(self) -> int:
        raise NotImplementedError

    def row(self, index: int) -> Content:
        raise NotImplementedError

    def selected_text(self) -> str:
        if not self.count():
            return ""
        return self.row(self.cursor).plain.strip()

    def moved(self) -> None:
        """Override this to react when the user moves the cursor."""

    def chosen(self) -> None:
        """Override this to react when the user presses enter."""

    def shows_cursor(self) -> bool:
        return True

    # The border

    def set_titles(self, title: Content, subtitle: Content | None = None) -> None:
        self._pane_title = title
        self._pane_subtitle = subtitle
        self._update_border_titles()

    def _update_border_titles(self) -> None:
        """Put the titles on the border if they have changed. A search takes the place of the subtitle."""
        subtitle = self._pane_subtitle
        if self._search_term:
            term = one_line(self._search_term, _MAX_SEARCH_CHARS_SHOWN)
            subtitle = styled((f"“{term}” {self._search_position}", WARN))
        titles = (self._pane_title.markup, subtitle and subtitle.markup)
        if titles != self._titles_on_border:
            self._titles_on_border = titles
            key = styled((f"[{self.focus_key}] ", MUTED)) if self.focus_key else styled()
            self.border_title = key + self._pane_title
            self.border_subtitle = subtitle or None  # an empty one would leave a gap

    # The cursor

    def _set_cursor_within_rows(self, index: int) -> None:
        last = self.count() - 1
        self.cursor = max(min(index, last), 0)

    def changed(self) -> None:
        """Adjust the cursor and the scrollbar after the rows have changed."""
        self._set_cursor_within_rows(self.cursor)
        self.set_length(self.count())

    def move_cursor(self, index: int) -> None:
        """Put the cursor on a row, and scroll just enough to show it."""
        self._set_cursor_within_rows(index)
        height = self.scrollable_content_region.height
        margin = min(_SCROLL_MARGIN, height // 4)
        min_top = self.cursor + margin - height + 1
        max_top = self.cursor - margin
        top = int(self.scroll_y)
        new_top = min(max(top, min_top), max_top)
        if height and new_top != top:
            self.scroll_to(y=new_top, animate=False, immediate=True, force=True)
        self.refresh()

    def go(self, index: int) -> None:
        """Move the cursor as the user would, and tell the screen."""
        self.move_cursor(index)
        self.moved()
        self.post_message(self.Moved(self, chosen=False))

    def jump(self, index: int, rows_above: int) -> None:
        """Put the cursor on a row, and scroll so that this many rows show above it."""
        self._set_cursor_within_rows(index)
        top = max(self.cursor - rows_above, 0)
        self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self.refresh()

    # Searching

    def text_of(self, index: int) -> str:
        """Return the text that a search looks at."""
        return self.row(index).plain

    def matches(self, wanted: str) -> list[int]:
        """Return the rows that hold `wanted`, which is casefolded. A pane may unfold in order to show them."""
        return [index for index in range(self.count()) if wanted in self.text_of(index).casefold()]

    def find(self, text: str, step: int = 1) -> bool:
        """Go to the next or the previous row that holds the text in any letter case, and tell whether there is one."""
        rows = self.matches(text.casefold())
        if not rows:
            self.forget_search()
            return False
        following = bisect_right(rows, self.cursor)
        preceding = bisect_left(rows, self.cursor) - 1
        position = following if step > 0 else preceding
        position %= len(rows)  # a search wraps around at either end

        self._search_term = text
        self._search_position = f"{position + 1} of {len(rows):,}"
        self._update_border_titles()
        self.go(rows[position])
        return True

    def forget_search(self) -> None:
        if self._search_term:
            self._search_term = ""
            self._search_position = ""
            self._update_border_titles()
            self.refresh()

    # Drawing

    @property
    def room(self) -> int:
        """Return the width that a row may fill."""
        return self.scrollable_content_region.width

    def _visible_line(self, y: int) -> tuple[Content, bool]:
        """Return what is shown on the visible line `y`, and whether the cursor is on it."""
        index = int(self.scroll_y) + y
        row_count = self.count()
        if not row_count:
            content = self._line_of_empty_text(y)
        elif index < row_count:
            content = self.row(index)
        else:
            content = Content()

        if self._search_term:
            for match in re.finditer(re.escape(self._search_term), content.plain, re.IGNORECASE):
                content = content.stylize(f"bold reverse {WARN}", match.start(), match.end())
        has_cursor = index == self.cursor and row_count > 0 and self.shows_cursor()
        return content, has_cursor

    def _line_of_empty_text(self, y: int) -> Content:
        lines = wrapped(plain_lines(self.empty, MUTED), self.room)
        if y < len(lines):
            return lines[y]
        return Content()

    def render_line(self, y: int) -> Strip:
        width = self.room
        content, has_cursor = self._visible_line(y)
        style = self.get_visual_style("rows--cursor") if has_cursor else self.visual_style
        if width > 0:
            fitted = content.truncate(width, ellipsis=True, pad=True)
            strips = Visual.to_strips(self, fitted, width, 1, style, apply_selection=False)
            if strips:
                return strips[0]
        return Strip.blank(width, style.rich_style)

    def line_key(self, y: int) -> Hashable:
        content, has_cursor = self._visible_line(y)
        return content.plain, tuple(content.spans), has_cursor

    def frame_key(self) -> Hashable:
        return self._titles_on_border

    # The mouse and the keys

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:  # the click was on the border; the first cell's offset is falsy too
            return
        index = int(self.scroll_y) + offset.y
        if index >= self.count():
            return
        self.go(index)
        if event.chain == _DOUBLE_CLICK:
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
        self._turn_page(self.scrollable_content_region.height)

    def action_page_up(self) -> None:
        self._turn_page(-self.scrollable_content_region.height)

    def _turn_page(self, rows: int) -> None:
        """Scroll as far as the cursor moves, or the first page would hardly turn."""
        self.scroll_to(y=self.scroll_y + rows, animate=False, immediate=True, force=True)
        self.go(self.cursor + rows)

    def action_first(self) -> None:
        self.go(0)

    def action_last(self) -> None:
        self.go(self.count() - 1)
