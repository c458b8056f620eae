"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.evaluator.checks.check import Kind

CheckStatus = Literal["passed", "failed", "timed_out", "not_run"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The part that the journal keeps."""

    name: str
    status: CheckStatus
    summary: str
    excused: bool = False  # it failed, but only as it did before the run
    kind: Kind = "tests"
    covers: bool = True  # whether it ran the work, and could have shown it to be broken
    carried: bool = False  # from an earlier round, since nothing that can affect it has changed

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.status.replace('_', ' ')} ({self.summary})"

    @property
    def blocks(self) -> bool:
        return self.status in ("failed", "timed_out") and not self.excused


@dataclass
class Tests:
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # id to the lines that say why, where known
    traces: dict[str, str] = field(default_factory=dict)  # the same in full, for the user

    def __bool__(self) -> bool:
        return bool(self.passed or self.failed)

    @staticmethod
    def merged(parts: Sequence["Tests"]) -> "Tests":
        """A test that failed in any part has failed."""
        failed = {test: why for part in parts for test, why in part.failed.items()}
        traces = {test: trace for part in parts for test, trace in part.traces.items()}
        return Tests({test for part in parts for test in part.passed} - failed.keys(), failed, traces)


@dataclass(frozen=True)
class Outcome:
    result: CheckResult
    detail: str = ""
    tests: Tests = field(default_factory=Tests)
    problems: list[str] | None = None  # what is wrong besides failing tests; see `verdict`
    flaky: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    output: str = ""  # all that it printed

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.result.heading, self.detail]))


def not_run(name: str, why: str, kind: Kind = "tests") -> Outcome:
    return Outcome(CheckResult(name, "not_run", why, kind=kind, covers=False))
