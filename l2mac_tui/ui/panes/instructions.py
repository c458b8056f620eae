"""The instruction registry, and the details of the selected instruction."""

from textual.content import Content

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, SETTING_UP, State
from l2mac_tui.reports import report, requirement_status
from l2mac_tui.text import count, one_line
from l2mac_tui.ui.panes import details_text, lanes
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, plain_lines, row, styled, thousands, wrapped
from l2mac_tui.ui.view import View

_STATUS_SIGNS = {"pending": ("·", MUTED), "active": ("▶", PRIMARY), "done": ("✓", GOOD), "skipped": ("–", MUTED)}
_TITLE_STYLES = {"active": "bold", "skipped": f"strike {MUTED}"}
_VERDICT_SIGNS = {"works": ("✓", GOOD), "partly": ("◐", WARN), "fails": ("✗", BAD), "untested": ("?", WARN)}

_SHOWS_COMMITS_ABOVE = 34  # columns
_BAR_ROWS = 3  # the status bar, the banner and the keys
_BORDER_ROWS = 2
_FEWEST_DETAIL_ROWS = 5

_VERDICTS_LISTED = 60
_LONGEST_REQUIREMENT = 200
_LONGEST_EVIDENCE = 600


class InstructionsPane(Rows):
    """Each instruction has a row. The plan and the set-up may have one above them, and the review one below."""

    def __init__(self, view: View) -> None:
        super().__init__("instructions")
        self._height = 0
        self._view = view

    @property
    def _jobs_above(self) -> list[str]:
        state = self._view.state
        jobs = []
        if state.planning or PLANNING in state.agents:
            jobs.append(PLANNING)
        if self._view.has_setup:
            jobs.append(SETTING_UP)
        return jobs

    @property
    def _first_instruction_row(self) -> int:
        return len(self._jobs_above)

    def count(self) -> int:
        rows = self._first_instruction_row + len(self._view.state.registry.instructions)
        if self._view.has_review:
            rows += 1
        return rows

    def _job_at(self, row_index: int) -> str:
        instructions = self._view.state.registry.instructions
        index = row_index - self._first_instruction_row
        if index < 0:
            return self._jobs_above[row_index]
        if index < len(instructions):
            return instructions[index].id
        return REVIEWING

    def row(self, index: int) -> Content:
        job = self._job_at(index)
        if job == PLANNING:
            return styled(" ", _role_sign(is_at_work=self._view.state.planning), (" Plan", MUTED))
        if job == SETTING_UP:
            return styled(" ", _role_sign(is_at_work=self._view.state.setting_up), (" Set-up", MUTED))
        if job == REVIEWING:
            return self._review_row()
        return self._instruction_row(index - self._first_instruction_row)

    def _review_row(self) -> Content:
        state = self._view.state
        left = styled(" ", _role_sign(is_at_work=state.reviewing), (" Review", MUTED))
        statuses = requirement_status.statuses(state)
        working = requirement_status.working(statuses)
        right = styled()
        if working is not None:
            colour = GOOD if working == len(statuses) else WARN
            right = styled((f"{working}/{len(statuses)} work", colour))
        return row(left, right, self.room)

    def _instruction_row(self, index: int) -> Content:
        instructions = self._view.state.registry.instructions
        instruction = instructions[index]
        status = lanes.status_of(self._view, instruction, index)
        if status:
            sign = (status.sign, status.colour)
            right = styled((status.words, status.colour))
        else:
            sign = _STATUS_SIGNS[instruction.status]
            right = self._result_of(instruction)

        breakpoint_mark = "●" if instruction.breakpoint else " "
        digits = len(str(len(instructions)))
        left = styled(
            (breakpoint_mark, BAD),
            sign,
            (f" {index + 1:>{digits}} ", MUTED),
            (instruction.title, _TITLE_STYLES.get(instruction.status, "")),
        )
        return row(left, right, self.room)

    def _result_of(self, instruction: Instruction) -> Content:
        """Draw the number of commits, after a warning sign if the instruction was completed with remarks."""
        parts = []
        if instruction.status == "done" and report.remarks(instruction.completion):
            parts.append(("! ", WARN))
        commits = self._view.state.history.commits_of(instruction.id)
        if commits and self.room > _SHOWS_COMMITS_ABOVE:
            parts.append((count(len(commits), "commit"), MUTED))
        return styled(*parts)

    def redraw(self) -> None:
        instructions = self._view.state.registry.instructions
        title = styled("Instructions")
        if instructions:
            finished = sum(not instruction.is_open for instruction in instructions)
            title += styled((f" {finished}/{len(instructions)} done", MUTED))
        self.set_titles(title)
        self.changed()
        self._fit_height()

        selected_row = self._row_of_selected_job()
        if selected_row != self.cursor:
            self.move_cursor(selected_row)

    def _row_of_selected_job(self) -> int:
        instruction = self._view.instruction
        if instruction:
            number = self._view.state.registry.number_of(instruction.id) or 1
            return self._first_instruction_row + number - 1
        if self._view.job == REVIEWING:
            return self.count() - 1
        if self._view.job == SETTING_UP:
            return self._first_instruction_row - 1
        return 0

    def _fit_height(self) -> None:
        """Take the rows that the list needs, and leave the rest to the details below it."""
        available = self.screen.size.height - _BAR_ROWS
        a_third = available // 3
        height = max(self.count() + _BORDER_ROWS, a_third)
        if height > available - _FEWEST_DETAIL_ROWS:
            height = available - max(a_third, _FEWEST_DETAIL_ROWS)
        if height > _BORDER_ROWS and height != self._height:
            self._height = height
            self.styles.height = height

    def on_resize(self) -> None:
        self.move_cursor(self.cursor)

    def action_last(self) -> None:
        """Go to the last row or, while the run is going, follow it again."""
        if self._view.state.running:
            self._view.picked = None
            self.redraw()
            self.post_message(self.Moved(self, chosen=False))
        else:
            super().action_last()

    def moved(self) -> None:
        job = self._job_at(self.cursor)
        if job == self._view.live_job:
            self._view.picked = None
        else:
            self._view.picked = job

    def selected_text(self) -> str:
        instruction = self._view.instruction
        if instruction:
            return instruction.text
        accepted = self._view.state.setup.accepted
        if accepted and self._view.job == SETTING_UP:
            return accepted.text
        return self._view.state.task


def _role_sign(*, is_at_work: bool) -> tuple[str, str]:
    """Return the sign for the row of an agent that has no instruction."""
    if is_at_work:
        return "▶", PRIMARY
    return "◇", MUTED


class DetailsPane(Rows, can_focus=False):
    def __init__(self, view: View) -> None:
        super().__init__("details")
        self._view = view
        self._lines: list[Content] = []
        self._wrapped: list[Content] = []

    def count(self) -> int:
        return len(self._wrapped)

    def row(self, index: int) -> Content:
        return self._wrapped[index]

    def shows_cursor(self) -> bool:
        return False

    def on_resize(self) -> None:
        self._lines = []  # so that they are wrapped again
        self.redraw()

    def redraw(self) -> None:
        state = self._view.state
        instruction = self._view.instruction
        if instruction:
            title = f"{state.registry.number_of(instruction.id)} {instruction.title}"
            lines = details_text.instruction_lines(state, instruction)
        elif self._view.job == REVIEWING:
            title = "Review"
            lines = _review_lines(state)
        elif self._view.job == SETTING_UP:
            title = "Recipe"
            lines = details_text.recipe_lines(state)
        else:
            title = "Task"
            lines = details_text.task_lines(state, None if self._view.past else self._view.task_changes)

        spent = ""
        usage = state.spending.by_job.get(self._view.job)
        if usage:
            spent = f"{thousands(usage.prompt + usage.output)} tokens, {report.money(usage)}"
        self.set_titles(styled(title), styled(spent))

        if lines != self._lines and self.room:
            self._lines = lines
            self._wrapped = wrapped(lines, self.room)
            self.changed()


def _review_lines(state: State) -> list[Content]:
    """List the reviewer's faults and verdicts, with what is wrong first."""
    judged = [status for status in requirement_status.statuses(state) if status.judgement]
    if not judged:
        return plain_lines("When the program ends, a fresh agent tries the result. Its verdicts appear here.", MUTED)

    lines = []
    for finding, fault_status in requirement_status.fault_lines(state):
        title = one_line(finding.fault.title)
        lines.append(styled(("Fault ", f"bold {MUTED}"), title, (f" ({fault_status})", MUTED)))

    judged.sort(key=lambda status: not status.is_in_doubt)
    for status in judged[:_VERDICTS_LISTED]:
        assert status.judgement
        requirement = one_line(status.text, _LONGEST_REQUIREMENT)
        evidence = one_line(status.judgement.evidence, _LONGEST_EVIDENCE)
        lines.append(styled(verdict_mark(status), (f" {status.id} ", ACCENT), requirement))
        lines.append(styled((evidence, MUTED)))
    return lines


def verdict_mark(status: requirement_status.RequirementStatus) -> tuple[str, str]:
    """Return the reviewer's verdict as a sign with words, and its colour."""
    if not status.judgement:
        return f"· {status.verdict_in_words}", MUTED
    sign, colour = _VERDICT_SIGNS[status.judgement.verdict]
    return f"{sign} {status.verdict_in_words}", colour
