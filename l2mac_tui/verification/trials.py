"""Runs checks on a mixture of two versions, such as the new tests with the old code. It all happens in a checkout."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.attempt import Attempt, attempt_in_copy
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.overlay import Files
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.workspace.checkouts import Checkouts


def start_of(store: FileStore, base: str, commits: Sequence[CommitRecord]) -> str:
    """Return the commit that this work began on, as it would be on `base`, after the user's merges and rebases."""
    if not commits:
        return store.head
    first = commits[0]
    return rebased_commit(store.objects, first.parent, first.base, base).commit


def test_checks(plan: CheckPlan) -> list[Check]:
    """Return the checks that may run tests."""
    # The innermost projects come first, since an outer one's command may run their tests again.
    projects = sorted(plan.projects, key=lambda project: -len(project.folder))
    checks = []
    for project in projects:
        checks += [check for check in project.checks if check.kind == "tests"]
    return [*checks, *plan.commands]


def narrowed(plan: CheckPlan, check: Check, tests: Collection[str]) -> Check | None:
    """Return the check with only these tests, or None if it cannot have any of them."""
    for project in plan.projects:
        if check in project.checks:
            return selection.narrowed(check, project.toolchain, tests)
    return selection.narrowed(check, "", tests)


class Trials:
    """Runs checks in a checkout, with a runner that has been authorised already."""

    def __init__(self, runner: Runner, checkouts: Checkouts, plan: CheckPlan) -> None:
        self.runner = runner
        self.plan = plan
        self._checkouts = checkouts
        self._files = set(plan.files)

    async def enter(self, commit: str, files: Files | None = None) -> None:
        """Go to a copy of the commit, with these files laid over it."""
        await self._checkouts.enter(self.runner, commit, files)
        if files:
            self._files.update(files)

    async def run(self, check: Check) -> Attempt:
        attempt = await attempt_in_copy(self.runner, self.plan.projects, check, self._files)
        return _with_ids_as_asked(attempt, check.only)


def _with_ids_as_asked(attempt: Attempt, asked: Iterable[str]) -> Attempt:
    """Give each test the id that it was asked for by. Some ids differ from run to run, as where they hold the time."""
    tests = attempt.tests
    all_ids = {*tests.passed, *tests.failed}
    renamed = renames(set(asked), all_ids, all_ids, ())
    as_asked = {new: old for old, new in renamed.items()}
    passed = {as_asked.get(test, test) for test in tests.passed}
    failed = {as_asked.get(test, test): failure for test, failure in tests.failed.items()}
    return replace(attempt, tests=replace(tests, passed=passed, failed=failed))


async def find_checks(trials: Trials, tests: set[str]) -> tuple[list[tuple[Check, set[str]]], set[str]]:
    """Return each check with those of the tests that pass in it, and then the tests that pass in none."""
    passing_by_check = []
    remaining = set(tests)
    for whole_check in test_checks(trials.plan):
        check = narrowed(trials.plan, whole_check, remaining)
        if not check:
            continue
        attempt = await trials.run(check)
        passing = remaining & attempt.tests.passed
        if passing:
            passing_by_check.append((check, passing))
            remaining -= passing
    return passing_by_check, remaining
