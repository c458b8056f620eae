"""Reads a plan of checkboxes, as spec-kit, Kiro, ralphex and roadmaps have it. Unticked items are the work."""

import re
from collections.abc import Sequence

from l2mac_tui.program.importers.list_items import BOX, ListItem, find_lists
from l2mac_tui.program.importers.text_source import Heading, Piece, Reading, Source, added_to_task, is_finished, names
from l2mac_tui.text import one_line

_STEP = re.compile(r"\W*+(?:task|step|iteration)\s++#?\d", re.IGNORECASE)
_NUMBERED = re.compile(r"\d{1,5}[.)]\s|[A-Z]{1,8}-\d")
_OWN_ID = re.compile(r"\W*+(?:\d++\.\d|[A-Z]{1,8}-?\d{2})")
_CRITERIA = re.compile(
    r"\W*+(?:\d++\W++)?(?:(?:acceptance|success) criteria|definition of done|done when|before merging"
    r"|requirements)\W*+$",
    re.IGNORECASE,
)
_NOT_WANTED = re.compile(r"\W*+(?:\d++\W++)?(?:out of scope|non-goals|open questions|won.t do)\W*+$", re.IGNORECASE)
_MOST_PARTS_OF_AN_ITEM = 12  # more boxes under a plain item are a list of their own
_MOST_PARTS_OF_A_SECTION = 25
_LONGEST_PARENT_TEXT = 1000


class Checklist:
    """Sorts a text into pieces of work, things that are ticked, and the rest, which is added to the task."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._headings = source.headings
        self._spans = source.spans([heading.start for heading in source.headings])
        self._has_steps = any(_STEP.match(heading.title) for heading in source.headings)

        # Lists and boxes are kept by their first line.
        self._lists = {items[0].start: items for items in find_lists(source)}
        self._boxes: dict[int, ListItem] = {}
        for items in self._lists.values():
            for item in items:
                self._boxes.update({box.start: box for box in item.boxes()})
        self._criteria: set[int] = set()  # the boxes under a heading such as "Acceptance criteria"
        for heading, span in zip(self._headings, self._spans, strict=True):
            if _CRITERIA.match(heading.title):
                self._criteria.update(box.start for box in self._boxes_in(*span))

        self._taken_lines: set[int] = set()  # the other lines are added to the task
        self._pieces: list[Piece] = []
        self._ticked: list[str] = []
        self._not_run: list[str] = []

    def is_the_plan(self, pieces_with_no_box: int) -> bool:
        """Tell whether the boxes are the plan, given what splitting the text in the usual way would make of it."""
        if self._has_steps or not pieces_with_no_box:
            return bool(self._boxes)
        return len(self._boxes) - len(self._criteria) > pieces_with_no_box

    def read(self) -> Reading:
        line_count = len(self._source.lines)
        if not self._has_steps:
            first_heading = self._headings[0].start if self._headings else line_count
            self._take_lists(0, first_heading, parents=[])
        self._take_sections()

        remarks = added_to_task(self._not_run)
        begun = [box.text for box in self._boxes.values() if box.is_begun]
        if begun:
            remarks = (f"Taken as unfinished, for lack of an x: {names(begun)}.", *remarks)
        preface = self._source.text_of(number for number in range(line_count) if number not in self._taken_lines)
        return Reading(preface, self._pieces, {"ticked": self._ticked}, remarks)

    def _take_sections(self) -> None:
        has_other_work = self._has_work_besides_criteria()
        parents: list[Heading] = []  # the current heading and those that it is under
        for index, heading in enumerate(self._headings):
            start, end = self._spans[index]
            is_title = index == 0 and self._has_title()
            if start in self._taken_lines:
                continue
            if self._take_whole_section(index, is_title=is_title):
                continue
            # The document's title says nothing about where an item belongs.
            if not is_title:
                parents = [parent for parent in parents if parent.level < heading.level]
                parents.append(heading)
            if any(_NOT_WANTED.match(parent.title) for parent in parents):
                self._remove_boxes(start, end)
                self._not_run.append(heading.title)
                continue

            is_above_steps = is_title and self._has_steps and not _STEP.match(heading.title)
            is_criteria = has_other_work and _CRITERIA.match(heading.title)
            has_work = False
            if not is_above_steps and not is_criteria:
                has_work = self._take_lists(start, end, [parent.title for parent in parents])
            if not has_work and not is_title and not self._has_subsections(index):
                self._not_run.append(heading.title)

    def _has_work_besides_criteria(self) -> bool:
        if self._has_steps:
            return True
        return any(not box.is_ticked and box.start not in self._criteria for box in self._boxes.values())

    def _has_title(self) -> bool:
        first, *others = self._headings
        return all(other.level > first.level for other in others)

    def _has_subsections(self, index: int) -> bool:
        headings = self._headings
        return index + 1 < len(headings) and headings[index + 1].level > headings[index].level

    def _boxes_in(self, start: int, end: int) -> list[ListItem]:
        return [self._boxes[number] for number in range(start, end) if number in self._boxes]

    def _remove_boxes(self, start: int, end: int) -> None:
        """Turn these items into plain ones, so that they do not become requirements when they are added to the task."""
        lines = self._source.lines
        for box in self._boxes_in(start, end):
            lines[box.start] = BOX.sub("", lines[box.start], count=1)

    def _take_whole_section(self, index: int, *, is_title: bool) -> bool:
        """Take a section that is finished, or is one piece of work whose boxes are its parts. Tell whether it was."""
        heading = self._headings[index]
        end = self._end_with_subsections(index)
        boxes = self._boxes_in(heading.body, end)
        is_one_piece = self._is_one_piece(index, boxes, is_title=is_title)
        is_heading_ticked = not is_title and is_finished(heading.title, is_heading=True)
        are_boxes_ticked = bool(boxes) and all(box.is_ticked for box in boxes)
        if is_heading_ticked or (is_one_piece and are_boxes_ticked):
            self._ticked.append(heading.title)
        elif is_one_piece:
            text = self._text_of(range(heading.body, end))
            self._pieces.append(Piece(heading.title, text or heading.title))
        else:
            return False
        self._taken_lines.update(range(heading.start, end))
        return True

    def _end_with_subsections(self, index: int) -> int:
        """Return the line at which a section ends. A subsection that is a step or has a number is not part of it."""
        level = self._headings[index].level
        for later_index in range(index + 1, len(self._headings)):
            later = self._headings[later_index]
            if later.level <= level or _STEP.match(later.title) or _NUMBERED.match(later.title):
                return later.start
        return len(self._source.lines)

    def _is_one_piece(self, index: int, boxes: list[ListItem], *, is_title: bool) -> bool:
        heading = self._headings[index]
        if len(boxes) > _MOST_PARTS_OF_A_SECTION:
            return False
        if _NOT_WANTED.match(heading.title) or _CRITERIA.match(heading.title):
            return False
        if _STEP.match(heading.title):
            return True
        if is_title or not boxes or any(_OWN_ID.match(box.text) for box in boxes):
            return False
        if _NUMBERED.match(heading.title):
            return True
        _, end = self._spans[index]
        return any(_CRITERIA.match(line) for line in self._source.lines[heading.body : end])

    def _take_lists(self, start: int, end: int, parents: list[str]) -> bool:
        """Take the lists with boxes that begin in these lines. Tell whether there were any."""
        has_work = False
        for number in range(start, end):
            items = self._lists.get(number, [])
            if any(item.boxes() for item in items):
                self._take_list(items, parents)
                has_work = True
        return has_work

    def _take_list(self, items: list[ListItem], parents: list[str]) -> None:
        is_list_of_boxes = any(item.has_box for item in items)
        for item in items:
            if is_list_of_boxes and not item.boxes():
                self._not_run.append(item.text)
            else:
                self._taken_lines.update(item.lines())
                self._take_item(item, parents)

    def _take_item(self, item: ListItem, parents: list[str]) -> None:
        parts = [box for box in item.boxes() if box is not item]
        has_open_parts = not all(part.is_ticked for part in parts)
        is_ticked_by_its_parts = not item.has_box and bool(parts) and not has_open_parts
        if has_open_parts and (item.has_box or len(parts) > _MOST_PARTS_OF_AN_ITEM):
            self._take_children(item, parents)
        elif item.is_ticked or is_ticked_by_its_parts:
            self._ticked += [part.text for part in parts or [item]]
        else:
            details = self._text_of(item.lines()[1:])
            text = f"{item.text}\n{details}".strip()
            if parents:
                text += f"\n\nPart of: {' > '.join(parents)}"
            self._pieces.append(Piece("", text))

    def _take_children(self, item: ListItem, parents: list[str]) -> None:
        """Take each child with a box as work of its own. The rest of the item tells them what they are part of."""
        own_lines = list(range(item.start + 1, item.end))
        for child in item.children:
            if not child.boxes():
                own_lines += child.lines()
        own_text = f"{item.text}\n{self._text_of(own_lines)}".strip()
        parents = [*parents, one_line(own_text, _LONGEST_PARENT_TEXT)]
        for child in item.children:
            if child.boxes():
                self._take_item(child, parents)

    def _text_of(self, numbers: Sequence[int]) -> str:
        text = self._source.text_of(numbers)
        if any(number in self._boxes and self._boxes[number].is_ticked for number in numbers):
            text += "\n\nWhat is ticked is done already."
        return text
