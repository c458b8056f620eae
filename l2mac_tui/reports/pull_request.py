"""Writes a pull request's description: what was asked, what was done, and what shows it."""

import re
from collections.abc import Sequence

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account, narration, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.reports.requirement_status import RequirementStatus
from l2mac_tui.reports.tables import escape_markdown
from l2mac_tui.text import brief_list, count, one_line, printable, shorten

# These lengths are in characters.
_LONGEST_ACCOUNT = 4000
_LONGEST_TASK = 3000
_LONGEST_CONCERN = 2000
_LONGEST_PARAGRAPH = 1000
_LONGEST_PHRASE = 400
_LISTED_TESTS = 6
_ISSUE_FIELDS = re.compile(r"\Atitle:\t(?P<title>.*)\n(?:[a-z -]+:\t.*\n)+--(?:\n|\Z)")
_EMPTY_BOX = re.compile(r"^( *[-*+] )\[ \] ", re.MULTILINE)
_ESCAPED_UNDERSCORE_IN_A_WORD = re.compile(r"(?<=[^\W_])\\_(?=[^\W_])")


def description(state: State, about_hooks: Sequence[str] = ()) -> str:
    parts = [f"## {heading}\n\n{text}" for heading, text in sections(state, about_hooks).items()]
    return "\n\n".join([*parts, signature(state)])


def sections(state: State, about_hooks: Sequence[str] = (), issue: str = "") -> dict[str, str]:
    """Return the text for each heading that has any. `issue` is the number of the issue that the task came from."""
    summary = " ".join(account.summary(state))
    lines_by_heading = {
        "Summary": [_inline(summary, _LONGEST_ACCOUNT)],
        "Concerns": [f"- {_inline(concern.text, _LONGEST_CONCERN)}" for concern in concerns_of(state)],
        "Issue": _issue(state, issue),
        "Task": _task(state),
        "Changes": _changes(state),
        "Requirements": _requirements(state),
        "Faults that the reviewer found": _faults(state),
        "Checks": _checks(state) + [f"- {_inline(sentence, _LONGEST_PARAGRAPH)}" for sentence in about_hooks],
        "Remarks": _remarks(state),
    }
    return {heading: "\n".join(lines) for heading, lines in lines_by_heading.items() if lines}


def signature(state: State) -> str:
    requests = count(state.spending.total.requests, "request")
    cost = _inline(report.cost_by_model(state))
    return f"Written with l2mac-tui: {requests}, {cost}."


def have_tests_passed(state: State) -> bool:
    """Tell whether tests ran on the final files, and all of them passed."""
    checked = state.position.checked
    if not checked or not state.settings.checks or not state.done or concerns_of(state):
        return False
    if checked.failing or state.tests.flaky or state.position.changed_since_checks:
        return False
    has_tests = any(result.kind == "tests" for result in checked.results)
    may_be_tests = [result for result in checked.results if result.kind in ("tests", "given")]
    return has_tests and all(result.status == "passed" for result in may_be_tests)


def _inline(text: str, limit: int = _LONGEST_PHRASE) -> str:
    """Return the text as one line that Markdown shows as it is."""
    return _escape(one_line(text, limit))


def _escape(text: str) -> str:
    """Escape the text for Markdown, except for underscores inside words, which mean nothing there."""
    return _ESCAPED_UNDERSCORE_IN_A_WORD.sub("_", escape_markdown(text))


def _issue(state: State, number: str) -> list[str]:
    """Link the issue. A merge closes it only if nothing is known to be missing."""
    if not number:
        return []
    if state.done and not concerns_of(state):
        return [f"Closes #{number}"]
    return [f"Part of #{number}"]


def _task(state: State) -> list[str]:
    """Quote the task, and each later request for a new plan."""
    requests = [_without_issue_fields(state.task)]
    requests += [replan.words for _, replan in state.registry.replans]
    text = "\n\n".join(request for request in requests if request)
    text = printable(shorten(text, _LONGEST_TASK))
    text = _EMPTY_BOX.sub(r"\1", text)  # the section on requirements has the boxes, ticked where they are met
    return [f"> {_escape(line)}".rstrip() for line in text.split("\n")]


def _without_issue_fields(task: str) -> str:
    """Of the fields that `gh issue view` prints above an issue, keep only the title."""
    return _ISSUE_FIELDS.sub(r"\g<title>\n\n", task).strip()


def _changes(state: State) -> list[str]:
    lines = []
    for item in state.registry.instructions:
        if item.completion:
            summary = _inline(item.completion.summary, _LONGEST_PARAGRAPH)
            lines.append(f"- **{_inline(item.title)}**: {summary}")
    return lines


def _requirements(state: State) -> list[str]:
    lines = []
    for row in requirement_status.statuses(state):
        lines.append(f"- {_checkbox(row)} {_inline(row.id)}: {_inline(row.text)} ({_evidence(row)})")
        lines.append(f"  - {row.claim_in_words.capitalize()}; {_inline(row.proof_in_words)}.")
        if row.judgement:
            lines.append(f"  - Reviewer: {row.verdict_in_words}. {_inline(row.judgement.evidence)}")
    if state.tests.evidence:
        lines.append("")
        lines.append(
            "The agents that wrote the code chose these tests. Proven means that one failed before their work."
        )
    return lines


def _checkbox(row: RequirementStatus) -> str:
    has_evidence = row.status == "shown" or row.judgement is not None
    if has_evidence and not row.is_in_doubt:
        return "[x]"
    return "[ ]"


def _evidence(row: RequirementStatus) -> str:
    if row.status == "shown":
        tests = brief_list(row.tests, _LISTED_TESTS)
        return f"passing: {_inline(tests, _LONGEST_PARAGRAPH)}"
    if row.status == "open":
        return "no passing test shows it"
    return "not measured"


def _faults(state: State) -> list[str]:
    faults = requirement_status.fault_lines(state)
    return [f"- {_inline(finding.fault.title)}: {status}" for finding, status in faults]


def _checks(state: State) -> list[str]:
    checked = state.position.checked
    if not state.settings.checks:  # any results are of earlier files
        return ["The checks are turned off."]
    if not checked:
        return ["No check has run."]
    return [f"- {_inline(narration.verdict(result))}" for result in checked.results]


def _remarks(state: State) -> list[str]:
    items = state.registry.instructions
    remarks = []
    if not state.done:
        left = [item.title for item in items if item.is_open]
        remarks.append(f"The run is not finished. Still to do: {brief_list(left) or 'planning'}.")
    skipped = [item.title for item in items if item.status == "skipped"]
    if skipped:
        remarks.append(f"Skipped: {brief_list(skipped)}.")
    for item in items:
        notes = report.remarks(item.completion)
        if notes:
            remarks.append(f"{item.title}: {notes}.")
    return [f"- {_inline(remark, _LONGEST_PARAGRAPH)}" for remark in remarks]
