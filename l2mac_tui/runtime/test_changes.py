"""How the tests of a round of checks differ from those that the run knew."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.checks.selection import file_of
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.suites.overlay import sources_of_tests
from l2mac_tui.evaluator.suites.source import Sources
from l2mac_tui.evaluator.suites.successors import successors
from l2mac_tui.journal.history import CommitRecord
from l2mac_tui.journal.state import State, TestMemory
from l2mac_tui.runtime.trials import start_of
from l2mac_tui.store.file_store import FileStore


@dataclass(frozen=True)
class TestChanges:
    """These are fields of the event `Checked`, which describes them."""

    renamed: dict[str, str]
    gained: set[str]
    missing: set[str]
    vanished: set[str]
    successors: dict[str, str]


def changes_in(tests: Tests, memory: TestMemory, edited: set[str], sources: Callable[[], Sources]) -> TestChanges:
    """`edited` are the files that the instruction has changed, and `sources` gives their texts."""
    every = tests.ids
    renamed = renames(memory.ever_passed, tests.passed, every, edited)
    renamed |= renames(memory.excused, tests.failed, every, edited)
    renamed |= renames(memory.skipped, tests.skipped, every, edited)
    ever_passed = {renamed.get(test, test) for test in memory.ever_passed}
    excused = {renamed.get(test, test) for test in memory.excused}
    skipped = {renamed.get(test, test) for test in memory.skipped}

    missing = ever_passed - tests.passed
    # A test that failed before the run is as much the user's, and so is one that was skipped.
    absent = (excused - tests.passed - tests.failed.keys()) | (skipped - every)
    files = {file_of(test) for test in every - tests.skipped} if absent else set()
    vanished = {test for test in absent - ever_passed if _is_gone(test, files)}

    known = ever_passed | excused | skipped
    pairs = successors(((missing | vanished) - skipped) - every, tests.passed - known, sources)
    unclaimed = (tests.passed | tests.skipped) - known - set(pairs.values())
    pairs |= successors(((missing | vanished) & skipped) - every, unclaimed, sources)
    return TestChanges(renamed, tests.passed - ever_passed, missing, vanished, pairs)


def texts_since(store: FileStore, state: State, commits: Sequence[CommitRecord]) -> Sources:
    changes = store.objects.between(start_of(store, state.history, commits), store.head)
    return sources_of_tests(changes, store.objects.read)


def _is_gone(test: str, files_with_results: set[str]) -> bool:
    """A failure that names no file may be a hook's, and one of a whole file ends when its tests can be loaded."""
    if test == file_of(test):
        return test not in files_with_results
    return bool(file_of(test))
