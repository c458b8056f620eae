"""Splits Markdown or plain text into instructions, taking lists as people type them rather than as Markdown wants."""

import re
import textwrap
from itertools import pairwise

from markdown_it import MarkdownIt

from l2mac_tui import limits

Split = tuple[str, list[tuple[str, str]]]  # what stands above the instructions; then each one's title and text

_ITEM = re.compile(r"(?P<indent>\s*)(?:(?P<number>\(?\d{1,5}[.)])|[-*+•–])\s+(?:\[[ xX]\]\s+)?(?=\S)")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?=\w[\w-]*:).*?\n---[ \t]*(\n|\Z)", re.DOTALL)


class _Source:
    def __init__(self, text: str) -> None:
        self.lines = [line.rstrip() for line in textwrap.dedent(_FRONT_MATTER.sub("", text)).split("\n")]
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
            (token.tag, token.map[0], token.map[1], inline.content)
            for token, inline in pairwise(tokens)
            if token.type == "heading_open" and token.level == 0 and token.map
        ]

    def joined(self, start: int, end: int | None = None) -> str:
        return textwrap.dedent("\n".join(self.lines[start:end])).strip("\n")

    def pieces(self, starts: list[int]) -> list[tuple[int, int]]:
        return list(pairwise([*starts, len(self.lines)]))


def split_instructions(source: str, *, markdown: bool) -> Split:
    text = _Source(source)
    return _by_heading(text) or _by_item(text, markdown=markdown) or _by_paragraph(text, markdown=markdown)


def _by_heading(text: _Source) -> Split | None:
    """At the highest level that has several headings. Single ones above them are titles."""
    headings = text.headings
    while len(headings) > 1 and headings[0][0] < min(tag for tag, *_ in headings[1:]):
        headings = headings[1:]
    if len(headings) < 2:
        return None
    parts = [heading for heading in headings if heading[0] <= headings[0][0]]
    spans = text.pieces([start for _, start, _, _ in parts])
    pieces = [
        (title, text.joined(body, end) or title) for (_, _, body, title), (_, end) in zip(parts, spans, strict=True)
    ]
    return text.joined(0, parts[0][1]), [piece for piece in pieces if piece[1]]


def _by_item(text: _Source, *, markdown: bool) -> Split | None:
    """Details may be indented by any amount, or be bullets under a number."""
    lines = text.lines
    items = {n: found for n, line in enumerate(lines) if n not in text.fenced and (found := _ITEM.match(line))}
    if not items:
        return None
    indents: list[int] = []
    for found in items.values():
        indents = [*(indent for indent in indents if indent < len(found["indent"])), len(found["indent"])]
        if len(indents) > limits.PROGRAM_NESTING:
            raise ValueError(f"it has nesting more than {limits.PROGRAM_NESTING} deep")
    start, first = next(iter(items.items()))
    margin = len(first["indent"])
    tops = [
        n
        for n, found in items.items()
        if len(found["indent"]) <= margin + 1 and (found["number"] or not first["number"])
    ]
    if not markdown and _is_a_detail(text, start, set(items)):
        return None
    bodies = (f"{lines[n][items[n].end() :]}\n{text.joined(n + 1, end)}" for n, end in text.pieces(tops))
    return text.joined(0, start), [("", body) for body in bodies]


def _is_a_detail(text: _Source, start: int, items: set[int]) -> bool:
    """In plain text, a list that hangs from one of several paragraphs or lines belongs to that one."""
    lines, titles = text.lines, {end - 1 for _, _, end, _ in text.headings}
    if not start or not lines[start - 1] or start - 1 in titles:
        return False
    known = items | text.fenced | titles
    others = [n for n, line in enumerate(lines) if line[:1].strip() and n not in known]
    return any(n > start for n in others) or len(others) > 1


def _by_paragraph(text: _Source, *, markdown: bool) -> Split:
    lines = text.lines
    _, above, start, title = text.headings[-1] if text.headings else ("", 0, 0, "")
    if markdown and title:
        return text.joined(0, above), [(title, body)] if (body := text.joined(start)) else []
    start = 0 if any(lines[:above]) else start  # in plain text, only a first line is a title
    filled = [n for n in range(start, len(lines)) if lines[n] or n in text.fenced]
    after_gaps = [n for previous, n in pairwise(filled) if n > previous + 1]
    own_lines = [n for n in filled[1:] if n not in text.fenced and lines[n][0].strip() and not _ITEM.match(lines[n])]
    spans = text.pieces([*filled[:1], *(after_gaps or own_lines)])
    return text.joined(0, start), [("", text.joined(*span)) for span in spans]
