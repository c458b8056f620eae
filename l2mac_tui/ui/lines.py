"""Scrolling lines that are cheap to paint again.

Textual caches a widget's lines by their position, and so draws them all again after any change. Its scrollbars are
widgets, which cost a layout whenever the length changes. Together these make a key press feel slow.
"""

from collections.abc import Hashable
from itertools import groupby

from rich.segment import Segment
from textual import events
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

_CACHED_LINES = 512


def _with_thumb(strip: Strip) -> Strip:
    """Return the line with the scrollbar's thumb in its last cell."""
    width = strip.cell_length
    body, last_cell = strip.divide([width - 1, width])
    thumb = [Segment("▐", segment.style) for segment in last_cell]
    return Strip([*body, *thumb], width)


class Lines(ScrollView):
    """Caches rendered lines by their content, and draws its own scrollbar on its right edge."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strip_cache: LRUCache[Hashable, Strip] = LRUCache(_CACHED_LINES)

    def line_key(self, y: int) -> Hashable:
        """Return a cache key for the visible line `y`. Two lines with the same key must look the same."""
        raise NotImplementedError

    def frame_key(self) -> Hashable:
        """Return a cache key for the top and bottom borders."""
        raise NotImplementedError

    def scrolled(self) -> None:
        """Override this to react when the user drags the scrollbar."""

    def set_length(self, lines: int) -> None:
        self.set_reactive(ScrollView.virtual_size, Size(0, lines))
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)
        self.refresh()

    @property
    def allow_vertical_scroll(self) -> bool:
        return True

    def _thumb_lines(self) -> range:
        """Return the visible lines that the scrollbar's thumb covers."""
        height = self.size.height
        hidden = self.max_scroll_y
        if not hidden:
            return range(0)
        length = max(height * height // (height + hidden), 1)
        start = round((height - length) * self.scroll_y / hidden)
        return range(start, start + length)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        is_on_right_edge = event.x == self.outer_size.width - 1
        if is_on_right_edge and self._thumb_lines():
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            fraction = (event.y - self.gutter.top) / max(self.size.height - 1, 1)
            self.scroll_to(y=round(fraction * self.max_scroll_y), animate=False, immediate=True)
            self.scrolled()

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strip_cache.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Take each line from the cache, and have Textual draw only those that are missing."""
        top = self.gutter.top
        width = self.outer_size.width
        thumb = self._thumb_lines()
        keys = self._strip_cache_keys(crop.line_range, thumb)

        strips = {}
        for y, key in keys.items():
            cached = self._strip_cache.get(key)
            if cached is not None:
                strips[y] = cached

        for gap in _gaps(crop.line_range, strips):
            self._styles_cache.clear()  # or Textual would return what it last drew at these positions
            drawn = super().render_lines(Region(0, gap[0], width, len(gap)))
            for y, strip in zip(gap, drawn, strict=True):
                if y - top in thumb:
                    strip = _with_thumb(strip)
                strips[y] = strip
                self._strip_cache[keys[y]] = strip
        return [strips[y].crop(*crop.column_span) for y in crop.line_range]

    def _strip_cache_keys(self, lines: range, thumb: range) -> dict[int, Hashable]:
        """Return the cache key of each of these lines, which are counted from the top border."""
        top = self.gutter.top
        height = self.size.height
        appearance = (self.outer_size.width, self.has_focus)
        keys: dict[int, Hashable] = {}
        for y in lines:
            inner_y = y - top
            if inner_y < 0:
                keys[y] = (appearance, self.frame_key(), "top")
            elif inner_y < height:
                keys[y] = (appearance, self.line_key(inner_y), inner_y in thumb)
            else:
                keys[y] = (appearance, self.frame_key(), "bottom")
        return keys


def _gaps(lines: range, strips: dict[int, Strip]) -> list[list[int]]:
    """Return each run of neighbouring lines that have no strip yet."""
    gaps = []
    for has_strip, run in groupby(lines, key=lambda y: y in strips):
        if not has_strip:
            gaps.append(list(run))
    return gaps
