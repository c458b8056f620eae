"""A pull request's description: what was asked, what was done, and what shows it."""

import re

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account, narration, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line, printable, shorten

_LONGEST_TASK = 3000
_LONGEST_SUMMARY = 1000


def _plain(text: str, limit: int = 400) -> str:
    return _escaped(one_line(text, limit))


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown."""
    return re.sub(r"(?<=[^\W_])\\_(?=[^\W_])", "_", report.escaped(text))


def _requirements(state: State) -> list[str]:
    lines = []
    for row in requirement_status.statuses(state):
        tests = _plain(brief_list(row.tests, 6), 1000)
        evidence = {"shown": f"passing: {tests}", "open": "no passing test shows it", "n/a": "not measured"}
        box = "x" if (row.status == "shown" or row.judgement) and not row.is_in_doubt else " "
        lines.append(f"- [{box}] {_plain(row.id)}: {_plain(row.text)} ({evidence[row.status]})")
        lines.append(f"  - {row.claim_in_words.capitalize()}; {_plain(row.proof_in_words)}.")
        if row.judgement:
            lines.append(f"  - Reviewer: {row.verdict_in_words}. {_plain(row.judgement.evidence)}")
    if state.tests.evidence:
        lines += [
            "",
            "The agents that wrote the code chose these tests. Proven means that one failed before their work.",
        ]
    return lines


def _remarks(state: State) -> list[str]:
    items = state.registry.instructions
    left = [item.title for item in items if item.is_open]
    skipped = [item.title for item in items if item.status == "skipped"]
    remarks = [
        f"The run is not finished. Still to do: {brief_list(left) or 'planning'}." if not state.done else "",
        f"Skipped: {brief_list(skipped)}." if skipped else "",
        *(f"{item.title}: {notes}." for item in items if (notes := report.remarks(item.completion))),
    ]
    return [f"- {_plain(remark, 1000)}" for remark in remarks if remark]


def description(state: State) -> str:
    checked = state.position.checked
    usage = state.spending.total
    asked = "\n\n".join(filter(None, [state.task, *(replan.words for _, replan in state.registry.replans)]))
    done = [(item.title, item.completion.summary) for item in state.registry.instructions if item.completion]
    parts = {
        "Summary": [_plain(" ".join(account.summary(state)), 4000)],
        "Concerns": [f"- {_plain(concern.text, 2000)}" for concern in concerns_of(state)],
        "Task": [f"> {_escaped(line)}".rstrip() for line in printable(shorten(asked, _LONGEST_TASK)).split("\n")],
        "Changes": [f"- **{_plain(title)}**: {_plain(summary, _LONGEST_SUMMARY)}" for title, summary in done],
        "Requirements": _requirements(state),
        "Faults that the reviewer found": [
            f"- {_plain(f.fault.title)}: {fate}" for f, fate in requirement_status.fault_lines(state)
        ],
        "Checks": [f"- {_plain(narration.verdict(r))}" for r in checked.results] if checked else ["No check has run."],
        "Remarks": _remarks(state),
    }
    body = "\n\n".join("\n".join([f"## {heading}", "", *lines]) for heading, lines in parts.items() if lines)
    return (
        f"{body}\n\nWritten with l2mac-tui: {count(usage.requests, 'request')}, {_plain(report.cost_by_model(state))}."
    )
