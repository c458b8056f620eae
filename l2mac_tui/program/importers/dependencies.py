"""Finds what a plan's words say about the order of its pieces, such as "depends on T003" or "T004 before T005"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from l2mac_tui.program.importers.text_source import Piece

_ID = r"(?:[A-Z]{1,8}-?)?\d{1,5}(?:\.\d{1,5}){0,4}[a-z]?(?![A-Za-z\d])"
LEADING_ID = rf"\W*+(?:(?i:task|step)\s++#?)?(?P<id>{_ID})"
_OWN_ID = re.compile(LEADING_ID)
_ID_OR_RANGE = re.compile(rf"(?P<first>{_ID})(?:\s?(?:[-–]|\.\.|to|through)\s?(?P<last>{_ID}))?")
_SEPARATOR = r"[*`]*+\s?(?:, and|,|and|[-–+&/]|\.\.|to|through)\s?[*`]*+(?:(?i:task|step) )?"
_ID_LIST = re.compile(rf"(?<![A-Za-z\d.])(?P<word>(?i:tasks?|steps?) #?)?{_ID}(?:{_SEPARATOR}{_ID}){{0,100}}")
_ORDER_WORD = re.compile(
    r"(?<![a-z])(?<!not )(?<!n't )(?<!no )(?<!no longer )(?<!never )(?<!nothing )"
    r"(?:(?P<firm>depends?(?: only)? on|dependent on|blocked by|(?:depends|dependencies|prerequisites?)(?=\**:))"
    r"|after|requires?|needs?|(?P<forward>before|blocks?|then))(?![a-z])|(?P<arrow>→|->)",
    re.IGNORECASE,
)
_END_OF_CLAUSE = re.compile(r"[;\n]|\.\s")
# Ids after these words are not something to wait for. Kiro numbers its requirements as it does its tasks.
_NO_WAIT = re.compile(r"(?:requirements?\**:|parallel (?:with|to)|independent of|alongside)[^;\n()]*+", re.IGNORECASE)
_LONGEST_GAP = 20  # between "depends on" and its ids, as in "depends on completion of T003"
_MOST_COMPARISONS = 1_000_000


class Dependency(NamedTuple):
    """One piece waits for another. Both are given by their index."""

    waiter: int
    awaited: int
    is_firm: bool  # whether the words are so plain that they outweigh the order of the file


class DependencyFinder:
    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self._comparisons = 0
        self._indexes: defaultdict[str, list[int]] = defaultdict(list)  # by id; "2" also stands for 2.1 and 2.2
        ids = {}
        for index, piece in enumerate(pieces):
            found = _OWN_ID.match(piece.first_line)
            if found:
                ids[index] = found["id"]
        uses = Counter(ids.values())
        for index, own_id in ids.items():
            # Where the numbers start again in each phase, an id does not say which piece is meant.
            if uses[own_id] > 1:
                continue
            parts = own_id.split(".")
            for length in range(1, len(parts) + 1):
                self._indexes[".".join(parts[:length])].append(index)

    def find(self, preface: str) -> Iterator[Dependency]:
        if not self._indexes:
            return
        for clause in _END_OF_CLAUSE.split(_NO_WAIT.sub("", preface)):
            yield from self._stated_in(clause, subject=[])
        for index, piece in enumerate(self._pieces):
            text = _NO_WAIT.sub("", f"{piece.title}\n{piece.text}")
            for clause in _END_OF_CLAUSE.split(text):
                yield from self._stated_in(clause, subject=[index])
            # In any language, a piece that names an earlier one is likely to build on it.
            for id_list in _ID_LIST.finditer(text):
                named = self._named_by(id_list)
                if index not in named:
                    yield from self._pairs([index], named, is_firm=False)

    def _stated_in(self, clause: str, subject: list[int]) -> Iterator[Dependency]:
        """Read each "A depends on B" and "A before B". Where no A is named, it is `subject`."""
        words = list(_ORDER_WORD.finditer(clause))
        left = subject
        position = 0
        for number, word in enumerate(words, 1):
            lists_before = _ID_LIST.finditer(clause, position, word.start())
            left = [index for id_list in lists_before for index in self._named_by(id_list)] or left
            position = word.end()
            end = words[number].start() if number < len(words) else len(clause)
            # In "B depends on A, C depends on A", the C belongs to the second statement.
            last_comma = clause.rfind(",", position, end)
            if number < len(words) and last_comma >= 0 and _ID_LIST.search(clause, last_comma, end):
                end = last_comma
            id_list = _ID_LIST.search(clause, position, end)
            if not id_list:
                continue
            gap = clause[position : id_list.start()]
            right = self._named_by(id_list, follows_label=gap.strip("*_ ") == ":")
            position = id_list.end()
            if word["forward"] or word["arrow"]:
                yield from self._pairs(right, left, is_firm=False)
                left = right  # as in "A → B → C"
            else:
                yield from self._pairs(left, right, is_firm=bool(word["firm"]) and len(gap) <= _LONGEST_GAP)

    def _named_by(self, id_list: re.Match[str], *, follows_label: bool = False) -> list[int]:
        named: list[int] = []
        for found in _ID_OR_RANGE.finditer(id_list[0]):
            # A bare number, as in "needs 3 retries", is no id.
            if found["first"].isdecimal() and not id_list["word"] and not follows_label:
                continue
            first = self._indexes.get(found["first"], [])
            last = self._indexes.get(found["last"], [])
            indexes = first + last
            if first and last:
                indexes = list(range(first[0], last[-1] + 1))
            self._count(len(indexes))
            named += indexes
        return named

    def _pairs(self, waiters: list[int], awaited: list[int], *, is_firm: bool) -> Iterator[Dependency]:
        self._count(len(waiters) * len(awaited))
        for waiter in waiters:
            for other in awaited:
                if other != waiter:
                    yield Dependency(waiter, other, is_firm)

    def _count(self, comparisons: int) -> None:
        self._comparisons += comparisons
        if self._comparisons > _MOST_COMPARISONS:
            raise ValueError("its tasks refer to each other too often. Split it into several files")
