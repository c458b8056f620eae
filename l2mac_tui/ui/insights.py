"""The paper's measures for this run: requirements, plots by instruction, the heatmap, a timeline and cost."""

from collections import Counter
from itertools import accumulate

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Grid
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static, TabbedContent, TabPane
from textual_plot import HiResMode, PlotWidget

from l2mac_tui.journal.state.review import Finding
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.reports import account, report, requirement_status
from l2mac_tui.reports.timeline import Timeline
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.instructions import verdict_mark
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, GOOD, MUTED, PRIMARY, WARN, elapsed, plain_lines, styled, wrapped
from l2mac_tui.ui.view import View

_STATUS = {"shown": ("✓ shown", GOOD), "open": ("○ open ", WARN), "n/a": ("· n/a  ", MUTED)}
_NO_REQUIREMENTS = "Requirements appear here: the task's checklist lines, or the planner's list."
_TABS = ("requirements", "plots", "heatmap", "timeline")
_ACTIVITIES = {"working": ("█", PRIMARY), "completing": ("▒", GOOD), "resolving": ("▚", WARN)}


class Requirements(Rows):
    """The run's account, and then each requirement and each fault."""

    summary = ""
    concerns: list[str] = []
    needs: list[requirement_status.RequirementStatus] = []
    faults: list[tuple[Finding, str]] = []
    _lines: list[Content] = []

    def count(self) -> int:
        return len(self._lines)

    def row(self, index: int) -> Content:
        return self._lines[index]

    def on_resize(self) -> None:
        self._lines = []
        for concern in self.concerns:
            self._add(styled(("! concern".ljust(14), f"bold {WARN}")), [styled((one_line(concern, 4000), WARN))])
        self._add(styled(("  summary".ljust(14), MUTED)), [styled(one_line(self.summary, 4000))])
        self._lines.append(styled(""))
        if not self.needs:
            self._lines += wrapped(plain_lines(_NO_REQUIREMENTS, MUTED), max(self.room, 10))
        for need in self.needs:
            proof = (f"{need.claim_in_words}; {need.proof_in_words}", GOOD if need.proof == "failed_before" else WARN)
            lines = [
                styled(one_line(need.text, 600)),
                styled(proof),
                *(styled((one_line(t), MUTED)) for t in need.tests),
            ]
            if need.judgement:
                lines.append(styled("reviewer: ", verdict_mark(need), f" {one_line(need.judgement.evidence, 2000)}"))
            self._add(styled(_STATUS[need.status], (f" {one_line(need.id, 5):5} ", ACCENT)), lines)
        for finding, fate in self.faults:
            title = styled(one_line(finding.fault.title), (f" ({fate})", WARN))
            self._add(styled(("! fault".ljust(14), WARN)), [title, *plain_lines(finding.fault.text[:4000], MUTED)])
        self.changed()

    def _add(self, margin: Content, lines: list[Content]) -> None:
        first, *rest = wrapped(lines, max(self.room - 14, 10))
        self._lines += [styled(margin, first), *(styled(" " * 14, line) for line in rest)]


class Heatmap(Rows):
    """Files against instructions. Where there are more instructions than columns, neighbours share one."""

    empty = "Which instruction read and wrote which file appears here."
    instructions: list[Json] = []
    _paths: list[str] = []

    def on_resize(self) -> None:
        self._names = min(self.room // 2, 44)
        self._share = -(-len(self.instructions) // max((self.room - self._names) // 4, 1)) or 1
        groups = [self.instructions[at : at + self._share] for at in range(0, len(self.instructions), self._share)]
        self._columns = [[_total(group, "reads"), _total(group, "writes")] for group in groups]
        self._paths = list(dict.fromkeys(path for reads, writes in self._columns for path in (*writes, *reads)))
        self.changed()

    def count(self) -> int:
        return len(self._paths) + 2 if self._paths else 0

    def row(self, index: int) -> Content:
        if index == 0:
            return styled(("░░", PRIMARY), " read   ", ("▓▓", WARN), " written once   ", ("██", WARN), " more often")
        if index == 1:
            numbers = "".join(f"{column * self._share + 1:<4}" for column in range(len(self._columns)))
            return styled((f"{'instruction ':>{self._names}}{numbers}", MUTED))
        path = self._paths[index - 2]
        cells = (
            ("███ " if writes[path] > 1 else "▓▓▓ ", WARN)
            if writes[path]
            else ("░░░ ", PRIMARY)
            if reads[path]
            else (" ·  ", "$quiet")
            for reads, writes in self._columns
        )
        return styled(styled(one_line(path)).truncate(self._names - 1, ellipsis=True, pad=True), " ", *cells)


class Lanes(Rows):
    """Instructions against time."""

    empty = "When each instruction ran appears here."

    def __init__(self, state: State, timeline: Timeline) -> None:
        super().__init__()
        self._timeline = timeline
        numbered = {item.id: f"{number} {item.title}" for number, item in enumerate(state.registry.instructions, 1)}
        names = {PLANNING: "Plan", **numbered, REVIEWING: "Review"}
        self._names = [(job, name) for job, name in names.items() if job in timeline.stretches and timeline.seconds]

    def on_resize(self) -> None:
        self.changed()

    def count(self) -> int:
        return len(self._names) + 2 if self._names else 0

    def row(self, index: int) -> Content:
        timeline = self._timeline
        margin = min(self.room // 3, 32)
        width = max(self.room - margin - 1, 1)
        if index == 0:
            words = ("working", "completing", "in conflict")
            legend = (styled(look, f" {word}   ") for look, word in zip(_ACTIVITIES.values(), words, strict=True))
            return styled(*legend, (f"{timeline.busy_seconds / timeline.seconds:.1f} at once, on average", MUTED))
        if index == 1:
            return styled((" " * margin + "0" + f"{elapsed(timeline.seconds)} of running".rjust(width - 1), MUTED))
        job, name = self._names[index - 2]
        cells = [("·", "$quiet")] * width
        # A short stretch of another kind must not vanish under the work around it.
        for start, end, activity in sorted(timeline.stretches[job], key=lambda each: each.activity != "working"):
            first, last = (min(int(at / timeline.seconds * width), width - 1) for at in (start, end))
            cells[first : max(last, first + 1)] = [_ACTIVITIES[activity]] * max(last - first, 1)
        return styled(styled(one_line(name)).truncate(margin - 1, ellipsis=True, pad=True), " ", *cells)


def _total(rows: list[Json], key: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for row in rows:
        total.update(row[key])
    return total


class Insights(Screen[None]):
    BINDINGS = [
        Binding("escape,i,q", "dismiss"),
        *(Binding(str(number), f"tab('{name}')") for number, name in enumerate(_TABS, 1)),
    ]
    AUTO_FOCUS = "Requirements"
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]

    def __init__(self, view: View) -> None:
        super().__init__()
        self._state = view.state
        self._data = report.report(view.state)
        self._timeline = Timeline(view.session.times())

    def compose(self) -> ComposeResult:
        figures = (styled((f"{name:33}", MUTED), value) for name, value in report.headline(self._state, self._data))
        headline = Static(Content("\n").join(figures), id="headline")
        headline.border_title = "Insights"
        headline.border_subtitle = "1 2 3 4 switch, esc closes"
        yield headline
        requirements = Requirements()
        heatmap = Heatmap()
        requirements.needs = requirement_status.statuses(self._state)
        requirements.faults = requirement_status.fault_lines(self._state)
        requirements.summary = " ".join(account.summary(self._state))
        requirements.concerns = [concern["text"] for concern in self._data["concerns"]]
        heatmap.instructions = self._data["instructions"]
        with TabbedContent():
            yield TabPane("1 Requirements", requirements, id="requirements")
            yield TabPane("2 Plots", Grid(*(PlotWidget(allow_pan_and_zoom=False) for _ in range(4))), id="plots")
            yield TabPane("3 Heatmap", heatmap, id="heatmap")
            yield TabPane("4 Timeline", Lanes(self._state, self._timeline), id="timeline")

    def on_mount(self) -> None:
        rows = self._data["instructions"]
        measure = self._state.start.domain.measure
        theme = self.app.current_theme
        tokens = [(row["usage"]["input_tokens"] + row["usage"]["output_tokens"]) / 1000 for row in rows]
        series = (
            (f"{measure.title()} so far", list(accumulate(row[measure] for row in rows)), theme.primary),
            ("Passing tests", [row["tests_passing"] for row in rows], theme.success),
            ("Lint errors", [row["lint_errors"] for row in rows], theme.error),
            ("Tokens, thousands", tokens, theme.accent),
        )
        for plot, (name, values, colour) in zip(self.query(PlotWidget), series, strict=True):
            ran = (row["status"] in ("done", "active") for row in rows)
            points = {
                n: value
                for n, (value, shown) in enumerate(zip(values, ran, strict=True), 1)
                if shown and value is not None
            }
            plot.border_title = name
            plot.border_subtitle = "by instruction" if points else "n/a"
            plot.can_focus = False
            plot.margin_left = 7
            plot.margin_top = 0
            plot.margin_bottom = 1
            if points:
                x = list(points)
                y = list(points.values())
                plot.plot(x, y, line_style=colour or "", hires_mode=HiResMode.BRAILLE)
                plot.scatter(x, y, marker="●", marker_style=colour or "")
            plot.set_xlimits(0.5, len(rows) + 0.5 if rows else 1)
            plot.set_xticks(list(range(1, len(rows) + 1, len(rows) // 8 + 1)))
            top = max([1, *points.values()])
            plot.set_ylimits(min([0, *points.values()]), top * 1.1)
            plot.set_yticks(sorted({0, round(top / 2), round(top)}))

    def on_tabbed_content_tab_activated(self, event: TabbedContent.TabActivated) -> None:
        self.set_class(event.pane.id == "plots", "plotting")

    def action_tab(self, name: str) -> None:
        self.set_focus(None)
        self.query_one(TabbedContent).active = name
        for rows in self.query(f"#{name} Rows"):
            self.call_after_refresh(rows.focus)
