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
class Sorted:
    updated: list[str] = field(default_factory=list)
    loosened: dict[str, str] = field(default_factory=dict)  # with how the old version fails
    untried: list[str] = field(default_factory=list)  # these fail in a copy of the files whatever the version


@dataclass(frozen=True, eq=False)
class _Broken:
    """An old test, file or check that fails on the new code."""

    name: str
    why: str
    present: frozenset[str]  # the passing tests that stand for it now; none for a whole check
    check: Check  # as it was run
    rewrite: Rewrite | None = None  # only for a test
    is_replaced: bool = False


@dataclass(frozen=True)
class _Results:
    """How the present tests did on one version of the code."""

    tests: Tests
    failing_checks: set[str]

    def pass_for(self, broken: _Broken) -> bool:
        if broken.present:
            return broken.present <= self.tests.passed
        return broken.name not in self.failing_checks

    def show_new_behaviour(self, broken: _Broken) -> bool:
        """A test that could not be loaded or compiled has failed too, and that says nothing about what it expects."""
        failed = broken.present.intersection(self.tests.failed)
        return any(not shows_nothing(self.tests.traces.get(test, "")) for test in failed)


class OldTests:
    def __init__(self, trials: Trials, state: State, checked: ev.Checked, versions: Versions) -> None:
        self._trials = trials
        self._memory = state.tests
        self._checked = checked
        self._may_narrow = True
        self._has_narrowed = False
        self._user_has_edited = bool(state.edited_by_user())
        self._versions = versions
        self._passing = state.passing
        self._removed = {function_of(test) for test in (*checked.lost, *state.tests.removed)}

    async def sort(self) -> Sorted:
        result = await self._sort()
        if result.untried and self._has_narrowed:
            # Some tests pass only together with the rest of their suite.
            self._may_narrow = False
            result = await self._sort()
        return result

    def _part_of(self, plan: CheckPlan, check: Check, tests: Collection[str]) -> Check | None:
        part = narrowed(plan, check, tests)
        if part and not self._may_narrow:
            return check
        self._has_narrowed |= part is not None
        return part

    async def _sort(self) -> Sorted:
        result = Sorted()
        versions = self._versions
        broken = await self._broken(list(self._old_checks()), versions.head, versions.old_tests)
        if not broken:
            return result
        on_old_code = await self._present_tests(broken, versions.start, versions.new_tests)
        suspects = [each for each in broken if _is_loosened(each, on_old_code)]
        others = [each for each in broken if each not in suspects]

        if suspects and self._user_has_edited:
            # A test that the user's own change broke is rightly updated to it, though the old code has that change.
            stale = await self._failing_among(suspects, versions.start, {})
            result.updated = [each.name for each in stale if each.name not in self._memory.known_failures]
            suspects = [each for each in suspects if each.name not in result.updated]
        # A flaky test must accuse nobody, so the old version has to fail twice.
        for each in await self._failing_among(suspects, versions.head, versions.old_tests):
            result.loosened[each.name] = each.why
        if others:
            on_new_code = await self._present_tests(others, versions.head, {})
            result.updated += [each.name for each in others if on_new_code.pass_for(each)]
            result.untried = [each.name for each in others if not on_new_code.pass_for(each)]
        return result

    async def _failing_among(self, suspects: list[_Broken], commit: str, files: Files) -> list[_Broken]:
        checks = list(dict.fromkeys(each.check for each in suspects))
        names = {each.name for each in await self._broken(checks, commit, files)}
        return [each for each in suspects if each.name in names]

    def _old_checks(self) -> Iterator[Check]:
        """Run only the changed files' tests, unless a fixture, a helper or a setting may have changed others."""
        changed = set(self._versions.changed)
        plan = self._versions.earlier_plan
        sources = self._versions.sources
        known = (*self._memory.ever_passed, *self._memory.known_failures, *self._memory.successors)
        own = {test for test in known if file_of(test) in changed and "::" in test}
        has_only_tests = {file_of(test) for test in own} == changed
        is_enough = has_only_tests and all(has_same_helpers(*sources.get(path, ("", ""))) for path in changed)
        for check in test_checks(plan):
            if not is_enough:
                if any(within(path, check.folder) or "/" not in path for path in changed):
                    yield check
            elif part := self._part_of(plan, check, own):
                yield part

    async def _broken(self, checks: list[Check], commit: str, files: Files) -> list[_Broken]:
        if checks:
            await self._trials.enter(commit, files)
        broken = {}
        for check in checks:
            tried = await self._trials.run(check)
            for each in self._broken_in(check, tried):
                broken[each.name] = each
        return list(broken.values())

    def _broken_in(self, check: Check, tried: Attempt) -> Iterator[_Broken]:
        failed = {test: why for test, why in tried.tests.failed.items() if test not in self._checked.failing}
        still_passing = tried.tests.passed
        for test, why in failed.items():
            name = self._memory.successors.get(test, test)
            name = self._checked.successors.get(name, name)
            if present := self._standing_for(name):
                trace = tried.tests.traces.get(test, "")
                rewrite = Rewrite(test, name, trace, self._versions.sources, self._versions.removed_names)
                yield _Broken(name, why or trace, present, check, rewrite, rewrite.is_replaced(present & still_passing))
        has_broken_down = not tried.finished.ok and (tried.tests.broke_off or not tried.tests.ids)
        fails_now = any(each.name == check.name and each.status != "passed" for each in self._checked.results)
        # Where tests were removed with a reason, so may be what those needed.
        if has_broken_down and not (failed or fails_now or self._checked.lost):
            yield _Broken(check.name, excerpt(tried.finished.output, 600), frozenset(), check)

    def _standing_for(self, name: str) -> frozenset[str]:
        """All cases of a test count, since adding or removing one renumbers the others.

        What was removed has none: the agent has answered for that already.
        """
        if function_of(name) in self._removed:
            return frozenset()
        if name != file_of(name):
            function = function_of(name)
            start = function.partition("::")[0]
            return frozenset(test for test in self._passing if test.startswith(start) and function_of(test) == function)
        if any(file_of(test) == name for test in self._removed):
            return frozenset()
        moved = {new for old, new in self._checked.successors.items() if file_of(old) == name}
        return frozenset(test for test in self._passing if file_of(test) == name or test in moved)

    async def _present_tests(self, broken: Collection[_Broken], commit: str, files: Files) -> _Results:
        """Run the present version of each in a copy of the commit."""
        plan = self._trials.plan
        whole = {each.name for each in broken if not each.present}
        wanted = {test for each in broken for test in each.present}
        # A test may rely on those beside it, so its whole file runs.
        starts = {test.partition("::")[0] for test in wanted}
        wanted |= {test for test in self._passing if file_of(test) and file_of(test) in starts}

        await self._trials.enter(commit, files)
        parts = []
        failing_checks = set()
        for check in test_checks(plan):
            if part := check if check.name in whole else self._part_of(plan, check, wanted):
                tried = await self._trials.run(part)
                parts.append(tried.tests)
                if not tried.finished.ok:
                    failing_checks.add(check.name)
        return _Results(Tests.merged(parts), failing_checks)


def _is_loosened(broken: _Broken, on_old_code: _Results) -> bool:
    rewrite = broken.rewrite
    if broken.is_replaced:
        return True
    if on_old_code.pass_for(broken):
        return not (rewrite and rewrite.is_adapted())
    return bool(rewrite and not on_old_code.show_new_behaviour(broken) and rewrite.is_weaker())
