"""Writes a run's report as one web page, for someone who never opens the terminal. `report.html` is its template."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Picture, Usage
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting.pictures import in_use
from l2mac_tui.reports import account, narration, report, requirement_status
from l2mac_tui.reports.concerns import Concern, concerns_of
from l2mac_tui.reports.patches import FileDiff, Hunk
from l2mac_tui.reports.requirement_status import RequirementStatus
from l2mac_tui.reports.timeline import Timeline
from l2mac_tui.text import count, one_line, printable

SIGNATURE = '<meta name="generator" content="l2mac-tui">'
_MOST_LINES_OF_A_FILE = 1000
_MOST_DIFF_LINES = 50_000  # browsers are slow on a larger page


class _Outcome(NamedTuple):
    words: str
    tone: str  # the name of a colour in the template


class _ShownFile(NamedTuple):
    diff: FileDiff
    hunks: list[Hunk]
    lines_left_out: int


class _Work(NamedTuple):
    instruction: Instruction
    time: str
    cost: str
    remarks: str
    by_model: dict[str, str]
    files: list[_ShownFile]


def render(
    state: State, blobs: Blobs, timed: Sequence[tuple[float, ev.Event]], diffs: Mapping[str, list[FileDiff]] | None
) -> str:
    """Return the page. `timed` has the events with their times. `diffs` are by instruction, if git has them."""
    rows = requirement_status.statuses(state)
    concerns = concerns_of(state)
    timeline = Timeline(timed)
    started_at, _ = timed[0]
    checked = state.position.checked
    attached = list(in_use(state).values())
    pictures = _numbered([*attached, *_screenshots_in(rows)])

    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    return template.render(
        signature=Markup(SIGNATURE),
        state=state,
        title=_title_of(state.task),
        outcome=_outcome_of(state, concerns),
        started=datetime.fromtimestamp(started_at, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        time=_duration(timeline.seconds),
        cost=report.money(state.spending.total),
        summary=account.summary(state),
        concerns=concerns,
        requirements=rows,
        with_tests=sum(row.status == "shown" for row in rows),
        working=requirement_status.working(rows),
        faults=requirement_status.fault_lines(state),
        checks=[narration.verdict(result) for result in checked.results] if checked else [],
        work=_work_of(state, timeline, diffs or {}),
        has_diffs=diffs is not None,
        unlanded=report.unlanded_work(state),
        figures=report.headline(state, report.report(state)),
        attached=attached,
        pictures=pictures,
        data_of=lambda picture: blobs.get(picture.data),
    )


def _as_text(value: object) -> object:
    """Make control characters visible, so that no text can reorder or hide what stands around it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


def _title_of(task: str) -> str:
    first_line = task.strip().partition("\n")[0]
    return one_line(first_line.strip("#* "), 100) or "A run"


def _outcome_of(state: State, concerns: Sequence[Concern]) -> _Outcome:
    if state.phase == "halted" and state.position.halt:
        return _Outcome(f"Stopped before the end. {state.position.halt.reason}", "bad")
    if not state.done:
        return _Outcome("Not finished yet", "warn")
    if concerns:
        return _Outcome(f"Finished, with {count(len(concerns), 'concern')}", "warn")
    return _Outcome("Finished, with no concerns", "good")


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes} min {seconds} s"
    return f"{seconds} s"


def _screenshots_in(rows: list[RequirementStatus]) -> list[Picture]:
    screenshots: list[Picture] = []
    for row in rows:
        if row.judgement:
            screenshots += row.judgement.screenshots
    return screenshots


def _numbered(pictures: Iterable[Picture]) -> dict[str, tuple[int, Picture]]:
    """Number the pictures by their blobs, so that the page holds each once, however many requirements it shows."""
    numbered: dict[str, tuple[int, Picture]] = {}
    for picture in pictures:
        numbered.setdefault(picture.data, (len(numbered) + 1, picture))
    return numbered


def _work_of(state: State, timeline: Timeline, diffs: Mapping[str, list[FileDiff]]) -> list[_Work]:
    work = []
    lines_left = _MOST_DIFF_LINES
    for item in state.registry.instructions:
        shown = []
        for diff in diffs.get(item.id, ()):
            file = _shown_file(diff, min(lines_left, _MOST_LINES_OF_A_FILE))
            lines_left -= sum(len(hunk.lines) for hunk in file.hunks)
            shown.append(file)
        seconds = sum(stretch.end - stretch.start for stretch in timeline.stretches[item.id])
        cost = report.money(state.spending.by_job.get(item.id, Usage()))
        by_model = report.work_by_model(state, item.id)
        work.append(_Work(item, _duration(seconds), cost, report.remarks(item.completion), by_model, shown))
    return work


def _shown_file(diff: FileDiff, most_lines: int) -> _ShownFile:
    hunks = []
    left_out = 0
    for hunk in diff.hunks:
        lines = hunk.lines[:most_lines]
        most_lines -= len(lines)
        left_out += len(hunk.lines) - len(lines)
        if lines:
            hunks.append(Hunk(hunk.heading, lines))
    return _ShownFile(diff, hunks, left_out)
