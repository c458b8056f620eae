"""How far "done" is true. For each requirement: what was claimed, what tests prove, and what the reviewer saw."""

from typing import Literal, NamedTuple

from l2mac_tui.journal.state.review import WHOLE_TASK, Finding, Judgement
from l2mac_tui.journal.state.run_state import Proof, State
from l2mac_tui.text import one_line
from l2mac_tui.verification.work import changed_anything

Fate = Literal["open", "mending", "changed", "mended", "dropped"]
_FATES = {
    "open": "not mended",
    "mending": "still to be mended",
    "changed": "worked on but not seen working",
    "mended": "mended",
    "dropped": "dropped by you",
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
    is_stale: bool

    @property
    def claim_in_words(self) -> str:
        return "claimed" if self.is_claimed else "not claimed"

    @property
    def proof_in_words(self) -> str:
        if self.status != "shown":
            return "no passing test" if self.status == "open" else "not measured by tests"
        if self.proof:
            return "proven" if self.proof == "failed_before" else "its tests passed before the work too"
        return f"its tests pass, not tried before the work{': ' if self.why_untried else ''}{self.why_untried}"

    @property
    def verdict_in_words(self) -> str:
        if not self.judgement:
            return "not reviewed"
        return f"{self.judgement.verdict} (stale)" if self.is_stale else self.judgement.verdict

    @property
    def is_in_doubt(self) -> bool:
        if self.judgement:
            return self.judgement.verdict != "works" or self.status == "open"
        return self.status == "open" or (self.status == "shown" and self.proof != "failed_before")

    @property
    def line(self) -> str:
        seen = f": {one_line(self.judgement.evidence, 300)}" if self.judgement else ""
        review = f"reviewer: {self.verdict_in_words}{seen}" if self.judgement else self.verdict_in_words
        return f"{self.id} {one_line(self.text, 60)} | {self.claim_in_words}; {self.proof_in_words}; {review}"


def statuses(state: State) -> list[RequirementStatus]:
    """With no requirements, one for the whole task once that has been reviewed."""
    statuses = state.requirement_statuses()
    tests = state.tests
    review = state.review
    claimed = {name for item in state.registry.instructions if item.status == "done" for name in item.covers}
    texts = {requirement.id: requirement.text for requirement in state.requirements}
    if not texts and WHOLE_TASK in review.verdicts:
        texts = {WHOLE_TASK: "The task as a whole"}
        claimed = {WHOLE_TASK}
    return [
        RequirementStatus(
            id=name,
            text=text,
            is_claimed=name in claimed or bool(tests.evidence.get(name)),
            status=statuses.get(name, "n/a"),
            tests=tests.evidence.get(name, ()),
            proof=tests.proof_of(name),
            why_untried=tests.untried.get(name, ""),
            judgement=(judgement := review.verdicts.get(name)),
            is_stale=bool(judgement and review.is_stale(judgement)),
        )
        for name, text in texts.items()
    ]


def proven(rows: list[RequirementStatus]) -> int:
    return sum(row.status == "shown" and row.proof == "failed_before" for row in rows)


def working(rows: list[RequirementStatus]) -> int | None:
    """None before any review."""
    verdicts = [row.judgement.verdict for row in rows if row.judgement]
    return verdicts.count("works") if verdicts else None


def fate_of(state: State, finding: Finding) -> Fate:
    if not finding.instruction:
        return "open"
    item = state.registry.by_id.get(finding.instruction)
    if not item or item.status == "skipped":
        return "dropped"
    if item.is_open:
        return "mending"
    review = state.review
    verdicts = [review.verdicts[name].verdict for name in finding.fault.retry if name in review.verdicts]
    is_retried = finding.retried_in is not None and not set(finding.fault.retry).intersection(state.unjudged())
    if item.completion and "unchanged" in item.completion.marks:
        return "open"
    return "mended" if is_retried and set(verdicts) == {"works"} else "changed"


def fault_lines(state: State) -> list[tuple[Finding, str]]:
    return [(finding, _FATES[fate_of(state, finding)]) for finding in state.review.findings]


def changed_nothing(state: State) -> bool:
    done = [item for item in state.registry.instructions if item.completion]
    last = max(done, key=lambda item: item.starts[-1:], default=None)
    if last and last.completion and last.completion.leaves_no_change and not state.current:
        return True
    return not any(changed_anything(state.history, item.id) for item in state.registry.instructions)
