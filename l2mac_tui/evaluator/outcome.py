"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from l2mac_tui.journal.records import CheckKind, CheckResult

_LARGEST_SHARE = 0.25
_FEWEST = 3


@dataclass
class Tests:
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # id to the lines that say why, where known
    traces: dict[str, str] = field(default_factory=dict)  # the same in full, for the user
    skipped: set[str] = field(default_factory=set)  # not those that are expected to fail
    broke_off: bool = False  # the runner said that it stopped before the end

    def __bool__(self) -> bool:
        return bool(self.passed or self.failed)

    @property
    def ids(self) -> set[str]:
        return {*self.passed, *self.failed, *self.skipped}

    @staticmethod
    def merged(parts: Sequence["Tests"]) -> "Tests":
        """A test that failed in any part has failed."""
        failed = {test: why for part in parts for test, why in part.failed.items()}
        traces = {test: trace for part in parts for test, trace in part.traces.items()}
        passed = {test for part in parts for test in part.passed} - failed.keys()
        skipped = {test for part in parts for test in part.skipped} - passed - failed.keys()
        return Tests(passed, failed, traces, skipped, any(part.broke_off for part in parts))


@dataclass(frozen=True)
class Outcome:
    result: CheckResult
    detail: str = ""
    tests: Tests = field(default_factory=Tests)
    problems: list[str] | None = None  # what is wrong besides failing tests; see `verdict`
    flaky: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    output: str = ""  # all that it printed
    is_unfinished_work: bool = False  # it is blind only through failures that are plainly the code's own

    def __str__(self) -> str:
        lines = [self.result.heading]
        if self.result.blind and self.result.blind != self.result.summary:
            lines.append(self.result.blindness)
        if self.detail:
            lines.append(self.detail)
        return "\n".join(lines)


def not_run(name: str, why: str, kind: CheckKind = "tests") -> Outcome:
    return Outcome(CheckResult(name, "not_run", why, kind=kind, covers=False))


def is_too_many(unseen: int, total: int) -> bool:
    """Whether so many of a suite's tests guard nothing that broken code could pass."""
    if unseen and unseen == total:
        return True
    return unseen >= _FEWEST and unseen > total * _LARGEST_SHARE
