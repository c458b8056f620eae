"""Halts where checks cannot even start, since that is no baseline and no agent's fault."""

import shlex

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.blindness import needs_unwritten_name
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.verdict import COULD_NOT_START
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.text import clip, one_line

_ERROR_LINES = 6
_ERROR_BYTES = 700
_ERROR_WIDTH = 800


class NeedsSetup(Halt):
    """The checks cannot serve as they are, and a recipe may put that right."""

    def __init__(self, reason: str, finding: str) -> None:
        """`reason` is for the user. `finding` is for the setup agent, and has more of the output."""
        super().__init__("checks", reason)
        self.finding = finding


def halt_unless_it_ran(check: Check, tried: Attempt, outcome: Outcome) -> None:
    finished = tried.finished
    tests = tried.tests
    if finished.timed_out:
        what_to_do = f"Raise --command-timeout, or {_alternatives(check)}"
        raise TooSlow("checks", f"`{check.name}` {finished.ending} before any change. {what_to_do}")
    if check.kind != "tests" or outcome.result.status != "failed" or finished.ok:
        return
    if tests.passed or any("::" in test for test in tests.failed):  # some test has run
        return
    if tests.traces and all(map(needs_unwritten_name, tests.traces.values())):  # the tests came before the code
        return
    if not check.reports_each_test and finished.code not in COULD_NOT_START:
        return

    error = next(iter(tests.failed.values()), "") or excerpt(finished.output)
    shown = 1 if outcome.hints else _ERROR_LINES
    last_lines = "\n".join(error.splitlines()[-shown:])
    finding = "\n".join([f"`{check.name}` cannot start ({finished.ending}):", error, *outcome.hints])
    raise NeedsSetup(cannot_start(check, last_lines, outcome.hints), finding)


class TooSlow(Halt):
    """A check has used up its time before any change."""


def cannot_start(check: Check, why: str, hints: tuple[str, ...] = ()) -> str:
    error = one_line(clip(why, _ERROR_BYTES), _ERROR_WIDTH).rstrip(".")
    cause = " ".join([f"{error}.", *hints])
    return f"`{check.name}` cannot start: {cause} Fix that, or {_alternatives(check)}"


def _alternatives(check: Check) -> str:
    return f"leave it out with --skip-check {shlex.quote(check.folder or check.tool)}, or give your own with --check."
