"""The table that `bench` ends with: a row for each problem, with the mean and the spread over its repeats."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import mean, stdev
from typing import NamedTuple

from l2mac_tui.bench.results import Row
from l2mac_tui.journal.records import Usage
from l2mac_tui.reports.tables import cell, text_table

_MOST_PROBLEMS_SHOWN = 40
_Figures = dict[str, float | None]  # by column


class _Trial(NamedTuple):
    problem: str
    baseline: bool
    repeat: int


def name_of_side(baseline: bool) -> str:
    return "baseline" if baseline else "l2mac"


def render(title: str, measure: str, rows: Iterable[Row], checkpoints: Mapping[str, int]) -> str:
    """`checkpoints` says how many each problem has. A trial that lacks any is left out."""
    trials: defaultdict[_Trial, list[Row]] = defaultdict(list)
    for row in rows:
        trials[_Trial(row.problem, row.baseline, row.repeat)].append(row)
    figures = {
        trial: _figures_of(measure, scored)
        for trial, scored in trials.items()
        if len(scored) == checkpoints.get(trial.problem)
    }
    if not figures:
        return "No problem has been finished yet."

    finished = {trial.problem for trial in figures}
    problems = [name for name in checkpoints if name in finished]
    sides = sorted({trial.baseline for trial in figures})
    table = [["Problem", "By", "Repeats", *next(iter(figures.values()))]]
    groups = []
    if len(problems) <= _MOST_PROBLEMS_SHOWN:
        groups = [(name, [name]) for name in problems]
    # The two sides are compared only on problems that both have finished.
    shared = [name for name in problems if all(_Trial(name, side, 1) in figures for side in sides)]
    if len(shared) > 1 or not groups:
        groups.append((f"Mean of {len(shared)}", shared))
    for label, names in groups:
        for side in sides:
            repeats = _repeats(figures, names, side)
            if repeats:
                cells = [_mean_and_spread(column, repeats, is_share=column == measure) for column in repeats[0]]
                table.append([cell(label), name_of_side(side), str(len(repeats)), *cells])
    return text_table(title, table)


def _figures_of(measure: str, rows: Sequence[Row]) -> _Figures:
    usage = sum((row.usage.as_usage() for row in rows), Usage())
    figures: _Figures = {measure: 100 * sum(row.passed for row in rows) / max(sum(row.total for row in rows), 1)}
    for name, value in rows[-1].measures.items():
        figures[name.replace("_", " ").capitalize()] = value
    figures["Requests"] = usage.requests
    figures["Tokens"] = usage.prompt + usage.output
    figures["Cost"] = None if usage.unpriced > 0 else usage.cost
    return figures


def _repeats(figures: Mapping[_Trial, _Figures], problems: Sequence[str], baseline: bool) -> list[_Figures]:
    """Return the mean over these problems, for each repeat that has them all."""
    repeats = []
    for repeat in sorted({trial.repeat for trial in figures}):
        trials = [_Trial(name, baseline, repeat) for name in problems]
        if trials and all(trial in figures for trial in trials):
            each = [figures[trial] for trial in trials]
            known = {column: _known(column, each) for column in each[0]}
            repeats.append({column: mean(values) if values else None for column, values in known.items()})
    return repeats


def _known(column: str, figures: Iterable[_Figures]) -> list[float]:
    return [value for each in figures if (value := each[column]) is not None]


def _mean_and_spread(column: str, repeats: Sequence[_Figures], *, is_share: bool) -> str:
    values = _known(column, repeats)
    if not values:
        return "n/a"
    digits = {"Cost": 2, "Tokens": 0}.get(column, 1)
    text = f"{mean(values):,.{digits}f}"
    if is_share:
        text += "%"
    if column == "Cost":
        text = f"${text}"
    if len(values) > 1:
        text += f" ± {stdev(values):,.{digits}f}"
    return text
