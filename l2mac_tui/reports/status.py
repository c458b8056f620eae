"""How a run stands, as `status` and `runs --all` print it."""

import time
from pathlib import Path

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.program import task_file
from l2mac_tui.reports import attention, changed_task, json_parts, narration, report
from l2mac_tui.text import one_line

_LONGEST_FOLDER = 1000


def as_json(state: State, folder: Path, pid: int | None) -> Json:
    """Return what `status --json` prints. `pid` is that of the run's owner."""
    return {
        "state": state.phase,
        "summary": summary(state),
        "head": state.position.head,
        "branch": state.start.branch,
        "model": state.run_model.label,
        "folder": str(folder),
        "pid": pid,
        **changed_task.as_json(task_file.changes_on_disk(state, folder)),
        "halt": json_parts.halt_of_run(state),
        "waiting": json_parts.waiting(state),
        "concerns": report.concern_rows(state),
        "instructions": [json_parts.instruction_status(state, item) for item in state.registry.instructions],
        "usage": json_parts.usage(state.spending.total),
        "usage_by_model": json_parts.usage_by_model(state),
    }


def summary(state: State) -> str:
    """Say in one line how the run has ended, what holds it up, or else how far it is."""
    if state.done:
        return narration.ending(state)
    hindrances = _hindrances(state)
    if hindrances:
        return hindrances[0]
    done, total = _progress(state)
    return f"{state.phase.capitalize()}, with {done} of {total} done."


def row_among_all(folder: Path, number: int, pid: int | None, state: State | None) -> Json:
    entry = report.run_row(number, state) | {"folder": str(folder), "pid": pid}
    if not state:
        return entry
    done, total = _progress(state)
    return entry | {
        "summary": summary(state),
        "instructions_done": done,
        "instructions": total,
        "usage": json_parts.usage(state.spending.total),
    }


def lines_among_all(folder: Path, state: State | None) -> list[str]:
    """Return a line for the run, and under it its task and whatever holds it up."""
    place = one_line(str(folder), _LONGEST_FOLDER)
    if not state:
        return [f"unreadable  {place}"]
    done, total = _progress(state)
    progress = f"{done}/{total}"
    cost = report.money(state.spending.total)
    details = [one_line(state.task, 100), *_hindrances(state)]
    return [f"{state.phase:8} {progress:>7}  {cost:>7}  {place}", *(f"    {detail}" for detail in details)]


def _progress(state: State) -> tuple[int, int]:
    statuses = [item.status for item in state.registry.instructions]
    return statuses.count("done"), len(statuses) - statuses.count("skipped")


def _hindrances(state: State) -> list[str]:
    halts = [lane.position.halt for lane in state.live_lanes]
    if state.phase == "halted":
        halts.insert(0, state.position.halt)
    lines = [attention.of_halt(halt) for halt in dict.fromkeys(halts) if halt]
    lines += [narration.wait_at(state, time.time()), narration.death(state)]
    return [line for line in lines if line]
