"""Notices a change that puts a placeholder, such as `# ... other functions ...`, where content was.

No wording is looked for. A remark is a comment, an ellipsis or, in prose, a line in brackets. A new remark is a
placeholder if it introduces nothing, and lines have gone where it stands.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from l2mac_tui.store.reading.document import is_prose

_ELLIPSIS = re.compile(r"(?<![\w.])\.\.\.(?![\w.])|(?<!\w)…|^\W*+\.\.\.")
_OPENS_WITH_ELLIPSIS = r"(?:#|//|/\*|<!--)\s*+(?:\.\.\.|…)\s*+\w"
# A comment, a one-line docstring or an ellipsis, after no more code than `pass` or a bracket.
_CODE_REMARK = re.compile(
    r"(?>(?:pass\b|[{\[(,]|\s)*)"
    r"(?:#(?:\s|\.|$)|//|/\*|<!--|--\s|;+\s|%+\s|\*\s.*\*\)$|\.\.\.(?![\w.(\[{])|…|\"{3}.+\"{3}$)"
    r"|#(?!if|el|end|define|undef|pragma|error|region)\w++(?>(?: \w++)+)\.*+$"
    rf"|.*{_OPENS_WITH_ELLIPSIS}"
)
_PROSE_REMARK = re.compile(r"<!--|[*_]*+(?:\[[^\]]*+\]|\([^)]*+\))[*_.]*+$|\W{0,4}(?:\.\.\.|…)")
_MIN_LINES_LOST = 3  # unless the remark has an ellipsis and the text has shrunk
_MAX_REMARK_LENGTH = 200


class Placeholder(NamedTuple):
    remark: str
    lines_lost: int
    first_lost: str


class _Gap(NamedTuple):
    """A changed passage that has new remarks."""

    remarks: list[str]
    trailing_remarks: list[str]  # those that introduce nothing: the next line is blank, or outside the passage
    lost: list[str]  # the lines of content that are gone
    added: int  # how many lines of content are new
    had_remark: bool  # the new remarks may only reword an old one


def find_placeholder(path: str, before: str, after: str) -> Placeholder | None:
    suspects = []
    for gap in _Change(path, before, after).gaps():
        net_loss = len(gap.lost) - gap.added
        with_ellipsis = [remark for remark in gap.remarks if _ELLIPSIS.search(remark)]
        if with_ellipsis and net_loss > 0:
            return Placeholder(with_ellipsis[0], net_loss, gap.lost[0])
        # A comment that opens with an ellipsis gives itself away, whatever else has been added.
        obvious = [remark for remark in with_ellipsis if re.search(_OPENS_WITH_ELLIPSIS, remark)]
        if obvious and len(gap.lost) >= _MIN_LINES_LOST:
            return Placeholder(obvious[0], len(gap.lost), gap.lost[0])
        # Code that is only written more briefly has not been left out.
        is_mostly_gone = len(gap.lost) > 2 * gap.added
        if gap.trailing_remarks and is_mostly_gone and not gap.had_remark:
            suspects.append(Placeholder(gap.trailing_remarks[-1], net_loss, gap.lost[0]))

    total_lost = sum(suspect.lines_lost for suspect in suspects)
    if total_lost < _MIN_LINES_LOST:
        return None
    return suspects[0]._replace(lines_lost=total_lost)


class _Change:
    """The two versions of a file, as stripped lines."""

    def __init__(self, path: str, before: str, after: str) -> None:
        self._remark_pattern = _PROSE_REMARK if is_prose(path) else _CODE_REMARK
        self._old = [line.strip() for line in before.split("\n")]
        self._new = [line.strip() for line in after.split("\n")]
        self._old_counts = Counter(self._old)
        self._new_counts = Counter(self._new)
        self._new_remarks = {n for n, line in enumerate(self._new) if self._is_added(line) and self._is_remark(line)}
        self._commented_out = {_words(self._new[n]) for n in self._new_remarks}

    def gaps(self) -> Iterator[_Gap]:
        """Yield the passages that have new remarks, in order."""
        if not self._new_remarks:
            return
        old_anchors, new_anchors = self._anchors()
        for index in sorted({bisect(new_anchors, n) for n in self._new_remarks}):
            old_lines = self._old[old_anchors[index - 1] + 1 : old_anchors[index]]
            new_span = range(new_anchors[index - 1] + 1, new_anchors[index])
            yield self._gap(old_lines, new_span)

    def _anchors(self) -> tuple[list[int], list[int]]:
        """Return the old and new indexes of the lines that each version has once. They divide both into like gaps."""
        old_indexes = {line: n for n, line in enumerate(self._old) if self._old_counts[line] == 1}
        old_anchors = [-1]
        new_anchors = [-1]
        for n, line in enumerate(self._new):
            if line in old_indexes and self._new_counts[line] == 1:
                old_anchors.append(old_indexes[line])
                new_anchors.append(n)
        old_anchors.append(len(self._old))
        new_anchors.append(len(self._new))
        return old_anchors, new_anchors

    def _gap(self, old_lines: list[str], new_span: range) -> _Gap:
        new_lines = self._new[new_span.start : new_span.stop]
        gone = Counter(line for line in old_lines if self._is_content(line) and self._is_removed(line))
        gone -= Counter(new_lines)
        lost = [line for line in gone.elements() if _words(line) not in self._commented_out]
        added = sum(self._is_content(line) and self._is_added(line) for line in new_lines)

        remarks = []
        trailing_remarks = []
        for n in new_span:
            if n not in self._new_remarks:
                continue
            remarks.append(self._new[n])
            if n + 1 == new_span.stop or not _has_words(self._new[n + 1]):
                trailing_remarks.append(self._new[n])

        # Where content was added, only a remark that ended the old passage counts.
        candidates = old_lines[-1:] if added else old_lines
        had_remark = any(self._is_remark(line) for line in candidates)
        return _Gap(remarks, trailing_remarks, lost, added, had_remark)

    def _is_added(self, line: str) -> bool:
        return self._new_counts[line] > self._old_counts[line]

    def _is_removed(self, line: str) -> bool:
        return self._old_counts[line] > self._new_counts[line]

    def _is_remark(self, line: str) -> bool:
        return len(line) <= _MAX_REMARK_LENGTH and bool(self._remark_pattern.match(line))

    def _is_content(self, line: str) -> bool:
        return _has_words(line) and not self._is_remark(line)


def _has_words(line: str) -> bool:
    return bool(re.search(r"\w", line))


def _words(line: str) -> str:
    return " ".join(re.findall(r"\w+", line))
