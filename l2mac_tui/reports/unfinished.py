"""The rows of `runs --all`."""

import time
from pathlib import Path

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.reports import attention, json_parts, narration, report
from l2mac_tui.text import one_line

_LONGEST_FOLDER = 1000


def row(folder: Path, number: int, pid: int | None, state: State | None) -> Json:
    entry = report.run_row(number, state) | {"folder": str(folder), "pid": pid}
    if not state:
        return entry
    done, total = _progress(state)
    return entry | {
        "instructions_done": done,
        "instructions": total,
        "halt": json_parts.halt_of_run(state),
        "waiting": json_parts.waiting(state),
        "usage": json_parts.usage(state.spending.total),
    }


def lines(folder: Path, state: State | None) -> list[str]:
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
    hindrances = [attention.of_halt(halt) for halt in dict.fromkeys(halts) if halt]
    wait = narration.wait_at(state, time.time())
    if wait:
        hindrances.append(wait)
    return hindrances
