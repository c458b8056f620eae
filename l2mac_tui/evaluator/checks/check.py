"""A check: a command, and what is known about how it reports its results."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from l2mac_tui.journal.records import CheckKind
from l2mac_tui.text import one_line

_LONGEST_NAME = 60
NODE_SUFFIXES = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")


@dataclass(frozen=True)
class Check:
    tool: str  # what users call it, such as "pytest" or "npm test"
    command: str
    kind: CheckKind
    folder: str = ""
    reports_each_test: bool = False  # if so, a run with no results at all did not start
    must_build: bool = False  # if so, a failure with no results is a compile error, which always blocks
    every_step: str = ""  # for a command that stops at its first failing step: a version that runs every step
    counts_warnings: bool = False
    reports: tuple[str, ...] = ()  # further glob patterns, from its folder, for the JUnit XML that it writes
    test_files: int = 0
    failure_status: int = 1  # its exit status when tests fail and nothing else is wrong
    if_missing: str = ""  # for a tool that may not be installed: how to get it
    builds: bool = False  # it builds something that later checks need
    only: tuple[str, ...] = ()  # the ids of the tests to run; empty means all

    @property
    def is_given(self) -> bool:
        """Tell whether this command was given explicitly, and not found in a project."""
        return self.kind in ("given", "final")

    @property
    def name(self) -> str:
        if self.folder:
            return f"{self.tool} in {self.folder}"
        return self.tool


def has_tests(checks: Iterable[Check]) -> bool:
    return any(check.kind == "tests" for check in checks)


def named_checks(commands: Iterable[str], kind: CheckKind, script_name: str = "") -> list[Check]:
    """Make a check of each command, named by its start. Results are filed by name, so no two share one.

    A script of several lines gets `script_name`, if one is given, since its start says little.
    """
    checks = []
    uses: Counter[str] = Counter()
    for command in dict.fromkeys(commands):
        name = one_line(command, _LONGEST_NAME)
        if script_name and "\n" in command.strip():
            name = script_name
        uses[name] += 1
        if uses[name] > 1:
            name += f" #{uses[name]}"
        checks.append(Check(name, command, kind))
    return checks
