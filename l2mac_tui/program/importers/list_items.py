"""The lists in a program's text, as trees of items that may have checkboxes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from l2mac_tui import limits
from l2mac_tui.program import requirements
from l2mac_tui.program.importers.text_source import TOO_DEEP, Source, is_finished

BOX = re.compile(requirements.BOX)
_OWN_ID = re.compile(r"\W*+(?:\d++\.\d|[A-Z]{1,8}-?\d{2})")
_TASK = re.compile(r"\W*+Task\b\s*+[:#\d]")
_CITES_CRITERIA = re.compile(r"\(ACs?\b")  # how BMAD ends a task, which may have no label
_LABEL = re.compile(r"\d{1,5}(?:\.\d{1,5}){0,8}(?=\.?\s)")


@dataclass
class ListItem:
    start: int
    end: int  # of its own lines, before any item inside it
    indent: int
    is_numbered: bool
    mark: str | None  # what is in its box, if it has one
    text: str  # its first line
    children: list["ListItem"] = field(default_factory=list)

    @property
    def has_box(self) -> bool:
        return self.mark is not None

    @property
    def is_ticked(self) -> bool:
        return self.mark in requirements.TICKS or is_finished(self.text, is_heading=False)

    @property
    def is_begun(self) -> bool:
        """Tell whether its box has a mark that is not a tick, such as a dash."""
        return bool(self.mark and self.mark.strip()) and not self.is_ticked

    @property
    def has_id(self) -> bool:
        """Tell whether it starts like "2.1" or "T003"."""
        return bool(_OWN_ID.match(self.text))

    @property
    def is_called_a_task(self) -> bool:
        return bool(_TASK.match(self.text) or _CITES_CRITERIA.search(self.text))

    def can_contain(self, other: "ListItem") -> bool:
        """Tell whether a later item belongs inside this one."""
        is_level = other.indent in (self.indent, self.indent + 1)
        if not is_level:
            return other.indent > self.indent
        # Kiro puts item 2.1 level with item 2.
        label = _LABEL.match(self.text)
        other_label = _LABEL.match(other.text)
        if label and other_label and other_label[0].startswith(f"{label[0]}."):
            return True
        return self.is_numbered and not other.is_numbered

    def walk(self) -> Iterator["ListItem"]:
        """Yield this item and all that are inside it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def boxes(self) -> list["ListItem"]:
        """Return the items that have a box, among this one and all that are inside it."""
        return [item for item in self.walk() if item.has_box]

    def lines(self) -> list[int]:
        """Return the line numbers of this item and all that are inside it."""
        numbers: list[int] = []
        for item in self.walk():
            numbers.extend(range(item.start, item.end))
        return numbers


def find_lists(source: Source) -> list[list[ListItem]]:
    """Return the outermost items of each list. A heading, or a paragraph at the margin, ends a list."""
    lists: list[list[ListItem]] = []
    open_items: list[ListItem] = []  # the latest item and those that it is inside, outermost first
    markers = source.list_markers()
    heading_lines = {heading.start for heading in source.headings}
    for number, line in enumerate(source.lines):
        if number in markers:
            item = _parse_item(number, line, markers[number])
            if not open_items:
                lists.append([])
            while open_items and not open_items[-1].can_contain(item):
                open_items.pop()
            if open_items:
                open_items[-1].children.append(item)
            else:
                lists[-1].append(item)
            open_items.append(item)
            if len(open_items) > limits.PROGRAM_NESTING:
                raise ValueError(TOO_DEEP)
        elif open_items:
            if number in heading_lines or _starts_paragraph(source, number, margin=open_items[0].indent):
                open_items = []
            else:
                open_items[-1].end = number + 1
    return lists


def _parse_item(number: int, line: str, marker: re.Match[str]) -> ListItem:
    text_start = marker.end()
    mark = None
    box = BOX.match(line, text_start)
    if box:
        text_start = box.end()
        mark = box["mark"]
    return ListItem(
        start=number,
        end=number + 1,
        indent=len(marker["indent"]),
        is_numbered=bool(marker["number"]),
        mark=mark,
        text=line[text_start:],
    )


def _starts_paragraph(source: Source, number: int, margin: int) -> bool:
    # A code block below an item belongs to it, even if it is not indented.
    if number in source.fenced:
        return False
    is_at_margin = bool(source.lines[number][: margin + 1].strip())
    follows_gap = not source.lines[number - 1] and number - 1 not in source.fenced
    return is_at_margin and follows_gap
