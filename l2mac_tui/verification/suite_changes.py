"""Works out how the tests in a round of checks differ from those that the run knew."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.selection import file_of
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.suites.overlay import sources_of_tests
from l2mac_tui.evaluator.suites.source import Sources
from l2mac_tui.evaluator.suites.successors import successors
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.verification.trials import start_of
from l2mac_tui.verification.work import paths_in


@dataclass(frozen=True)
class SuiteChanges:
    """These are fields of the event `Checked`, which describes them."""

    renamed: dict[str, str]
    gained: set[str]
    missing: set[str]
    vanished: set[str]
    successors: dict[str, str]


def changes_in(tests: Tests, state: State, commits: Sequence[CommitRecord], store: FileStore) -> SuiteChanges:
    """Compare a round's tests with those that the run remembers. `commits` are the current instruction's."""

    @cache
    def sources() -> Sources:
        start = start_of(store, state.history.base, commits)
        changes = store.objects.between(start, store.head)
        return sources_of_tests(changes, store.objects.read)

    memory = state.tests
    edited = paths_in(commits)
    all_ids = tests.ids
    renamed = renames(memory.ever_passed, tests.passed, all_ids, edited)
    renamed |= renames(memory.known_failures, tests.failed, all_ids, ())
    renamed |= renames(memory.skipped, tests.skipped, all_ids, edited)
    ever_passed = {renamed.get(test, test) for test in memory.ever_passed}
    known_failures = {renamed.get(test, test) for test in memory.known_failures}
    skipped_before = {renamed.get(test, test) for test in memory.skipped}

    gained = tests.passed - ever_passed
    missing = ever_passed - tests.passed
    # A test that failed before the run is the user's too, and so is one that was skipped.
    absent = (known_failures - tests.passed - tests.failed.keys()) | (skipped_before - all_ids)
    vanished = _vanished_among(absent - ever_passed, tests)

    # A test that is gone may live on under a new id. Only one that was skipped before may be skipped now.
    gone = (missing | vanished) - all_ids
    known = ever_passed | known_failures | skipped_before
    new_ids = successors(gone - skipped_before, tests.passed - known, sources)
    unclaimed = (tests.passed | tests.skipped) - known - set(new_ids.values())
    new_ids |= successors(gone & skipped_before, unclaimed, sources)
    return SuiteChanges(renamed, gained, missing, vanished, new_ids)


def _vanished_among(absent: set[str], tests: Tests) -> set[str]:
    """Of the ids that no longer have a result, return those that mean a test is gone."""
    if not absent:
        return set()
    files_with_results = {file_of(test) for test in tests.ids - tests.skipped}
    return {test for test in absent if _is_gone(test, files_with_results)}


def _is_gone(test: str, files_with_results: set[str]) -> bool:
    if test == file_of(test):
        # The failure of a whole file ends once its tests can be loaded.
        return test not in files_with_results
    # A failure that names no file may be a hook's.
    return bool(file_of(test))
