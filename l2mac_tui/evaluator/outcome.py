"""What a check found."""

from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.evaluator.checks.results import Tests


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["passed", "failed", "timed_out", "not_run"]
    summary: str
    detail: str = ""
    tests: Tests = field(default_factory=Tests)
    excused: bool = False

    def __str__(self) -> str:
        heading = f"{self.name}: {self.status.replace('_', ' ')} ({self.summary})"
        return f"{heading}\n{self.detail}" if self.detail else heading
