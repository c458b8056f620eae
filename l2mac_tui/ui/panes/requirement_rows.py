"""Requirements and faults as rows, with the proof and the verdict in columns that can be scanned."""

from textual.content import Content

from l2mac_tui.journal.state.review import Finding
from l2mac_tui.reports.requirement_status import RequirementStatus
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.call_text import VERDICT_SIGNS
from l2mac_tui.ui.styling import ACCENT, GOOD, MUTED, WARN, plain_lines, styled
from l2mac_tui.ui.wrapping import beside

_ID_WIDTH = 4
_COLUMN_WIDTH = 11
_NARROWEST_TEXT = 24  # with less room than this, the text goes below the marks
_LONGEST_REQUIREMENT = 600
_LONGEST_DETAIL = 2000


def requirement_rows(statuses: list[RequirementStatus], width: int, *, in_full: bool) -> list[Content]:
    """Without `in_full`, only a requirement that is in doubt has its tests and its evidence below it."""
    has_verdicts = any(status.judgement for status in statuses)
    rows = []
    for status in statuses:
        marks = [_proof_mark(status)]
        if has_verdicts:
            marks.append(_verdict_mark(status))
        name = (one_line(status.id, _ID_WIDTH + 1).ljust(_ID_WIDTH - 1) + " ", ACCENT)
        margin = styled(name, *((words.ljust(_COLUMN_WIDTH), colour) for words, colour in marks))
        lines = [styled(one_line(status.text, _LONGEST_REQUIREMENT))]
        if in_full or status.is_in_doubt:
            lines += _details(status)
        rows += _entry(margin, lines, width)
    return rows


def fault_rows(faults: list[tuple[Finding, str]], width: int, *, in_full: bool) -> list[Content]:
    """Each fault comes with its status in words."""
    rows = []
    for finding, status in faults:
        sign = ("✓ ", GOOD) if status == "fixed" else ("! ", WARN)
        lines = [styled(one_line(finding.fault.title), (f" ({status})", MUTED))]
        if in_full:
            lines += plain_lines(finding.fault.text[:_LONGEST_DETAIL], MUTED)
        rows += beside(styled(sign), lines, width)
    return rows


def _entry(margin: Content, lines: list[Content], width: int) -> list[Content]:
    if width - margin.cell_length >= _NARROWEST_TEXT:
        return beside(margin, lines, width)
    return [margin.rstrip(), *beside(styled(" " * _ID_WIDTH), lines, width)]


def _proof_mark(status: RequirementStatus) -> tuple[str, str]:
    if status.status == "open":
        return "○ no test", WARN
    if status.status == "n/a":
        return "· n/a", MUTED
    if status.proof == "failed_before":
        return "✓ proven", GOOD
    return "◐ passes", WARN


def _verdict_mark(status: RequirementStatus) -> tuple[str, str]:
    if not status.judgement:
        return "· untried", MUTED
    sign, colour = VERDICT_SIGNS[status.judgement.verdict]
    return f"{sign} {status.judgement.verdict}", MUTED if status.is_stale else colour


def _details(status: RequirementStatus) -> list[Content]:
    details = []
    if status.status != "shown" or status.proof != "failed_before":
        details.append(f"{status.claim_in_words}; {status.proof_in_words}")
    details += status.tests
    if status.judgement:
        reviewer = "Reviewer (stale)" if status.is_stale else "Reviewer"
        details.append(f"{reviewer}: {status.judgement.evidence}")
    return [styled((one_line(detail, _LONGEST_DETAIL), MUTED)) for detail in details]
