"""Whether a suite is blind: so much of it fails, skips or never runs that broken code would pass.

Old failures are excused, and so guard nothing. A few are harmless. With too many, the suite is no baseline.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from l2mac_tui.evaluator.checks.results import FAILED_IN_SETUP
from l2mac_tui.evaluator.checks.selection import function_of
from l2mac_tui.evaluator.outcome import Outcome, Tests, is_too_many
from l2mac_tui.evaluator.suites.source import tests_in
from l2mac_tui.text import brief_list, count, one_line

# How a test fails when the code gives a wrong answer or is not written yet, as opposed to when it cannot be tried.
_WRONG_ANSWER = re.compile(
    r"^(?:E +)?(?:AssertionError|NotImplementedError|assert |Failed: DID NOT RAISE)"
    r"|ERR_ASSERTION|\bexpect\(received\)|^ +operator: ",
    re.MULTILINE,
)
_NOT_WRITTEN = re.compile(r"ImportError: cannot import name|AttributeError: (?!'NoneType').{1,200} has no attribute")
_DESELECTED = re.compile(r"\b(\d{1,9}) deselected\b.* in \d")
_NAMES_AN_ERROR = re.compile(r"(E )?\s*+([\w.]*(Error|Exception|Exit)\b|error:|assert )")
_FOR_A_BROWSER = re.compile(r"@playwright/test|\bcy\.visit\(")  # these are left out on purpose


class Blindness(NamedTuple):
    why: str
    is_unfinished_work: bool = False  # the failures are plainly the code's own, as when the task is to fix them


class Unreported(NamedTuple):
    """Test files of which no check has given a result."""

    tests: dict[str, int]  # how many each seems to hold
    are_all: bool  # no result could be tied to any of the suite's files


def unreported(
    files: Collection[str], results: Tests, text_of: Callable[[str], str], deselected: int = 0
) -> Unreported:
    """A file counts as reported if a result names it, or most of its tests. Not every runner names files.

    Where the runner has `deselected` tests, those are looked for in the reported files too. Each counts once, whatever
    its number of cases: a few stress tests can have thousands.
    """
    ids = results.ids
    named = {test.partition("::")[0] for test in ids if "::" in test}
    to_read = [path for path in files if deselected or path not in named]
    titles = {title for test in ids for title in re.split("::| > ", function_of(test))} if to_read else set()
    tests = {}
    is_any_reported = not named.isdisjoint(files)
    for path in to_read:
        text = text_of(path)
        declared = [name for name, _ in tests_in(text)]
        absent = [name for name in declared if name not in titles]
        if path in named:
            tests[path] = min(len(absent), deselected)
        elif path in results.passed or len(absent) * 2 < len(declared):
            is_any_reported = True
        elif path in ids:  # it failed or was skipped whole, which is one result
            is_any_reported = True
            tests[path] = max(len(declared) - 1, 0)
        elif declared and not _FOR_A_BROWSER.search(text):
            tests[path] = len(declared)
    return Unreported(tests, are_all=not is_any_reported)


def blindness_of(outcomes: Sequence[Outcome], missing: dict[str, int]) -> Blindness | None:
    """Judge the checks that run one suite. `missing` has the number of tests without a result, by file."""
    tests = Tests.merged([outcome.tests for outcome in outcomes])
    if tests.broke_off:
        return Blindness(f"its runner broke off after {count(len(tests.ids), 'test')}")
    if not tests.ids and any(outcome.result.status == "failed" for outcome in outcomes):
        return Blindness("it fails, and gives no result for any test")

    missing = {path: number for path, number in missing.items() if number}
    not_run = sum(missing.values())
    unseen = len(tests.failed) + len(tests.skipped) + not_run
    total = len(tests.passed) + unseen
    if not is_too_many(unseen, total):
        return None
    parts = []
    if tests.failed:
        parts.append(f"{len(tests.failed):,} failed")
    if tests.skipped:
        parts.append(f"{len(tests.skipped):,} skipped")
    if not_run:
        parts.append(f"about {not_run:,} in {brief_list(sorted(missing), 2)} never ran")
    why = f"of {count(total, 'test')}, {' and '.join(parts)}"

    own = [test for test in tests.failed if _is_the_codes_own(tests.traces.get(test, ""))]
    wrong_answers = len(own) + sum(missing.get(file, 0) for file in own)
    is_explained = not any(outcome.hints for outcome in outcomes)
    return Blindness(why, is_explained and not is_too_many(unseen - wrong_answers, total))


def _is_the_codes_own(trace: str) -> bool:
    if trace.startswith(FAILED_IN_SETUP):
        return False
    return bool(_WRONG_ANSWER.search(trace)) or lacks_own_name(trace)


def lacks_own_name(trace: str) -> bool:
    """Whether a test asks the project's code for a name that is not written yet. A library may lack one too."""
    return bool(_NOT_WRITTEN.search(trace)) and "-packages" not in trace


def deselected_in(outcomes: Sequence[Outcome]) -> int:
    """Return how many tests pytest says that its options have left out. Its report does not have them."""
    return sum(int(found[-1]) for outcome in outcomes if (found := _DESELECTED.findall(outcome.output[-2000:])))


def what_was_seen(outcome: Outcome) -> str:
    """Say why the suite is blind, with its commonest error and the likely cause."""
    result = outcome.result
    sentences = [result.blindness]
    traces = outcome.tests.traces.values() or [outcome.output if result.status == "failed" else ""]
    if errors := Counter(filter(None, map(_error_in, traces))):
        sentences.append(f"The commonest error: {errors.most_common(1)[0][0].rstrip('.')}.")
    return " ".join([*sentences, *outcome.hints])


def _error_in(trace: str) -> str:
    """Return the last line that names an error, since that is where a chain of causes ends."""
    named = [line for line in trace.splitlines() if _NAMES_AN_ERROR.match(line[:300])]
    return one_line(named[-1].removeprefix("E "), 160) if named else ""


def blind_at_the_start(outcomes: Sequence[Outcome]) -> str:
    """Give the reason for the halt, with the ways on."""
    seen = " ".join(map(what_was_seen, outcomes))
    return (
        f"Nothing was built, since broken code could pass the checks. {seen} Fix the set-up and resume, or give the "
        "right test command with --check. To go on anyway, resume with --accept: the run then ends with a concern "
        "unless the tests can see by then."
    )
