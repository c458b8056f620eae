"""The sections of a program's text, as a tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from l2mac_tui.program.importers import heading_words
from l2mac_tui.program.importers.text_source import Piece, Source


@dataclass(eq=False)
class Section:
    title: str
    level: int
    start: int  # the line of its heading
    body: int  # the line after its heading
    own_end: int  # the line of the next heading, of any level
    end: int  # the line after its last subsection
    is_title: bool = False  # whether it holds all the other sections
    parent: "Section | None" = None
    children: list["Section"] = field(default_factory=list)

    def ancestors(self) -> list["Section"]:
        """Return the sections that it is inside, outermost first."""
        if self.parent is None:
            return []
        return [*self.parent.ancestors(), self.parent]

    def titles(self) -> list[str]:
        """Return its title, after those of the sections that it is inside.

        The document's own title, such as "Release checklist", is left out. It says nothing about any one part.
        """
        return [outer.title for outer in (*self.ancestors(), self) if not outer.is_title]

    def descendants(self) -> Iterator["Section"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    @property
    def is_step_or_phase(self) -> bool:
        return heading_words.is_step(self.title) or heading_words.is_phase(self.title)

    def inner_steps(self) -> list["Section"]:
        """Return the steps inside it that are work of their own. The steps of a task are not: one agent does them."""
        if heading_words.is_task(self.title) and not self.is_title:
            return [inner for inner in self.descendants() if heading_words.is_task(inner.title)]
        return [inner for inner in self.descendants() if heading_words.is_step(inner.title)]

    def as_piece(self, text: str) -> Piece:
        text = text or self.title
        wholes = [section.title for section in self.ancestors() if section.is_step_or_phase]
        if wholes:
            text += f"\n\nPart of: {' > '.join(wholes)}"
        if self.parent is None:
            return Piece(self.title, text)
        return Piece(self.title, text, group=self.parent.start)


def find_sections(source: Source) -> list[Section]:
    """Return the sections of every level, in the order of the text."""
    sections: list[Section] = []
    open_sections: list[Section] = []
    spans = source.spans([heading.start for heading in source.headings])
    for heading, (start, own_end) in zip(source.headings, spans, strict=True):
        section = Section(heading.title, heading.level, start, heading.body, own_end, end=own_end)
        while open_sections and open_sections[-1].level >= section.level:
            open_sections.pop()
        if open_sections:
            section.parent = open_sections[-1]
            section.parent.children.append(section)
        for outer in open_sections:
            outer.end = own_end
        open_sections.append(section)
        sections.append(section)
    if sections and sections[0].end == sections[-1].end:
        sections[0].is_title = True
    return sections
