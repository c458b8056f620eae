"""The record of a round of checks, which says how its tests differ from those that the run knew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.round import Findings
from l2mac_tui.evaluator.checks.selection import file_of
from l2mac_tui.evaluator.checks.verdict import KnownFailures, problems_after
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.suites.overlay import sources_of_tests
from l2mac_tui.evaluator.suites.source import Sources
from l2mac_tui.evaluator.suites.successors import successors
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import brief_list
from l2mac_tui.verification.trials import start_of


@dataclass(frozen=True)
class TestChanges:
    """These are fields of the event `Checked`, which describes them."""

    renamed: dict[str, str]
    gained: set[str]
    missing: set[str]
    vanished: set[str]
    successors: dict[str, str]


def changes_in(tests: Tests, state: State, commits: Sequence[CommitRecord], store: FileStore) -> TestChanges:
    """`commits` are those of the instruction in hand."""

    @cache
    def sources() -> Sources:
        changes = store.objects.between(start_of(store, state.history, commits), store.head)
        return sources_of_tests(changes, store.objects.read)

    memory = state.tests
    edited = {path for record in commits for path in record.commit.paths}
    every = tests.ids
    renamed = renames(memory.ever_passed, tests.passed, every, edited)
    renamed |= renames(memory.known_failures, tests.failed, every, ())
    renamed |= renames(memory.skipped, tests.skipped, every, edited)
    ever_passed = {renamed.get(test, test) for test in memory.ever_passed}
    known_failures = {renamed.get(test, test) for test in memory.known_failures}
    skipped = {renamed.get(test, test) for test in memory.skipped}

    missing = ever_passed - tests.passed
    # A test that failed before the run is as much the user's, and so is one that was skipped.
    absent = (known_failures - tests.passed - tests.failed.keys()) | (skipped - every)
    files = {file_of(test) for test in every - tests.skipped} if absent else set()
    vanished = {test for test in absent - ever_passed if _is_gone(test, files)}

    known = ever_passed | known_failures | skipped
    pairs = successors(((missing | vanished) - skipped) - every, tests.passed - known, sources)
    unclaimed = (tests.passed | tests.skipped) - known - set(pairs.values())
    pairs |= successors(((missing | vanished) & skipped) - every, unclaimed, sources)
    return TestChanges(renamed, tests.passed - ever_passed, missing, vanished, pairs)


def _is_gone(test: str, files_with_results: set[str]) -> bool:
    """A failure that names no file may be a hook's, and one of a whole file ends when its tests can be loaded."""
    if test == file_of(test):
        return test not in files_with_results
    return bool(file_of(test))


def checked_event(
    run: Run, findings: Findings, changes: TestChanges, known: KnownFailures, stray: list[str], *, baseline: bool
) -> ev.Checked:
    """`stray` are the files that changed while the checks ran."""
    report = findings.report
    if stray:
        report += "\n" + prompt("changed_under_checks", paths=brief_list(stray))
    checked = ev.Checked(
        key="",
        results=tuple(outcome.result for outcome in findings.outcomes),
        report=put_text(run.journal, report)[0],
        gained=tuple(sorted(changes.gained)),
        missing=(),
        failing=tuple(sorted(findings.tests.failed)),
        lint_errors=findings.lint_errors,
        baseline=baseline,
        known_problems=run.journal.put(problems_after(findings.outcomes, None if baseline else known.problems)),
        details=run.journal.put(findings.details(redact)),
        renamed=changes.renamed,
        flaky=tuple(name for outcome in findings.outcomes for name in outcome.flaky),
        changed_under=tuple(stray),
    )
    if baseline:
        return replace(checked, skipped=tuple(sorted(findings.tests.skipped)))
    return replace(
        checked,
        missing=tuple(sorted(changes.missing)),
        vanished=tuple(sorted(changes.vanished)),
        successors=changes.successors,
    )
