"""The lines of a diff with their syntax and their changed words. They are coloured only when they come into view."""

import re
from difflib import SequenceMatcher
from itertools import accumulate, groupby, zip_longest

from textual.content import Content

from l2mac_tui.reports.patches import FileDiff, Hunk
from l2mac_tui.ui.styling import code_lines, one_row, styled

Pair = tuple[int | None, int | None]  # the indexes in a hunk of an old line and of the new line beside it

TINTS = {"+": "$success", "-": "$error"}
_LINES_IN_A_BATCH = 150
_LONGEST_COMPARED = 600  # characters, of both lines together
_LEAST_SIMILARITY = 0.5
_WORD = re.compile(r"\w+|\s+|.")


def pairs_of(hunk: Hunk) -> list[Pair]:
    """Pair each removed line with the added line that replaces it, and each unchanged line with itself."""
    pairs: list[Pair] = []
    lines = hunk.lines
    for is_unchanged, group in groupby(range(len(lines)), key=lambda index: lines[index].sign == " "):
        indexes = list(group)
        if is_unchanged:
            pairs += [(index, index) for index in indexes]
        else:
            removed = [index for index in indexes if lines[index].sign == "-"]
            added = [index for index in indexes if lines[index].sign == "+"]
            pairs += zip_longest(removed, added)
    return pairs


class DiffColours:
    """This colours the lines of a diff, and caches the work for the lines near them."""

    def __init__(self) -> None:
        self._batches: dict[tuple[Hunk, int, bool], dict[int, Content]] = {}  # by hunk, first line and side
        self._partners: dict[Hunk, dict[int, int]] = {}

    def line(self, file: FileDiff, hunk: Hunk, index: int) -> Content:
        content = self._with_syntax(file, hunk, index)
        if hunk not in self._partners:
            self._partners[hunk] = _partners_in(hunk)
        partner = self._partners[hunk].get(index)
        if partner is None:
            return content

        tint = TINTS[hunk.lines[index].sign]
        partner_text = one_row(hunk.lines[partner].text)
        for start, end in _changed_words(content.plain, partner_text):
            content = content.stylize(f"bold on {tint} 28%", start, end)
        return content

    def _with_syntax(self, file: FileDiff, hunk: Hunk, index: int) -> Content:
        line = hunk.lines[index]
        start = index - index % _LINES_IN_A_BATCH
        is_old = line.sign == "-"
        key = (hunk, start, is_old)
        if key not in self._batches:
            self._batches[key] = _highlight_batch(file, hunk, start, is_old=is_old)

        highlighted = self._batches[key].get(index)
        text = one_row(line.text)
        if highlighted is None or highlighted.plain != text:
            return styled(text)
        return highlighted


def _highlight_batch(file: FileDiff, hunk: Hunk, start: int, *, is_old: bool) -> dict[int, Content]:
    """Highlight a batch of lines, by their index. The old side and the new are each read as code by themselves."""
    sign_of_other_side = "+" if is_old else "-"
    texts = {}
    for index, line in enumerate(hunk.lines[start : start + _LINES_IN_A_BATCH], start):
        if line.sign != sign_of_other_side:
            texts[index] = one_row(line.text)
    code = "\n".join(texts.values()) + "\n"
    return dict(zip(texts, code_lines(code, file.path), strict=False))


def _partners_in(hunk: Hunk) -> dict[int, int]:
    """Map the index of each replaced line to that of its replacement, and the other way round."""
    partners = {}
    for old, new in pairs_of(hunk):
        if old is not None and new is not None and old != new:
            partners[old] = new
            partners[new] = old
    return partners


def _changed_words(text: str, other: str) -> list[tuple[int, int]]:
    """Return the start and end of each part of `text` that differs from `other`."""
    if len(text) + len(other) > _LONGEST_COMPARED:
        return []
    words = _WORD.findall(text)
    matcher = SequenceMatcher(None, words, _WORD.findall(other), autojunk=False)
    if matcher.ratio() < _LEAST_SIMILARITY:  # nearly everything would be marked
        return []

    offsets = [0, *accumulate(map(len, words))]
    spans = []
    for tag, first_word, end_word, _, _ in matcher.get_opcodes():
        if tag != "equal":
            spans.append((offsets[first_word], offsets[end_word]))
    return spans
