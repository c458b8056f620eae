"""What a check found: its overall result, and the result of each test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from l2mac_tui.journal.records import CheckKind, CheckResult

_MAX_UNSEEN_SHARE = 0.25
_MIN_UNSEEN_TO_MATTER = 3


@dataclass
class Tests:
    """The results of single tests, by id. This is false if no test passed or failed."""

    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # the lines that say why each failed, where known
    traces: dict[str, str] = field(default_factory=dict)  # the full text of each failure, for the user
    skipped: set[str] = field(default_factory=set)  # without the tests that are expected to fail
    broke_off: bool = False  # the runner said that it stopped before the end

    def __bool__(self) -> bool:
        return bool(self.passed or self.failed)

    @property
    def ids(self) -> set[str]:
        return {*self.passed, *self.failed, *self.skipped}

    @staticmethod
    def merged(parts: Sequence["Tests"]) -> "Tests":
        """Combine several sets of results. For each test, a failure outweighs a pass, and a pass outweighs a skip."""
        whole = Tests()
        for part in parts:
            whole.passed.update(part.passed)
            whole.failed.update(part.failed)
            whole.traces.update(part.traces)
            whole.skipped.update(part.skipped)
            if part.broke_off:
                whole.broke_off = True
        whole.passed.difference_update(whole.failed)
        whole.skipped.difference_update(whole.passed, whole.failed)
        return whole


@dataclass(frozen=True)
class Outcome:
    result: CheckResult
    detail: str = ""
    tests: Tests = field(default_factory=Tests)
    problems: list[str] | None = None  # what is wrong besides failing tests; see checks/verdict.py
    flaky: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    output: str = ""  # everything that the check printed
    is_unfinished_work: bool = False  # the suite is blind only through failures that the code plainly causes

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
    """Tell whether so many of a suite's tests guard nothing that broken code could pass."""
    if unseen and unseen == total:
        return True
    return unseen >= _MIN_UNSEEN_TO_MATTER and unseen > total * _MAX_UNSEEN_SHARE
