"""Decides whether a check's failure blocks. Only what is new does: by test, by diagnostic, or by how it ended."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, diagnostics_in, new_among
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.outcome import Outcome, not_run
from l2mac_tui.journal.records import CheckResult, CheckStatus
from l2mac_tui.text import brief_list, count, shorten

# For each check that failed before the run, what was wrong besides failing tests. None: it could not be run then.
KnownProblems = Mapping[str, list[str] | None]

COULD_NOT_START = (126, 127)
_FOUND_NONE = re.compile(r"^(No tests found, exiting|(Error: )?No test files found|Error: no test specified$)", re.M)
_RAN_NONE = re.compile(r"^([#ℹ] tests 0|running 0 tests|Ran 0 tests.*|Found 0 test.*)$|\[no test files\]$", re.M)
_BROKE_DOWN = re.compile(
    r"\[(build|setup) failed\]|^panic: |\(signal: \d|could not compile|Compilation failed|Failed to execute goal"
    r"|suite failed to run",
    re.M,
)
_PYTHON_FOUND_NONE = 5
_EXPLAINED_FAILURES = 4
_SHOWN_DIAGNOSTICS = 15


@dataclass(frozen=True)
class KnownFailures:
    tests: Collection[str] = ()  # that failed before the run, and have not passed since
    problems: KnownProblems = field(default_factory=dict)
    touched: Collection[str] = ()  # the files that the run has changed


def judge(check: Check, attempt: Attempt, known: KnownFailures) -> Outcome:
    finished = attempt.finished
    tests = attempt.tests
    is_given = check.is_given
    counts = f"{len(tests.passed)} passed"
    if tests.failed:
        counts = f"{len(tests.failed)} failed, {counts}"
    if tests.skipped:
        counts = f"{counts}, {len(tests.skipped)} skipped"

    def outcome(
        status: CheckStatus,
        summary: str,
        detail: str = "",
        problems: list[str] | None = None,
        *,
        is_known_failure: bool = False,
    ) -> Outcome:
        covers = check.kind != "static" and (is_given or status == "passed" or bool(tests.passed))
        result = CheckResult(check.name, status, summary, is_known_failure, check.kind, covers)
        return Outcome(result, detail, tests, problems, output=finished.output)

    if finished.timed_out:
        return outcome("timed_out", finished.ending, excerpt(finished.output))
    if check.if_missing and finished.code == 127:
        return not_run(check.name, f"it is configured, but not installed; {check.if_missing}", check.kind)
    if check.kind == "tests" and not tests and tests.skipped and finished.code in (0, _PYTHON_FOUND_NONE):
        return replace(not_run(check.name, "every test was skipped"), tests=tests, output=finished.output)
    if check.kind == "tests" and not tests and _found_no_tests(check, attempt):
        found_none = f"it found no test to run in {count(check.test_files, 'test file')}"
        return not_run(check.name, found_none if check.test_files else "no tests yet")
    if check.reports_each_test and finished.ok and not tests:
        silent = ["no results"]
        is_old = known.problems.get(check.name) == silent
        return outcome(
            "failed",
            "it exited without reporting any result",
            excerpt(finished.output),
            silent,
            is_known_failure=is_old,
        )
    if finished.ok and (is_given or not tests.failed):
        return outcome("passed", counts if tests else finished.ending)

    old: set[str] = set()
    if not is_given:
        # An old failure keeps its excuse when its test is moved, or its parameters are edited.
        same = renames(known.tests, tests.failed, {*tests.passed, *tests.failed}, ())
        old = set(tests.failed).intersection([*known.tests, *same.values()])
    new = {test: why for test, why in tests.failed.items() if test not in old}
    problems = [] if _only_tests_failed(check, attempt) else _problems(check, attempt)
    before = known.problems.get(check.name, [])
    if before is None:  # with nothing to compare, what is in the run's own files is taken for its own
        worse = [problem for problem in problems if problem.is_in(known.touched, check.folder)]
    else:
        worse = new_among(problems, before)
    keys = [problem.key for problem in problems] or None
    printed = [problem for problem in problems if problem.line]
    if check.kind == "static" and printed:
        counts = count(len(printed), "problem")
    elif not tests.failed:
        counts = f"{finished.ending}; {counts}" if tests else finished.ending
    if not (is_given or new or worse or (check.must_build and not tests)):
        if tests.failed:
            summary = (
                f"{counts}; these failed before the run too, and do not block completion: {brief_list(tests.failed, 4)}"
            )
        elif before is None:
            summary = f"{counts}; it could not run before the run, and names no file that the run has changed"
        elif printed or tests:
            summary = f"{counts}; nothing is new since before the run, so this does not block completion"
        else:
            summary = f"{counts}, as it did earlier; with no results to compare, it neither blocks nor guards anything"
        return outcome("failed", summary, "\n".join(_explained(tests.failed, 1)), keys, is_known_failure=True)

    lines = _explained(new, _EXPLAINED_FAILURES)
    if (before or check.kind == "static") and (
        shown := [shorten(problem.line, 300) for problem in worse if problem.line]
    ):
        counts += f", {len(shown)} new" if before else ""
        lines += shown[:_SHOWN_DIAGNOSTICS]
        if len(shown) > _SHOWN_DIAGNOSTICS:
            lines.append(f"… and {len(shown) - _SHOWN_DIAGNOSTICS:,} more; run {check.tool or 'it'} to see them")
    elif not lines or attempt.in_steps:
        lines.append(excerpt(finished.output))
    if len(new) > 1:
        lines.append(f"All that failed (run one by name for its whole output): {brief_list(new)}")
    if old:
        lines.append(f"Excused, having failed before the run: {brief_list(sorted(old))}")
    return outcome("failed", counts, "\n".join(lines), keys)


def _found_no_tests(check: Check, attempt: Attempt) -> bool:
    finished = attempt.finished
    if check.reports_each_test:
        is_empty = attempt.reported or bool(_RAN_NONE.search(finished.output))
        return finished.code == _PYTHON_FOUND_NONE or (finished.ok and is_empty)
    return bool(
        (finished.ok and (attempt.reported or _RAN_NONE.search(finished.output))) or _FOUND_NONE.search(finished.output)
    )


def _only_tests_failed(check: Check, attempt: Attempt) -> bool:
    finished = attempt.finished
    failed = attempt.tests.failed
    if not failed or attempt.in_steps:
        return False
    if check.reports_each_test:
        return finished.code in (0, 1)
    usual = (0, check.failure_status, len(failed))  # Mocha exits with the number of failures
    return finished.code in usual and not _BROKE_DOWN.search(finished.output)


def _problems(check: Check, attempt: Attempt) -> list[Diagnostic]:
    """What is wrong besides failing tests. Those with no line were not printed, and stand for how it ended."""
    problems = diagnostics_in(attempt.finished.output, warnings=check.counts_warnings)
    problems = problems or [Diagnostic(attempt.finished.ending, "")]
    return [*problems, Diagnostic("no results", "")] if check.kind == "tests" and not attempt.tests else problems


def _explained(failures: dict[str, str], most: int) -> list[str]:
    """One example of each distinct error, the commonest first."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for test, why in failures.items():
        if why:
            alike["\n".join(line for line in why.splitlines() if line.startswith("E ")) or why].append(test)
    examples = [tests[0] for tests in sorted(alike.values(), key=len, reverse=True)[:most]]
    return [f"FAILED {test}\n{failures[test]}" for test in examples]


def problems_after(outcomes: list[Outcome], before: KnownProblems | None) -> KnownProblems:
    """With no `before`, those of a baseline. After it, what has been mended loses its excuse, and nothing gains one."""
    problems = dict(before or {})
    for outcome in outcomes:
        result = outcome.result
        if before is None and result.status == "not_run" and result.kind == "static":
            problems[result.name] = None
        elif outcome.problems and (before is None or result.is_known_failure):
            problems[result.name] = outcome.problems
        elif result.status == "passed" or result.is_known_failure:
            problems.pop(result.name, None)
    return problems
