"""One check, as a command."""

from collections.abc import Iterable
from dataclasses import dataclass

from l2mac_tui.journal.records import CheckKind

NODE_SUFFIXES = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")


@dataclass(frozen=True)
class Check:
    tool: str  # what users call it: "pytest", "npm test"
    command: str
    kind: CheckKind
    folder: str = ""
    reports_each_test: bool = False  # so that no results at all mean that it did not start
    must_build: bool = False  # a failure with no results is one to compile, and is never excused
    every_step: str = ""  # for a command that stops at its first failing step: the same, without stopping
    counts_warnings: bool = False
    reports: tuple[str, ...] = ()  # where else it leaves JUnit XML, as patterns from its folder
    test_files: int = 0
    failure_status: int = 1  # how it exits when tests fail and nothing else is wrong
    if_missing: str = ""  # set for a tool that may not be installed: how to get it
    builds: bool = False  # it makes what later checks need
    only: tuple[str, ...] = ()  # the ids of the tests to run, where that is not all

    @property
    def is_given(self) -> bool:
        return self.kind in ("given", "final")

    @property
    def name(self) -> str:
        return f"{self.tool} in {self.folder}" if self.folder else self.tool


def has_tests(checks: Iterable[Check]) -> bool:
    return any(check.kind == "tests" for check in checks)
