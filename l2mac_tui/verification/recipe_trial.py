"""Tries the setup agent's recipe in a fresh copy of the files, before the run relies on it."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.domains import prompt
from l2mac_tui.environment.leftovers import remove_folder
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.services.service import ServiceDown
from l2mac_tui.environment.store_paths import hidden_paths
from l2mac_tui.evaluator.checks.attempt import attempt_in_copy
from l2mac_tui.evaluator.checks.blindness import blindness_in_full
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.probe import SYNTAX_ERROR
from l2mac_tui.evaluator.checks.round import NOT_INSTALLED, Findings, Round
from l2mac_tui.evaluator.checks.starting import NeedsSetup, TooSlow
from l2mac_tui.evaluator.checks.verdict import KnownFailures
from l2mac_tui.evaluator.outcome import Outcome, is_too_many
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.installs import halt_if_refused
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.recipe import RecipeInstallation
from l2mac_tui.evaluator.suites.file_kinds import RUN_BY, is_code, is_for_tests, may_hold_tests, suffix_of
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.backups.sqlite_files import is_database
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_dependency, is_disposable, is_lock_file
from l2mac_tui.text import brief_list
from l2mac_tui.verification.gate import Gate
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Workspace

# These hold only downloads, which would take long to fetch for each try.
_CACHES_IN_HOME = (".cache", ".npm", ".pnpm-store", ".bun", ".yarn", ".cargo", "go", ".m2", ".gradle")
_MOST_NEW_FILES = 20  # tests leave a few by themselves, but more are a build's


class Rejected(Exception):
    """The recipe will not do. The message is for the setup agent."""


class Acceptance(NamedTuple):
    summary: str
    failures_are_own: bool


def copy_name(state: State) -> object:
    """Return what the setup agent's copy goes by. After a try, its commands find the copy as that left it."""
    return "setup", state.setup.began_at, state.setup.tries


class RecipeTrial:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, checkouts: Checkouts) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._checkouts = checkouts
        self._not_new: set[str] = set()  # files that the copy has from the store, and not from the recipe

    async def run(self, *, blames_the_code: bool) -> Acceptance:
        """Try the recipe that was last submitted, or raise Rejected."""
        runner = await self._gate.runner()
        await runner.authorise("the recipe's install and checks", halting=True)
        plan = await self._install(runner)
        if not has_tests(plan.checks):
            raise Rejected(prompt("recipe_runs_no_tests"))

        self._run.signal(Working("trying the recipe"))
        runner.recipe = replace(runner.recipe, is_by_agent=False)  # so that a service's failure is raised, not judged
        try:
            findings = await Round(plan, runner, KnownFailures(), baseline=True).run()
        except NeedsSetup as need:
            raise Rejected(need.finding) from need
        except ServiceDown as down:
            raise Rejected(f"Before any check, {down.summary}.\n{excerpt(down.log)}") from down
        except TooSlow as slow:
            raise Rejected(str(slow)) from slow
        failures_are_own = _judge(findings, blames_the_code=blames_the_code)
        self._require_earlier_tests(findings)
        keys = runner.recipe.keys
        if keys.check:
            await self._require_untouched_code()
            _require_no_secret_written(runner)
        if keys.check or keys.install or keys.env:  # each can make the tests run something other than the code
            await self._require_that_breaks_show(runner, plan, findings)
        summary = "; ".join(outcome.result.heading for outcome in findings.outcomes)
        return Acceptance(summary, failures_are_own)

    async def _install(self, runner: Runner) -> CheckPlan:
        """Make the detected installs in the store, and the recipe's own in a new copy. Return the plan of checks."""
        await self._gate.runners.environments.wait_until_closed()
        if runner.sandboxed:  # or what the agent has installed by hand could make up for a gap in the recipe
            await asyncio.to_thread(_clear_home, runner.home)
        await self._gate.installer.install(runner)
        plan = replace(await self._gate.plan(), sources=[])
        state = self._run.state
        self._checkouts.forget_dependencies()  # for the same reason
        await self._checkouts.enter(runner, state.position.head, user=copy_name(state))

        own = [each.installation for each in plan.projects if isinstance(each.installation, RecipeInstallation)]
        for installation in own:
            installation.forget(runner)
        _, there_before = await self._checkouts.differing()
        databases = await self._workspace.call(partial(_users_databases, copy=runner.root_on_disk))
        self._run.signal(Working("running the recipe's install"))
        prepared = await prepare(runner, plan.projects, own)
        for problem in prepared.problems.values():
            halt_if_refused(problem)
            raise Rejected(problem.detail)

        self._not_new = there_before.union(runner.store.names_of(runner.store.shared))
        changed, new = await self._differences()
        if changed or new:
            raise Rejected(prompt("recipe_changes_files", key="install", paths=brief_list([*changed, *new])))
        _require_no_secret_written(runner)
        written = [path for path, stamp in databases.items() if disk.stamp(f"{runner.root_on_disk}/{path}") != stamp]
        if written:
            raise Rejected(prompt("recipe_overwrites", paths=brief_list(written)))
        return plan

    async def _differences(self) -> tuple[list[str], list[str]]:
        """Return the files that have changed in the copy, and the new ones that would be committed."""
        changed, new = await self._checkouts.differing()
        changed -= await self._workspace.call(lambda store: _in_another_form(store, changed))
        return _without_lock_files(changed), _without_lock_files(new - self._not_new)

    def _require_earlier_tests(self, findings: Findings) -> None:
        """Refuse a recipe that drops tests which ran without it."""
        before = self._run.state.position.checked
        if not before:
            return
        files_now = {test.partition("::")[0] for test in findings.tests.ids}
        files_before = {test.partition("::")[0] for test in before.gained}
        dropped = [path for path in sorted(files_before - files_now) if path in self._workspace.store.files]
        if dropped:
            raise Rejected(prompt("recipe_drops_tests", paths=brief_list(dropped)))

    async def _require_untouched_code(self) -> None:
        changed, new = await self._differences()
        paths = [path for path in changed if is_code(path) or may_hold_tests(path)]
        if len(new) > _MOST_NEW_FILES:
            paths += new
        if paths:
            raise Rejected(prompt("recipe_changes_files", key="check", paths=brief_list(paths)))

    async def _require_that_breaks_show(self, runner: Runner, plan: CheckPlan, findings: Findings) -> None:
        """Spoil the code, and then the tests. Commands that run an old build, or make results up, notice neither."""
        if not findings.tests.passed:
            return
        files = self._workspace.store.files
        sources = [path for path in files if suffix_of(path) in RUN_BY and suffix_of(path) != "sh"]
        code = [path for path in sources if not is_for_tests(path)]
        tests = [path for path in sources if is_for_tests(path)]
        scripts = [path for path in files if suffix_of(path) == "sh"]
        code = code or [path for path in scripts if not is_for_tests(path)]
        tests = tests or [path for path in scripts if is_for_tests(path)]

        quiet = await self._gate.runner(quiet=True)  # failures are expected here
        quiet.sandboxed = runner.sandboxed
        quiet.store = runner.store
        self._run.signal(Working("trying the recipe on broken code"))
        for what, paths in (("code", code), ("tests", tests)):
            if paths and not await self._notices(quiet, plan, paths, findings.tests.passed):
                raise Rejected(prompt("recipe_misses_breaks", what=what))

    async def _notices(self, runner: Runner, plan: CheckPlan, spoiled: list[str], passed: set[str]) -> bool:
        """Tell whether some test no longer passes once these files are spoiled."""
        files = self._workspace.store.files
        await self._checkouts.lay_over(dict.fromkeys(spoiled, SYNTAX_ERROR))
        try:
            still_passing: set[str] = set()
            for check in plan.checks:
                if check.kind == "tests":
                    tried = await attempt_in_copy(runner, plan.projects, check, plan.files)
                    still_passing |= tried.tests.passed
        finally:
            await self._checkouts.lay_over({path: files[path] for path in spoiled})
        return not passed <= still_passing


def _judge(findings: Findings, *, blames_the_code: bool) -> bool:
    """Raise Rejected unless the tests can see the code. Return whether they fail through the code's own fault."""
    not_installed = [str(outcome) for outcome in findings.outcomes if outcome.problems == [NOT_INSTALLED]]
    blind = findings.blind_suites
    if blind and all(map(_may_be_the_codes_fault, blind)):
        if blames_the_code:
            return True
        raise Rejected("\n".join([blindness_in_full(blind), *not_installed, prompt("recipe_may_blame_code")]))
    if blind:
        raise Rejected("\n".join([blindness_in_full(blind), *not_installed]))
    if not findings.tests:
        raise Rejected(prompt("recipe_has_no_results"))
    return False


def _may_be_the_codes_fault(outcome: Outcome) -> bool:
    """Tell whether the suite is blind only because tests ran and failed, with no sign that they lack something."""
    tests = outcome.tests
    if outcome.hints or tests.broke_off or not tests.failed or "never ran" in outcome.result.blind:
        return False
    return not is_too_many(len(tests.skipped), len(tests.ids))


def _require_no_secret_written(runner: Runner) -> None:
    """Refuse a recipe that makes a file such as .env, where the user has their own. A copy starts without those."""
    written = [path for path in sorted(hidden_paths(runner.store)) if (runner.root_on_disk / path).is_file()]
    if written:
        raise Rejected(prompt("recipe_overwrites", paths=brief_list(written)))


def _users_databases(store: FileStore, copy: Path) -> dict[str, disk.Stamp]:
    """Return the ignored SQLite files that the copy has been given, with their stat data there."""
    databases: dict[str, disk.Stamp] = {}
    for path in store.data_paths(store.ignores.ignored_now(), set()):
        if is_disposable(store.root, path) or is_dependency(path):
            continue
        files = listing_of(copy, path).files
        databases |= {file: stamp for file, stamp in files.items() if is_database(copy, file)}
    return databases


def _without_lock_files(paths: Collection[str]) -> list[str]:
    return sorted(path for path in paths if not is_lock_file(path))


def _in_another_form(store: FileStore, paths: Collection[str]) -> set[str]:
    """Return the files that a copy gets from the user's disk, and that therefore differ from git's."""
    return {*store.conversions.hidden, *store.conversions.lfs.among(paths)}


def _clear_home(home: Path) -> None:
    for entry in home.glob("*"):
        if entry.name in _CACHES_IN_HOME:
            continue
        if entry.is_dir() and not entry.is_symlink():
            remove_folder(entry)
        else:
            entry.unlink()
