"""Tells the boxes that are a plan's work from those that only check it, which become requirements."""

from typing import NamedTuple

from l2mac_tui.program.importers import heading_words
from l2mac_tui.program.importers.list_items import ListItem
from l2mac_tui.program.importers.outline import Section
from l2mac_tui.program.importers.text_source import Source

_MOST_CHECKS = 25  # more boxes beside a plan's steps are work of their own
_LONGEST_LABEL = 60


class _BoxList(NamedTuple):
    """A list that has boxes, and what stands above it."""

    start: int
    boxes: list[ListItem]
    titles: list[str]  # of the sections that it is in, outermost first
    label: str  # a short line right above it, such as "**Checkpoint**:"

    @property
    def heading(self) -> str:
        return self.titles[-1] if self.titles else ""

    @property
    def has_ids(self) -> bool:
        return any(box.has_id or box.is_called_a_task for box in self.boxes)

    @property
    def is_in_a_step(self) -> bool:
        return any(heading_words.is_step(title) for title in self.titles)

    @property
    def is_in_a_phase(self) -> bool:
        return any(heading_words.is_phase(title) for title in self.titles)

    @property
    def is_criteria(self) -> bool:
        return heading_words.is_criteria(self.heading)

    @property
    def gives_orders(self) -> bool:
        """Tell whether most boxes ask for a change, as "Add the cart" does and "The cart is empty" does not."""
        return sum(heading_words.gives_an_order(box.text) for box in self.boxes) > len(self.boxes) / 2

    @property
    def is_marked_as_work(self) -> bool:
        return self.has_ids or self.is_in_a_phase or self.is_in_a_step

    def looks_like_checks(self, *, work_is_numbered: bool) -> bool:
        if self.is_criteria:
            return True
        if self.has_ids or self.gives_orders:
            return False
        words_above = (*self.titles, self.label)
        # Where the work has numbers, a list without them is likely something else, so a hint is enough.
        if work_is_numbered:
            return any(heading_words.may_speak_of_checks(words) for words in words_above)
        return any(heading_words.speaks_of_checks(words) for words in words_above)


class BoxRoles:
    def __init__(self, source: Source, sections: list[Section], lists: dict[int, list[ListItem]]) -> None:
        box_lists = _find_box_lists(source, sections, lists)
        is_numbered = any(box_list.has_ids or box_list.is_in_a_step for box_list in box_lists)
        likely_work = [each for each in box_lists if not each.looks_like_checks(work_is_numbered=is_numbered)]
        named_work = [box_list for box_list in likely_work if heading_words.may_name_the_work(box_list.heading)]
        self.has_named_work = bool(named_work)  # whether boxes stand under a heading such as "To-dos"
        self.steps = _find_steps(sections, box_lists, likely_work)  # the sections that are one piece of work each

        if self.steps:
            work = _work_beside_steps(likely_work)
        elif named_work or any(box_list.is_marked_as_work for box_list in likely_work):
            work = likely_work
        else:
            # Nothing marks the work, so a heading such as "Launch checklist" is a part of it like any other.
            work = [box_list for box_list in box_lists if not box_list.is_criteria]
        self.work_boxes = _count_boxes(work)

        has_open_work = any(not box.is_ticked for box_list in work for box in box_list.boxes)
        if not self.steps and not has_open_work:
            work = work + [box_list for box_list in box_lists if box_list.is_criteria]
        self.work_lists = {box_list.start for box_list in work}  # by their first line


def _find_box_lists(source: Source, sections: list[Section], lists: dict[int, list[ListItem]]) -> list[_BoxList]:
    titles_by_line: dict[int, list[str]] = {}
    for section in sections:
        titles_by_line.update(dict.fromkeys(range(section.body, section.own_end), section.titles()))

    box_lists = []
    for start, items in lists.items():
        boxes = [box for item in items for box in item.boxes()]
        if boxes:
            box_lists.append(_BoxList(start, boxes, titles_by_line.get(start, []), _label_above(source, start)))
    return box_lists


def _label_above(source: Source, start: int) -> str:
    line = source.text_between(max(start - 2, 0), start).rpartition("\n")[2]
    if len(line) <= _LONGEST_LABEL and line.endswith((":", "**")):
        return line
    return ""


def _find_steps(sections: list[Section], box_lists: list[_BoxList], likely_work: list[_BoxList]) -> set[Section]:
    steps = {section for section in sections if heading_words.is_step(section.title)}
    if not likely_work:
        # Where every box is a check, the work of a phase is in its prose.
        phases = {section for section in sections if heading_words.is_phase(section.title)}
        if len(phases) > 1:
            return steps | phases
    has_boxes_in_steps = any(box_list.is_in_a_step for box_list in box_lists)
    has_boxes_with_ids = any(box_list.has_ids for box_list in likely_work)
    if has_boxes_with_ids and not has_boxes_in_steps:
        return set()  # they explain how to go about the boxes
    return steps


def _work_beside_steps(likely_work: list[_BoxList]) -> list[_BoxList]:
    """Return the lists that are work. Those before and after the steps are mostly checks, whatever they are called."""
    unmarked = [box_list for box_list in likely_work if not box_list.is_marked_as_work]
    work = [box_list for box_list in likely_work if box_list.is_marked_as_work]
    if _count_boxes(unmarked) > _MOST_CHECKS:
        return work + unmarked
    for box_list in unmarked:
        is_action = heading_words.is_action(box_list.heading) and "testing" not in box_list.heading.lower()
        if is_action or box_list.gives_orders:
            work.append(box_list)
    return work


def _count_boxes(box_lists: list[_BoxList]) -> int:
    return sum(len(box_list.boxes) for box_list in box_lists)
