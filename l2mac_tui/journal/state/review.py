"""The part of the state that is about the reviewer: its verdicts, the faults it found, and the round it is in."""

from dataclasses import dataclass, field, replace

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Picture

WHOLE_TASK = "task"  # what is judged where there are no requirements
MOST_FIX_ROUNDS = 2


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: ev.VerdictWord
    evidence: str
    files_version: int  # of the files that were judged
    has_run: bool  # whether its reviewer ran any command
    screenshots: tuple[Picture, ...] = ()


@dataclass(slots=True)
class Finding:
    fault: ev.Fault
    round: int
    instruction: str | None = None  # the one that is to fix the fault
    retried_in: int | None = None  # the round that looks at the fixed work


@dataclass(slots=True)
class Batch:
    """A batch is the requirements that one agent judges, together with any agents that take over from it."""

    requirements: tuple[str, ...]
    seq: int
    files_version: int
    has_run: bool = False  # whether its reviewer has run any command
    screenshots: dict[str, Picture] = field(default_factory=dict)  # by name


@dataclass(slots=True)
class Review:
    is_on: bool = False  # from when it is asked for, unless the user stops it
    fix: bool = False  # whether its faults become instructions
    asked_at: int = 0  # the event before the latest review's first round
    round: int = 0
    judged: set[str] = field(default_factory=set)  # the requirements that have a verdict in this round
    scope: tuple[str, ...] | None = ()  # the requirements of this round, until it is over; None means all
    batch: Batch | None = None
    fix_rounds: int = 0
    verdicts: dict[str, Judgement] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    files_version: int = 0  # goes up whenever the files change
    has_new_work: bool = False  # an instruction that fixes no fault has been completed since the last full review

    def is_stale(self, judgement: Judgement) -> bool:
        """Tell whether the files have changed since the judgement."""
        return judgement.files_version != self.files_version

    @property
    def unfixed(self) -> list[Finding]:
        """Return the findings that could be fixed, and that no instruction is to fix."""
        return [finding for finding in self.findings if not finding.instruction and not finding.fault.is_out_of_reach]

    def forget(self, requirements: set[str]) -> None:
        """Drop the verdicts on these requirements, and take them out of the faults. One with no other goes too."""
        self.verdicts = {name: verdict for name, verdict in self.verdicts.items() if name not in requirements}
        self.judged -= requirements
        self.findings = [finding for finding in self.findings if not requirements.issuperset(finding.fault.retry)]
        for finding in self.findings:
            fault = finding.fault
            covers = tuple(name for name in fault.covers if name not in requirements)
            retry = tuple(name for name in fault.retry if name not in requirements)
            finding.fault = replace(fault, covers=covers, retry=retry)

    def fixes(self, instruction: str) -> bool:
        """Tell whether the instruction was added to fix a fault."""
        return any(finding.instruction == instruction for finding in self.findings)

    def unjudged(self, subjects: list[str]) -> list[str]:
        """Return those of the subjects that this round has yet to judge."""
        wanted = subjects
        if self.scope is not None:
            wanted = [name for name in self.scope if name in subjects]
        return [name for name in wanted if name not in self.judged]

    def begin_round(self, event: ev.ReviewAsked, seq: int, fixed: list[Finding]) -> None:
        self.is_on = True
        self.fix = event.fix
        self.scope = event.requirements
        self.round += 1
        self.judged = set()
        self.batch = None
        if event.requirements is None:
            self.fix_rounds = 0
            self.asked_at = seq - 1
        for finding in fixed:
            finding.retried_in = self.round

    def end_batch(self, event: ev.Reviewed) -> None:
        """Take in the verdicts and faults of the batch in hand."""
        batch = self.batch
        assert batch
        self.batch = None
        self.judged.update(event.verdicts)
        for name, given in event.verdicts.items():
            self.verdicts[name] = Judgement(
                given.verdict, given.evidence, batch.files_version, batch.has_run, given.screenshots
            )
        self.findings = [finding for finding in self.findings if not self._is_superseded(finding)]
        self.findings += [Finding(fault, self.round) for fault in event.faults]
        if self.scope is None:
            self.has_new_work = False

    def _is_superseded(self, finding: Finding) -> bool:
        """Tell whether an earlier round's fault gives way to this round's verdicts on the same requirements."""
        if finding.instruction or finding.round == self.round:
            return False
        if finding.fault.is_out_of_reach and self.scope is not None:  # a review of fixes is told not to repeat it
            return False
        return self.judged.issuperset(finding.fault.retry)

    def assign_fixes(self, instructions: list[str]) -> None:
        """Give each unfixed finding, in order, the instruction that is to fix it."""
        self.fix_rounds += 1
        for finding, instruction in zip(self.unfixed, instructions, strict=False):
            finding.instruction = instruction

    def stop(self) -> None:
        self.is_on = False
        self.scope = ()
        self.batch = None
        self.has_new_work = False
