"""Shows an agent the passage that is most like an old_text that the file does not have, and how the two differ."""

import re
from collections import Counter, defaultdict
from itertools import zip_longest

from l2mac_tui.text import brief_list, shorten
from l2mac_tui.tools.whitespace import bare, indent_of

# A line that is shorter or more common than this says nothing about where a passage is.
_MIN_LINE_LENGTH = 4
_MAX_OCCURRENCES = 50

_SHOWN_LINES = 12
_SHOWN_LINE_LENGTH = 300
_SHOWN_INDENT = 40
_SHOWN_BEFORE_DIFFERENCE = 12
_SHOWN_FROM_DIFFERENCE = 24


def describe_nearest(text: str, old: str) -> str:
    lines = text.split("\n")
    wanted = old.strip("\n").split("\n")
    first = _start_by_lines(lines, wanted)
    if first is None:
        first = _start_by_words(lines, wanted)
    if first is None:
        return "Nothing in it is close. Read it, and copy the text exactly."

    passage = lines[first : first + len(wanted)]
    pairs = list(zip_longest(wanted, passage, fillvalue=""))
    differing = [index for index, (given, actual) in enumerate(pairs) if given != actual]
    culprit = _first_mismatch(pairs, differing)
    explanation = f"Line {first + culprit + 1} {_describe_difference(*pairs[culprit])}."
    later_lines = [str(first + index + 1) for index in differing if index > culprit]
    if later_lines:
        explanation += f" Also different: line {brief_list(later_lines, 6)}."

    start = max(culprit - _SHOWN_LINES // 2, 0)
    shown = "\n".join(shorten(line, _SHOWN_LINE_LENGTH) for line in passage[start : start + _SHOWN_LINES])
    return f"The nearest, from line {first + start + 1}:\n{shown}\n[{explanation}]"


def _start_by_lines(lines: list[str], wanted: list[str]) -> int | None:
    """Let each wanted line that the file has vote for where the passage starts. Longer lines count for more."""
    numbers_by_line: defaultdict[str, list[int]] = defaultdict(list)
    for number, line in enumerate(lines):
        numbers_by_line[bare(line)].append(number)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(map(bare, wanted)):
        numbers = numbers_by_line[line]
        if len(line) >= _MIN_LINE_LENGTH and len(numbers) <= _MAX_OCCURRENCES:
            votes.update({max(number - offset, 0): len(line) for number in numbers})
    if not votes:
        return None
    start, _ = votes.most_common(1)[0]
    return start


def _start_by_words(lines: list[str], wanted: list[str]) -> int | None:
    """Find the line that shares the most words with the longest wanted line. It must have half of them."""
    longest = max(wanted, key=len)
    words = set(re.findall(r"\w+", longest))
    shared = [len(words.intersection(re.findall(r"\w+", line))) for line in lines]
    most = max(shared)
    if not words or most * 2 < len(words):
        return None
    return max(shared.index(most) - wanted.index(longest), 0)


def _first_mismatch(pairs: list[tuple[str, str]], differing: list[int]) -> int:
    for index in differing:
        given, actual = pairs[index]
        # The first and the last line may rightly be only parts of the file's lines.
        is_at_an_end = index in (0, len(pairs) - 1)
        if not is_at_an_end or given not in actual:
            return index
    return 0


def _describe_difference(given: str, actual: str) -> str:
    given_indent = indent_of(given)
    actual_indent = indent_of(actual)
    if given.strip() == actual.strip() and given_indent != actual_indent:
        return f"is indented by {actual_indent[:_SHOWN_INDENT]!r}, and yours by {given_indent[:_SHOWN_INDENT]!r}"
    column = _first_differing_column(given, actual)
    start = max(column - _SHOWN_BEFORE_DIFFERENCE, 0)
    end = column + _SHOWN_FROM_DIFFERENCE
    return f"has {actual[start:end]!r} where you have {given[start:end]!r}"


def _first_differing_column(given: str, actual: str) -> int:
    for column, (one, other) in enumerate(zip_longest(given, actual)):
        if one != other:
            return column
    return 0
