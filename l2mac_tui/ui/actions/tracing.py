"""Going from a line to the instruction and the requirements behind it, and from those to their lines."""

from l2mac_tui.errors import Refusal
from l2mac_tui.reports import trace
from l2mac_tui.text import brief_list, one_line
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.panes.trace import TracePane

_REQUIREMENTS_NAMED = 3
_LONGEST_REQUIREMENT = 80


class Tracing(Actions):
    _last_line: tuple[str, int] | None = None  # whose author was just told

    async def blame(self) -> None:
        """On a line of a file, say who wrote it and what for. Anywhere else, or there again, open the trace."""
        viewer = self.screen.viewer
        page = viewer.page
        last_line = self._last_line
        self._last_line = None
        is_in_a_file = self.screen.pane is viewer and page and page.path and page.text
        if is_in_a_file and page and page.path and (page.path, viewer.line_number) != last_line:
            await self._say_who_wrote(page.path, viewer.line_number)
        else:
            await self.screen.open_side(TracePane(self.view))

    async def _say_who_wrote(self, path: str, line: int) -> None:
        if path in self.view.unsaved_here:
            raise Refusal("You have edited this file since its last commit, so its lines have moved.")
        state = self.view.as_selected
        commit = self.view.past.point.shown if self.view.past else state.position.head
        record = await self.view.session.history.author_of_line(commit, path, line)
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
            self._last_line = (path, line)
        self.screen.say(text)
