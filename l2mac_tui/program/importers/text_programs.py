"""Splits Markdown or plain text into instructions, taking lists as people type them rather than as Markdown wants."""

import re
from itertools import pairwise, takewhile

from l2mac_tui import limits
from l2mac_tui.program.importers.checklists import Checklist
from l2mac_tui.program.importers.text_source import ITEM, Heading, Piece, Reading, Source, is_finished, joined_the_task
from l2mac_tui.program.requirements import BOX, TICKS, items

_EXPLAINS = re.compile(
    r"\W*+(?:\d++\W++)?(?:overview|background|context|summary|purpose|(?:non-)?goals?|objectives?|format|legend|notes?"
    r"|(?:path )?conventions|prerequisites|assumptions|constraints|out of scope|(?:table of )?contents|risks"
    r"|open questions|technical details|(?:acceptance|success) criteria|definition of done)\W*+$|\W*+format:",
    re.IGNORECASE,
)
_BOX = re.compile(BOX)


def split_instructions(text: str, *, markdown: bool) -> Reading:
    if sum(bool(line.strip()) for line in text.split("\n")) > limits.PROGRAM_LINES:
        raise ValueError(f"it has over {limits.PROGRAM_LINES:,} lines of text. Shorten it, or give it as JSON or YAML")
    source = Source(text)
    checklist = Checklist(source)
    reading = _split(source, markdown=markdown)
    # A few boxes in a plan of headings, items or paragraphs are details of that plan.
    if checklist.outweighs(sum(not (_BOX.match(piece.text) or any(items(piece.text))) for piece in reading.pieces)):
        return checklist.read()
    pieces = []
    ticked = []
    for title, body in reading.pieces:
        box = None if title else _BOX.match(body)
        body = body[box.end() :] if box else body
        name = title or body.partition("\n")[0]
        if (box and box["mark"] in TICKS) or is_finished(name, is_heading=bool(title)):
            ticked.append(name)
        else:
            pieces.append(Piece(title.removeprefix("[ ] "), body))
    return reading._replace(pieces=pieces, skipped={"ticked": ticked})


def _split(text: Source, *, markdown: bool) -> Reading:
    return (
        _by_heading(text, markdown=markdown)
        or _by_item(text, markdown=markdown)
        or _by_paragraph(text, markdown=markdown)
    )


def _by_heading(text: Source, *, markdown: bool) -> Reading | None:
    """At the highest level that has several headings. Single ones above them are titles."""
    headings = text.headings
    while len(headings) > 1 and headings[0].level < min(heading.level for heading in headings[1:]):
        headings = headings[1:]
    if len(headings) < 2:
        return None
    parts = [heading for heading in headings if heading.level <= headings[0].level]
    ends = {part: end for part, (_, end) in zip(parts, text.spans([part.start for part in parts]), strict=True)}
    # Among the work, "Notes" is more likely a feature.
    before, after = (
        len(list(takewhile(lambda part: _EXPLAINS.match(part.title), run))) for run in (parts, parts[::-1])
    )
    work = parts[before : len(parts) - after]
    aside = [*parts[:before], *parts[len(parts) - after :]] if work else []
    work = work or parts
    preface = "\n\n".join([text.joined(0, parts[0].start), *(text.joined(part.start, ends[part]) for part in aside)])
    if len(work) == 1:
        rest = _split(Source(text.joined(work[0].start, ends[work[0]])), markdown=markdown)
    else:
        pieces = [Piece(part.title, text.joined(part.body, ends[part]) or part.title) for part in work]
        rest = Reading("", [piece for piece in pieces if piece.text], {})
    remarks = (*joined_the_task([part.title for part in aside]), *rest.remarks)
    return rest._replace(preface=f"{preface}\n\n{rest.preface}".strip(), remarks=remarks)


def _by_item(text: Source, *, markdown: bool) -> Reading | None:
    """Details may be indented by any amount, or be bullets under a number."""
    lines = text.lines
    items = text.items()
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
    bodies = (f"{lines[n][items[n].end() :]}\n{text.joined(n + 1, end)}" for n, end in text.spans(tops))
    return Reading(text.joined(0, start), [Piece("", body) for body in bodies], {})


def _is_a_detail(text: Source, start: int, items: set[int]) -> bool:
    """In plain text, a list that hangs from one of several paragraphs or lines belongs to that one."""
    lines = text.lines
    titles = {heading.body - 1 for heading in text.headings}
    if not start or not lines[start - 1] or start - 1 in titles:
        return False
    known = items | text.fenced | titles
    others = [n for n, line in enumerate(lines) if line[:1].strip() and n not in known]
    return any(n > start for n in others) or len(others) > 1


def _by_paragraph(text: Source, *, markdown: bool) -> Reading:
    lines = text.lines
    _, above, start, title = text.headings[-1] if text.headings else Heading(0, 0, 0, "")
    if markdown and title:
        return Reading(text.joined(0, above), [Piece(title, body)] if (body := text.joined(start)) else [], {})
    start = 0 if any(lines[:above]) else start  # in plain text, only a first line is a title
    filled = [n for n in range(start, len(lines)) if lines[n] or n in text.fenced]
    after_gaps = [n for previous, n in pairwise(filled) if n > previous + 1]
    own_lines = [n for n in filled[1:] if n not in text.fenced and lines[n][0].strip() and not ITEM.match(lines[n])]
    spans = text.spans([*filled[:1], *(after_gaps or own_lines)])
    return Reading(text.joined(0, start), [Piece("", text.joined(*span)) for span in spans], {})
