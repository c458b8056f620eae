"""Reads a plan of boxes, as spec-kit, Kiro, ralphex and roadmaps have it. Unticked items are the work."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from l2mac_tui import limits
from l2mac_tui.program.importers.text_source import Heading, Piece, Reading, Source, is_finished, joined_the_task, names
from l2mac_tui.program.requirements import BOX, TICKS
from l2mac_tui.text import one_line

_BOX = re.compile(BOX)
_LABEL = re.compile(r"\d{1,5}(?:\.\d{1,5}){0,8}(?=\.?\s)")
_STEP = re.compile(r"\W*+(?:task|step|iteration)\s++#?\d", re.IGNORECASE)
_NUMBERED = re.compile(r"\d{1,5}[.)]\s|[A-Z]{1,8}-\d")
_OWN_ID = re.compile(r"\W*+(?:\d++\.\d|[A-Z]{1,8}-?\d{2})")
_CRITERIA = re.compile(
    r"\W*+(?:\d++\W++)?(?:(?:acceptance|success) criteria|definition of done|done when|before merging"
    r"|requirements)\W*+$",
    re.IGNORECASE,
)
_NOT_WANTED = re.compile(r"\W*+(?:\d++\W++)?(?:out of scope|non-goals|open questions|won.t do)\W*+$", re.IGNORECASE)
_MOST_PARTS = 12  # of one piece of work; more boxes under a plain item are a list of their own
_MOST_PARTS_OF_A_STEP = 25


@dataclass
class _Item:
    start: int
    end: int  # of its own lines, before any item inside it
    indent: int
    is_numbered: bool
    mark: str | None  # what is in its box, if it has one
    text: str  # its first line
    children: list["_Item"] = field(default_factory=list)

    def holds(self, other: "_Item") -> bool:
        if other.indent != self.indent and other.indent != self.indent + 1:
            return other.indent > self.indent
        own = _LABEL.match(self.text)
        others = _LABEL.match(other.text)
        is_part = own and others and others[0].startswith(f"{own[0]}.")  # Kiro puts 2.1 level with 2.
        return bool(is_part) or (self.is_numbered and not other.is_numbered)

    def family(self) -> Iterator["_Item"]:
        yield self
        for child in self.children:
            yield from child.family()

    def boxes(self) -> list["_Item"]:
        return [item for item in self.family() if item.mark is not None]

    def lines(self) -> list[int]:
        return [n for item in self.family() for n in range(item.start, item.end)]

    @property
    def is_ticked(self) -> bool:
        return self.mark in TICKS or is_finished(self.text, is_heading=False)


def _lists(source: Source) -> list[list[_Item]]:
    """The outermost items of each list. A heading, or a paragraph at the margin, ends a list."""
    lists: list[list[_Item]] = []
    within: list[_Item] = []
    openings = source.items()
    headings = {heading.start for heading in source.headings}
    for n, line in enumerate(source.lines):
        if found := openings.get(n):
            box = _BOX.match(line, found.end())
            text = line[(box or found).end() :]
            item = _Item(n, n + 1, len(found["indent"]), bool(found["number"]), box["mark"] if box else None, text)
            lists += [] if within else [[]]
            while within and not within[-1].holds(item):
                within.pop()
            (within[-1].children if within else lists[-1]).append(item)
            within.append(item)
            if len(within) > limits.PROGRAM_NESTING:
                raise ValueError(f"it has nesting more than {limits.PROGRAM_NESTING} deep")
        elif within:
            is_outside = line[: within[0].indent + 1].strip() and not source.lines[n - 1] and n - 1 not in source.fenced
            if n in headings or is_outside:
                within = []
            else:
                within[-1].end = n + 1
    return lists


class Checklist:
    def __init__(self, source: Source) -> None:
        self._source = source
        lists = _lists(source)
        self._lists = {items[0].start: items for items in lists}
        self._boxes = {box.start: box for items in lists for item in items for box in item.boxes()}
        self._spans = source.spans([heading.start for heading in source.headings])
        stating = (span for h, span in zip(source.headings, self._spans, strict=True) if _CRITERIA.match(h.title))
        self._criteria = {box.start for span in stating for box in self._boxes_in(*span)}
        self._has_steps = any(_STEP.match(heading.title) for heading in source.headings)
        self._taken: set[int] = set()  # lines that do not join the task
        self._pieces: list[Piece] = []
        self._ticked: list[str] = []
        self._aside: list[str] = []

    def outweighs(self, pieces_with_no_box: int) -> bool:
        """Whether the boxes are the plan, given what another reading would make of the text."""
        if self._has_steps or not pieces_with_no_box:
            return bool(self._boxes)
        return len(self._boxes) - len(self._criteria) > pieces_with_no_box

    def read(self) -> Reading:
        source = self._source
        headings = self._source.headings
        has_other_work = self._has_steps or any(
            n not in self._criteria for n, b in self._boxes.items() if not b.is_ticked
        )
        # A title says nothing about where an item stands.
        has_title = bool(headings) and all(other.level > headings[0].level for other in headings[1:])
        above: list[Heading] = []
        self._section(0, headings[0].start if headings else len(source.lines), [], is_work=not self._has_steps)
        for index, (start, end) in enumerate(self._spans):
            heading = headings[index]
            is_title = has_title and not index
            if start in self._taken or self._as_a_whole(index, is_title=is_title):
                continue
            above = [] if is_title else [*(other for other in above if other.level < heading.level), heading]
            if any(_NOT_WANTED.match(other.title) for other in above):
                for n in (box.start for box in self._boxes_in(start, end)):  # so that they are no requirements either
                    source.lines[n] = _BOX.sub("", source.lines[n], count=1)
                self._aside.append(heading.title)
                continue
            is_above_steps = is_title and self._has_steps and not _STEP.match(heading.title)
            states_needs = is_above_steps or (_CRITERIA.match(heading.title) and has_other_work)
            has_work = self._section(start, end, [other.title for other in above], is_work=not states_needs)
            is_last_of_its_kind = index + 1 == len(headings) or headings[index + 1].level <= heading.level
            if not has_work and not is_title and is_last_of_its_kind:
                self._aside.append(heading.title)
        begun = [box.text for box in self._boxes.values() if box.mark and box.mark.strip() and not box.is_ticked]
        remarks = (f"Taken as unfinished, for lack of an x: {names(begun)}.",) if begun else ()
        preface = source.text_of(n for n in range(len(source.lines)) if n not in self._taken)
        return Reading(preface, self._pieces, {"ticked": self._ticked}, (*remarks, *joined_the_task(self._aside)))

    def _boxes_in(self, start: int, end: int) -> list[_Item]:
        return [self._boxes[n] for n in range(start, end) if n in self._boxes]

    def _as_a_whole(self, index: int, *, is_title: bool) -> bool:
        """Takes a section that is finished, or is one piece of work whose boxes are its parts. Says whether it did."""
        source = self._source
        heading = self._source.headings[index]
        later = (source.headings[n] for n in range(index + 1, len(source.headings)))
        ends = (h.start for h in later if h.level <= heading.level or _STEP.match(h.title) or _NUMBERED.match(h.title))
        lines = range(heading.body, next(ends, len(source.lines)))
        boxes = self._boxes_in(lines.start, lines.stop)
        has_criteria = any(_CRITERIA.match(source.lines[n]) for n in range(heading.body, self._spans[index][1]))
        are_parts = boxes and not is_title and not any(_OWN_ID.match(box.text) for box in boxes)
        is_one = _STEP.match(heading.title) or (are_parts and (_NUMBERED.match(heading.title) or has_criteria))
        is_one = is_one and len(boxes) <= _MOST_PARTS_OF_A_STEP
        is_one = is_one and not (_NOT_WANTED.match(heading.title) or _CRITERIA.match(heading.title))
        is_marked = not is_title and is_finished(heading.title, is_heading=True)
        if is_marked or (is_one and boxes and all(box.is_ticked for box in boxes)):
            self._ticked.append(heading.title)
        elif is_one:
            self._pieces.append(Piece(heading.title, self._text(lines) or heading.title))
        else:
            return False
        self._taken.update(range(heading.start, lines.stop))
        return True

    def _section(self, start: int, end: int, place: list[str], *, is_work: bool) -> bool:
        lists = [self._lists[n] for n in range(start, end) if is_work and n in self._lists]
        lists = [items for items in lists if any(item.boxes() for item in items)]
        for items in lists:
            is_of_boxes = any(item.mark is not None for item in items)
            for item in items:
                if is_of_boxes and not item.boxes():
                    self._aside.append(item.text)
                else:
                    self._taken.update(item.lines())
                    self._work(item, place)
        return bool(lists)

    def _work(self, item: _Item, place: list[str]) -> None:
        parts = [box for child in item.children for box in child.boxes()]
        has_open_parts = not all(part.is_ticked for part in parts)
        if has_open_parts and (item.mark is not None or len(parts) > _MOST_PARTS):
            details = [n for child in item.children if not child.boxes() for n in child.lines()]
            own = f"{item.text}\n{self._text([*range(item.start + 1, item.end), *details])}".strip()
            for child in item.children:
                if child.boxes():
                    self._work(child, [*place, one_line(own, 1000)])
        elif item.is_ticked or (item.mark is None and parts and not has_open_parts):
            self._ticked += [part.text for part in parts or [item]]
        else:
            where = f"\n\nPart of: {' > '.join(place)}" if place else ""
            self._pieces.append(Piece("", f"{item.text}\n{self._text(item.lines()[1:])}".strip() + where))

    def _text(self, numbers: range | list[int]) -> str:
        has_ticks = any(n in self._boxes and self._boxes[n].is_ticked for n in numbers)
        return self._source.text_of(numbers) + ("\n\nWhat is ticked is done already." if has_ticks else "")
