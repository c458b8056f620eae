"""The tabs of the Insights screen that are drawn as rows: the requirements, the heatmap and the timeline."""

import math
from collections import Counter
from typing import NamedTuple

from textual.content import Content

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.reports import requirement_status
from l2mac_tui.reports.models import job_names
from l2mac_tui.reports.timeline import Timeline
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.requirement_rows import fault_rows, requirement_rows
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import GOOD, MUTED, PRIMARY, WARN, elapsed, styled

_HEADER_ROWS = 2  # both charts start with a legend and an axis
_MAX_PATH_WIDTH = 44
_HEATMAP_COLUMN_WIDTH = 4
_MAX_JOB_NAME_WIDTH = 32
_ACTIVITY_CELLS = {"working": ("█", PRIMARY), "completing": ("▒", GOOD), "resolving": ("▚", WARN)}
_ACTIVITY_NAMES = {"working": "working", "completing": "completing", "resolving": "in conflict"}
_IDLE_CELL = ("·", "$quiet")


class Requirements(Rows):
    """Lists each requirement with its tests and its evidence, and then each fault that a review found."""

    empty = "Requirements appear here: the task's checklist lines, or the planner's list."

    def __init__(self, state: State) -> None:
        super().__init__()
        self._requirements = requirement_status.statuses(state)
        self._faults = requirement_status.fault_lines(state)
        self._lines: list[Content] = []

    def count(self) -> int:
        return len(self._lines)

    def row(self, index: int) -> Content:
        return self._lines[index]

    def on_resize(self) -> None:
        self._lines = requirement_rows(self._requirements, self.room, in_full=True)
        if self._faults:
            self._lines += [styled(), styled(("Faults", f"bold {MUTED}"))]
            self._lines += fault_rows(self._faults, self.room, in_full=True)
        self.changed()


class _HeatmapColumn:
    """Counts how often some neighbouring instructions read and wrote each file."""

    def __init__(self, instructions: list[Json]) -> None:
        self.reads: Counter[str] = Counter()
        self.writes: Counter[str] = Counter()
        for instruction in instructions:
            self.reads.update(instruction["reads"])
            self.writes.update(instruction["writes"])

    def cell(self, path: str) -> tuple[str, str]:
        if self.writes[path] > 1:
            return "███ ", WARN
        if self.writes[path]:
            return "▓▓▓ ", WARN
        if self.reads[path]:
            return "░░░ ", PRIMARY
        return " ·  ", "$quiet"


class Heatmap(Rows):
    """Plots files against instructions. Where there are more instructions than columns, neighbours share one."""

    empty = "Which instruction read and wrote which file appears here."

    def __init__(self, instructions: list[Json]) -> None:
        super().__init__()
        self._instructions = instructions
        self._path_width = 0
        self._per_column = 1
        self._columns: list[_HeatmapColumn] = []
        self._paths: list[str] = []

    def on_resize(self) -> None:
        self._path_width = min(self.room // 2, _MAX_PATH_WIDTH)
        max_columns = max((self.room - self._path_width) // _HEATMAP_COLUMN_WIDTH, 1)
        self._per_column = max(math.ceil(len(self._instructions) / max_columns), 1)

        self._columns = []
        paths: list[str] = []
        for start in range(0, len(self._instructions), self._per_column):
            column = _HeatmapColumn(self._instructions[start : start + self._per_column])
            self._columns.append(column)
            paths.extend(column.writes)
            paths.extend(column.reads)
        self._paths = list(dict.fromkeys(paths))
        self.changed()

    def count(self) -> int:
        if not self._paths:
            return 0
        return _HEADER_ROWS + len(self._paths)

    def row(self, index: int) -> Content:
        if index == 0:
            return styled(("░░", PRIMARY), " read   ", ("▓▓", WARN), " written once   ", ("██", WARN), " more often")
        if index == 1:
            return self._axis()
        path = self._paths[index - _HEADER_ROWS]
        cells = [column.cell(path) for column in self._columns]
        return _chart_row(path, self._path_width, cells)

    def _axis(self) -> Content:
        axis = "instruction ".rjust(self._path_width)
        for column in range(len(self._columns)):
            first_instruction = column * self._per_column + 1
            axis += str(first_instruction).ljust(_HEATMAP_COLUMN_WIDTH)
        return styled((axis, MUTED))


class _Job(NamedTuple):
    id: str
    name: str


class TimelineChart(Rows):
    """Plots instructions against time."""

    empty = "When each instruction ran appears here."

    def __init__(self, state: State, timeline: Timeline) -> None:
        super().__init__()
        self._timeline = timeline
        self._jobs: list[_Job] = []
        if timeline.seconds:
            self._jobs = [_Job(*job) for job in job_names(state).items() if job[0] in timeline.stretches]

    def on_resize(self) -> None:
        self.changed()

    def count(self) -> int:
        if not self._jobs:
            return 0
        return _HEADER_ROWS + len(self._jobs)

    def row(self, index: int) -> Content:
        name_width = min(self.room // 3, _MAX_JOB_NAME_WIDTH)
        bar_width = max(self.room - name_width - 1, 1)
        if index == 0:
            return self._legend()
        if index == 1:
            end_label = f"{elapsed(self._timeline.seconds)} of running"
            axis = " " * name_width + "0" + end_label.rjust(bar_width - 1)
            return styled((axis, MUTED))
        job = self._jobs[index - _HEADER_ROWS]
        return _chart_row(job.name, name_width, self._bar(job.id, bar_width))

    def _legend(self) -> Content:
        entries = [styled(_ACTIVITY_CELLS[activity], f" {name}   ") for activity, name in _ACTIVITY_NAMES.items()]
        concurrency = self._timeline.busy_seconds / self._timeline.seconds
        return styled(*entries, (f"{concurrency:.1f} at once, on average", MUTED))

    def _bar(self, job: str, width: int) -> list[tuple[str, str]]:
        cells = [_IDLE_CELL] * width
        # Plain work is drawn first, so that a short stretch of another kind does not vanish under it.
        stretches = sorted(self._timeline.stretches[job], key=lambda stretch: stretch.activity != "working")
        for stretch in stretches:
            start = self._cell_at(stretch.start, width)
            length = max(self._cell_at(stretch.end, width) - start, 1)
            cells[start : start + length] = [_ACTIVITY_CELLS[stretch.activity]] * length
        return cells

    def _cell_at(self, seconds: float, width: int) -> int:
        return min(int(seconds / self._timeline.seconds * width), width - 1)


def _chart_row(label: str, label_width: int, cells: list[tuple[str, str]]) -> Content:
    fitted = styled(one_line(label)).truncate(label_width - 1, ellipsis=True, pad=True)
    return styled(fitted, " ", *cells)
