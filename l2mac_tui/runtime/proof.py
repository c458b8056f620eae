"""Proof that linked tests need an instruction's work: they are run on the files as they were before it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.attempt import Attempt, attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.identity import renames
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.overlay import overlay
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.journal.instructions import Instruction
from l2mac_tui.journal.state import State
from l2mac_tui.runtime.checkouts import Checkouts
from l2mac_tui.runtime.gate import Gate
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Working
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.store.carrying import carried
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.objects import Differences
from l2mac_tui.text import one_line


@dataclass
class Trial:
    """How each test did before the work."""

    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    untried: dict[str, str] = field(default_factory=dict)  # with the reason


def _start_of(store: FileStore, state: State, instruction: Instruction) -> str:
    """The closing instruction answers for the whole run, since it links tests that others wrote."""
    history = state.history
    commits = history.work() if instruction.author == "control" else history.commits_of(instruction.id)
    return carried(store.objects, commits[0].parent, commits[0].base, history.base).commit if commits else store.head


class Prover:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run, self._workspace, self._gate, self._checkouts = run, workspace, gate, checkouts
        self._last: tuple[object, Trial] | None = None  # for an agent that insists

    async def trial(self, instruction: Instruction, tests: Collection[str]) -> Trial:
        """The tests must pass now."""
        state = self._run.state
        start = await self._workspace.call(lambda store: _start_of(store, state, instruction))
        key = (start, state.position.head, sorted(tests))
        if not self._last or self._last[0] != key:
            try:
                self._last = key, await self._try(start, set(tests))
            except StoreError as error:  # as where the cache folder's disk is full
                return Trial(untried=dict.fromkeys(tests, f"no copy could be made ({one_line(str(error))})"))
        return self._last[1]

    async def _try(self, start: str, tests: set[str]) -> Trial:
        head = self._run.state.position.head
        changes: Differences = await self._workspace.call(lambda store: store.objects.between(start, head))
        if not changes:
            return Trial(passed=tests)
        laid_over = await self._workspace.call(lambda store: overlay(changes, store.objects.read))
        mixed = {test for test in tests if selection.file_of(test) in changes.keys() - laid_over.keys()}
        trial = Trial(untried=dict.fromkeys(mixed, "the test is in one file with the code"))
        runner, plan = await self._gate.runner(quiet=True), await self._gate.plan()  # its failures are no news
        self._run.signal(Working("running the linked tests on the earlier files"))
        if not await runner.authorise("the linked tests, on the earlier files"):
            return Trial(untried=dict.fromkeys(tests, "it was not allowed to run"))

        # First on the files as they are: a test that no copy can pass would seem to have failed for lack of the work.
        await self._checkouts.enter(runner, head)
        waiting, runs = tests - mixed, []
        for project, check in _checks_of(plan):
            if narrowed := selection.narrowed(check, project.toolchain if project else "", waiting):
                passed = waiting & (await _attempt(runner, plan, project, narrowed)).tests.passed
                waiting -= passed
                runs += [(project, narrowed, passed)] if passed else []
        trial.untried |= dict.fromkeys(waiting, "the test does not pass by itself in a copy of the files")
        if runs:
            await self._checkouts.enter(runner, start, laid_over)
        for project, narrowed, own in runs:
            _note(trial, own, await _attempt(runner, plan, project, narrowed))
        return trial


def _checks_of(plan: CheckPlan) -> list[tuple[Project | None, Check]]:
    """The innermost projects first, since an outer one's command may run their tests again."""
    projects = sorted(plan.projects, key=lambda project: -len(project.folder))
    own = [(project, check) for project in projects for check in project.checks if check.kind == "tests"]
    return [*own, *((None, check) for check in plan.commands)]


async def _attempt(runner: Runner, plan: CheckPlan, project: Project | None, check: Check) -> Attempt:
    environment = (await prepare(runner, plan.projects, needed=())).environment
    if project:
        environment = project.installation.environment.over(environment)
        related = (other for other in plan.projects if other.installation is project.installation)
        for build in (each for other in related for each in other.checks if each.builds):
            await runner.shell(build.command, environment, folder=build.folder)
    tried = await attempt(runner, check, environment, plan.files, past_failures=True)
    every = {*tried.tests.passed, *tried.tests.failed}
    linked_as = {new: old for old, new in renames(check.only, every, every, ()).items()}  # some ids hold the time
    passed = {linked_as.get(test, test) for test in tried.tests.passed}
    return replace(tried, tests=Tests(passed, {linked_as.get(t, t): why for t, why in tried.tests.failed.items()}))


def _note(trial: Trial, tests: set[str], before: Attempt) -> None:
    """A test with no result has failed if the run broke down, as where it cannot be imported or compiled."""
    finished, results = before.finished, before.tests
    for test in tests:
        if test in results.passed:
            trial.passed.add(test)
        elif test in results.failed or finished.code or selection.file_of(test) in results.failed:
            trial.failed.add(test)
        else:
            trial.untried[test] = f"on the earlier files the test {'was skipped' if finished.ok else finished.ending}"
