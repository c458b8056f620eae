"""How rounds of checks and completions change what the state remembers of the tests."""

from dataclasses import replace

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State, TestMemory


def checked(state: State, event: ev.Checked) -> None:
    position = state.position
    tests = state.tests
    if event.by_user and state.program_has_ended:
        state.registry.closing_added = True  # looking at a finished run does not give it more to do
    position.checked = event
    position.changed_since_checks = set(event.changed_under)
    position.written_since_checks = set()
    position.checks_reusable = not event.blocks
    if event.baseline:
        tests.baseline_is_refused = event.is_refused
    if event.is_refused:
        return
    tests.per_test_results |= bool(event.gained or event.failing)
    tests.flaky.update(event.flaky)
    _rename(tests, event.renamed)
    if event.baseline:
        tests.baseline = event
        tests.known_problems = event.known_problems
        tests.known_failures.update(event.failing)
        tests.skipped.update(event.skipped)
        tests.ever_passed.update(event.gained)
        tests.original.update(event.gained, event.failing, event.skipped)


def completed(state: State, event: ev.Completed) -> None:
    """The ratchet turns only here, so an agent is free to rename or drop the tests that it has just written."""
    tests = state.tests
    last = state.position.checked
    tests.original -= state.may_go(event.removed_tests, event.instruction)
    tests.removed |= dict.fromkeys(event.removed_tests, event.removed_tests_reason)
    for known in (tests.ever_passed, tests.known_failures, tests.skipped):
        known.difference_update(event.removed_tests)
    for name in event.restored:
        tests.loosened.pop(name, None)
    if last:
        tests.known_problems = last.known_problems
        _rename(tests, last.successors)
        tests.successors |= last.successors
    if last and tests.per_test_results:
        tests.ever_passed.update(last.gained)
        tests.known_failures.difference_update(last.gained)
        tests.skipped.difference_update(last.gained)
        tests.removed = {test: reason for test, reason in tests.removed.items() if test not in tests.ever_passed}
        instruction = state.registry.by_id[event.instruction]
        instruction.tests_passing = len(tests.ever_passed.difference(last.missing))
    tests.loosened |= {each.name: each for each in event.loosened}
    if event.weakens_tests:
        tests.weakened_by.append(event.instruction)
    tests.is_compared = event.answers_for_the_run or tests.weakened_by in ([], [event.instruction])
    _link(tests, event)


def _rename(tests: TestMemory, new_ids: dict[str, str]) -> None:
    if not new_ids:
        return

    def now(test: str) -> str:
        return new_ids.get(test, test)

    tests.ever_passed = set(map(now, tests.ever_passed))
    tests.known_failures = set(map(now, tests.known_failures))
    tests.skipped = set(map(now, tests.skipped))
    tests.original = set(map(now, tests.original))
    tests.empty = set(map(now, tests.empty))
    tests.successors = {old: now(new) for old, new in tests.successors.items()}
    tests.loosened = {now(name): replace(each, name=now(name)) for name, each in tests.loosened.items()}
    tests.evidence = {name: tuple(map(now, ids)) for name, ids in tests.evidence.items()}
    tests.failed_before = {name: tuple(map(now, ids)) for name, ids in tests.failed_before.items()}


def _link(tests: TestMemory, event: ev.Completed) -> None:
    for requirement in tests.evidence.keys() | event.evidence.keys():
        linked = dict.fromkeys((*tests.evidence.get(requirement, ()), *event.evidence.get(requirement, ())))
        tests.evidence[requirement] = tuple(test for test in linked if test in tests.ever_passed)
    # An empty test stays so until a later instruction has it fail on its earlier files.
    tests.empty.update(event.empty_tests)
    tests.empty.difference_update(*event.failed_before.values())

    # A proof lasts as long as one of the tests that made it.
    for requirement, failed in list(tests.failed_before.items()):
        left = tuple(test for test in failed if test in tests.evidence.get(requirement, ()))
        tests.failed_before[requirement] = left
        if (failed and not left) or (not failed and requirement in event.untried):
            del tests.failed_before[requirement]
    for requirement, failed in event.failed_before.items():
        tests.failed_before[requirement] = tuple(dict.fromkeys((*tests.failed_before.get(requirement, ()), *failed)))
    tests.untried |= event.untried
