"""Tells the sections that are work from those that explain, in a plan with neither boxes nor numbered steps."""

from collections.abc import Iterable

from l2mac_tui.program.importers import heading_words
from l2mac_tui.program.importers.text_source import ITEM, Heading, Source


def section_headings(headings: list[Heading]) -> list[Heading]:
    """Return the headings at the highest level that has several. Single ones above that level are titles."""
    while len(headings) > 1 and headings[0].level < min(heading.level for heading in headings[1:]):
        headings = headings[1:]
    if len(headings) < 2:
        return []
    return [heading for heading in headings if heading.level <= headings[0].level]


def work_among(source: Source, spans: dict[Heading, tuple[int, int]]) -> tuple[set[Heading], Heading | None]:
    """Return the sections that are one piece of work each, and the one that holds several pieces, if any does."""
    sections = _without_background(list(spans))
    if len(sections) == 1:
        return set(), sections[0]
    texts = {section: source.text_between(section.body, spans[section][1]) for section in sections}
    actions = {section for section in sections if heading_words.asks_for_work(section.title, texts[section])}
    numbered = [section for section in sections if heading_words.is_numbered(section.title)]
    holders = [section for section in sections if _holds_the_work(source, section, end=spans[section][1])]
    # A design comes before the steps that carry it out, so the last such section is the one.
    if holders and (len(numbered) < 2 or holders[-1] in numbered):
        return actions, holders[-1]
    if len(numbered) < 2:
        return set(sections), None
    first = sections.index(numbered[0])
    last = sections.index(numbered[-1])
    return actions.union(sections[first : last + 1]), None


def _without_background(sections: list[Heading]) -> list[Heading]:
    """Leave out sections such as "Overview" at the start and the end. Among the work, "Notes" is likely a feature."""
    start = _count_leading_background(sections)
    if start == len(sections):
        return sections
    end = len(sections) - _count_leading_background(reversed(sections))
    return sections[start:end]


def _count_leading_background(sections: Iterable[Heading]) -> int:
    count = 0
    for section in sections:
        if not heading_words.is_background(section.title):
            break
        count += 1
    return count


def _holds_the_work(source: Source, section: Heading, end: int) -> bool:
    """Tell whether a section is named like "Implementation plan" and has several parts."""
    if not heading_words.may_name_the_work(section.title):
        return False
    parts = source.headings_between(section.body, end)
    if not parts:
        return _count_numbered_items(source, section.body, end) > 1
    if not heading_words.names_the_work(section.title):
        parts = [part for part in parts if heading_words.is_numbered(part.title)]
    return len(parts) > 1


def _count_numbered_items(source: Source, start: int, end: int) -> int:
    count = 0
    for number in range(start, end):
        marker = ITEM.match(source.lines[number])
        if marker and marker["number"] and not marker["indent"] and number not in source.fenced:
            count += 1
    return count
