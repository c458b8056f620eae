"""The part of the state that is about the reviewer, and how its events change it."""

from dataclasses import dataclass, field

from l2mac_tui.journal import events as ev

WHOLE_TASK = "task"  # what is judged where there are no requirements
MOST_FIX_ROUNDS = 2


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: ev.VerdictWord
    evidence: str
    edition: int
    has_run: bool  # whether its reviewer ran any command


@dataclass(slots=True)
class Finding:
    fault: ev.Fault
    round: int
    instruction: str | None = None  # that is to mend it
    retried_in: int | None = None  # the round that looks at the mended work


@dataclass(slots=True)
class Batch:
    """The requirements that one agent judges, with those that take over from it."""

    requirements: tuple[str, ...]
    seq: int
    edition: int
    has_run: bool = False


@dataclass(slots=True)
class Review:
    is_on: bool = False  # from when it is asked for, unless the user stops it
    fix: bool = False
    asked_at: int = 0  # the event before the latest review's first round
    round: int = 0
    judged: set[str] = field(default_factory=set)  # in this round
    scope: tuple[str, ...] | None = ()  # of this round, until that is over; none: all requirements
    batch: Batch | None = None
    fix_rounds: int = 0
    verdicts: dict[str, Judgement] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    edition: int = 0  # goes up whenever the files change
    has_new_work: bool = False  # an instruction that mends no fault has been completed since all was last reviewed

    def is_stale(self, judgement: Judgement) -> bool:
        return judgement.edition != self.edition

    @property
    def unfixed(self) -> list[Finding]:
        """Those that have no instruction."""
        return [finding for finding in self.findings if not finding.instruction]

    def fixes(self, instruction: str) -> bool:
        return any(finding.instruction == instruction for finding in self.findings)

    def begin(self, event: ev.ReviewAsked, seq: int, fixed: list[Finding]) -> None:
        self.is_on = True
        self.fix = event.fix
        self.scope = event.requirements
        self.round = self.round + 1
        self.judged = set()
        self.batch = None
        if event.requirements is None:
            self.fix_rounds = 0
            self.asked_at = seq - 1
        for finding in fixed:
            finding.retried_in = self.round

    def note(self, event: ev.Reviewed) -> None:
        """An earlier round's fault gives way to this round's word on the same requirements."""
        batch = self.batch
        self.batch = None
        assert batch
        self.judged.update(event.verdicts)
        for name, given in event.verdicts.items():
            self.verdicts[name] = Judgement(given.verdict, given.evidence, batch.edition, batch.has_run)
        self.findings = [
            finding
            for finding in self.findings
            if finding.instruction or finding.round == self.round or not self.judged.issuperset(finding.fault.retry)
        ]
        self.findings += [Finding(fault, self.round) for fault in event.faults]
        if self.scope is None:
            self.has_new_work = False

    def hand_over(self, instructions: list[str]) -> None:
        self.fix_rounds += 1
        for finding, instruction in zip(self.unfixed, instructions, strict=False):
            finding.instruction = instruction
