"""What a task says, apart from how it is laid out: its checklist, and the passages around that."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.program import requirements
from l2mac_tui.program.requirements import Item

_NUMBER = re.compile(r"^\(?\d++(?>(\.\d++)*)[.)]\s")
_LIST_MARKER = re.compile(r"\s*+([-*+•–]|\d++[.)])\s")
_HEADING = re.compile(r"\s*+#++\s")
_TABLE_ROW = re.compile(r"\s*+\|")
_QUOTE_MARKS = re.compile(r"^\s*+(?>(>\s?)+)")
_FENCE = re.compile(r"\s*+(```|~~~)")


class Passage(NamedTuple):
    text: str
    place: str  # the list entry or, if there is none, the heading that it stands under


@dataclass
class _Block:
    """A paragraph, a heading, a list entry, a row of a table or a block of code."""

    first_line: int
    lines: list[str]
    indent: int
    is_code: bool = False

    @property
    def text(self) -> str:
        if self.is_code:  # there, spacing and order do matter
            return "\n".join(line.rstrip() for line in self.lines)
        text = " ".join(self.lines)
        marker = _LIST_MARKER.match(text)
        return " ".join(text[marker.end() if marker else 0 :].split())


def wording(text: str) -> str:
    """Return what a line says, without its number and its spacing."""
    return " ".join(_NUMBER.sub("", text).split())


class Outline:
    def __init__(self, task: str) -> None:
        self.items = list(requirements.items(task))
        self.place_of: dict[Item, str] = {}
        self.run_on: dict[Item, str] = {}  # unindented lines that follow at once. An editor may have wrapped it so
        self.details: defaultdict[Item, list[str]] = defaultdict(list)  # what is indented under it, but for other items
        self.places = {""}
        self._passages: list[Passage] = []
        self._take_in(task.split("\n"))

    def _take_in(self, lines: list[str]) -> None:
        item_at = {item.first_line: item for item in self.items}
        heading = ""
        parents: list[tuple[int, str, Item | None]] = []  # the open list entries: each one's indent, words and item
        for block in _blocks_in(lines, item_at):
            parents = [parent for parent in parents if parent[0] < block.indent]
            place = parents[-1][1] if parents else heading
            owner = next((item for _, _, item in reversed(parents) if item), None)
            item = item_at.get(block.first_line)
            words = wording(item.text) if item else block.text
            if item:
                self.place_of[item] = place
                self.run_on[item] = " ".join(" ".join(block.lines[item.last_line - item.first_line + 1 :]).split())
            elif owner:
                self.details[owner].append(words)
            elif _HEADING.match(block.lines[0]):
                heading = words
                self._passages.append(Passage(words, ""))
            else:
                self._passages.append(Passage(words, place))
            self.places.add(words)
            if item or _LIST_MARKER.match(block.lines[0]):
                parents.append((block.indent, words, item))

    def passages(self, with_run_on: Collection[Item]) -> list[Passage]:
        """Return what stands around the checklist. The run-on lines of the given items are part of those."""
        loose = [Passage(text, self.place_of[item]) for item, text in self.run_on.items() if item not in with_run_on]
        return [passage for passage in (*self._passages, *loose) if passage.text]

    def in_full(self, item: Item) -> str:
        return " | ".join([item.text, *self.details[item]])


def _blocks_in(lines: list[str], item_starts: Collection[int]) -> Iterator[_Block]:
    block = None
    fence = ""
    for index, whole_line in enumerate(lines):
        starts_item = index in item_starts
        if block and fence and not starts_item:
            block.lines.append(whole_line)
            if whole_line.lstrip().startswith(fence):
                fence = ""
            continue
        line = _QUOTE_MARKS.sub("", whole_line)
        opening = _FENCE.match(line)
        fence = opening[1] if opening and line.count(opening[1]) == 1 else ""
        stands_alone = _HEADING.match(line) or _TABLE_ROW.match(line)
        is_new = starts_item or fence or stands_alone or _LIST_MARKER.match(line) or not line.strip()
        if block and (is_new or block.is_code or _HEADING.match(block.lines[0])):
            yield block
            block = None
        if block:
            block.lines.append(line)
        elif line.strip():
            spaced = line.expandtabs(4)
            block = _Block(index, [line], len(spaced) - len(spaced.lstrip()), is_code=bool(fence))
    if block:
        yield block
