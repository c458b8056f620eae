"""Reads a plan of checkboxes, as spec-kit, Kiro, ralphex and roadmaps have it. Unticked items are the work."""

import re
from collections.abc import Sequence

from l2mac_tui.program.importers import heading_words
from l2mac_tui.program.importers.box_roles import BoxRoles
from l2mac_tui.program.importers.list_items import BOX, ListItem, find_lists
from l2mac_tui.program.importers.outline import Section, find_sections
from l2mac_tui.program.importers.text_source import Piece, Reading, Source, added_to_task, is_finished, names
from l2mac_tui.text import one_line

_ABOUT_TESTS = re.compile(r"\btests?\b", re.IGNORECASE)
_MOST_PARTS_OF_AN_ITEM = 12  # more boxes under a plain item are a list of their own
_MOST_PARTS_OF_A_TASK = 25
_LONGEST_PARENT_TEXT = 1000


class Checklist:
    """Sorts a text into pieces of work, things that are ticked, and the rest, which is added to the task."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sections = find_sections(source)

        # Lists and boxes are kept by their first line.
        self._lists = {items[0].start: items for items in find_lists(source)}
        self._boxes: dict[int, ListItem] = {}
        for items in self._lists.values():
            for item in items:
                self._boxes.update({box.start: box for box in item.boxes()})
        self._roles = BoxRoles(source, self._sections, self._lists)

        self._taken_lines: set[int] = set()  # the other lines are added to the task
        self._pieces: list[Piece] = []
        self._ticked: list[str] = []
        self._not_run: list[str] = []

    def is_the_plan(self, pieces_with_no_box: int) -> bool:
        """Tell whether the boxes are the plan, given what splitting the text in the usual way would make of it."""
        if self._roles.steps or self._roles.has_named_work or not pieces_with_no_box:
            return bool(self._boxes)
        return self._roles.work_boxes > pieces_with_no_box

    def read(self) -> Reading:
        first_heading = self._sections[0].start if self._sections else len(self._source.lines)
        self._take_lists(0, first_heading, parents=[])
        for section in self._sections:
            if section.start not in self._taken_lines and not self._take_whole_section(section):
                self._take_own_lines(section)

        remarks = added_to_task(self._not_run)
        begun = [box.text for box in self._boxes.values() if box.is_begun]
        if begun:
            remarks = (f"Taken as unfinished, for lack of an x: {names(begun)}.", *remarks)
        preface = self._source.text_without(self._taken_lines)
        return Reading(preface, self._pieces, {"ticked": self._ticked}, remarks)

    def _take_own_lines(self, section: Section) -> None:
        parents = section.titles()
        if any(heading_words.is_not_wanted(parent) for parent in parents):
            self._remove_boxes(section.start, section.own_end)
            self._not_run.append(section.title)
            return
        has_work = self._take_lists(section.start, section.own_end, parents)
        if not has_work and not section.is_title and not section.children:
            self._not_run.append(section.title)

    def _boxes_in(self, start: int, end: int) -> list[ListItem]:
        return [self._boxes[number] for number in range(start, end) if number in self._boxes]

    def _remove_boxes(self, start: int, end: int) -> None:
        """Turn these items into plain ones, so that they do not become requirements when they are added to the task."""
        lines = self._source.lines
        for box in self._boxes_in(start, end):
            lines[box.start] = BOX.sub("", lines[box.start], count=1)

    def _take_whole_section(self, section: Section) -> bool:
        """Take a section that is finished, or is one piece of work whose boxes are its parts. Tell whether it was."""
        end = self._end_of_own_work(section)
        boxes = self._boxes_in(section.body, end)
        is_one_piece = self._is_one_piece(section, boxes)
        # A tick before "Checkpoint" or "Acceptance criteria" is only an ornament.
        is_ornament = section.title.startswith("✅") and heading_words.may_speak_of_checks(section.title)
        can_be_ticked = not section.is_title and not is_ornament
        is_heading_ticked = can_be_ticked and is_finished(section.title, is_heading=True)
        are_boxes_ticked = bool(boxes) and all(box.is_ticked for box in boxes)
        if is_heading_ticked or (is_one_piece and are_boxes_ticked):
            self._ticked.append(section.title)
        elif is_one_piece:
            self._pieces.append(section.as_piece(self._text_of(range(section.body, end))))
        else:
            return False
        self._taken_lines.update(range(section.start, end))
        return True

    def _end_of_own_work(self, section: Section) -> int:
        """Return the line of the first subsection that is work of its own, or else the end of the section."""
        apart = section.inner_steps()
        if section not in self._roles.steps:
            apart += [inner for inner in section.descendants() if heading_words.is_numbered(inner.title)]
        return min((inner.start for inner in apart), default=section.end)

    def _is_one_piece(self, section: Section, boxes: list[ListItem]) -> bool:
        if len(boxes) > _MOST_PARTS_OF_A_TASK and not self._is_step_with_only_checks(section):
            return False
        if heading_words.is_not_wanted(section.title) or heading_words.is_criteria(section.title):
            return False
        if section in self._roles.steps:
            # With no box of its own, the text above "Task 3a" and "Task 3b" only introduces them.
            return bool(boxes) or not section.inner_steps()
        if section.is_title or not boxes or any(box.has_id for box in boxes):
            return False
        if heading_words.is_numbered(section.title):
            return not (self._roles.steps and heading_words.may_speak_of_checks(section.title))
        return any(heading_words.is_criteria(line) for line in self._source.lines[section.body : section.own_end])

    def _is_step_with_only_checks(self, section: Section) -> bool:
        return section in self._roles.steps and self._roles.work_lists.isdisjoint(range(section.body, section.end))

    def _take_lists(self, start: int, end: int, parents: list[str]) -> bool:
        """Take the lists of work that begin in these lines. Tell whether there were any."""
        has_work = False
        for number in range(start, end):
            if number in self._roles.work_lists:
                self._take_list(self._lists[number], parents)
                has_work = True
        return has_work

    def _take_list(self, items: list[ListItem], parents: list[str]) -> None:
        is_list_of_boxes = any(item.has_box for item in items)
        group = items[0].start
        for item in items:
            if is_list_of_boxes and not item.boxes():
                self._not_run.append(item.text)
                group = item.start  # such an item may name the next phase
            else:
                self._taken_lines.update(item.lines())
                self._take_item(item, parents, group)

    def _take_item(self, item: ListItem, parents: list[str], group: int) -> None:
        parts = [box for box in item.boxes() if box is not item]
        has_open_parts = not all(part.is_ticked for part in parts)
        is_ticked_by_its_parts = not item.has_box and bool(parts) and not has_open_parts
        if has_open_parts and not _stays_whole(item, parts):
            self._take_children(item, parents)
        elif (item.is_ticked and not has_open_parts) or is_ticked_by_its_parts:
            self._ticked += [part.text for part in parts or [item]]
        else:
            self._add_piece(f"{item.text}\n{self._text_of(item.lines()[1:])}", parents, group)

    def _take_children(self, item: ListItem, parents: list[str]) -> None:
        """Take each child with a box as work of its own. The rest of the item tells them what they are part of."""
        own_lines = list(range(item.start + 1, item.end))
        for child in item.children:
            if not child.boxes():
                own_lines += child.lines()
        details = self._text_of(own_lines)
        own_text = f"{item.text}\n{details}".strip()
        children = [child for child in item.children if child.boxes()]
        # Kiro may put the work in an item's details, and only its tests in the items below.
        are_only_tests = all(_ABOUT_TESTS.search(child.text) for child in children)
        if details and are_only_tests and not item.is_ticked and not _ABOUT_TESTS.search(item.text):
            self._add_piece(own_text, parents, group=item.start)
        parents = [*parents, one_line(own_text, _LONGEST_PARENT_TEXT)]
        for child in children:
            self._take_item(child, parents, group=children[0].start)

    def _add_piece(self, text: str, parents: list[str], group: int) -> None:
        text = text.strip()
        if parents:
            text += f"\n\nPart of: {' > '.join(parents)}"
        self._pieces.append(Piece("", text, group))

    def _text_of(self, numbers: Sequence[int]) -> str:
        text = self._source.text_of(numbers)
        if any(number in self._boxes and self._boxes[number].is_ticked for number in numbers):
            text += "\n\nWhat is ticked is done already."
        return text


def _stays_whole(item: ListItem, parts: list[ListItem]) -> bool:
    """Tell whether the boxes inside an item are the steps of one piece of work."""
    if item.is_called_a_task:
        return not any(part.text.startswith(("Task ", "**Task ")) for part in parts)
    if item.has_id:
        return len(parts) <= _MOST_PARTS_OF_A_TASK and not any(part.has_id for part in parts)
    return not item.has_box and len(parts) <= _MOST_PARTS_OF_AN_ITEM
