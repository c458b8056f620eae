"""Scrolling lines that are cheap to paint again.

Textual keeps a widget's lines by place, and so draws them all after any change. Its scrollbars are widgets, which cost
a layout whenever the length changes. Together these take longer than a key may.
"""

from collections.abc import Hashable
from itertools import groupby

from rich.segment import Segment
from textual import events
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip


def _with_thumb(strip: Strip) -> Strip:
    rest, edge = strip.divide([strip.cell_length - 1, strip.cell_length])
    return Strip([*rest, *(Segment("▐", segment.style) for segment in edge)], strip.cell_length)


class Lines(ScrollView):
    """Keeps finished lines by their content, and draws its scrollbar on its right edge."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: LRUCache[Hashable, Strip] = LRUCache(512)

    def line_key(self, y: int) -> Hashable:
        """Two lines with the same key look the same."""
        raise NotImplementedError

    def frame_key(self) -> Hashable:
        """The same for the top and the bottom border."""
        raise NotImplementedError

    def set_length(self, lines: int) -> None:
        self.set_reactive(ScrollView.virtual_size, Size(0, lines))
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)
        self.refresh()

    @property
    def allow_vertical_scroll(self) -> bool:
        return True

    @property
    def _thumb(self) -> range:
        height = self.size.height
        hidden = self.max_scroll_y
        if not hidden:
            return range(0)
        length = max(height * height // (height + hidden), 1)
        start = round((height - length) * self.scroll_y / hidden)
        return range(start, start + length)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.outer_size.width - 1 and self._thumb:
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            share = (event.y - self.gutter.top) / max(self.size.height - 1, 1)
            self.scroll_to(y=round(share * self.max_scroll_y), animate=False, immediate=True)
            self.scrolled()

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def scrolled(self) -> None:
        """The user dragged the scrollbar."""

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        top = self.gutter.top
        height = self.size.height
        width = self.outer_size.width
        thumb = self._thumb
        shape = (width, self.has_focus)
        places = crop.line_range
        keys = {
            y: (shape, self.line_key(y - top), y - top in thumb)
            if 0 <= y - top < height
            else (shape, self.frame_key(), "top" if y < top else "bottom")
            for y in places
        }
        strips = {y: strip for y in places if (strip := self._strips.get(keys[y])) is not None}
        for missing in [list(run) for is_kept, run in groupby(places, strips.__contains__) if not is_kept]:
            self._styles_cache.clear()
            drawn = super().render_lines(Region(0, missing[0], width, len(missing)))
            for y, strip in zip(missing, drawn, strict=True):
                strips[y] = self._strips[keys[y]] = _with_thumb(strip) if y - top in thumb else strip
        return [strips[y].crop(*crop.column_span) for y in places]
