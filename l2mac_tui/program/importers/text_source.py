"""A program's Markdown or plain text as lines, and what reading it gives."""

import re
import textwrap
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

from l2mac_tui.text import brief_list, one_line

ITEM = re.compile(r"(?P<indent>\s*+)(?:(?P<number>\(?\d{1,5}[.)])|[-*+•–])\s++(?=\S)")
_FINISHED = re.compile(r"\[[xX]\](?!\()|[✅☑✔✓]|~~[^~]++~~$")
_FRONT_MATTER = re.compile(r"\A\s*+---[ \t]*+\n\s*+(?=\w[\w-]*+:).*?\n---[ \t]*+(\n|\Z)", re.DOTALL)


class Piece(NamedTuple):
    title: str  # may be empty
    text: str


class Reading(NamedTuple):
    preface: str  # it joins the task
    pieces: list[Piece]
    skipped: dict[str, list[str]]  # the names of what is finished or set aside, by the word for it
    remarks: tuple[str, ...] = ()  # anything else that the user should know of how it was read


class Heading(NamedTuple):
    level: int
    start: int
    body: int  # the line after it
    title: str


def is_finished(line: str, *, is_heading: bool) -> bool:
    """Ticked with no box, or struck out."""
    return bool(_FINISHED.match(line)) or (is_heading and line.endswith("✅"))


def names(texts: Collection[str]) -> str:
    return brief_list([f'"{one_line(text, 40)}"' for text in texts], 4)


def joined_the_task(texts: Collection[str]) -> tuple[str, ...]:
    return (f"Added to the task, and not run: {names(texts)}.",) if texts else ()


class Source:
    def __init__(self, text: str) -> None:
        self.lines = [line.rstrip() for line in textwrap.dedent(_FRONT_MATTER.sub("", text)).split("\n")]
        from markdown_it import MarkdownIt  # slow to load, and most runs have no such file

        tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(self.lines))
        self.fenced: set[int] = set()
        for token in tokens:
            numbers = range(*token.map) if token.map else range(0)
            if token.type == "fence":
                self.fenced.update(numbers)
            elif token.type == "hr" or (token.type == "html_block" and token.content.lstrip().startswith("<!--")):
                self.lines[numbers.start : numbers.stop] = [""] * len(numbers)
        self.lines = [line if n in self.fenced else line.expandtabs(4) for n, line in enumerate(self.lines)]
        self.headings = [
            Heading(int(token.tag[1]), token.map[0], token.map[1], inline.content)
            for token, inline in pairwise(tokens)
            if token.type == "heading_open" and token.level == 0 and token.map
        ]

    def items(self) -> dict[int, re.Match[str]]:
        """The lines that open a list item, by number."""
        return {n: found for n, line in enumerate(self.lines) if n not in self.fenced and (found := ITEM.match(line))}

    def text_of(self, numbers: Iterable[int]) -> str:
        """With no more than one blank line in a row, outside code."""
        kept: list[str] = []
        for n in numbers:
            if self.lines[n] or n in self.fenced or (kept and kept[-1]):
                kept.append(self.lines[n])
        return textwrap.dedent("\n".join(kept)).strip("\n")

    def joined(self, start: int, end: int | None = None) -> str:
        return self.text_of(range(start, len(self.lines) if end is None else end))

    def spans(self, starts: list[int]) -> list[tuple[int, int]]:
        return list(pairwise([*starts, len(self.lines)]))
