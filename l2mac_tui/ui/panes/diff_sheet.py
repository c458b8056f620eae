"""A diff in rows: side by side where there is room, with line numbers and the user's comments."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from rich.cells import chop_cells
from textual.cache import LRUCache
from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.events import Comment
from l2mac_tui.reports.patches import FileDiff, Hunk, Line
from l2mac_tui.ui.panes.diff_colours import TINTS, Colours, Pair, pairs_of
from l2mac_tui.ui.panes.sheets import Place, Sheet
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, one_row, plain_lines, styled, wrapped

MARKS = {"A": GOOD, "M": WARN, "D": BAD, "R": ACCENT}
_SIDE_BY_SIDE_FROM = 116  # columns
_GUTTER = 7  # a line's number, a space and its sign
_UNCUT = (0, 1 << 30)


class _Row(NamedTuple):
    file: FileDiff | None
    hunk: Hunk | None = None
    pair: Pair = (None, None)
    piece: int = 0
    label: Content | None = None  # for a row that is not code
    comment: int | None = None


def counts(added: int, removed: int) -> Content:
    return styled(
        (f"+{added:,}" if added else "", GOOD),
        " " if added and removed else "",
        (f"-{removed:,}" if removed else "", BAD),
    )


def _fits(text: str, room: int) -> bool:
    return len(text) <= room and text.isascii() and "\t" not in text


@lru_cache(64)  # each row of a long line asks
def _cuts(text: str, room: int) -> Sequence[int]:
    """Where its pieces start and end."""
    return _UNCUT if _fits(text, room) else [0, *accumulate(map(len, chop_cells(one_row(text), room)))]


def _number(line: Line) -> int:
    return line.old if line.sign == "-" else line.new


class DiffSheet(Sheet):
    def __init__(
        self, files: list[FileDiff], width: int, comments: Mapping[int, Comment], preface: list[Content]
    ) -> None:
        super().__init__()
        self.files = files
        self._width = max(width, 2 * _GUTTER)
        self._colours = Colours()
        self.file_starts: list[int] = []
        self.hunk_starts: list[int] = []
        self._rows: list[_Row] = []
        self._drawn: LRUCache[int, Content] = LRUCache(256)
        self._line = 0
        for line in wrapped(preface if files else [*preface, styled(("No file changed.", MUTED))], self._width):
            self._add(_Row(None, label=line))
        for file in files:
            self._lay_out(file, {key: comment for key, comment in comments.items() if comment.path == file.path})

    def _add(self, *rows: _Row) -> None:
        self._rows += rows
        self.lines += [self._line] * len(rows)

    def _is_split(self, file: FileDiff) -> bool:
        return self._width >= _SIDE_BY_SIDE_FROM and file.mark in "MR"

    def _room(self, file: FileDiff) -> int:
        return ((self._width - 1) // 2 if self._is_split(file) else self._width) - _GUTTER

    def _lay_out(self, file: FileDiff, comments: Mapping[int, Comment]) -> None:
        """`_line` follows the lines of the patch, so that it means much the same at every width."""
        if self._rows:
            self._add(_Row(file, label=styled()))
        self._line += 1
        self.file_starts.append(len(self._rows))
        remarks = (f"  {'; '.join(file.remarks)}" if file.remarks else "", MUTED)
        name = (f" {one_row(file.path)}  ", f"bold {PRIMARY}")
        heading = styled((file.mark, MARKS[file.mark]), name, counts(file.added, file.removed), remarks)
        self._add(*(_Row(file, label=piece) for piece in wrapped([heading], self._width)))
        places = {key: _place_of(comment, file) for key, comment in comments.items()}
        for key in (key for key, place in places.items() if place is None):
            self._add_comment(
                _Row(file, comment=key), f"At line {comments[key].last} of another version: {comments[key].text}"
            )
        placed = [(place, key, comments[key].text) for key, place in places.items() if place is not None]
        for hunk in file.hunks:
            self._lay_out_hunk(file, hunk, placed)

    def _lay_out_hunk(self, file: FileDiff, hunk: Hunk, comments: list[tuple[Line, int, str]]) -> None:
        room = self._room(file)
        lines = hunk.lines
        first = self._line = self._line + 1
        if lines and (lines[0].new > 1 or lines[0].old > 1):
            self._add(_Row(file, hunk, label=styled((f"{'⋯':>{_GUTTER - 2}}  {one_row(hunk.heading)}", MUTED))))
        change = next((at for at, line in enumerate(lines) if line.sign != " "), -1)
        heights = {at: len(_cuts(line.text, room)) - 1 for at, line in enumerate(lines) if not _fits(line.text, room)}
        for pair in pairs_of(hunk) if self._is_split(file) else [(at, at) for at in range(len(lines))]:
            self._line = max(self._line + 1, first + 1 + (pair[1] or pair[0] or 0))
            if change in pair:
                self.hunk_starts.append(len(self._rows))
            self._add(_Row(file, hunk, pair))
            if heights:
                height = max(heights.get(at, 1) for at in pair if at is not None)
                self._add(*(_Row(file, hunk, pair, piece) for piece in range(1, height)))
            for place, key, text in comments:
                if any(place is lines[at] for at in pair if at is not None):
                    self._add_comment(_Row(file, hunk, pair, comment=key), text)
        self._line = first + 2 * len(lines)

    def _add_comment(self, row: _Row, text: str) -> None:
        for line in wrapped(plain_lines(text, ACCENT), self._width - _GUTTER):
            self._add(row._replace(label=styled((f"{'# ':>{_GUTTER}}", f"bold {ACCENT}"), line)))

    def row(self, index: int) -> Content:
        if (drawn := self._drawn.get(index)) is None:
            drawn = self._drawn[index] = self._draw(index)
        return drawn

    def _draw(self, index: int) -> Content:
        file, hunk, (old, new), piece, label, _ = self._rows[index]
        if label is not None or not (file and hunk):
            return label or styled()
        if not self._is_split(file):
            return self._cell(file, hunk, new, piece, is_old=False)
        left = self._cell(file, hunk, old, piece, is_old=True)
        right = self._cell(file, hunk, new, piece, is_old=False)
        return styled(left, ("│", "$quiet"), right)

    def _cell(self, file: FileDiff, hunk: Hunk, at: int | None, piece: int, *, is_old: bool) -> Content:
        room = self._room(file)
        if at is None:
            return styled(" " * (room + _GUTTER))
        line = hunk.lines[at]
        cuts = _cuts(hunk.lines[at].text, room)
        code = self._colours.of(file, hunk, at)[cuts[piece] : cuts[piece + 1]] if piece + 1 < len(cuts) else styled()
        number = "" if piece else line.old if is_old else _number(line)
        tint = TINTS.get(line.sign, "")
        cell = styled((f"{number:>{_GUTTER - 2}} ", MUTED), (" " if piece else line.sign, tint), code).truncate(
            room + _GUTTER, pad=True
        )
        return cell.stylize_before(f"on {tint} 10%") if tint else cell

    def _lines_at(self, index: int) -> list[Line]:
        row = self._rows[index]
        return [row.hunk.lines[at] for at in dict.fromkeys(row.pair) if at is not None] if row.hunk else []

    def text(self, index: int) -> str:
        row = self._rows[index]
        if row.label is not None:
            return row.label.plain
        return "" if row.piece else "\n".join(line.text for line in self._lines_at(index))

    def file_at(self, index: int) -> FileDiff | None:
        return self._rows[index].file

    def comment_at(self, index: int) -> int | None:
        """The one in this row, or under its line."""
        rows = (self._rows[at] for at in range(index, self.row_of(self.lines[index] + 1)))
        return next((row.comment for row in rows if row.comment is not None), None)

    def place(self, index: int) -> Place | None:
        file, hunk = self._rows[index][:2]
        if not file or file.mark == "D":
            return None
        nearest = self._lines_at(index) or next((each.lines[:1] for each in filter(None, (hunk, *file.hunks))), [])
        return Place(file.path, nearest[-1].new if nearest else 1)

    def quotation(self, start: int, end: int) -> Comment:
        """Of these rows, with no text yet. It is about the new lines, if there are any."""
        file = self._rows[end].file
        rows = (at for at in range(start, end + 1) if self._rows[at].file is file)
        lines = list(dict.fromkeys(line for at in rows for line in self._lines_at(at)))
        if not (file and lines):
            raise Refusal("Put the cursor on a line of the diff first.")
        chosen = [line for line in lines if line.sign != "-"] or lines
        gaps = {later for earlier, later in pairwise(chosen) if _number(later) > _number(earlier) + 1}
        code = "\n".join(f"[...]\n{line.text}" if line in gaps else line.text for line in chosen)
        return Comment(file.path, _number(chosen[0]), _number(chosen[-1]), chosen[0].sign == "-", code, "")


def _place_of(comment: Comment, file: FileDiff) -> Line | None:
    """The nearest line that reads as its last one did. A blank one could be any, so it must not have moved."""
    text = comment.code.rpartition("\n")[2]
    lines = (line for hunk in file.hunks for line in hunk.lines)
    same = (line for line in lines if line.text == text and comment.is_removed == (line.sign == "-"))
    nearest = min(same, key=lambda line: abs(_number(line) - comment.last), default=None)
    return nearest if nearest and (text.strip() or _number(nearest) == comment.last) else None
