"""Notices a change that puts a remark, such as `# ... other functions ...`, where content was.

No wording is looked for. A new remark is a stand-in if it introduces nothing, and lines have gone where it stands.
"""

import re
from bisect import bisect
from collections import Counter
from typing import NamedTuple

from l2mac_tui.store.reading.document import is_prose

_ELLIPSIS = re.compile(r"(?<![\w.])\.\.\.(?![\w.])|(?<!\w)…|^\W*+\.\.\.")
_OPENS_WITH_ELLIPSIS = r"(?:#|//|/\*|<!--)\s*+(?:\.\.\.|…)\s*+\w"
# A comment, a one-line docstring or an ellipsis, after no more code than `pass` or a bracket.
_CODE_REMARK = re.compile(
    r"(?:pass\b|[{\[(,]|\s)*+(?:#(?:\s|\.|$)|//|/\*|<!--|--\s|;+\s|%+\s|\*\s.*\*\)$|\.\.\.(?![\w.(\[{])|…|\"{3}.+\"{3}$)"
    r"|#(?!if|el|end|define|undef|pragma|error|region)\w++(?: \w++)++\.*+$"
    rf"|.*{_OPENS_WITH_ELLIPSIS}"
)
_PROSE_REMARK = re.compile(r"<!--|[*_]*+(?:\[[^\]]*+\]|\([^)]*+\))[*_.]*+$|\W{0,4}(?:\.\.\.|…)")
_LOST_WITHOUT_ELLIPSIS = 3
_LONGEST_REMARK = 200


class StandIn(NamedTuple):
    remark: str
    lines_lost: int
    first_lost: str


def stand_in(path: str, before: str, after: str) -> StandIn | None:
    old, new = ([line.strip() for line in text.split("\n")] for text in (before, after))
    form = _PROSE_REMARK if is_prose(path) else _CODE_REMARK
    old_counts = Counter(old)
    new_counts = Counter(new)

    def is_remark(line: str) -> bool:
        return len(line) <= _LONGEST_REMARK and bool(form.match(line))

    def is_content(line: str) -> bool:
        return bool(re.search(r"\w", line)) and not is_remark(line)

    remarks = {n for n, line in enumerate(new) if new_counts[line] > old_counts[line] and is_remark(line)}
    if not remarks:
        return None
    # Lines that each version has once divide both into the same gaps.
    old_places = {line: n for n, line in enumerate(old) if old_counts[line] == 1}
    anchors = [-1, *(n for n, line in enumerate(new) if line in old_places and new_counts[line] == 1), len(new)]
    in_old = [-1, *(old_places[new[n]] for n in anchors[1:-1]), len(old)]
    commented_out = {_words(new[n]) for n in remarks}
    suspects = []
    total = 0
    for gap in sorted({bisect(anchors, n) for n in remarks}):
        span = range(anchors[gap - 1] + 1, anchors[gap])
        was = old[in_old[gap - 1] + 1 : in_old[gap]]
        gone = Counter(line for line in was if is_content(line) and old_counts[line] > new_counts[line])
        gone -= Counter(new[span.start : span.stop])
        lost = [line for line in gone.elements() if _words(line) not in commented_out]
        added = sum(is_content(new[n]) and new_counts[new[n]] > old_counts[new[n]] for n in span)
        own = [n for n in span if n in remarks]
        dotted = [n for n in own if _ELLIPSIS.search(new[n])]
        alone = [n for n in own if n + 1 == span.stop or not re.search(r"\w", new[n + 1])]
        if dotted and len(lost) > added:
            return StandIn(new[dotted[0]], len(lost) - added, lost[0])
        telling = [n for n in dotted if re.search(_OPENS_WITH_ELLIPSIS, new[n])]
        if telling and len(lost) >= _LOST_WITHOUT_ELLIPSIS:  # whatever else has been added
            return StandIn(new[telling[0]], len(lost), lost[0])
        # Code that is only written more briefly has not been left out.
        if alone and len(lost) > 2 * added and not any(map(is_remark, was[-1:] if added else was)):
            suspects.append((new[alone[-1]], lost[0]))
            total += len(lost) - added
    return StandIn(suspects[0][0], total, suspects[0][1]) if total >= _LOST_WITHOUT_ELLIPSIS else None


def _words(line: str) -> str:
    return " ".join(re.findall(r"\w+", line))
