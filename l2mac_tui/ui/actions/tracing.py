"""Going from a line to the instruction and the requirements behind it, and from those to their lines."""

from typing import NamedTuple

from l2mac_tui.errors import Refusal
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
    _last_line: _Line | None = None  # whose author was just told

    async def blame(self) -> None:
        """On a line of a file or a diff, say who wrote it and what for. Elsewhere, or there again, open the trace."""
        last_line = self._last_line
        self._last_line = None
        line = await self._line_at_cursor()
        if line and line != last_line:
            await self._say_who_wrote(line)
        else:
            await self.screen.open_side(TracePane(self.view))

    async def _line_at_cursor(self) -> _Line | None:
        viewer = self.screen.viewer
        page = viewer.page
        if self.screen.pane is not viewer or not page:
            return None
        if page.span and isinstance(viewer.sheet, DiffSheet):
            location, is_removed = viewer.sheet.line_at(viewer.cursor)
            ends = await self.view.session.history.ends_of(page.span)
            return _Line(ends.old if is_removed else ends.new, *location)
        if not (page.path and page.text):
            return None
        if page.path in self.view.unsaved_here:
            raise Refusal("You have edited this file since its last commit, so its lines have moved.")
        commit = self.view.past.point.shown if self.view.past else self.view.as_selected.position.head
        return _Line(commit, page.path, viewer.line_number)

    async def _say_who_wrote(self, place: _Line) -> None:
        state = self.view.as_selected
        line = place.number
        record = await self.view.session.history.author_of_line(*place)
        if record is None:
            self.screen.say(f"Line {line} was written by someone before this run.")
            return
        in_commit = f"in {record.commit.hash[:7]}"
        instruction = state.registry.by_id.get(record.commit.label.instruction or "")
        if not instruction:
            self.screen.say(f"Line {line} was written by you, {in_commit}.")
            return

        self.view.picked = instruction.id
        number = state.registry.number_of(instruction.id)
        text = f"Line {line} was written by instruction {number}, “{instruction.title}”, {in_commit}."
        requirements = trace.requirements_of(state, instruction)
        if requirements:
            named = [f"{each.id} “{one_line(each.text, _LONGEST_REQUIREMENT)}”" for each in requirements]
            text += (
                f" It is for {brief_list(named, _REQUIREMENTS_NAMED)}. {self.screen.key_of('blame')} again traces that."
            )
            self._last_line = place
        self.screen.say(text)
