"""Tells a test that was updated to new behaviour from one that was loosened.

| The old test on the new code | The new test on the old code | The test was |
| passes                       |                              | edited       |
| fails                        | fails                        | updated      |
| fails                        | passes                       | loosened     |

Where a runner cannot say which test failed, its file or its whole check stands in the test's place. Where
the table misleads or gives no answer, the test's source decides: see `evaluator/suites/rewrites.py`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.selection import file_of, function_of
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.overlay import Files
from l2mac_tui.evaluator.suites.rewrites import Rewrite, shows_nothing
from l2mac_tui.evaluator.suites.source import Sources, has_same_helpers
from l2mac_tui.evaluator.tree import within
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.verification.trials import Trials, narrowed, test_checks

_EXCERPT_LENGTH = 600


@dataclass(frozen=True)
class Versions:
    """The two versions to compare."""

    start: str
    head: str
    changed: list[str]  # the files of old tests, or of their settings
    old_tests: Files  # to lay over `head`
    new_tests: Files  # to lay over `start`
    earlier_plan: CheckPlan
    sources: Sources
    removed_names: Collection[str]


@dataclass
class Classified:
    """The old tests that fail on the new code, by what became of them."""

    updated: list[str] = field(default_factory=list)
    loosened: dict[str, str] = field(default_factory=dict)  # with how the old version fails
    untried: list[str] = field(default_factory=list)  # these fail in a copy of the files whatever the version


@dataclass(frozen=True, eq=False)
class _Broken:
    """An old test, file or check that fails on the new code."""

    name: str
    failure: str
    present: frozenset[str]  # the passing tests that have taken its place; none for a whole check
    check: Check  # as it was run
    rewrite: Rewrite | None = None  # only for a test
    is_replaced: bool = False


@dataclass(frozen=True)
class _Results:
    """How the present tests did on one version of the code."""

    tests: Tests
    failing_checks: set[str]

    def pass_for(self, broken: _Broken) -> bool:
        """Tell whether what has taken the old test's place passed."""
        if broken.present:
            return broken.present <= self.tests.passed
        return broken.name not in self.failing_checks

    def show_new_behaviour(self, broken: _Broken) -> bool:
        """Tell whether a test in the old one's place failed because of what it expects.

        A test that could not be loaded or compiled has failed too, and that says nothing about what it expects.
        """
        failed = broken.present.intersection(self.tests.failed)
        return any(not shows_nothing(self.tests.traces.get(test, "")) for test in failed)


class OldTests:
    def __init__(self, trials: Trials, state: State, checked: ev.Checked, versions: Versions) -> None:
        self._trials = trials
        self._checked = checked
        self._versions = versions
        self._memory = state.tests
        self._passing = state.passing
        self._removed = {function_of(test) for test in (*checked.lost, *state.tests.removed)}
        self._user_has_edited = bool(state.edited_by_user())
        self._may_narrow = True  # a check may run only the tests in question
        self._has_narrowed = False

    async def classify(self) -> Classified:
        result = await self._classify()
        if result.untried and self._has_narrowed:
            # Some tests pass only together with the rest of their suite.
            self._may_narrow = False
            result = await self._classify()
        return result

    async def _classify(self) -> Classified:
        result = Classified()
        versions = self._versions
        broken = await self._run_old_tests(self._old_checks(), versions.head, versions.old_tests)
        if not broken:
            return result
        on_old_code = await self._run_present_tests(broken, versions.start, versions.new_tests)
        suspects = [test for test in broken if _is_loosened(test, on_old_code)]
        others = [test for test in broken if test not in suspects]

        if suspects and self._user_has_edited:
            # A test that the user's own change broke is rightly updated to it, though the old code has that change.
            already_failing = await self._failing_among(suspects, versions.start, {})
            result.updated = [test.name for test in already_failing if test.name not in self._memory.known_failures]
            suspects = [test for test in suspects if test.name not in result.updated]

        # A flaky test must not count as loosened, so the old version has to fail twice.
        for test in await self._failing_among(suspects, versions.head, versions.old_tests):
            result.loosened[test.name] = test.failure

        if others:
            on_new_code = await self._run_present_tests(others, versions.head, {})
            for test in others:
                if on_new_code.pass_for(test):
                    result.updated.append(test.name)
                else:
                    result.untried.append(test.name)
        return result

    def _old_checks(self) -> list[Check]:
        """Choose only the changed files' tests, unless a fixture, a helper or a setting may have changed others."""
        changed = set(self._versions.changed)
        plan = self._versions.earlier_plan
        known = (*self._memory.ever_passed, *self._memory.known_failures, *self._memory.successors)
        in_changed_files = {test for test in known if file_of(test) in changed and "::" in test}
        if not self._changes_only(in_changed_files):
            return [check for check in test_checks(plan) if _may_depend_on(check, changed)]
        checks = []
        for check in test_checks(plan):
            part = self._part_of(plan, check, in_changed_files)
            if part:
                checks.append(part)
        return checks

    def _changes_only(self, tests: set[str]) -> bool:
        """Tell whether every changed file holds some of these tests, and has kept its helpers as they were."""
        changed = set(self._versions.changed)
        if {file_of(test) for test in tests} != changed:
            return False
        for path in changed:
            old_source, new_source = self._versions.sources.get(path, ("", ""))
            if not has_same_helpers(old_source, new_source):
                return False
        return True

    def _part_of(self, plan: CheckPlan, check: Check, tests: Collection[str]) -> Check | None:
        """Return what to run of the check in order to try these tests, or None if it has none of them."""
        part = narrowed(plan, check, tests)
        if part is None:
            return None
        if not self._may_narrow:
            return check
        self._has_narrowed = True
        return part

    async def _failing_among(self, suspects: list[_Broken], commit: str, files: Files) -> list[_Broken]:
        checks = list(dict.fromkeys(test.check for test in suspects))
        broken = await self._run_old_tests(checks, commit, files)
        names = {test.name for test in broken}
        return [test for test in suspects if test.name in names]

    async def _run_old_tests(self, checks: list[Check], commit: str, files: Files) -> list[_Broken]:
        """Run the checks in a copy of the commit with these files laid over it, and return what fails."""
        if not checks:
            return []
        await self._trials.enter(commit, files)
        by_name = {}
        for check in checks:
            attempt = await self._trials.run(check)
            for broken in self._broken_in(check, attempt):
                by_name[broken.name] = broken
        return list(by_name.values())

    def _broken_in(self, check: Check, attempt: Attempt) -> Iterator[_Broken]:
        tests = attempt.tests
        failed = {test: failure for test, failure in tests.failed.items() if test not in self._checked.failing}
        if not failed and self._has_broken_down(check, attempt):
            output = excerpt(attempt.finished.output, _EXCERPT_LENGTH)
            yield _Broken(check.name, output, frozenset(), check)
        for test, failure in failed.items():
            name = self._present_name(test)
            present = self._tests_in_place_of(name)
            if not present:
                continue
            trace = tests.traces.get(test, "")
            rewrite = Rewrite(test, name, trace, self._versions.sources, self._versions.removed_names)
            is_replaced = rewrite.is_replaced(present & tests.passed)
            yield _Broken(name, failure or trace, present, check, rewrite, is_replaced)

    def _has_broken_down(self, check: Check, attempt: Attempt) -> bool:
        """Tell whether the check failed as a whole with the old tests, although it passes with the present ones."""
        if attempt.finished.ok:
            return False
        if attempt.tests.ids and not attempt.tests.broke_off:
            return False
        if any(result.name == check.name and result.status != "passed" for result in self._checked.results):
            return False
        # Where tests were removed with a reason, the code that they needed may be gone too.
        return not self._checked.lost

    def _present_name(self, test: str) -> str:
        """Follow the renames of earlier instructions, and then those of this one."""
        name = self._memory.successors.get(test, test)
        return self._checked.successors.get(name, name)

    def _tests_in_place_of(self, name: str) -> frozenset[str]:
        """Return the passing tests that have taken the place of an old test, or of a whole file.

        What was removed has none: the agent has answered for that already.
        """
        function = function_of(name)
        if function in self._removed:
            return frozenset()
        if name != file_of(name):
            # All cases of a test count, since adding or removing one renumbers the others.
            prefix = function.partition("::")[0]
            candidates = (test for test in self._passing if test.startswith(prefix))
            return frozenset(test for test in candidates if function_of(test) == function)
        if any(file_of(test) == name for test in self._removed):
            return frozenset()
        moved = {new for old, new in self._checked.successors.items() if file_of(old) == name}
        return frozenset(test for test in self._passing if file_of(test) == name or test in moved)

    async def _run_present_tests(self, broken: Collection[_Broken], commit: str, files: Files) -> _Results:
        """Run the present version of each broken test in a copy of the commit."""
        plan = self._trials.plan
        whole_checks = {test.name for test in broken if not test.present}
        wanted: set[str] = set()
        for test in broken:
            wanted |= test.present
        # A test may rely on those beside it, so its whole file runs.
        wanted_files = {test.partition("::")[0] for test in wanted}
        wanted |= {test for test in self._passing if file_of(test) and file_of(test) in wanted_files}

        await self._trials.enter(commit, files)
        results = []
        failing_checks = set()
        for check in test_checks(plan):
            part = check if check.name in whole_checks else self._part_of(plan, check, wanted)
            if not part:
                continue
            attempt = await self._trials.run(part)
            results.append(attempt.tests)
            if not attempt.finished.ok:
                failing_checks.add(check.name)
        return _Results(Tests.merged(results), failing_checks)


def _may_depend_on(check: Check, paths: set[str]) -> bool:
    """Tell whether any of these files is in the check's folder, or at the top of the store."""
    return any(within(path, check.folder) or "/" not in path for path in paths)


def _is_loosened(broken: _Broken, on_old_code: _Results) -> bool:
    if broken.is_replaced:
        return True
    rewrite = broken.rewrite
    if rewrite is None:
        return on_old_code.pass_for(broken)
    if on_old_code.pass_for(broken):
        return not rewrite.is_adapted()
    if on_old_code.show_new_behaviour(broken):
        return False
    return rewrite.is_weaker()
