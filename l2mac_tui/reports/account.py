"""How far "done" is true. For each requirement: what was claimed, what tests prove, and what the reviewer saw."""

from collections import Counter
from typing import Literal, NamedTuple

from l2mac_tui.journal.events import Completed
from l2mac_tui.journal.review import WHOLE_TASK, Finding, Judgement
from l2mac_tui.journal.state import Proof, State
from l2mac_tui.text import brief_list, count, one_line

Fate = Literal["open", "mending", "changed", "mended", "dropped"]
_FATES = {
    "open": "not mended",
    "mending": "still to be mended",
    "changed": "worked on but not seen working",
    "mended": "mended",
    "dropped": "dropped by you",
}


class Standing(NamedTuple):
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


def standings(state: State) -> list[Standing]:
    """With no requirements, one for the whole task once that has been reviewed."""
    statuses, tests, review = state.requirement_statuses(), state.tests, state.review
    claimed = {name for item in state.registry.instructions if item.status == "done" for name in item.covers}
    texts = {requirement.id: requirement.text for requirement in state.requirements}
    if not texts and WHOLE_TASK in review.verdicts:
        texts, claimed = {WHOLE_TASK: "The task as a whole"}, {WHOLE_TASK}
    return [
        Standing(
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


def proven(rows: list[Standing]) -> int:
    return sum(row.status == "shown" and row.proof == "failed_before" for row in rows)


def working(rows: list[Standing]) -> int | None:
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
    return not any(state.history.changed_anything(item.id) for item in state.registry.instructions)


def _named(heading: str, names: list[str]) -> list[str]:
    return [f"{heading}: {brief_list(names)}"] if names else []


def proof_remarks(completion: Completed) -> list[str]:
    tried = completion.failed_before
    return [
        *_named("proven", [name for name in tried if tried[name]]),
        *_named("its tests passed before it too", [name for name in tried if not tried[name]]),
        *(f"{name} not tried before it: {why}" for name, why in list(completion.untried.items())[:3]),
    ]


def about_tests(state: State, rows: list[Standing]) -> str:
    if not (state.requirements and state.tests.per_test_results):
        return ""
    shown = [row for row in rows if row.status == "shown"]
    parts = [
        f"{len(shown)} of {len(rows)} requirements have passing tests",
        *([f"{proven(rows)} proven by a test that failed before the work"] if shown else []),
        *_named("passed before it too", [row.id for row in shown if row.proof == "passed_before"]),
        *_named("not tried before it", [row.id for row in shown if row.proof is None]),
        *_named("open", [row.id for row in rows if row.status == "open"]),
    ]
    return f"{'; '.join(parts)}."


def about_review(state: State, rows: list[Standing]) -> str:
    if (seen := working(rows)) is None:
        return "No reviewer has tried it."
    judged = {row.id: row.judgement for row in rows if row.judgement}
    who = "The scripted reviewer" if state.start.demo else "The reviewer, a model,"
    if state.requirements:
        parts = [f"{who} saw {seen} of {len(rows)} working"]
        for word in ("fails", "partly", "untested"):
            parts += _named(word, [name for name, judgement in judged.items() if judgement.verdict == word])
        parts += _named("not reviewed", [row.id for row in rows if not row.judgement])
    else:
        parts = [f"{who} judged the task: {rows[0].verdict_in_words}"]
    if state.requirements and (stale := sum(row.is_stale for row in rows)):
        parts.append(f"{count(stale, 'verdict')} stale, from before the last changes")
    if state.start.domain.commands and (unrun := sum(not judgement.has_run for judgement in judged.values())):
        parts.append(f"{count(unrun, 'verdict')} given without running anything")
    fates = Counter(words for _, words in fault_lines(state))
    faults = ", ".join(f"{number} {words}" for words, number in fates.items())
    return f"{'; '.join(parts)}." + (f" It found {count(fates.total(), 'fault')}: {faults}." if faults else "")


def sentences(state: State) -> list[str]:
    rows = standings(state)
    nothing = "The run changed no file." if state.program_has_ended and changed_nothing(state) else ""
    return list(filter(None, [nothing, about_tests(state, rows), about_review(state, rows)]))


def has_doubts(state: State) -> bool:
    has_faults = any(fate_of(state, finding) == "open" for finding in state.review.findings)
    is_failing = bool(state.position.checked and state.position.checked.blocks)
    return has_faults or is_failing or changed_nothing(state) or any(row.is_in_doubt for row in standings(state))
