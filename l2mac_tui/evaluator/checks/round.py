"""Runs one round of checks: the lint, each project's checks, and the commands that were given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.environment.hints import advice, sandbox_hints
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.attempt import Attempt, attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.lint import lint_many
from l2mac_tui.evaluator.checks.probe import Probe, mark_blind_suites
from l2mac_tui.evaluator.checks.starting import NeedsSetup, cannot_start, halt_unless_it_ran
from l2mac_tui.evaluator.checks.verdict import KnownFailures, judge
from l2mac_tui.evaluator.outcome import Outcome, Tests, not_run
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.installs import halt_if_refused
from l2mac_tui.evaluator.projects.preparation import Prepared, prepare
from l2mac_tui.evaluator.projects.project import RECIPE, Problem, Project
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.text import brief_list, clip, count, one_line

# A check, and the fingerprint of everything that could affect it.
_ReuseKey = tuple[Check, str]
# The outcomes of earlier rounds that may be reused.
Earlier = Mapping[_ReuseKey, Outcome]

_STORED_BYTES_IF_PASSED = 10_000
_STORED_BYTES_IF_FAILED = 1_000_000
_STORED_BYTES_PER_TRACE = 100_000
_MAX_LINT_ERRORS_SHOWN = 15
_MAX_FLAKY_SHOWN = 4
NOT_INSTALLED = "not installed"


@dataclass(frozen=True)
class Findings:
    outcomes: list[Outcome]
    lint_errors: int | None  # None if there was nothing to lint
    reusable: Earlier

    @cached_property
    def tests(self) -> Tests:
        return Tests.merged([outcome.tests for outcome in self.outcomes])

    @property
    def hints(self) -> list[str]:
        return _distinct_hints(self.outcomes)

    @property
    def blind_suites(self) -> list[Outcome]:
        """Return the blind suites that cannot serve as a baseline.

        A command that the user gave is the user's own choice, so it is never among them.
        """
        blind = [outcome for outcome in self.outcomes if outcome.result.blind and outcome.result.kind == "tests"]
        return [outcome for outcome in blind if not outcome.is_unfinished_work]

    @property
    def report(self) -> str:
        parts = [str(outcome) for outcome in self.outcomes]
        blocking = [outcome for outcome in self.outcomes if outcome.result.blocks]
        what_to_do = advice(_distinct_hints(blocking))
        if what_to_do:
            parts.append(what_to_do)
        return "\n".join(parts)

    def details(self, clean: Callable[[str], str]) -> dict[str, object]:
        """Return each check's output and traces, for the user."""
        return {outcome.result.name: _details_of(outcome, clean) for outcome in self.outcomes}


def _distinct_hints(outcomes: list[Outcome]) -> list[str]:
    hints: list[str] = []
    for outcome in outcomes:
        hints += outcome.hints
    return list(dict.fromkeys(hints))


def _details_of(outcome: Outcome, clean: Callable[[str], str]) -> dict[str, object]:
    # Details are stored for every round, so a check that passed keeps little.
    output_limit = _STORED_BYTES_IF_PASSED if outcome.result.status == "passed" else _STORED_BYTES_IF_FAILED
    output = clip(clean(outcome.output or outcome.detail), output_limit)

    tests = outcome.tests
    failures = {}
    for test, why in tests.failed.items():
        trace_limit = min(_STORED_BYTES_IF_FAILED // len(tests.failed), _STORED_BYTES_PER_TRACE)
        failures[test] = clip(clean(tests.traces.get(test, why)), trace_limit)
    return {"output": output, "failures": failures}


class Round:
    def __init__(
        self,
        plan: CheckPlan,
        runner: Runner,
        known: KnownFailures,
        probe: Probe | None = None,
        *,
        baseline: bool = False,
    ) -> None:
        """Set up a round. At the `baseline`, tests that cannot start halt the run, and no failure gets a second try."""
        self._plan = plan
        self._runner = runner
        self._probe = probe
        self._baseline = baseline
        # A test file that could not be imported stops being a known failure when an agent adds tests to it.
        # Otherwise those tests would never run.
        known_tests = set(known.tests).difference(plan.with_new_tests)
        self._known_failures = replace(known, tests=known_tests, touched=plan.touched)

    async def run(self, earlier: Earlier | None = None) -> Findings:
        plan = self._plan
        outcomes = []
        lint_errors = None
        if plan.sources:
            errors = await lint_many(self._runner.root_on_disk, plan.sources)
            lint_errors = len(errors)
            outcomes.append(_lint_outcome(errors))
        outcomes += plan.judged
        if not plan.checks:
            return Findings(outcomes, lint_errors, {})

        keys = self._reuse_keys()
        reusable = {key: earlier[key] for key in keys.values() if earlier and key in earlier}
        due = [project for project in plan.projects if any(keys[check] not in reusable for check in project.checks)]
        prepared = await self._prepare(due)
        recipes_failure = self._failure_of_recipes_install(prepared)
        if recipes_failure:
            return Findings([*outcomes, recipes_failure], lint_errors, {})
        for project in plan.projects:
            problem = prepared.problems.get(project.installation)
            if problem and self._recipe_takes_over:
                outcomes.append(self._failed_install_beside_recipe(project, problem))
            if problem and project in due and not self._runner.recipe.keys.install:
                outcomes += self._not_installed(project, problem)
            else:
                outcomes += await self._run_project(project, prepared, keys, reusable)
        for check in plan.commands:
            outcomes.append(await self._run_command(check, prepared))
        outcomes = await mark_blind_suites(
            plan, outcomes, self._runner.root_on_disk, self._probe, baseline=self._baseline
        )
        return Findings(outcomes, lint_errors, reusable)

    def _reuse_keys(self) -> dict[Check, _ReuseKey]:
        keys = {}
        for project in self._plan.projects:
            fingerprint = self._plan.fingerprints.get(project.folder, "")
            for check in project.checks:
                keys[check] = (check, fingerprint)
        return keys

    async def _prepare(self, due: list[Project]) -> Prepared:
        """Install what the projects that are due need. A given command, a Makefile or a recipe may need any."""
        projects = self._plan.projects
        has_recipe = any(project.toolchain == RECIPE for project in projects)
        if self._plan.commands or has_recipe or any(project.toolchain == "make" for project in due):
            return await prepare(self._runner, projects)
        return await prepare(self._runner, projects, {project.installation for project in due})

    def _failure_of_recipes_install(self, prepared: Prepared) -> Outcome | None:
        """Return the outcome if the recipe's own install has failed. Halt if no builder could fix that."""
        for project in self._plan.projects:
            problem = prepared.problems.get(project.installation)
            if not problem or project.toolchain != RECIPE:
                continue
            halt_if_refused(problem)
            reason = f"{problem.detail}\nFix that or {RECIPE_FILE}, then resume."
            if self._baseline:
                raise NeedsSetup(reason, prepared.complaints)
            if problem.of_machine:
                raise Halt("checks", reason)
            return Outcome(CheckResult(RECIPE_FILE, "failed", NOT_INSTALLED, covers=False), prepared.complaints)
        return None

    @property
    def _recipe_takes_over(self) -> bool:
        """Tell whether the tests may run although a detected install has failed."""
        keys = self._runner.recipe.keys
        return bool(keys.install or keys.check)

    def _failed_install_beside_recipe(self, project: Project, problem: Problem) -> Outcome:
        """Judge a failed install as any failure is judged: it blocks only if it is new."""
        halt_if_refused(problem)
        name = _name_of_install(project)
        is_known = self._baseline or name in self._known_failures.problems
        result = CheckResult(name, "failed", NOT_INSTALLED, is_known, covers=False)
        return Outcome(result, problem.detail, problems=[NOT_INSTALLED])

    def _not_installed(self, project: Project, problem: Problem) -> list[Outcome]:
        """Return the outcomes for a project whose dependencies are missing. Halt if no builder could fix its tests."""
        test_checks = [check for check in project.checks if check.kind == "tests"]
        if test_checks:
            halt_if_refused(problem)
            if problem.of_machine and project.toolchain == "python":  # the user's --python is wrong
                raise Halt("checks", cannot_start(test_checks[0], problem.detail))
            if self._baseline or problem.of_machine:
                finding = f"`{test_checks[0].name}` cannot start: {problem.detail}"
                raise NeedsSetup(cannot_start(test_checks[0], problem.detail), finding)
        else:
            never_ran = all(self._known_failures.problems.get(check.name, []) is None for check in project.checks)
            if self._baseline or problem.refused or problem.of_machine or never_ran or self._recipe_takes_over:
                return [not_run(check.name, one_line(problem.detail), check.kind) for check in project.checks]
        return [Outcome(CheckResult(_name_of_install(project), "failed", NOT_INSTALLED, covers=False), problem.detail)]

    async def _run_project(
        self, project: Project, prepared: Prepared, keys: dict[Check, _ReuseKey], reusable: dict[_ReuseKey, Outcome]
    ) -> list[Outcome]:
        """Run the project's checks that have no outcome in `reusable`, and add those that a later round may reuse."""
        installation = project.installation
        outcomes = []
        for check in project.checks:
            key = keys[check]
            if key in reusable:
                outcomes.append(_as_reused(reusable[key]))
                continue
            outcome = await self._run_check(check, installation.resources.over(prepared.resources))
            was_run = outcome.result.status != "not_run"
            if not was_run and check.if_missing and installation.left_out:
                outcome = not_run(check.name, "it is configured, but its install failed", check.kind)
                outcome = replace(outcome, detail=installation.left_out)
            outcomes.append(outcome)
            _, fingerprint = key
            if fingerprint and was_run and not outcome.result.blocks:
                reusable[key] = outcome
        return outcomes

    async def _run_command(self, check: Check, prepared: Prepared) -> Outcome:
        """Run a check that belongs to no project."""
        outcome = await self._run_check(check, prepared.resources)
        if prepared.problems and outcome.result.blocks:
            outcome = replace(outcome, detail=f"{prepared.complaints}\n{outcome.detail}")
        if check.kind == "final":  # tests that do not run in every round would look lost
            return replace(outcome, tests=Tests())
        if check.kind == "given" and self._baseline:  # what fails in a user's check never becomes a known failure
            return replace(outcome, tests=Tests(outcome.tests.passed), problems=None)
        return outcome

    async def _run_check(self, check: Check, resources: Resources) -> Outcome:
        may_fail_as_before = self._baseline or check.name in self._known_failures.problems
        try_once = partial(attempt, self._runner, check, resources, self._plan.files, past_failures=may_fail_as_before)
        first = await try_once()
        if first.finished.output.startswith("bwrap: "):  # the sandbox itself has failed
            raise Halt("checks", cannot_start(check, first.finished.output))
        outcome = judge(check, first, self._known_failures)

        if check.kind != "static":
            if outcome.result.status == "failed" and outcome.result.blocks and not self._baseline:
                second = await try_once()
                outcome = self._judge_as_flaky(check, first, second) or outcome
            if outcome.result.status in ("failed", "timed_out"):
                printed = "\n".join([first.finished.output, *first.tests.failed.values()])
                outcome = replace(outcome, hints=tuple(sandbox_hints(self._runner, printed)))
        if self._baseline and not check.is_given:
            halt_unless_it_ran(check, first, outcome)
        return outcome

    def _judge_as_flaky(self, check: Check, first: Attempt, second: Attempt) -> Outcome | None:
        """Judge two tries together, counting what passed in either as passing. Return None if nothing was flaky."""
        flaky = first.tests.failed.keys() & second.tests.passed
        flaky |= second.tests.failed.keys() & first.tests.passed
        failed = {test: why for test, why in second.tests.failed.items() if test not in flaky}
        tests = replace(second.tests, passed=second.tests.passed | flaky, failed=failed)

        finished = second.finished
        only_flaky_failed = bool(second.tests.failed) and not failed
        if only_flaky_failed and finished.code == check.failure_status and not second.in_steps:
            finished = replace(finished, code=0)  # a different test failed each time
        outcome = judge(check, replace(second, finished=finished, tests=tests), self._known_failures)
        if not flaky and (outcome.result.blocks or outcome.result.status == "not_run"):
            return None

        names = tuple(sorted(flaky)) or (check.name,)
        listed = brief_list(names, _MAX_FLAKY_SHOWN)
        summary = f"{outcome.result.summary}; flaky, passing in one of two tries: {listed}"
        return replace(outcome, result=replace(outcome.result, summary=summary), flaky=names)


def _name_of_install(project: Project) -> str:
    if project.folder:
        return f"dependencies in {project.folder}"
    return "dependencies"


def _lint_outcome(errors: list[str]) -> Outcome:
    summary = count(len(errors), "error")
    result = CheckResult("lint", "failed" if errors else "passed", summary, kind="static", covers=False)
    return Outcome(result, "\n".join(errors[:_MAX_LINT_ERRORS_SHOWN]), output="\n".join(errors))


def _as_reused(outcome: Outcome) -> Outcome:
    summary = f"{outcome.result.summary}; not run again, as no change can have affected it"
    return replace(outcome, result=replace(outcome.result, summary=summary, is_reused=True))
