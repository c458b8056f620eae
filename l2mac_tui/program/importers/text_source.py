"""A program's Markdown or plain text as lines, and the result of reading it."""

import re
import textwrap
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.program.importers.fences import without_inner_fences
from l2mac_tui.program.waits import Positions
from l2mac_tui.text import brief_list, one_line

ITEM = re.compile(r"(?P<indent>\s*+)(?:(?P<number>\(?\d{1,5}[.)])|[-*+•–])\s++(?=\S)")
TOO_DEEP = f"it has nesting more than {limits.PROGRAM_NESTING} deep"
_FINISHED = re.compile(r"\[[xX]\](?!\()|[✅☑✔✓]|~~[^~]++~~$")
_ENDS_AS_FINISHED = re.compile(r"✅$|[✅(\[] ?(?:done|completed?)[)\]]?$", re.IGNORECASE)
# After a dash, the word may be part of a name, as in "Filter - completed". So it needs capitals, or a step's number.
_ENDS_WITH_A_STATUS = re.compile(r"(?:[—–]| -) ?(?:(?P<capitals>DONE|COMPLETED?)|(?i:done|completed?))$")
FRONT_MATTER = re.compile(r"\A\s*+---[ \t]*+\n\s*+(?=\w[\w-]*+:).*?\n---[ \t]*+(\n|\Z)", re.DOTALL)
_LONGEST_NAME = 40
_MOST_NAMES = 4


class Piece(NamedTuple):
    """A piece of work, which becomes one instruction."""

    title: str  # may be empty
    text: str
    group: int = -1  # the line of the list or heading that it is under; only pieces of one group may run side by side

    @property
    def first_line(self) -> str:
        return self.title or self.text.partition("\n")[0]


class Reading(NamedTuple):
    """What an importer made of a file."""

    preface: str  # is added to the task
    pieces: list[Piece]
    skipped: dict[str, list[str]]  # the names of what is not run, by the reason, such as "ticked"
    remarks: tuple[str, ...] = ()  # anything else that the user should know about how the file was read
    waits: Sequence[Positions] = ()  # one for each piece; with none, each piece follows the one before


class Heading(NamedTuple):
    level: int
    start: int  # its first line
    body: int  # the line after it
    title: str


def is_finished(line: str, *, is_heading: bool) -> bool:
    """Tell whether the line starts with a tick or is struck out. A heading may also end with a tick or "(done)"."""
    if _FINISHED.match(line):
        return True
    if not is_heading:
        return False
    status = _ENDS_WITH_A_STATUS.search(line)
    return bool(_ENDS_AS_FINISHED.search(line) or (status and (status["capitals"] or re.search(r"\d", line))))


def names(texts: Collection[str]) -> str:
    """Quote the starts of the first few texts, for a message."""
    return brief_list([f'"{one_line(text, _LONGEST_NAME)}"' for text in texts], _MOST_NAMES)


def added_to_task(texts: Collection[str]) -> tuple[str, ...]:
    """Return the remark that these were added to the task, or no remark if there are none."""
    if not texts:
        return ()
    return (f"Added to the task, and not run: {names(texts)}.",)


class Source:
    """The lines of a text, counted from 0. Front matter is removed; rules and HTML comments are left blank."""

    def __init__(self, text: str) -> None:
        from markdown_it import MarkdownIt  # slow to load, and most runs have no such file

        text = textwrap.dedent(FRONT_MATTER.sub("", text))
        self.lines = [line.rstrip() for line in text.split("\n")]
        self.fenced: set[int] = set()  # the lines of code blocks
        self.headings: list[Heading] = []

        tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(without_inner_fences(self.lines)))
        for index, token in enumerate(tokens):
            if not token.map:
                continue
            start, end = token.map
            is_comment = token.type == "html_block" and token.content.lstrip().startswith("<!--")
            if token.type == "fence":
                self.fenced.update(range(start, end))
            elif token.type == "hr" or is_comment:
                self.lines[start:end] = [""] * (end - start)
            elif token.type == "heading_open" and token.level == 0:
                level = int(token.tag.removeprefix("h"))
                self.headings.append(Heading(level, start, end, title=tokens[index + 1].content))

        for number, line in enumerate(self.lines):
            if number not in self.fenced:
                self.lines[number] = line.expandtabs(4)

    def headings_between(self, start: int, end: int) -> list[Heading]:
        first = bisect_left(self.headings, start, key=attrgetter("start"))
        last = bisect_left(self.headings, end, key=attrgetter("start"))
        return self.headings[first:last]

    def list_markers(self) -> dict[int, re.Match[str]]:
        """Return the bullet or number of each line that opens a list item, by line number."""
        markers = {}
        for number, line in enumerate(self.lines):
            marker = ITEM.match(line)
            if marker and number not in self.fenced:
                markers[number] = marker
        return markers

    def text_of(self, numbers: Iterable[int]) -> str:
        """Join these lines, with no more than one blank line in a row outside code."""
        kept: list[str] = []
        for number in numbers:
            line = self.lines[number]
            follows_text = bool(kept and kept[-1])
            if line or follows_text or number in self.fenced:
                kept.append(line)
        return textwrap.dedent("\n".join(kept)).strip("\n")

    def text_between(self, start: int, end: int) -> str:
        return self.text_of(range(start, end))

    def text_without(self, numbers: Collection[int]) -> str:
        return self.text_of(number for number in range(len(self.lines)) if number not in numbers)

    def spans(self, starts: list[int]) -> list[tuple[int, int]]:
        """Return the start and end of each part, where a part ends at the next start or at the end of the text."""
        return list(pairwise([*starts, len(self.lines)]))
