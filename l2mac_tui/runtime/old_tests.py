"""Tells a test that was updated to new behaviour from one that was loosened.

| The old test on the new code | The new test on the old code | The test was |
| passes                       |                              | edited       |
| fails                        | fails                        | updated      |
| fails                        | passes                       | loosened     |

Where a runner cannot say which test failed, its file or its whole check stands in the test's place.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.selection import file_of, function_of
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.adapted import is_adapted
from l2mac_tui.evaluator.suites.overlay import Files
from l2mac_tui.evaluator.suites.successors import Sources
from l2mac_tui.evaluator.tree import within
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.trials import Trials, narrowed, test_checks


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


@dataclass
class Sorted:
    updated: list[str] = field(default_factory=list)
    loosened: dict[str, str] = field(default_factory=dict)  # with how the old version fails
    untried: list[str] = field(default_factory=list)  # these fail in a copy of the files whatever the version


@dataclass(frozen=True)
class _Broken:
    """An old test, file or check that fails on the new code."""

    name: str
    why: str
    present: frozenset[str]  # the passing tests that stand for it now; none for a whole check
    check: Check  # as it was run
    is_adapted: bool = False


class OldTests:
    def __init__(self, trials: Trials, state: State, checked: ev.Checked, versions: Versions) -> None:
        self._trials = trials
        self._memory = state.tests
        self._checked = checked
        self._versions = versions
        self._passing = state.passing
        self._removed = {function_of(test) for test in (*checked.lost, *state.tests.removed)}

    async def sort(self) -> Sorted:
        result = Sorted()
        broken = await self._broken(list(self._old_checks()))
        if not broken:
            return result
        passing_before = await self._passing_on(self._versions.start, self._versions.new_tests, broken)
        passing_before = {each for each in passing_before if not each.is_adapted}

        if suspects := [each for each in broken if each in passing_before]:
            # A flaky test must accuse nobody, so the old version has to fail twice.
            again = {each.name for each in await self._broken(list(dict.fromkeys(each.check for each in suspects)))}
            result.loosened = {each.name: each.why for each in suspects if each.name in again}
        if others := [each for each in broken if each not in passing_before]:
            passing_now = await self._passing_on(self._versions.head, {}, others)
            result.updated = [each.name for each in others if each in passing_now]
            result.untried = [each.name for each in others if each not in passing_now]
        return result

    def _old_checks(self) -> Iterator[Check]:
        """Run only the changed files' tests, unless a fixture, a helper or a setting may have changed others."""
        changed = set(self._versions.changed)
        plan = self._versions.earlier_plan
        known = (*self._memory.ever_passed, *self._memory.excused, *self._memory.renamed)
        own = {test for test in known if file_of(test) in changed and "::" in test}
        is_enough = {file_of(test) for test in own} == changed
        for check in test_checks(plan):
            if not is_enough:
                if any(within(path, check.folder) or "/" not in path for path in changed):
                    yield check
            elif part := narrowed(plan, check, own):
                yield part

    async def _broken(self, checks: list[Check]) -> list[_Broken]:
        if checks:
            await self._trials.enter(self._versions.head, self._versions.old_tests)
        broken = {}
        for check in checks:
            tried = await self._trials.run(check)
            for each in self._broken_in(check, tried):
                broken[each.name] = each
        return list(broken.values())

    def _broken_in(self, check: Check, tried: Attempt) -> Iterator[_Broken]:
        failed = {test: why for test, why in tried.tests.failed.items() if test not in self._checked.failing}
        for test, why in failed.items():
            name = self._memory.renamed.get(test, test)
            name = self._checked.successors.get(name, name)
            if present := self._standing_for(name):
                trace = tried.tests.traces.get(test, "")
                yield _Broken(name, why or trace, present, check, is_adapted(test, name, trace, self._versions.sources))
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

    async def _passing_on(self, commit: str, files: Files, broken: Collection[_Broken]) -> set[_Broken]:
        """Return those whose present version passes in a copy of the commit."""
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
            if part := check if check.name in whole else narrowed(plan, check, wanted):
                tried = await self._trials.run(part)
                parts.append(tried.tests)
                if not tried.finished.ok:
                    failing_checks.add(check.name)
        passed = Tests.merged(parts).passed
        return {
            each for each in broken if (each.present <= passed if each.present else each.name not in failing_checks)
        }
