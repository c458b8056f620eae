"""The instruction registry, and the details of the selected instruction."""

from difflib import unified_diff

from textual.content import Content

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, State
from l2mac_tui.reports import report, requirement_status
from l2mac_tui.text import count, one_line, shorten
from l2mac_tui.ui.panes import lanes
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, plain_lines, row, styled, thousands, wrapped
from l2mac_tui.ui.view import View

_STATUS = {"pending": ("·", MUTED), "active": ("▶", PRIMARY), "done": ("✓", GOOD), "skipped": ("–", MUTED)}
_REVISERS = {
    "user": "you",
    "agent": "an agent",
    "control": "the control unit",
    "planner": "the planner",
    "reviewer": "the reviewer",
}
_VERDICTS = {"works": ("✓", GOOD), "partly": ("◐", WARN), "fails": ("✗", BAD), "untested": ("?", WARN)}
_LISTED_VERDICTS = 60
_FEWEST_DETAILS = 5  # rows
_LONGEST_TEXT = 20_000


class InstructionsPane(Rows):
    def __init__(self, view: View) -> None:
        super().__init__("instructions")
        self._height = 0
        self._view = view

    @property
    def _first(self) -> int:
        """The planner has the first row, if there is one."""
        state = self._view.state
        return int(state.planning or PLANNING in state.agents)

    def count(self) -> int:
        return self._first + len(self._view.state.registry.instructions) + self._view.has_review

    def _job_at(self, index: int) -> str:
        items = self._view.state.registry.instructions
        if index < self._first:
            return PLANNING
        return items[index - self._first].id if index - self._first < len(items) else REVIEWING

    def _review_row(self) -> Content:
        state = self._view.state
        rows = requirement_status.statuses(state)
        seen = requirement_status.working(rows)
        mark = ("▶", PRIMARY) if state.reviewing else ("◇", MUTED)
        tally = ("", "") if seen is None else (f"{seen}/{len(rows)} work", GOOD if seen == len(rows) else WARN)
        return row(styled(" ", mark, (" Review", MUTED)), styled(tally), self.room)

    def row(self, index: int) -> Content:
        state = self._view.state
        if index < self._first:
            return styled(" ", ("▶" if state.planning else "◇", PRIMARY if state.planning else MUTED), (" Plan", MUTED))
        if self._job_at(index) == REVIEWING:
            return self._review_row()
        number = index - self._first + 1
        item = state.registry.instructions[number - 1]
        standing = lanes.standing(self._view, item, number - 1)
        left = styled(
            ("●" if item.breakpoint else " ", BAD),
            standing[::2] if standing else _STATUS[item.status],
            (f" {number:>{len(str(len(state.registry.instructions)))}} ", MUTED),
            (item.title, {"active": "bold", "skipped": f"strike {MUTED}"}.get(item.status, "")),
        )
        if standing:
            return row(left, styled(standing[1:]), self.room)
        commits = len(state.history.commits_of(item.id))
        flagged = item.status == "done" and bool(report.remarks(item.completion))
        size = count(commits, "commit") if commits and self.room > 34 else ""
        return row(left, styled(("! " if flagged else "", WARN), (size, MUTED)), self.room)

    def redraw(self) -> None:
        state = self._view.state
        selected = self._view.instruction
        finished = sum(not item.is_open for item in state.registry.instructions)
        progress = f" {finished}/{len(state.registry.instructions)} done" if state.registry.instructions else ""
        self.set_titles(styled("Instructions", (progress, MUTED)))
        self.changed()
        self._fit()
        wanted = self.count() - 1 if self._view.job == REVIEWING else 0
        if selected:
            wanted = (state.registry.number_of(selected.id) or 1) - 1 + self._first
        if wanted != self.cursor:
            self.place(wanted)

    def _fit(self) -> None:
        """It takes the rows that it needs, and leaves the rest to the details below it."""
        column = self.screen.size.height - 3
        height = max(self.count() + 2, column // 3)
        if height > column - _FEWEST_DETAILS:
            height = column - max(column // 3, _FEWEST_DETAILS)
        if height > 2 and height != self._height:
            self._height = self.styles.height = height

    def on_resize(self) -> None:
        self.place(self.cursor)

    def action_last(self) -> None:
        if self._view.state.running:
            self._view.picked = None
            self.redraw()
            self.post_message(self.Moved(self, chosen=False))
        else:
            super().action_last()

    def moved(self) -> None:
        job = self._job_at(self.cursor)
        self._view.picked = None if job == self._view.live_job else job

    def selected_text(self) -> str:
        return item.text if (item := self._view.instruction) else self._view.state.task


class DetailsPane(Rows, can_focus=False):
    def __init__(self, view: View) -> None:
        super().__init__("details")
        self._view = view
        self._source: list[Content] = []
        self._lines: list[Content] = []

    def count(self) -> int:
        return len(self._lines)

    def row(self, index: int) -> Content:
        return self._lines[index]

    def shows_cursor(self) -> bool:
        return False

    def on_resize(self) -> None:
        self._source = []
        self.redraw()

    def redraw(self) -> None:
        state = self._view.state
        item = self._view.instruction
        usage = state.spending.by_job.get(self._view.job)
        spent = f"{thousands(usage.prompt + usage.output)} tokens, {report.money(usage)}" if usage else ""
        if item:
            title = f"{state.registry.number_of(item.id)} {item.title}"
            source = _details(state, item)
        else:
            title, source = ("Review", _review(state)) if self._view.job == REVIEWING else ("Task", _task(state))
        self.set_titles(styled(title), styled(spent))
        if source != self._source and self.room:
            self._source, self._lines = source, wrapped(source, self.room)
            self.changed()


def _task(state: State) -> list[Content]:
    lines = plain_lines(shorten(state.task, _LONGEST_TEXT))
    for _, asked in state.registry.replans:
        words = plain_lines(shorten(asked.words, _LONGEST_TEXT) or "You changed the task.")
        lines += [styled(""), styled(("Planned again", f"bold {MUTED}")), *words]
    return lines


def _review(state: State) -> list[Content]:
    """What is wrong comes first."""
    rows = [row for row in requirement_status.statuses(state) if row.judgement]
    if not rows:
        return plain_lines("When the program ends, a fresh agent tries the result. Its verdicts appear here.", MUTED)
    lines = []
    for finding, fate in requirement_status.fault_lines(state):
        lines.append(styled(("Fault ", f"bold {MUTED}"), one_line(finding.fault.title), (f" ({fate})", MUTED)))
    for each in sorted(rows, key=lambda each: not each.is_in_doubt)[:_LISTED_VERDICTS]:
        lines += [styled(verdict_mark(each), (f" {each.id} ", ACCENT), one_line(each.text, 200))]
        lines += [styled((one_line(each.judgement.evidence, 600), MUTED))] if each.judgement else []
    return lines


def verdict_mark(standing: requirement_status.RequirementStatus) -> tuple[str, str]:
    sign, colour = _VERDICTS[standing.judgement.verdict] if standing.judgement else ("·", MUTED)
    return f"{sign} {standing.verdict_in_words}", colour


def _details(state: State, item: Instruction) -> list[Content]:
    lines = plain_lines(shorten(item.text, _LONGEST_TEXT))
    if remarks := report.remarks(item.completion):
        lines = [styled((f"! {one_line(remarks, 2000)}", WARN)), styled(""), *lines]
    if item.id in state.lanes and (conflicts := state.lanes[item.id].conflicts):
        lines = [styled((f"≠ Conflict in {one_line(', '.join(conflicts), 2000)}", WARN)), styled(""), *lines]
    if item.id in state.lanes and (halt := state.lanes[item.id].position.halt):
        lines = [styled((one_line(halt.reason, 2000), WARN if halt.kind == "question" else BAD)), styled(""), *lines]
    if (positions := state.registry.positions_of(item)) is not None:
        named = "; ".join(f"{n} {state.registry.instructions[n - 1].title}" for n in positions[:50])
        lines += [styled(""), styled(("After " if named else "Independent", f"bold {MUTED}"), one_line(named, 2000))]
    if item.model:
        lines += [styled(""), styled(("Model ", f"bold {MUTED}"), item.model)]
    if item.reads:
        lines += [styled(""), styled(("Reads ", f"bold {MUTED}"), one_line(", ".join(item.reads), 2000))]
    if covered := [requirement for requirement in state.requirements if requirement.id in item.covers]:
        lines += [styled(""), styled(("Requirements", f"bold {MUTED}"))]
        statuses = state.requirement_statuses()
        for requirement in covered:
            mark = ("✓ ", GOOD) if statuses[requirement.id] == "shown" else ("· ", MUTED)
            lines.append(styled(mark, (f"{requirement.id} ", ACCENT), one_line(requirement.text, 400)))
    if item.completion:
        lines += [
            styled(""),
            styled(("Summary", f"bold {MUTED}")),
            *plain_lines(shorten(item.completion.summary, _LONGEST_TEXT)),
        ]
    wording = f"{item.title}\n{item.text}"
    is_as_first_written = item.revisions and item.revisions[0].before == wording
    for revision in () if is_as_first_written else item.revisions[-1:]:
        did = f"{'Changed' if revision.before else 'Added'} by {_REVISERS[revision.author]}"
        lines += [
            styled(""),
            styled((did, f"bold {MUTED}")),
            *(plain_lines(revision.reason, MUTED) if revision.reason else []),
        ]
        before, after = (text[:_LONGEST_TEXT].split("\n") for text in (revision.before, wording))
        changes = list(unified_diff(before, after, n=0))[2:] if revision.before else []
        lines += [
            styled((f"{line[0]} {line[1:]}", GOOD if line[0] == "+" else BAD)) for line in changes if line[0] != "@"
        ]
    return lines
