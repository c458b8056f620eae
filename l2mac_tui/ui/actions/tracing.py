"""Going from a line to the instruction and the requirements behind it, and from those to their lines."""

from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.reports import trace
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.panes.diff_sheet import DiffSheet
from l2mac_tui.ui.panes.trace import TracePane

_REQUIREMENTS_NAMED = 3
_LONGEST_REQUIREMENT = 80


class _Line(NamedTuple):
    commit: str
    path: str
    number: int


class Tracing(Actions):
    _last_lines: list[_Line] | None = None  # whose authors were just told

    async def blame(self) -> None:
        """On a line of a file or a diff, say who wrote it and what for. Elsewhere, or there again, open the trace."""
        last_lines = self._last_lines
        self._last_lines = None
        lines = await self._lines_at_cursor()
        if lines and lines != last_lines:
            await self._say_who_wrote(lines)
        else:
            await self.screen.open_side(TracePane(self.view))

    async def _lines_at_cursor(self) -> list[_Line]:
        """Return the line at the cursor and, where a diff is side by side, also the one that it replaced."""
        viewer = self.screen.viewer
        page = viewer.page
        if self.screen.pane is not viewer or not page:
            return []
        if page.span and isinstance(viewer.sheet, DiffSheet):
            places = viewer.sheet.places_at(viewer.cursor)
            ends = await self.view.session.history.ends_of(page.span)
            return [_Line(ends.old if is_removed else ends.new, *location) for location, is_removed in places]
        if not (page.path and page.text):
            return []
        if page.path in self.view.unsaved_here:
            raise Refusal("You have edited this file since its last commit, so its lines have moved.")
        commit = self.view.past.point.shown if self.view.past else self.view.as_selected.position.head
        return [_Line(commit, page.path, viewer.line_number)]

    async def _say_who_wrote(self, lines: list[_Line]) -> None:
        line, *replaced = lines
        author, instruction = await self._author_of(line)
        sentences = [f"Line {line.number} was written by {author}."]
        for old_line in replaced:
            old_author, _ = await self._author_of(old_line)
            sentences.append(f"It replaced one by {old_author}.")

        requirements = []
        if instruction:
            self.view.picked = instruction.id
            requirements = trace.requirements_of(self.view.state, instruction)
        if requirements:
            named = [f"{each.id} “{one_line(each.text, _LONGEST_REQUIREMENT)}”" for each in requirements]
            sentences.append(f"It is for {brief_list(named, _REQUIREMENTS_NAMED)}.")
            sentences.append(f"{self.screen.key_of('blame')} again traces that.")
            self._last_lines = lines
        self.screen.say(" ".join(sentences))

    async def _author_of(self, line: _Line) -> tuple[str, Instruction | None]:
        record = await self.view.session.history.author_of_line(*line)
        if record is None:
            return "someone before this run", None
        registry = self.view.state.registry
        in_commit = f"in {record.commit.hash[:7]}"
        instruction = registry.by_id.get(record.commit.label.instruction or "")
        if not instruction:
            return f"you, {in_commit}", None
        return f"instruction {registry.number_of(instruction.id)}, “{instruction.title}”, {in_commit}", instruction
