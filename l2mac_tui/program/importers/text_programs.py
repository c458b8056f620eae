"""Splits Markdown or plain text into instructions, taking lists as people type them rather than as Markdown wants."""

import re
from collections.abc import Iterable
from itertools import pairwise

from l2mac_tui import limits
from l2mac_tui.program import requirements
from l2mac_tui.program.importers.checklists import Checklist
from l2mac_tui.program.importers.list_items import BOX
from l2mac_tui.program.importers.numbered_steps import read_numbered_steps
from l2mac_tui.program.importers.task_elements import has_task_elements, read_task_elements
from l2mac_tui.program.importers.text_source import (
    ITEM,
    TOO_DEEP,
    Heading,
    Piece,
    Reading,
    Source,
    added_to_task,
    is_finished,
)
from l2mac_tui.program.importers.work_sections import section_headings, work_among


def split_instructions(text: str, *, markdown: bool) -> Reading:
    filled_lines = [line for line in text.split("\n") if line.strip()]
    if len(filled_lines) > limits.PROGRAM_LINES:
        raise ValueError(f"it has over {limits.PROGRAM_LINES:,} lines of text. Shorten it, or give it as JSON or YAML")
    source = Source(text)
    if has_task_elements(source):
        return read_task_elements(text)
    checklist = Checklist(source)
    reading = read_numbered_steps(source) or _split(source, markdown=markdown)
    # A few boxes in a plan of headings, items or paragraphs are details of that plan.
    pieces_with_no_box = [piece for piece in reading.pieces if not _has_box(piece.text)]
    if checklist.is_the_plan(len(pieces_with_no_box)):
        return checklist.read()
    return _without_finished(reading)


def _has_box(text: str) -> bool:
    return bool(BOX.match(text)) or any(requirements.items(text))


def _without_finished(reading: Reading) -> Reading:
    """Skip the pieces that are ticked, and take the empty box off the others."""
    pieces = []
    ticked = []
    for title, body, group in reading.pieces:
        has_ticked_box = False
        box = BOX.match(body)
        if box and not title:
            has_ticked_box = box["mark"] in requirements.TICKS
            body = body[box.end() :]
        name = title or body.partition("\n")[0]
        if has_ticked_box or is_finished(name, is_heading=bool(title)):
            ticked.append(name)
        else:
            pieces.append(Piece(title.removeprefix("[ ] "), body, group))
    return reading._replace(pieces=pieces, skipped={"ticked": ticked})


def _split(source: Source, *, markdown: bool) -> Reading:
    return (
        _by_heading(source, markdown=markdown)
        or _by_item(source, markdown=markdown)
        or _by_paragraph(source, markdown=markdown)
    )


def _by_heading(source: Source, *, markdown: bool) -> Reading | None:
    sections = section_headings(source.headings)
    if not sections:
        return None
    spans = dict(zip(sections, source.spans([section.start for section in sections]), strict=True))
    work, holder = work_among(source, spans)

    pieces = []
    preface = [source.text_between(0, sections[0].start)]
    background = []
    inner_remarks: tuple[str, ...] = ()
    for section, (start, end) in spans.items():
        if section == holder:
            inner = _split(Source(source.text_between(start, end)), markdown=markdown)
            pieces += [piece._replace(group=start) for piece in inner.pieces]
            preface.append(inner.preface)
            inner_remarks = inner.remarks
        elif section in work:
            text = source.text_between(section.body, end) or section.title
            if text:
                pieces.append(Piece(section.title, text))
        else:
            preface.append(source.text_between(start, end))
            background.append(section.title)
    return Reading("\n\n".join(preface).strip(), pieces, {}, added_to_task(background) + inner_remarks)


def _by_item(source: Source, *, markdown: bool) -> Reading | None:
    """Split at the outermost list items. Their details may be indented by any amount, or be bullets under a number."""
    markers = source.list_markers()
    if not markers:
        return None
    _check_nesting(markers.values())
    list_start = min(markers)
    if not markdown and _list_is_a_detail(source, list_start, set(markers)):
        return None

    first = markers[list_start]
    outermost = []
    for number, marker in markers.items():
        is_at_margin = len(marker["indent"]) <= len(first["indent"]) + 1
        is_bullet_under_number = first["number"] and not marker["number"]
        if is_at_margin and not is_bullet_under_number:
            outermost.append(number)

    pieces = []
    for start, end in source.spans(outermost):
        first_line = source.lines[start][markers[start].end() :]
        details = source.text_between(start + 1, end)
        pieces.append(Piece("", f"{first_line}\n{details}"))
    return Reading(source.text_between(0, list_start), pieces, {})


def _check_nesting(markers: Iterable[re.Match[str]]) -> None:
    open_indents: list[int] = []
    for marker in markers:
        indent = len(marker["indent"])
        while open_indents and open_indents[-1] >= indent:
            open_indents.pop()
        open_indents.append(indent)
        if len(open_indents) > limits.PROGRAM_NESTING:
            raise ValueError(TOO_DEEP)


def _list_is_a_detail(source: Source, list_start: int, item_lines: set[int]) -> bool:
    """Tell whether a list in plain text hangs from one of several paragraphs or lines, and so belongs to that one."""
    heading_lines = {heading.body - 1 for heading in source.headings}
    line_above = list_start - 1
    if list_start == 0 or not source.lines[line_above] or line_above in heading_lines:
        return False
    not_prose = item_lines | source.fenced | heading_lines
    prose = [number for number, line in enumerate(source.lines) if _starts_at_margin(line) and number not in not_prose]
    return len(prose) > 1 or any(number > list_start for number in prose)


def _starts_at_margin(line: str) -> bool:
    return bool(line[:1].strip())


def _by_paragraph(source: Source, *, markdown: bool) -> Reading:
    """Split at blank lines or, if there are none, at each line. Markdown under a title is one instruction."""
    start = 0
    if source.headings:
        heading = source.headings[-1]
        if markdown and heading.title:
            return _as_one_piece(source, heading)
        # In plain text, only a first line is a title.
        if not any(source.lines[: heading.start]):
            start = heading.body
    spans = source.spans(_paragraph_starts(source, start))
    pieces = [Piece("", source.text_between(*span)) for span in spans]
    return Reading(source.text_between(0, start), pieces, {})


def _as_one_piece(source: Source, heading: Heading) -> Reading:
    preface = source.text_between(0, heading.start)
    body = source.text_between(heading.body, len(source.lines))
    if not body:
        return Reading(preface, [], {})
    return Reading(preface, [Piece(heading.title, body)], {})


def _paragraph_starts(source: Source, start: int) -> list[int]:
    lines = source.lines
    filled = [number for number in range(start, len(lines)) if lines[number] or number in source.fenced]
    starts = filled[:1]
    after_gaps = [number for previous, number in pairwise(filled) if number > previous + 1]
    if after_gaps:
        return starts + after_gaps
    for number in filled[1:]:
        line = lines[number]
        if number not in source.fenced and _starts_at_margin(line) and not ITEM.match(line):
            starts.append(number)
    return starts
