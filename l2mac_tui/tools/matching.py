"""Finds the text that an edit means. A near miss with one meaning is repaired, and any other is explained."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, zip_longest
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.store.reading.document import Replacement
from l2mac_tui.text import brief_list, shorten

# One character for one, so that a place in the plain text is the same place in the file.
_PLAIN = str.maketrans("‘’‚“”„–—‑−\u00a0\u202f\u2009", "'''\"\"\"----   ")
_TAB_WIDTHS = (4, 2, 8, 3)
_LONGEST_REPAIR = 10_000  # comparing two texts is quadratic
_COMMON_LINE = 50
_LINES_SHOWN = 12


class Found(NamedTuple):
    replacements: list[Replacement]
    repair: str = ""  # how the file differed from what the agent sent


def find(text: str, old: str, new: str, *, everywhere: bool, in_prose: bool = False) -> Found:
    # In code, a typographic character that was kept must stay inside its string.
    keeps_quotes = in_prose or re.findall("['\"`]", old) == re.findall("['\"`]", new)
    for search in (_exactly, *[_apart_from_punctuation] * keeps_quotes, _apart_from_white_space):
        found = search(text, old, new)
        starts = [start for start, _, _ in found.replacements]
        if starts and everywhere:
            return found
        if found.replacements and not found.repair and (second := text.find(old, starts[0] + 1)) >= 0:
            starts = sorted({*starts, second})  # it may overlap the first
        if len(starts) == 1:
            return found
        if starts:
            lines = [str(text.count("\n", 0, start) + 1) for start in starts[:6]]
            raise CallError(
                f"old_text is there {len(starts):,} times (lines {', '.join(lines)}). "
                "Include more lines around it, or set replace_all."
            )
    is_made = len(new.strip()) > 20 and new not in old and new in text
    raise CallError(
        f"old_text is not in the file{', but new_text already is' if is_made else ''}. {_nearest(text, old)}"
    )


def _starts(text: str, wanted: str, *, step: int = 0) -> Iterator[int]:
    at = text.find(wanted)
    while at >= 0:
        yield at
        at = text.find(wanted, at + (step or len(wanted)))


def _exactly(text: str, old: str, new: str) -> Found:
    return Found([Replacement(start, start + len(old), new) for start in _starts(text, old)])


def _apart_from_punctuation(text: str, old: str, new: str) -> Found:
    if len(old) + len(new) > _LONGEST_REPAIR:
        return Found([])
    starts = list(_starts(text.translate(_PLAIN), old.translate(_PLAIN)))
    written = {there: _as_written(old, new, there) for there in {text[at : at + len(old)] for at in starts}}
    replacements = [Replacement(at, at + len(old), written[text[at : at + len(old)]]) for at in starts]
    return Found(replacements, "The file has other quotes, dashes or spaces than old_text. They were kept.")


def _as_written(old: str, new: str, there: str) -> str:
    """`new`, with the file's own characters wherever it leaves `old` as it was."""
    before, after = (re.findall(r"\w+|\s+|.", text) for text in (old, new))
    offsets = [0, *accumulate(map(len, before))]
    pieces = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        pieces.append(there[offsets[start] : offsets[end]] if kind == "equal" else "".join(after[new_start:new_end]))
    return "".join(pieces)


def _bare(line: str) -> str:
    return line.translate(_PLAIN).strip()


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _apart_from_white_space(text: str, old: str, new: str) -> Found:
    """Whole lines, whose indentation differs in one consistent way."""
    lines = text.split("\n")
    wanted = old.removesuffix("\n").split("\n")
    if not old.strip():
        return Found([])
    bare, sought = ("\n" + "\n".join(map(_bare, each)) + "\n" for each in (lines, wanted))
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    replacements = []
    first = counted = 0
    for at in _starts(bare, sought, step=len(sought) - 1):
        first = first + bare.count("\n", counted, at)
        counted = at
        last = first + len(wanted)
        if (fitted := _reindented(wanted, new.split("\n"), lines[first:last])) is None:
            return Found([])
        end = min(offsets[last] - (not old.endswith("\n")), len(text))
        replacements.append(Replacement(offsets[first], end, "\n".join(fitted)))
    return Found(replacements, "The file's white space differs from old_text's, so new_text was indented to match.")


def _reindented(old: list[str], new: list[str], there: list[str]) -> list[str] | None:
    pairs = [(_indent(given), _indent(real)) for given, real in zip(old, there, strict=True) if given.strip()]
    kept = dict(zip(reversed(old), reversed(there), strict=True))
    if all(given == real for given, real in pairs):
        return [kept.get(line, line) for line in new]
    if rule := _indentation_rule(pairs):
        opening = _indent(next(filter(str.strip, new), old[0]))
        (given, real) = pairs[0]
        if rule[1] and opening == real != given:  # it may have the file's indentation already
            return None
        head = []
    elif len(pairs) > 1 and not _indent(old[0]) and (rule := _indentation_rule(pairs[1:])):
        # The first line was copied from its first word.
        head = [_indent(there[0]) + new[0].lstrip() if new[0].strip() else ""]
        new = new[1:]
    else:
        return None
    width, shift = rule
    has_tabs = "\t" in ("".join(real for _, real in pairs) or "".join(map(_indent, new)))
    for line in new:
        columns = len(_indent(line).expandtabs(width)) + shift
        if line in kept or not line.strip():
            head.append(kept.get(line, ""))
        elif columns < 0:
            return None
        else:
            tabs, spaces = divmod(columns, width) if has_tabs else (0, columns)
            head.append("\t" * tabs + " " * spaces + line.lstrip(" \t"))
    return head


def _indentation_rule(pairs: list[tuple[str, str]]) -> tuple[int, int] | None:
    """The width of a tab, and the columns by which the file is further in."""
    rules: list[tuple[int, int]] = []
    for width in _TAB_WIDTHS:
        shifts = {len(real.expandtabs(width)) - len(given.expandtabs(width)) for given, real in pairs}
        if len(shifts) == 1:
            rules.append((width, shifts.pop()))
    return min(rules, key=lambda rule: rule[1] != 0, default=None)


def _nearest(text: str, old: str) -> str:
    lines = text.split("\n")
    wanted = old.strip("\n").split("\n")
    if (first := _likeliest_start(lines, wanted)) is None:
        return "Nothing in it is close. Read it, and copy the text exactly."
    there = lines[first : first + len(wanted)]
    pairs = list(zip_longest(wanted, there, fillvalue=""))
    differing = [n for n, (given, real) in enumerate(pairs) if given != real]
    # The first and the last line may rightly be parts of the file's.
    at = next((n for n in differing if n not in (0, len(pairs) - 1) or pairs[n][0] not in pairs[n][1]), 0)
    start = max(at - _LINES_SHOWN // 2, 0)
    shown = "\n".join(shorten(line, 300) for line in there[start : start + _LINES_SHOWN])
    others = [str(first + n + 1) for n in differing if n > at]
    more = f" Also different: line {brief_list(others, 6)}." if others else ""
    how = f"[Line {first + at + 1} {_difference(*pairs[at])}.{more}]"
    return f"The nearest, from line {first + start + 1}:\n{shown}\n{how}"


def _likeliest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that the file has votes for a place. Failing any, the line with the most words in common wins."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for number, line in enumerate(lines):
        places[_bare(line)].append(number)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(map(_bare, wanted)):
        if len(line) > 3 and len(places[line]) <= _COMMON_LINE:
            votes.update({max(number - offset, 0): len(line) for number in places[line]})
    if votes:
        return votes.most_common(1)[0][0]
    offset = max(range(len(wanted)), key=lambda n: len(wanted[n]))
    words = set(re.findall(r"\w+", wanted[offset]))
    shared = [len(words.intersection(re.findall(r"\w+", line))) for line in lines]
    return max(shared.index(max(shared)) - offset, 0) if words and max(shared) * 2 >= len(words) else None


def _difference(given: str, real: str) -> str:
    if given.strip() == real.strip() and _indent(given) != _indent(real):
        return f"is indented by {_indent(real)[:40]!r}, and yours by {_indent(given)[:40]!r}"
    at = next((n for n, (one, other) in enumerate(zip_longest(given, real)) if one != other), 0)
    start = max(at - 12, 0)
    return f"has {real[start : at + 24]!r} where you have {given[start : at + 24]!r}"
