"""A diff in rows: side by side where there is room, with line numbers and the user's comments."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from textual.cache import LRUCache
from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Comment
from l2mac_tui.reports.patches import FileDiff, Hunk, Line
from l2mac_tui.ui.panes.diff_colours import TINTS, DiffColours, Pair, pairs_of
from l2mac_tui.ui.panes.sheets import Location, Sheet
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, one_row, plain_lines, styled
from l2mac_tui.ui.wrapping import code_cuts, continuation, wrapped

MARK_COLOURS = {"A": GOOD, "M": WARN, "D": BAD, "R": ACCENT}
_SIDE_BY_SIDE_FROM = 116  # columns
_NUMBER_WIDTH = 5
_GUTTER = _NUMBER_WIDTH + 2  # a line's number, a space and its sign
_ONE_PIECE = (0, 1 << 30)  # the cuts of a line that is not wrapped
_CACHED_ROWS = 256


class _Row(NamedTuple):
    file: FileDiff | None
    hunk: Hunk | None = None
    pair: Pair = (None, None)
    piece: int = 0  # which row of a wrapped line this is
    label: Content | None = None  # what a row that is not code shows
    comment: int | None = None  # the key of the comment that the row shows


class _LineComment(NamedTuple):
    line: Line
    key: int
    text: str


class DiffSheet(Sheet):
    def __init__(
        self, files: list[FileDiff], width: int, comments: Mapping[int, Comment], preface: list[Content]
    ) -> None:
        super().__init__()
        self.files = files
        self.file_starts: list[int] = []
        self.hunk_starts: list[int] = []
        self._width = max(width, 2 * _GUTTER)
        self._colours = DiffColours()
        self._rows: list[_Row] = []
        self._drawn: LRUCache[int, Content] = LRUCache(_CACHED_ROWS)
        # This counts lines of the patch, not rows, so that a number means much the same at every width.
        self._line_number = 0

        if not files:
            preface = [*preface, styled(("No file changed.", MUTED))]
        for line in wrapped(preface, self._width):
            self._add(_Row(None, label=line))
        for file in files:
            own_comments = {key: comment for key, comment in comments.items() if comment.path == file.path}
            self._add_file(file, own_comments)

    def _is_side_by_side(self, file: FileDiff) -> bool:
        return self._width >= _SIDE_BY_SIDE_FROM and file.mark in ("M", "R")

    def _code_width(self, file: FileDiff) -> int:
        if self._is_side_by_side(file):
            return (self._width - 1) // 2 - _GUTTER
        return self._width - _GUTTER

    def _add(self, row: _Row) -> None:
        self._rows.append(row)
        self.line_numbers.append(self._line_number)

    def _add_file(self, file: FileDiff, comments: Mapping[int, Comment]) -> None:
        if self._rows:
            self._add(_Row(file, label=styled()))
        self._line_number += 1
        self.file_starts.append(len(self._rows))
        for piece in wrapped([_file_heading(file)], self._width):
            self._add(_Row(file, label=piece))

        line_comments = []
        for key, comment in comments.items():
            line = _commented_line(comment, file)
            if line is None:
                text = f"At line {comment.last} of another version: {comment.text}"
                self._add_comment(_Row(file, comment=key), text)
            else:
                line_comments.append(_LineComment(line, key, comment.text))
        for hunk in file.hunks:
            self._add_hunk(file, hunk, line_comments)

    def _add_hunk(self, file: FileDiff, hunk: Hunk, comments: list[_LineComment]) -> None:
        lines = hunk.lines
        self._line_number += 1
        heading_number = self._line_number
        if lines and (lines[0].new > 1 or lines[0].old > 1):
            heading = f"{'⋯':>{_NUMBER_WIDTH}}  {one_row(hunk.heading)}"
            self._add(_Row(file, hunk, label=styled((heading, MUTED))))

        first_change = _first_change(hunk)
        heights = _heights_of_long_lines(hunk, self._code_width(file))
        for pair in self._pairs(file, hunk):
            old, new = pair
            index = new or old or 0
            self._line_number = max(self._line_number + 1, heading_number + 1 + index)
            if first_change in pair:
                self.hunk_starts.append(len(self._rows))
            self._add(_Row(file, hunk, pair))
            if heights:
                height = max(heights.get(side, 1) for side in pair if side is not None)
                for piece in range(1, height):
                    self._add(_Row(file, hunk, pair, piece))
            for comment in comments:
                if any(lines[side] is comment.line for side in pair if side is not None):
                    self._add_comment(_Row(file, hunk, pair, comment=comment.key), comment.text)
        # The next hunk starts past any number that this one can reach, at any width.
        self._line_number = heading_number + 2 * len(lines)

    def _pairs(self, file: FileDiff, hunk: Hunk) -> list[Pair]:
        if self._is_side_by_side(file):
            return pairs_of(hunk)
        return [(index, index) for index in range(len(hunk.lines))]

    def _add_comment(self, row: _Row, text: str) -> None:
        gutter = ("# ".rjust(_GUTTER), f"bold {ACCENT}")
        for line in wrapped(plain_lines(text, ACCENT), self._width - _GUTTER):
            self._add(row._replace(label=styled(gutter, line)))

    def row(self, index: int) -> Content:
        drawn = self._drawn.get(index)
        if drawn is None:
            drawn = self._draw(self._rows[index])
            self._drawn[index] = drawn
        return drawn

    def _draw(self, row: _Row) -> Content:
        if row.label is not None:
            return row.label
        assert row.file
        assert row.hunk
        old, new = row.pair
        right = self._draw_side(row.file, row.hunk, new, row.piece, is_old=False)
        if not self._is_side_by_side(row.file):
            return right
        left = self._draw_side(row.file, row.hunk, old, row.piece, is_old=True)
        return styled(left, ("│", "$quiet"), right)

    def _draw_side(self, file: FileDiff, hunk: Hunk, index: int | None, piece: int, *, is_old: bool) -> Content:
        code_width = self._code_width(file)
        if index is None:
            return styled(" " * (_GUTTER + code_width))
        line = hunk.lines[index]

        cuts = _cuts(line.text, code_width)
        code = styled()
        if piece + 1 < len(cuts):  # the line on the other side may take more rows
            code = self._colours.line(file, hunk, index)[cuts[piece] : cuts[piece + 1]]
            if piece:
                code = continuation(one_row(line.text), code_width) + code

        number = ""
        sign = " "
        if piece == 0:
            number = str(line.old if is_old else _number_of(line))
            sign = line.sign
        tint = TINTS.get(line.sign, "")
        side = styled((f"{number:>{_NUMBER_WIDTH}} ", MUTED), (sign, tint), code)
        side = side.truncate(_GUTTER + code_width, pad=True)
        if tint:
            side = side.stylize_before(f"on {tint} 10%")
        return side

    def _lines_at(self, index: int) -> list[Line]:
        """Return the lines of the patch that a row shows: none, one, or an old one and a new one."""
        row = self._rows[index]
        if row.hunk is None:
            return []
        return [row.hunk.lines[side] for side in dict.fromkeys(row.pair) if side is not None]

    def text(self, index: int) -> str:
        row = self._rows[index]
        if row.label is not None:
            return row.label.plain
        if row.piece:
            return ""
        return "\n".join(line.text for line in self._lines_at(index))

    def file_at(self, index: int) -> FileDiff | None:
        return self._rows[index].file

    def comment_at(self, index: int) -> int | None:
        """Return the key of the comment that is in this row, or under this row's line."""
        next_line_starts = self.row_of(self.line_numbers[index] + 1)
        for row in self._rows[index:next_line_starts]:
            if row.comment is not None:
                return row.comment
        return None

    def location(self, index: int) -> Location | None:
        """Return the row's line in the new file. A heading leads to the first line below it."""
        row = self._rows[index]
        file = row.file
        if file is None or file.mark == "D":
            return None
        lines = self._lines_at(index)
        if lines:
            return Location(file.path, lines[-1].new)
        if file.hunks:
            hunk = row.hunk or file.hunks[0]
            if hunk.lines:
                return Location(file.path, hunk.lines[0].new)
        return Location(file.path)

    def places_at(self, index: int) -> list[tuple[Location, bool]]:
        """Return the row's lines, the new one first. With each comes whether it is removed, and so in the old file."""
        file = self._rows[index].file
        lines = self._lines_at(index)
        if not (file and lines):
            raise Refusal("Put the cursor on a line of the diff first.")
        places = []
        for line in reversed(lines):
            if line.sign == "-":
                places.append((Location(file.old_path or file.path, line.old), True))
            else:
                places.append((Location(file.path, line.new), False))
        return places

    def new_comment(self, first_row: int, last_row: int) -> Comment:
        """Return a comment on these rows, with no text yet. It is about the new lines, if there are any."""
        file = self._rows[last_row].file
        lines = []
        for index in range(first_row, last_row + 1):
            if self._rows[index].file is file:
                lines += self._lines_at(index)
        if not (file and lines):
            raise Refusal("Put the cursor on a line of the diff first.")

        lines = list(dict.fromkeys(lines))  # a wrapped line is in several rows
        new_lines = [line for line in lines if line.sign != "-"]
        quoted = new_lines or lines
        return Comment(
            path=file.path,
            first=_number_of(quoted[0]),
            last=_number_of(quoted[-1]),
            is_removed=not new_lines,
            code=_quote(quoted),
            text="",
        )


def line_counts(added: int, removed: int) -> Content:
    """Draw the numbers of added and removed lines, as in "+3 -1"."""
    parts = []
    if added:
        parts.append(styled((f"+{added:,}", GOOD)))
    if removed:
        parts.append(styled((f"-{removed:,}", BAD)))
    return styled(" ").join(parts)


def _file_heading(file: FileDiff) -> Content:
    mark = (file.mark, MARK_COLOURS[file.mark])
    name = (f" {one_row(file.path)}  ", f"bold {PRIMARY}")
    heading = styled(mark, name, line_counts(file.added, file.removed))
    if file.remarks:
        heading += styled((f"  {'; '.join(file.remarks)}", MUTED))
    return heading


def _first_change(hunk: Hunk) -> int:
    """Return the index of the first added or removed line, or -1."""
    for index, line in enumerate(hunk.lines):
        if line.sign != " ":
            return index
    return -1


def _heights_of_long_lines(hunk: Hunk, width: int) -> dict[int, int]:
    """Return the number of rows for each line that may need several, by its index."""
    heights = {}
    for index, line in enumerate(hunk.lines):
        if not _surely_fits(line.text, width):
            heights[index] = len(_cuts(line.text, width)) - 1
    return heights


def _surely_fits(text: str, width: int) -> bool:
    return len(text) <= width and text.isascii() and "\t" not in text


@lru_cache(64)  # every row of a long line asks for the same cuts
def _cuts(text: str, width: int) -> Sequence[int]:
    """Return the offsets at which the rows of a wrapped line start, and then the offset of its end."""
    if _surely_fits(text, width):
        return _ONE_PIECE
    return code_cuts(one_row(text), width)


def _number_of(line: Line) -> int:
    return line.old if line.sign == "-" else line.new


def _quote(lines: list[Line]) -> str:
    """Join the lines, and mark where some are left out between them."""
    texts = [lines[0].text]
    for previous, line in pairwise(lines):
        if _number_of(line) > _number_of(previous) + 1:
            texts.append("[...]")
        texts.append(line.text)
    return "\n".join(texts)


def _commented_line(comment: Comment, file: FileDiff) -> Line | None:
    """Find where a comment belongs now: at the nearest line that has the same text as the last one it quotes."""
    text = comment.code.rpartition("\n")[2]
    candidates = []
    for hunk in file.hunks:
        candidates += [line for line in hunk.lines if line.text == text and (line.sign == "-") == comment.is_removed]
    if not candidates:
        return None

    nearest = min(candidates, key=lambda line: abs(_number_of(line) - comment.last))
    # One blank line looks like any other, so it counts only if it has not moved.
    if not text.strip() and _number_of(nearest) != comment.last:
        return None
    return nearest
