"""Decides whether a check's failure blocks. Only what is new does: a test, a diagnostic, or how the check ended."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, diagnostics_in, new_among
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.outcome import Outcome, Tests, not_run
from l2mac_tui.journal.records import CheckResult, CheckStatus
from l2mac_tui.text import brief_list, count, shorten

# For each check that failed before the run, what was wrong besides failing tests, or None if it could not be run then.
KnownProblems = Mapping[str, list[str] | None]

# Exit statuses.
_PYTHON_FOUND_NO_TESTS = 5
_NOT_EXECUTABLE = 126
_COMMAND_NOT_FOUND = 127
COULD_NOT_START = (_NOT_EXECUTABLE, _COMMAND_NOT_FOUND)

_NO_RESULTS = "no results"  # the problem of a check that should have reported tests, and did not
_MAX_FAILURES_EXPLAINED = 4
_MAX_KNOWN_FAILURES_LISTED = 4
_MAX_DIAGNOSTICS_SHOWN = 15
_MAX_LINE_LENGTH = 300

_FOUND_NONE = re.compile(r"^(No tests found, exiting|(Error: )?No test files found|Error: no test specified$)", re.M)
_RAN_NONE = re.compile(r"^([#ℹ] tests 0|running 0 tests|Ran 0 tests.*|Found 0 test.*)$|\[no test files\]$", re.M)
_BROKE_DOWN = re.compile(
    r"\[(build|setup) failed\]|^panic: |\(signal: \d|could not compile|Compilation failed|Failed to execute goal"
    r"|suite failed to run",
    re.M,
)


@dataclass(frozen=True)
class KnownFailures:
    tests: Collection[str] = ()  # the tests that failed before the run, and have not passed since
    problems: KnownProblems = field(default_factory=dict)
    touched: Collection[str] = ()  # the files that the run has changed


@dataclass(frozen=True)
class _Failure:
    """What is wrong in a failed check, compared with what was wrong before the run."""

    known_tests: set[str]
    new_tests: dict[str, str]  # with why each failed
    problems: list[Diagnostic]  # all that is wrong besides failing tests
    new_problems: list[Diagnostic]
    problems_before: list[str] | None  # None if the check could not be run then

    @property
    def printed_problems(self) -> list[Diagnostic]:
        return [problem for problem in self.problems if problem.line]


def judge(check: Check, attempt: Attempt, known: KnownFailures) -> Outcome:
    finished = attempt.finished
    tests = attempt.tests
    if finished.timed_out:
        return _outcome(check, attempt, "timed_out", finished.ending, excerpt(finished.output))
    if check.if_missing and finished.code == _COMMAND_NOT_FOUND:
        return not_run(check.name, f"it is configured, but not installed; {check.if_missing}", check.kind)

    if check.kind == "tests" and not tests:
        if tests.skipped and finished.code in (0, _PYTHON_FOUND_NO_TESTS):
            return replace(not_run(check.name, "every test was skipped"), tests=tests, output=finished.output)
        if _found_no_tests(check, attempt):
            if check.test_files:
                return not_run(check.name, f"it found no test to run in {count(check.test_files, 'test file')}")
            return not_run(check.name, "no tests yet")

    if check.reports_each_test and finished.ok and not tests:
        problems = [_NO_RESULTS]
        is_known = known.problems.get(check.name) == problems
        summary = "it exited without reporting any result"
        detail = excerpt(finished.output)
        return _outcome(check, attempt, "failed", summary, detail, problems, is_known_failure=is_known)

    if finished.ok and (check.is_given or not tests.failed):
        summary = _test_counts(tests) if tests else finished.ending
        return _outcome(check, attempt, "passed", summary)
    return _judge_failure(check, attempt, known)


def _outcome(
    check: Check,
    attempt: Attempt,
    status: CheckStatus,
    summary: str,
    detail: str = "",
    problems: list[str] | None = None,
    *,
    is_known_failure: bool = False,
) -> Outcome:
    ran_the_work = check.is_given or status == "passed" or bool(attempt.tests.passed)
    covers = check.kind != "static" and ran_the_work
    result = CheckResult(check.name, status, summary, is_known_failure, check.kind, covers)
    return Outcome(result, detail, attempt.tests, problems, output=attempt.finished.output)


def _found_no_tests(check: Check, attempt: Attempt) -> bool:
    finished = attempt.finished
    if finished.ok and (attempt.reported or _RAN_NONE.search(finished.output)):
        return True
    if check.reports_each_test:
        return finished.code == _PYTHON_FOUND_NO_TESTS
    return bool(_FOUND_NONE.search(finished.output))


def _judge_failure(check: Check, attempt: Attempt, known: KnownFailures) -> Outcome:
    failure = _compare_with_known(check, attempt, known)
    problem_keys = [problem.key for problem in failure.problems] or None
    summary = _failure_counts(check, attempt, failure)

    did_not_compile = check.must_build and not attempt.tests
    blocks = check.is_given or failure.new_tests or failure.new_problems or did_not_compile
    if not blocks:
        summary = _known_failure_summary(summary, attempt.tests, failure)
        detail = "\n".join(_examples(attempt.tests.failed, 1))
        return _outcome(check, attempt, "failed", summary, detail, problem_keys, is_known_failure=True)

    diagnostics = []
    if failure.problems_before or check.kind == "static":
        diagnostics = [shorten(problem.line, _MAX_LINE_LENGTH) for problem in failure.new_problems if problem.line]
    if diagnostics and failure.problems_before:
        summary += f", {len(diagnostics)} new"
    detail = _blocking_detail(check, attempt, failure, diagnostics)
    return _outcome(check, attempt, "failed", summary, detail, problem_keys)


def _compare_with_known(check: Check, attempt: Attempt, known: KnownFailures) -> _Failure:
    tests = attempt.tests
    known_tests: set[str] = set()
    if not check.is_given:
        # A known failure stays one when its test is moved, or its parameters are edited.
        renamed = renames(known.tests, tests.failed, {*tests.passed, *tests.failed}, ())
        known_tests = set(tests.failed).intersection([*known.tests, *renamed.values()])
    new_tests = {test: why for test, why in tests.failed.items() if test not in known_tests}

    problems = _other_problems(check, attempt)
    problems_before = known.problems.get(check.name, [])
    if problems_before is None:  # with nothing to compare, the run answers for the problems in the files it changed
        new_problems = [problem for problem in problems if problem.is_in(known.touched, check.folder)]
    else:
        new_problems = new_among(problems, problems_before)
    return _Failure(known_tests, new_tests, problems, new_problems, problems_before)


def _other_problems(check: Check, attempt: Attempt) -> list[Diagnostic]:
    """Return what is wrong besides failing tests. A problem with no line was not printed: it is how the check ended."""
    if _only_tests_failed(check, attempt):
        return []
    problems = diagnostics_in(attempt.finished.output, warnings=check.counts_warnings)
    if not problems:
        problems.append(Diagnostic(attempt.finished.ending, ""))
    if check.kind == "tests" and not attempt.tests:
        problems.append(Diagnostic(_NO_RESULTS, ""))
    return problems


def _only_tests_failed(check: Check, attempt: Attempt) -> bool:
    finished = attempt.finished
    failed = attempt.tests.failed
    if not failed or attempt.in_steps:
        return False
    if check.reports_each_test:
        return finished.code in (0, 1)
    usual_exits = (0, check.failure_status, len(failed))  # Mocha exits with the number of failures
    return finished.code in usual_exits and not _BROKE_DOWN.search(finished.output)


def _test_counts(tests: Tests) -> str:
    parts = []
    if tests.failed:
        parts.append(f"{len(tests.failed)} failed")
    parts.append(f"{len(tests.passed)} passed")
    if tests.skipped:
        parts.append(f"{len(tests.skipped)} skipped")
    return ", ".join(parts)


def _failure_counts(check: Check, attempt: Attempt, failure: _Failure) -> str:
    tests = attempt.tests
    if check.kind == "static" and failure.printed_problems:
        return count(len(failure.printed_problems), "problem")
    if tests.failed:
        return _test_counts(tests)
    if tests.passed:
        return f"{attempt.finished.ending}; {_test_counts(tests)}"
    return attempt.finished.ending


def _known_failure_summary(counts: str, tests: Tests, failure: _Failure) -> str:
    if tests.failed:
        names = brief_list(tests.failed, _MAX_KNOWN_FAILURES_LISTED)
        return f"{counts}; these failed before the run too, and do not block completion: {names}"
    if failure.problems_before is None:
        return f"{counts}; it could not run before the run, and names no file that the run has changed"
    if failure.printed_problems or tests:
        return f"{counts}; nothing is new since before the run, so this does not block completion"
    return f"{counts}, as it did earlier; with no results to compare, it neither blocks nor guards anything"


def _blocking_detail(check: Check, attempt: Attempt, failure: _Failure, diagnostics: list[str]) -> str:
    lines = _examples(failure.new_tests, _MAX_FAILURES_EXPLAINED)
    if diagnostics:
        lines += diagnostics[:_MAX_DIAGNOSTICS_SHOWN]
        left_out = len(diagnostics) - _MAX_DIAGNOSTICS_SHOWN
        if left_out > 0:
            lines.append(f"… and {left_out:,} more; run {check.tool or 'it'} to see them")
    elif not lines or attempt.in_steps:
        lines.append(excerpt(attempt.finished.output))
    if len(failure.new_tests) > 1:
        lines.append(f"All that failed (run one by name for its whole output): {brief_list(failure.new_tests)}")
    if failure.known_tests:
        lines.append(f"Known failures from before the run: {brief_list(sorted(failure.known_tests))}")
    return "\n".join(lines)


def _examples(failures: dict[str, str], limit: int) -> list[str]:
    """Return one failure for each distinct error, the commonest error first."""
    tests_by_error: defaultdict[str, list[str]] = defaultdict(list)
    for test, why in failures.items():
        if why:
            error_lines = [line for line in why.splitlines() if line.startswith("E ")]
            error = "\n".join(error_lines) or why
            tests_by_error[error].append(test)
    commonest_first = sorted(tests_by_error.values(), key=len, reverse=True)
    examples = [tests[0] for tests in commonest_first[:limit]]
    return [f"FAILED {test}\n{failures[test]}" for test in examples]


def problems_after(outcomes: list[Outcome], before: KnownProblems | None) -> KnownProblems:
    """Return the known problems after a round. `before` is None for the baseline, where every problem becomes known.

    After the baseline, a problem that has been fixed is known no longer, and no new problem becomes known.
    """
    is_baseline = before is None
    problems = dict(before or {})
    for outcome in outcomes:
        result = outcome.result
        if is_baseline and result.status == "not_run" and result.kind == "static":
            problems[result.name] = None
        elif outcome.problems and (is_baseline or result.is_known_failure):
            problems[result.name] = outcome.problems
        elif result.status == "passed" or result.is_known_failure:
            problems.pop(result.name, None)
    return problems
