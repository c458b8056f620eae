"""The requirements, each with its instructions, commits, lines and tests."""

from textual.content import Content

from l2mac_tui.reports import trace
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.check_output import linked_page
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page
from l2mac_tui.ui.styling import ACCENT, GOOD, MUTED, styled
from l2mac_tui.ui.view import View


class TracePane(SideList):
    empty = "Requirements appear here: the task's checklist lines, or the planner's list."
    row_margins = 0

    def __init__(self, view: View) -> None:
        """It opens at the first requirement of the selected instruction."""
        super().__init__(view, "trace")
        self.set_titles(styled("Trace"))
        self._requirements = view.state.requirements
        self._statuses = view.state.requirement_statuses()
        self._drawn_for: object = None
        own = trace.requirements_of(view.state, view.instruction) if view.instruction else []
        if own and own[0] in self._requirements:
            self.cursor = self._requirements.index(own[0])

    def count(self) -> int:
        return len(self._requirements)

    def row(self, index: int) -> Content:
        requirement = self._requirements[index]
        mark = ("✓ ", GOOD) if self._statuses[requirement.id] == "shown" else ("· ", MUTED)
        return styled(mark, (f"{one_line(requirement.id)} ", ACCENT), one_line(requirement.text))

    def redraw(self) -> bool:
        state = self._view.state
        self._requirements = state.requirements
        self._statuses = state.requirement_statuses()
        now = (state.position.head, state.requirements, len(state.registry.completed))
        is_out_of_date = now != self._drawn_for
        self._drawn_for = now
        super().redraw()
        return is_out_of_date

    async def page(self) -> Page | None:
        if self.cursor >= len(self._requirements):
            return None
        name = self._requirements[self.cursor].id
        state = self._view.state
        lines = await self._view.session.history.lines_of(state, name)
        if self._requirements != state.requirements:  # a new plan has come meanwhile, and a redraw follows
            return None
        return linked_page(name, trace.of_requirement(state, name, lines), self._view.files, note="trace")
