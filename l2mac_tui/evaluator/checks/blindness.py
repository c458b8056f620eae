"""Decides whether a suite is blind: so much of it fails, is skipped or never runs that broken code would pass.

Tests that failed before the run do not block, and so they guard nothing. A few are harmless. With too many, the suite
cannot serve as a baseline.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.results import FAILED_IN_SETUP
from l2mac_tui.evaluator.checks.selection import function_of
from l2mac_tui.evaluator.outcome import Outcome, Tests, is_too_many
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.text import brief_list, count, one_line

_SUMMARY_LENGTH = 2000  # how much of the end of pytest's output is searched for its totals
_MAX_LINE_LENGTH = 300
_MAX_ERROR_LENGTH = 160

# How a test fails when the code gives a wrong answer or is not written yet, as opposed to when it cannot be run.
_WRONG_ANSWER = re.compile(
    r"^(?:E +)?(?:AssertionError|NotImplementedError|assert |Failed: DID NOT RAISE)"
    r"|ERR_ASSERTION|\bexpect\(received\)|^ +operator: ",
    re.MULTILINE,
)
_MISSING_NAME = re.compile(r"ImportError: cannot import name|AttributeError: (?!'NoneType').{1,200} has no attribute")
_DESELECTED = re.compile(r"\b(\d{1,9}) deselected\b.* in \d")
_ERROR_LINE = re.compile(r"(E )?\s*+([\w.]*(Error|Exception|Exit)\b|error:|assert )")
_BROWSER_TEST = re.compile(r"@playwright/test|\bcy\.visit\(")  # the checks leave these out on purpose


class Blindness(NamedTuple):
    why: str
    is_unfinished_work: bool = False  # the code plainly causes the failures, as when the task is to fix them


class Unreported(NamedTuple):
    """The tests for which no check has given a result."""

    tests: dict[str, int]  # how many of them each file seems to hold
    are_all: bool  # no result could be tied to any of the suite's files


def unreported(
    files: Collection[str], results: Tests, text_of: Callable[[str], str], deselected: int = 0
) -> Unreported:
    """Count the tests in the files that have no result.

    A file counts as reported if a result names it. Not every runner names files, so it also counts if the results name
    most of its tests.

    If the runner has `deselected` tests, those are looked for in the reported files too. Each counts once, whatever
    its number of cases: a few stress tests can have thousands.
    """
    ids = results.ids
    named_files = {test.partition("::")[0] for test in ids if "::" in test}
    is_any_reported = not named_files.isdisjoint(files)
    to_read = [path for path in files if deselected or path not in named_files]
    if not to_read:
        return Unreported({}, are_all=not is_any_reported)

    reported_names = _names_in(ids)
    missing = {}
    for path in to_read:
        text = text_of(path)
        declared = [name for name, _ in tests_in(text)]
        absent = [name for name in declared if name not in reported_names]
        if path in named_files:
            missing[path] = min(len(absent), deselected)
        elif path in results.passed or len(absent) * 2 < len(declared):
            is_any_reported = True
        elif path in ids:  # the whole file failed or was skipped, which is one result
            is_any_reported = True
            missing[path] = max(len(declared) - 1, 0)
        elif declared and not _BROWSER_TEST.search(text):
            missing[path] = len(declared)
    return Unreported(missing, are_all=not is_any_reported)


def _names_in(ids: Iterable[str]) -> set[str]:
    """Return the files, groups and titles that the ids are made of."""
    names = set()
    for test in ids:
        parts = re.split("::| > ", function_of(test))
        names.update(parts)
        names.add(re.split("[#.]", parts[-1])[-1])  # as in CartTest#test_total
    return names


def deselected_in(outcomes: Sequence[Outcome]) -> int:
    """Return how many tests pytest says that its options have left out. Its report does not list them."""
    total = 0
    for outcome in outcomes:
        numbers = _DESELECTED.findall(outcome.output[-_SUMMARY_LENGTH:])
        if numbers:
            total += int(numbers[-1])
    return total


def blindness_of(outcomes: Sequence[Outcome], missing: dict[str, int]) -> Blindness | None:
    """Judge the checks that run one suite. `missing` has the number of tests without a result, by file."""
    tests = Tests.merged([outcome.tests for outcome in outcomes])
    if tests.broke_off:
        return Blindness(f"its runner broke off after {count(len(tests.ids), 'test')}")
    if not tests.ids and any(outcome.result.status == "failed" for outcome in outcomes):
        return Blindness("it fails, and gives no result for any test")

    unseen = len(tests.failed) + len(tests.skipped) + sum(missing.values())
    total = len(tests.passed) + unseen
    if not is_too_many(unseen, total):
        return None
    why = f"of {count(total, 'test')}, {_describe_unseen(tests, missing)}"
    if any(outcome.hints for outcome in outcomes):  # a hint points to the environment, not to the code
        return Blindness(why)

    unfinished = 0
    for test in tests.failed:
        if _is_caused_by_the_code(tests.traces.get(test, "")):
            # Where a whole file has failed, its id is its path, and its other tests failed with it.
            unfinished += 1 + missing.get(test, 0)
    return Blindness(why, is_unfinished_work=not is_too_many(unseen - unfinished, total))


def _describe_unseen(tests: Tests, missing: dict[str, int]) -> str:
    parts = []
    if tests.failed:
        parts.append(f"{len(tests.failed):,} failed")
    if tests.skipped:
        parts.append(f"{len(tests.skipped):,} skipped")
    files = sorted(path for path, number in missing.items() if number)
    if files:
        parts.append(f"about {sum(missing.values()):,} in {brief_list(files, 2)} never ran")
    return " and ".join(parts)


def _is_caused_by_the_code(trace: str) -> bool:
    if trace.startswith(FAILED_IN_SETUP):
        return False
    return bool(_WRONG_ANSWER.search(trace)) or needs_unwritten_name(trace)


def needs_unwritten_name(trace: str) -> bool:
    """Tell whether a test failed because the project's code, and not a library, lacks a name."""
    is_from_library = "-packages" in trace
    return not is_from_library and bool(_MISSING_NAME.search(trace))


def explain_blindness(outcome: Outcome) -> str:
    """Say why the suite is blind, with its commonest error and the likely cause."""
    traces = list(outcome.tests.traces.values())
    if not traces and outcome.result.status == "failed":
        traces = [outcome.output]
    errors = Counter(error for error in map(_error_in, traces) if error)

    sentences = [outcome.result.blindness]
    if errors:
        commonest, _ = errors.most_common(1)[0]
        sentences.append(f"The commonest error: {commonest.rstrip('.')}.")
    sentences += outcome.hints
    return " ".join(sentences)


def _error_in(trace: str) -> str:
    """Return the last line that names an error, since that is where a chain of causes ends."""
    for line in reversed(trace.splitlines()):
        if _ERROR_LINE.match(line[:_MAX_LINE_LENGTH]):
            return one_line(line.removeprefix("E "), _MAX_ERROR_LENGTH)
    return ""


def blindness_in_full(outcomes: Sequence[Outcome]) -> str:
    """Describe blind suites for the setup agent, with what they printed."""
    parts = []
    for outcome in outcomes:
        parts.append(explain_blindness(outcome))
        if outcome.detail and outcome.tests.failed:
            parts.append(outcome.detail)
        elif outcome.output:
            parts.append(f"It ended so: {outcome.result.summary}\n{excerpt(outcome.output)}")
    return "\n".join(parts)


def blind_baseline_message(outcomes: Sequence[Outcome]) -> str:
    """Say why the run halts before its first instruction, and how to go on."""
    seen = " ".join(map(explain_blindness, outcomes))
    return (
        f"Nothing was built, since broken code could pass the checks. {seen} Fix the set-up and resume, have an agent "
        "do so with `setup`, or give the right test command with --check. To go on anyway, resume with --accept: the "
        "run then ends with a concern unless the tests can see by then."
    )
