"""The lines of a diff with their syntax and their changed words. They are coloured only when they come into view."""

import re
from difflib import SequenceMatcher
from itertools import accumulate, groupby, zip_longest

from textual.content import Content

from l2mac_tui.reports.patches import FileDiff, Hunk
from l2mac_tui.ui.styling import code_lines, one_row, styled

Pair = tuple[int | None, int | None]  # of lines in a hunk: the old one and the new
TINTS = {"+": "$success", "-": "$error"}
_LINES_AT_ONCE = 150
_LONGEST_COMPARED = 600
_WORD = re.compile(r"\w+|\s+|.")


def pairs_of(hunk: Hunk) -> list[Pair]:
    """A removed line stands beside the one that takes its place."""
    pairs: list[Pair] = []
    for is_changed, run in groupby(enumerate(hunk.lines), lambda item: item[1].sign != " "):
        numbered = list(run)
        if is_changed:
            removed, added = ([at for at, line in numbered if line.sign == sign] for sign in "-+")
            pairs += zip_longest(removed, added)
        else:
            pairs += [(at, at) for at, _ in numbered]
    return pairs


def _changed_words(text: str, other: str) -> list[tuple[int, int]]:
    """None where the lines have little in common, since all would be marked."""
    if len(text) + len(other) > _LONGEST_COMPARED:
        return []
    words = _WORD.findall(text)
    matcher = SequenceMatcher(None, words, _WORD.findall(other), autojunk=False)
    ends = [0, *accumulate(map(len, words))]
    spans = [(ends[start], ends[end]) for tag, start, end, _, _ in matcher.get_opcodes() if tag != "equal"]
    return spans if matcher.ratio() >= 0.5 else []


class Colours:
    def __init__(self) -> None:
        self._syntax: dict[tuple[Hunk, int, bool], dict[int, Content]] = {}
        self._partners: dict[Hunk, dict[int, int]] = {}

    def _with_syntax(self, file: FileDiff, hunk: Hunk, at: int) -> Content:
        """Each side is read as code by itself."""
        start = at - at % _LINES_AT_ONCE
        is_old = hunk.lines[at].sign == "-"
        if (hunk, start, is_old) not in self._syntax:
            part = enumerate(hunk.lines[start : start + _LINES_AT_ONCE], start)
            side = {number: one_row(line.text) for number, line in part if line.sign != ("+" if is_old else "-")}
            painted = code_lines("\n".join(side.values()) + "\n", file.path)
            self._syntax[hunk, start, is_old] = dict(zip(side, painted, strict=False))
        found = self._syntax[hunk, start, is_old].get(at)
        text = one_row(hunk.lines[at].text)
        return found if found is not None and found.plain == text else styled(text)

    def of(self, file: FileDiff, hunk: Hunk, at: int) -> Content:
        if hunk not in self._partners:
            both = [(old, new) for old, new in pairs_of(hunk) if old is not None and new is not None and old != new]
            self._partners[hunk] = dict(both) | {new: old for old, new in both}
        content = self._with_syntax(file, hunk, at)
        if (partner := self._partners[hunk].get(at)) is not None:
            for start, end in _changed_words(content.plain, one_row(hunk.lines[partner].text)):
                content = content.stylize(f"bold on {TINTS[hunk.lines[at].sign]} 28%", start, end)
        return content
