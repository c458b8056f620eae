"""Shows the paper's measures for this run: requirements, plots by instruction, the heatmap, a timeline and cost."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Grid
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static, TabbedContent, TabPane
from textual_plot import HiResMode, PlotWidget

from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.reports import report
from l2mac_tui.reports.timeline import Timeline
from l2mac_tui.text import one_line
from l2mac_tui.ui.insight_tabs import Heatmap, Requirements, TimelineChart
from l2mac_tui.ui.styling import MUTED, WARN, styled
from l2mac_tui.ui.view import View

_FIGURE_NAME_WIDTH = 33
_CONCERNS_SHOWN = 3
_PLOT_COUNT = 4
_Y_LABEL_WIDTH = 7
_MAX_X_TICKS = 8
_HEADROOM = 1.1  # keeps the highest point off the plot's top edge


class _Series(NamedTuple):
    title: str
    values: Sequence[float | None]  # one for each instruction
    colour: str | None


class Insights(Screen[None]):
    BINDINGS = [
        Binding("escape,i,q", "dismiss"),
        Binding("1", "tab('requirements')"),
        Binding("2", "tab('plots')"),
        Binding("3", "tab('heatmap')"),
        Binding("4", "tab('timeline')"),
    ]
    AUTO_FOCUS = "Requirements"
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]

    def __init__(self, view: View) -> None:
        super().__init__()
        self._state = view.state
        self._report = report.report(view.state)
        self._timeline = Timeline(view.session.times())

    def compose(self) -> ComposeResult:
        yield self._headline()
        plots = [PlotWidget(allow_pan_and_zoom=False) for _ in range(_PLOT_COUNT)]
        with TabbedContent():
            yield TabPane("1 Requirements", Requirements(self._state), id="requirements")
            yield TabPane("2 Plots", Grid(*plots), id="plots")
            yield TabPane("3 Heatmap", Heatmap(self._report["instructions"]), id="heatmap")
            yield TabPane("4 Timeline", TimelineChart(self._state, self._timeline), id="timeline")

    def _headline(self) -> Static:
        lines = []
        for name, value in report.headline(self._state, self._report):
            lines.append(styled((name.ljust(_FIGURE_NAME_WIDTH), MUTED), value))
        for concern in self._report["concerns"][:_CONCERNS_SHOWN]:
            lines.append(styled(("Concern".ljust(_FIGURE_NAME_WIDTH), WARN), one_line(concern["text"])))
        headline = Static(Content("\n").join(lines), id="headline")
        headline.border_title = "Insights"
        headline.border_subtitle = "1 2 3 4 switch, esc closes"
        return headline

    def on_mount(self) -> None:
        for plot, series in zip(self.query(PlotWidget), self._all_series(), strict=True):
            _draw_plot(plot, series, self._report["instructions"])

    def _all_series(self) -> list[_Series]:
        rows = self._report["instructions"]
        measure = self._state.start.domain.measure
        theme = self.app.current_theme
        running_total = list(accumulate(row[measure] for row in rows))
        tokens = [(row["usage"]["input_tokens"] + row["usage"]["output_tokens"]) / 1000 for row in rows]
        return [
            _Series(f"{measure.title()} so far", running_total, theme.primary),
            _Series("Passing tests", [row["tests_passing"] for row in rows], theme.success),
            _Series("Lint errors", [row["lint_errors"] for row in rows], theme.error),
            _Series("Tokens, thousands", tokens, theme.accent),
        ]

    def on_tabbed_content_tab_activated(self, event: TabbedContent.TabActivated) -> None:
        self.set_class(event.pane.id == "plots", "plotting")

    def action_tab(self, name: str) -> None:
        self.set_focus(None)
        self.query_one(TabbedContent).active = name
        for rows in self.query(f"#{name} Rows"):
            self.call_after_refresh(rows.focus)


def _draw_plot(plot: PlotWidget, series: _Series, instructions: list[Json]) -> None:
    """Plot the series for those instructions that have run."""
    numbers = []
    values = []
    for index, value in enumerate(series.values):
        has_run = instructions[index]["status"] in ("done", "active")
        if has_run and value is not None:
            numbers.append(index + 1)
            values.append(value)

    plot.border_title = series.title
    plot.border_subtitle = "by instruction" if values else "n/a"
    plot.can_focus = False
    plot.margin_left = _Y_LABEL_WIDTH
    plot.margin_top = 0
    plot.margin_bottom = 1
    if values:
        colour = series.colour or ""
        plot.plot(numbers, values, line_style=colour, hires_mode=HiResMode.BRAILLE)
        plot.scatter(numbers, values, marker="●", marker_style=colour)
    _set_axes(plot, len(instructions), values)


def _set_axes(plot: PlotWidget, instruction_count: int, values: list[float]) -> None:
    right_edge = max(instruction_count + 0.5, 1)
    tick_step = instruction_count // _MAX_X_TICKS + 1
    plot.set_xlimits(0.5, right_edge)
    plot.set_xticks(list(range(1, instruction_count + 1, tick_step)))

    bottom = min([0, *values])
    top = max([1, *values])
    plot.set_ylimits(bottom, top * _HEADROOM)
    plot.set_yticks(sorted({0, round(top / 2), round(top)}))
