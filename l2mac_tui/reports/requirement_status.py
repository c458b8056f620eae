"""Gathers, for each requirement, what was claimed, what tests prove, and what the reviewer saw."""

from typing import Literal, NamedTuple

from l2mac_tui.journal.state.memory_of_tests import Proof
from l2mac_tui.journal.state.review import WHOLE_TASK, Finding, Judgement
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.text import one_line
from l2mac_tui.verification.work import changed_anything

FaultStatus = Literal["open", "mending", "changed", "mended", "dropped", "remark"]  # as the JSON report has them
_FAULT_STATUS_IN_WORDS = {
    "open": "not fixed",
    "mending": "still to be fixed",
    "changed": "worked on but not seen working",
    "mended": "fixed",
    "dropped": "dropped by you",
    "remark": "out of reach",
}


class RequirementStatus(NamedTuple):
    id: str
    text: str
    is_claimed: bool  # by an instruction that is done
    status: Literal["shown", "open", "n/a"]
    tests: tuple[str, ...]
    proof: Proof | None
    why_untried: str
    judgement: Judgement | None
    is_stale: bool  # the files have changed since the judgement

    @property
    def claim_in_words(self) -> str:
        if self.is_claimed:
            return "claimed"
        return "not claimed"

    @property
    def proof_in_words(self) -> str:
        if self.status == "open":
            return "no passing test"
        if self.status == "n/a":
            return "not measured by tests"
        if self.proof == "failed_before":
            return "proven"
        if self.proof:
            return "its tests passed before the work too"
        if self.why_untried:
            return f"its tests pass, not tried before the work: {self.why_untried}"
        return "its tests pass, not tried before the work"

    @property
    def verdict_in_words(self) -> str:
        if not self.judgement:
            return "not reviewed"
        if self.is_stale:
            return f"{self.judgement.verdict} (stale)"
        return self.judgement.verdict

    @property
    def is_in_doubt(self) -> bool:
        if self.status == "open":
            return True
        if self.judgement:
            return self.judgement.verdict != "works"
        return self.status == "shown" and self.proof != "failed_before"

    @property
    def line(self) -> str:
        review = self.verdict_in_words
        if self.judgement:
            review = f"reviewer: {review}: {one_line(self.judgement.evidence, 300)}"
        return f"{self.id} {one_line(self.text, 60)} | {self.claim_in_words}; {self.proof_in_words}; {review}"


def statuses(state: State) -> list[RequirementStatus]:
    """Return a row for each requirement. A run with none gets one row for the whole task, once that is reviewed."""
    status_by_id = state.requirement_statuses()
    tests = state.tests
    review = state.review
    texts = {requirement.id: requirement.text for requirement in state.requirements}
    claimed: set[str] = set()
    for item in state.registry.instructions:
        if item.status == "done":
            claimed.update(item.covers)
    if not texts and WHOLE_TASK in review.verdicts:
        texts = {WHOLE_TASK: "The task as a whole"}
        claimed = {WHOLE_TASK}

    rows = []
    for name, text in texts.items():
        linked_tests = tests.evidence.get(name, ())
        judgement = review.verdicts.get(name)
        row = RequirementStatus(
            id=name,
            text=text,
            is_claimed=name in claimed or bool(linked_tests),
            status=status_by_id.get(name, "n/a"),
            tests=linked_tests,
            proof=tests.proof_of(name),
            why_untried=tests.untried.get(name, ""),
            judgement=judgement,
            is_stale=judgement is not None and review.is_stale(judgement),
        )
        rows.append(row)
    return rows


def proven(rows: list[RequirementStatus]) -> int:
    """Count the requirements with a test that passes now and failed before the work."""
    return sum(row.status == "shown" and row.proof == "failed_before" for row in rows)


def working(rows: list[RequirementStatus]) -> int | None:
    """Count the requirements that the reviewer saw working. Return None before any review."""
    verdicts = [row.judgement.verdict for row in rows if row.judgement]
    if not verdicts:
        return None
    return verdicts.count("works")


def fault_status(state: State, finding: Finding) -> FaultStatus:
    if finding.fault.is_out_of_reach:
        return "remark"
    if not finding.instruction:
        return "open"
    item = state.registry.by_id.get(finding.instruction)
    if not item or item.status == "skipped":
        return "dropped"
    if item.is_open:
        return "mending"
    if item.completion and "unchanged" in item.completion.marks:
        return "open"
    if _is_seen_working(state, finding):
        return "mended"
    return "changed"


def _is_seen_working(state: State, finding: Finding) -> bool:
    """Tell whether the reviewer has tried the fault's requirements again, and found that they work."""
    to_retry = set(finding.fault.retry)
    if finding.retried_in is None or to_retry.intersection(state.unjudged()):
        return False
    judgements = state.review.verdicts
    verdicts = {judgements[name].verdict for name in to_retry if name in judgements}
    return verdicts == {"works"}


def fault_lines(state: State) -> list[tuple[Finding, str]]:
    """Return each fault that the reviewer found, with its status in words."""
    return [(finding, _FAULT_STATUS_IN_WORDS[fault_status(state, finding)]) for finding in state.review.findings]


def changed_nothing(state: State) -> bool:
    """Tell whether the run's instructions changed no file, or took all of their changes back."""
    completed = [item for item in state.registry.instructions if item.completion]
    last_started = max(completed, key=lambda item: item.starts[-1:], default=None)
    if last_started and last_started.completion and last_started.completion.leaves_no_change and not state.current:
        return True
    return not any(changed_anything(state.history, item.id) for item in state.registry.instructions)
