"""The instruction registry, and the details of the selected instruction."""

from collections import Counter

from textual.content import Content

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, SETTING_UP, State
from l2mac_tui.reports import report, requirement_status
from l2mac_tui.text import count
from l2mac_tui.ui.panes import details_text, lanes
from l2mac_tui.ui.panes.requirement_rows import fault_rows, requirement_rows
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import BAD, GOOD, MUTED, PRIMARY, WARN, plain_lines, row, styled, thousands
from l2mac_tui.ui.view import SUMMARY, View
from l2mac_tui.ui.wrapping import wrapped

_STATUS_SIGNS = {"pending": ("·", MUTED), "active": ("▶", PRIMARY), "done": ("✓", GOOD), "skipped": ("–", MUTED)}
_TITLE_STYLES = {"active": "bold", "skipped": f"strike {MUTED}"}

_ROW_MARGINS = 5  # the breakpoint, the sign and the spaces
_LONGEST_STATUS = len(" after 1,2")
_VERDICTS_LISTED = 60


class InstructionsPane(Rows):
    """Each instruction has a row. The plan and the set-up may be above them, and the review and the summary below."""

    def __init__(self, view: View) -> None:
        super().__init__("instructions")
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
    def _jobs_below(self) -> list[str]:
        jobs = []
        if self._view.has_review:
            jobs.append(REVIEWING)
        if self._view.has_summary:
            jobs.append(SUMMARY)
        return jobs

    @property
    def _first_instruction_row(self) -> int:
        return len(self._jobs_above)

    def count(self) -> int:
        return len(self._jobs_above) + len(self._view.state.registry.instructions) + len(self._jobs_below)

    def _job_at(self, row_index: int) -> str:
        instructions = self._view.state.registry.instructions
        index = row_index - self._first_instruction_row
        if index < 0:
            return self._jobs_above[row_index]
        if index < len(instructions):
            return instructions[index].id
        return self._jobs_below[index - len(instructions)]

    def row(self, index: int) -> Content:
        job = self._job_at(index)
        if job == PLANNING:
            return styled(" ", _role_sign(is_at_work=self._view.state.planning), (" Plan", MUTED))
        if job == SETTING_UP:
            return styled(" ", _role_sign(is_at_work=self._view.state.setting_up), (" Set-up", MUTED))
        if job == REVIEWING:
            return self._review_row()
        if job == SUMMARY:
            return styled(" ", _role_sign(is_at_work=False), (" Summary", MUTED))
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
        commit_count = count(len(commits), "commit")
        if commits and self.room > self.wanted_width + len(commit_count):
            parts.append((commit_count, MUTED))
        return styled(*parts)

    def redraw(self) -> None:
        instructions = self._view.state.registry.instructions
        title = styled("Instructions")
        if instructions:
            statuses = Counter(instruction.status for instruction in instructions)
            title += styled((f" {statuses['done']}/{len(instructions) - statuses['skipped']} done", MUTED))
        self.set_titles(title)
        self.changed()
        self.wanted_width = self._width_of_rows()

        selected_row = self._row_of_selected_job()
        if selected_row != self.cursor:
            self.move_cursor(selected_row)

    def _width_of_rows(self) -> int:
        state = self._view.state
        instructions = state.registry.instructions
        longest_title = max((len(instruction.title) for instruction in instructions), default=0)
        status = _LONGEST_STATUS if state.is_parallel else 0
        return _ROW_MARGINS + len(str(len(instructions))) + longest_title + status

    def _row_of_selected_job(self) -> int:
        instruction = self._view.instruction
        if instruction:
            number = self._view.state.registry.number_of(instruction.id) or 1
            return self._first_instruction_row + number - 1
        if self._view.job in self._jobs_below:
            return self.count() - len(self._jobs_below) + self._jobs_below.index(self._view.job)
        if self._view.job == SETTING_UP:
            return self._first_instruction_row - 1
        return 0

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
            title = f"#{state.registry.number_of(instruction.id)} {instruction.title}"
            lines = details_text.instruction_lines(state, instruction)
        elif self._view.job == REVIEWING:
            title = "Review"
            lines = _review_lines(state, self.room)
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


def _review_lines(state: State, width: int) -> list[Content]:
    """List the reviewer's faults and verdicts, with what is wrong first."""
    judged = [status for status in requirement_status.statuses(state) if status.judgement]
    if not judged:
        return plain_lines("When the program ends, a fresh agent tries the result. Its verdicts appear here.", MUTED)
    judged.sort(key=lambda status: not status.is_in_doubt)
    faults = fault_rows(requirement_status.fault_lines(state), width, in_full=False)
    return faults + requirement_rows(judged[:_VERDICTS_LISTED], width, in_full=False)
