"""How rounds of checks and completions change what the state remembers of the tests."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.memory_of_tests import TestMemory
from l2mac_tui.journal.state.run_state import State


def add_round(state: State, event: ev.Checked) -> None:
    if event.by_user and state.program_has_ended:
        state.registry.closing_added = True  # looking at a finished run does not give it more to do

    position = state.position
    position.checked = event
    position.changed_since_checks = set(event.changed_under)
    position.written_since_checks = set()
    position.checks_reusable = not event.blocks

    tests = state.tests
    if event.baseline:
        tests.baseline_is_refused = event.is_refused
    if event.is_refused:
        return
    if event.gained or event.failing:
        tests.per_test_results = True
    tests.flaky.update(event.flaky)
    tests.rename(event.renamed)
    if event.baseline:
        _set_baseline(tests, event)


def _set_baseline(tests: TestMemory, baseline: ev.Checked) -> None:
    tests.baseline = baseline
    tests.known_problems = baseline.known_problems
    tests.known_failures.update(baseline.failing)
    tests.skipped.update(baseline.skipped)
    tests.ever_passed.update(baseline.gained)
    tests.original.update(baseline.gained, baseline.failing, baseline.skipped)


def add_completion(state: State, event: ev.Completed) -> None:
    """Remember the tests as the instruction leaves them.

    Only now must a new test go on passing, so an agent is free to rename or drop the tests that it has just written.
    """
    tests = state.tests
    tests.original -= state.removable_tests(event.removed_tests, event.instruction)
    _forget_removed(tests, event)
    for name in event.restored:
        tests.loosened.pop(name, None)

    checked = state.position.checked
    if checked:
        tests.known_problems = checked.known_problems
        tests.rename(checked.successors)
        tests.successors |= checked.successors
    if checked and tests.per_test_results:
        _add_passing(tests, checked.gained)
        instruction = state.registry.by_id[event.instruction]
        instruction.tests_passing = len(tests.ever_passed.difference(checked.missing))

    _add_loosened(tests, event)
    _link_evidence(tests, event)
    _update_proofs(tests, event)


def _forget_removed(tests: TestMemory, event: ev.Completed) -> None:
    tests.removed |= dict.fromkeys(event.removed_tests, event.removed_tests_reason)
    tests.ever_passed.difference_update(event.removed_tests)
    tests.known_failures.difference_update(event.removed_tests)
    tests.skipped.difference_update(event.removed_tests)


def _add_passing(tests: TestMemory, gained: tuple[str, ...]) -> None:
    tests.ever_passed.update(gained)
    tests.known_failures.difference_update(gained)
    tests.skipped.difference_update(gained)
    tests.removed = {test: reason for test, reason in tests.removed.items() if test not in tests.ever_passed}


def _add_loosened(tests: TestMemory, event: ev.Completed) -> None:
    for loosened in event.loosened:
        tests.loosened[loosened.name] = loosened
    if event.weakens_tests:
        tests.weakened_by.append(event.instruction)
    was_weakened_earlier = tests.weakened_by not in ([], [event.instruction])
    tests.is_compared = event.answers_for_the_run or not was_weakened_earlier


def _link_evidence(tests: TestMemory, event: ev.Completed) -> None:
    for requirement in tests.evidence.keys() | event.evidence.keys():
        earlier = tests.evidence.get(requirement, ())
        added = event.evidence.get(requirement, ())
        linked = dict.fromkeys(earlier + added)
        tests.evidence[requirement] = tuple(test for test in linked if test in tests.ever_passed)

    # A test counts as empty until a later instruction has it fail on its earlier files.
    tests.empty.update(event.empty_tests)
    for failed in event.failed_before.values():
        tests.empty.difference_update(failed)


def _update_proofs(tests: TestMemory, event: ev.Completed) -> None:
    for requirement, failed in list(tests.failed_before.items()):
        linked = tests.evidence.get(requirement, ())
        still_linked = tuple(test for test in failed if test in linked)
        if still_linked:  # a proof lasts as long as one of the tests that made it
            tests.failed_before[requirement] = still_linked
        elif failed or requirement in event.untried:
            del tests.failed_before[requirement]

    for requirement, failed in event.failed_before.items():
        earlier = tests.failed_before.get(requirement, ())
        tests.failed_before[requirement] = tuple(dict.fromkeys(earlier + failed))
    tests.untried |= event.untried
