"""Reads a plan whose work stands in `<task>` elements, as GSD writes it. It looks like XML, but nothing is escaped."""

import re
import textwrap

from l2mac_tui.program.importers.text_source import Piece, Reading, Source

_OPENING = re.compile(r"\s*+<task[\s>]")
_NAME = re.compile(r"<(?:name|n)>(.{1,500}?)</(?:name|n)>")


def has_task_elements(source: Source) -> bool:
    """Tell such a plan from one that only shows some XML, which is fenced or indented."""
    lines = [line for number, line in enumerate(source.lines) if number not in source.fenced]
    return "<tasks>" in lines and any(map(_OPENING.match, lines))


def read_task_elements(text: str) -> Reading:
    """Give each element whole, since its tags say which part is the action and which the check."""
    elements: list[list[str]] = []
    other_lines = []
    is_inside = False
    for line in text.split("\n"):
        if _OPENING.match(line):
            elements.append([])
            is_inside = True
        if is_inside:
            elements[-1].append(line)
        elif line.strip() not in ("<tasks>", "</tasks>"):
            other_lines.append(line)
        if line.rstrip().endswith(("</task>", "</tasks>")):
            is_inside = False

    pieces = []
    for number, lines in enumerate(elements, 1):
        element = textwrap.dedent("\n".join(lines))
        name = _NAME.search(element)
        title = name[1] if name else f"Task {number}"
        pieces.append(Piece(title, element))
    return Reading("\n".join(other_lines).strip(), pieces, {})
