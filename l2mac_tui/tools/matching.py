"""Finds the text that an edit means. A near miss with one meaning is repaired, and any other is explained."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.store.reading.document import Replacement
from l2mac_tui.tools.nearest_match import describe_nearest
from l2mac_tui.tools.whitespace import bare, plain, reindent

_MAX_REPAIR_LENGTH = 10_000  # comparing two texts takes quadratic time
_MAX_CHANCE_MATCH_LENGTH = 20  # a new_text no longer than this may be in the file by chance
_SHOWN_MATCHES = 6
_QUOTE = re.compile("['\"`]")
_TOKEN = re.compile(r"\w+|\s+|.")


class Found(NamedTuple):
    replacements: list[Replacement]
    repair: str = ""  # how the file differed from what the agent sent


def find(text: str, old: str, new: str, *, everywhere: bool, in_prose: bool = False) -> Found:
    """Find where `new` replaces `old` in the text, or raise CallError. The strictest search that finds it wins."""
    searches = [_exactly]
    # In code, a typographic character that is kept must stay inside its string, so the edit must keep its quotes.
    if in_prose or _QUOTE.findall(old) == _QUOTE.findall(new):
        searches.append(_ignoring_punctuation)
    searches.append(_ignoring_white_space)

    for search in searches:
        found = search(text, old, new)
        if found.replacements:
            if not everywhere:
                _require_one_match(text, old, found)
            return found

    problem = "old_text is not in the file"
    if len(new.strip()) > _MAX_CHANCE_MATCH_LENGTH and new not in old and new in text:
        problem += ", but new_text already is"
    raise CallError(f"{problem}. {describe_nearest(text, old)}")


def _require_one_match(text: str, old: str, found: Found) -> None:
    starts = [start for start, _, _ in found.replacements]
    if not found.repair:
        # The exact search skips a second match that overlaps the first.
        second = text.find(old, starts[0] + 1)
        if second >= 0:
            starts = sorted({*starts, second})
    if len(starts) == 1:
        return
    line_numbers = [str(text.count("\n", 0, start) + 1) for start in starts[:_SHOWN_MATCHES]]
    raise CallError(
        f"old_text is there {len(starts):,} times (lines {', '.join(line_numbers)}). "
        "Include more lines around it, or set replace_all."
    )


def _offsets_of(wanted: str, text: str, *, overlap: int = 0) -> Iterator[int]:
    """Yield the start of each match. Two matches may share `overlap` characters."""
    offset = text.find(wanted)
    while offset >= 0:
        yield offset
        offset = text.find(wanted, offset + len(wanted) - overlap)


def _exactly(text: str, old: str, new: str) -> Found:
    return Found([Replacement(start, start + len(old), new) for start in _offsets_of(old, text)])


def _ignoring_punctuation(text: str, old: str, new: str) -> Found:
    """Match typographic quotes, dashes and spaces with plain ones."""
    if len(old) + len(new) > _MAX_REPAIR_LENGTH:
        return Found([])
    replacements = []
    new_by_actual: dict[str, str] = {}  # the comparison is slow, so it is made once for each spelling
    for start in _offsets_of(plain(old), plain(text)):
        end = start + len(old)
        actual = text[start:end]
        if actual not in new_by_actual:
            new_by_actual[actual] = _keep_punctuation(old, new, actual)
        replacements.append(Replacement(start, end, new_by_actual[actual]))
    return Found(replacements, "The file has other quotes, dashes or spaces than old_text. They were kept.")


def _keep_punctuation(old: str, new: str, actual: str) -> str:
    """Return `new` with the file's own characters, from `actual`, wherever it leaves `old` as it was."""
    old_tokens = _TOKEN.findall(old)
    new_tokens = _TOKEN.findall(new)
    offsets = [0, *accumulate(map(len, old_tokens))]
    pieces = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old_tokens, new_tokens).get_opcodes():
        if kind == "equal":
            pieces.append(actual[offsets[start] : offsets[end]])
        else:
            pieces += new_tokens[new_start:new_end]
    return "".join(pieces)


def _ignoring_white_space(text: str, old: str, new: str) -> Found:
    """Match whole lines whose indentation differs in one consistent way."""
    if not old.strip():
        return Found([])
    lines = text.split("\n")
    wanted = old.removesuffix("\n").split("\n")
    line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
    replacements = []
    for first in _first_lines_of(wanted, lines):
        after_last = first + len(wanted)
        new_lines = reindent(wanted, new.split("\n"), lines[first:after_last])
        if new_lines is None:
            return Found([])
        end = line_starts[after_last]
        if not old.endswith("\n"):
            end -= 1  # the last line keeps its line break
        replacements.append(Replacement(line_starts[first], min(end, len(text)), "\n".join(new_lines)))
    return Found(replacements, "The file's white space differs from old_text's, so new_text was indented to match.")


def _first_lines_of(wanted: list[str], lines: list[str]) -> Iterator[int]:
    """Yield the index of the first line of each passage that matches apart from white space."""
    bare_text = _bare_text(lines)
    line_index = 0
    counted_up_to = 0
    # Two matches in a row share the line break between them.
    for offset in _offsets_of(_bare_text(wanted), bare_text, overlap=1):
        line_index += bare_text.count("\n", counted_up_to, offset)
        counted_up_to = offset
        yield line_index


def _bare_text(lines: list[str]) -> str:
    """Join the bare lines, with a line break at each end so that only whole lines match."""
    return "\n" + "\n".join(map(bare, lines)) + "\n"
