"""One round of checks."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from l2mac_tui.environment.hints import advice, sandbox_hints
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.attempt import Attempt, attempt
from l2mac_tui.evaluator.checks.blindness import lacks_own_name
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.lint import lint_many
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.sight import Probe, with_blindness
from l2mac_tui.evaluator.checks.verdict import COULD_NOT_START, KnownFailures, judge
from l2mac_tui.evaluator.outcome import Outcome, Tests, not_run
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Problem, Project
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.text import brief_list, clip, count, one_line

_PASSED_BYTES = 10_000
_FAILED_BYTES = 1_000_000
Earlier = Mapping[tuple[Check, str], Outcome]  # by the check, and the fingerprint of what could affect it


@dataclass(frozen=True)
class Findings:
    outcomes: list[Outcome]
    lint_errors: int | None
    reusable: Earlier

    @cached_property
    def tests(self) -> Tests:
        return Tests.merged([outcome.tests for outcome in self.outcomes])

    @property
    def hints(self) -> list[str]:
        return list(dict.fromkeys(hint for outcome in self.outcomes for hint in outcome.hints))

    def details(self, clean: Callable[[str], str]) -> dict[str, object]:
        """For the user. They are stored for every round, so a check that passed keeps little."""
        details: dict[str, object] = {}
        for outcome in self.outcomes:
            tests = outcome.tests
            limit = _PASSED_BYTES if outcome.result.status == "passed" else _FAILED_BYTES
            each = _FAILED_BYTES // max(len(tests.failed), 10)
            details[outcome.result.name] = {
                "output": clip(clean(outcome.output or outcome.detail), limit),
                "failures": {
                    test: clip(clean(tests.traces.get(test, why)), each) for test, why in tests.failed.items()
                },
            }
        return details

    @property
    def cannot_see(self) -> list[Outcome]:
        """The blind suites that are no baseline to build on. A command that the user gave is their own choice."""
        blind = (outcome for outcome in self.outcomes if outcome.result.blind and outcome.result.kind == "tests")
        return [outcome for outcome in blind if not outcome.is_unfinished_work]

    @property
    def report(self) -> str:
        hints = [hint for outcome in self.outcomes if outcome.result.blocks for hint in outcome.hints]
        return "\n".join(filter(None, [*map(str, self.outcomes), advice(list(dict.fromkeys(hints)))]))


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
        """At the `baseline`, tests that cannot start halt the run, and no failure gets a second try."""
        self._plan = plan
        self._runner = runner
        self._probe = probe
        self._baseline = baseline
        # A test file that could not even be imported loses its excuse when an agent adds tests, which would never run.
        known_failures = set(known.tests).difference(plan.with_new_tests)
        self._known_failures = replace(known, tests=known_failures, touched=plan.touched)

    async def run(self, earlier: Earlier | None = None) -> Findings:
        plan = self._plan
        outcomes = list(self._plan.judged)
        lint_errors = None
        if plan.sources:
            errors = await lint_many(self._runner.real_root, plan.sources)
            lint_errors = len(errors)
            summary = count(len(errors), "error")
            result = CheckResult("lint", "failed" if errors else "passed", summary, kind="static", covers=False)
            outcomes.insert(0, Outcome(result, "\n".join(errors[:15]), output="\n".join(errors)))
        if not plan.checks:
            return Findings(outcomes, lint_errors, {})

        keys = {check: (check, plan.fingerprints.get(p.folder, "")) for p in plan.projects for check in p.checks}
        reusable = {key: earlier[key] for key in keys.values() if earlier and key in earlier}
        due = [project for project in plan.projects if any(keys[check] not in reusable for check in project.checks)]
        goes_anywhere = plan.commands or any(project.toolchain == "make" for project in due)
        prepared = await prepare(self._runner, plan.projects, None if goes_anywhere else {p.installation for p in due})
        for project in plan.projects:
            if project in due and (problem := prepared.problems.get(project.installation)):
                outcomes += self._not_installed(project, problem)
                continue
            for check in project.checks:
                if outcome := reusable.get(keys[check]):
                    summary = f"{outcome.result.summary}; not run again, as no change can have affected it"
                    outcomes.append(replace(outcome, result=replace(outcome.result, summary=summary, is_reused=True)))
                    continue
                outcome = await self._run(check, project.installation.resources.over(prepared.resources))
                if check.if_missing and outcome.result.status == "not_run" and (why := project.installation.left_out):
                    outcome = replace(
                        not_run(check.name, "it is configured, but its install failed", check.kind), detail=why
                    )
                outcomes.append(outcome)
                if keys[check][1] and outcome.result.status != "not_run" and not outcome.result.blocks:
                    reusable[keys[check]] = outcome
        for check in plan.commands:
            outcome = await self._run(check, prepared.resources)
            if prepared.problems and outcome.result.blocks:
                outcome = replace(outcome, detail=f"{prepared.complaints}\n{outcome.detail}")
            if check.kind == "final":  # tests that do not run every time would look lost
                outcome = replace(outcome, tests=Tests())
            elif check.kind == "given" and self._baseline:  # a user's check excuses nothing
                outcome = replace(outcome, tests=Tests(outcome.tests.passed), problems=None)
            outcomes.append(outcome)
        outcomes = await with_blindness(plan, outcomes, self._runner.real_root, self._probe, baseline=self._baseline)
        return Findings(outcomes, lint_errors, reusable)

    def _not_installed(self, project: Project, problem: Problem) -> list[Outcome]:
        tests = next((check for check in project.checks if check.kind == "tests"), None)
        if tests and problem.refused:
            raise Halt("permission", f"{problem.detail} Allow it on the screen, or give --allow-network.")
        if tests and (self._baseline or problem.of_machine):
            raise _cannot_start(tests, problem.detail)
        never_ran = all(self._known_failures.problems.get(check.name, []) is None for check in project.checks)
        if not tests and (self._baseline or problem.refused or problem.of_machine or never_ran):
            return [not_run(check.name, one_line(problem.detail), check.kind) for check in project.checks]
        name = f"dependencies in {project.folder}" if project.folder else "dependencies"
        return [Outcome(CheckResult(name, "failed", "not installed", covers=False), problem.detail)]

    async def _run(self, check: Check, resources: Resources) -> Outcome:
        may_fail_as_before = self._baseline or check.name in self._known_failures.problems
        run = partial(attempt, self._runner, check, resources, self._plan.files, past_failures=may_fail_as_before)
        tried = await run()
        if tried.finished.output.startswith("bwrap: "):
            raise _cannot_start(check, tried.finished.output)
        outcome = judge(check, tried, self._known_failures)
        if (
            outcome.result.status == "failed"
            and outcome.result.blocks
            and check.kind != "static"
            and not self._baseline
        ):
            outcome = self._after_second_try(check, tried, await run()) or outcome
        if outcome.result.status in ("failed", "timed_out") and check.kind != "static":
            said = "\n".join([tried.finished.output, *tried.tests.failed.values()])
            outcome = replace(outcome, hints=tuple(sandbox_hints(self._runner, said)))
        if self._baseline and not check.is_given:
            _halt_unless_it_ran(check, tried, outcome)
        return outcome

    def _after_second_try(self, check: Check, first: Attempt, second: Attempt) -> Outcome | None:
        """What failed once and passed once is flaky, and counts as passing. None if nothing was."""
        flaky = (first.tests.failed.keys() & second.tests.passed) | (second.tests.failed.keys() & first.tests.passed)
        failed = {test: why for test, why in second.tests.failed.items() if test not in flaky}
        tests = replace(second.tests, passed=second.tests.passed | flaky, failed=failed)
        if second.tests.failed and not failed and second.finished.code == check.failure_status and not second.in_steps:
            second = replace(second, finished=replace(second.finished, code=0))  # another test failed each time
        outcome = judge(check, replace(second, tests=tests), self._known_failures)
        if not flaky and (outcome.result.blocks or outcome.result.status == "not_run"):
            return None
        names = tuple(sorted(flaky)) or (check.name,)
        summary = f"{outcome.result.summary}; flaky, passing in one of two tries: {brief_list(names, 4)}"
        return replace(outcome, result=replace(outcome.result, summary=summary), flaky=names)


def _halt_unless_it_ran(check: Check, tried: Attempt, outcome: Outcome) -> None:
    finished = tried.finished
    tests = tried.tests
    if finished.timed_out:
        way_on = f"Raise --command-timeout, or {_ways_round(check)}"
        raise Halt("checks", f"`{check.name}` {finished.ending} before any change. {way_on}")
    if check.kind != "tests" or outcome.result.status != "failed" or finished.ok:
        return
    ran_none = not tests.passed and all("::" not in test for test in tests.failed)
    is_unwritten = bool(tests.traces) and all(map(lacks_own_name, tests.traces.values()))
    if ran_none and not is_unwritten and (check.reports_each_test or finished.code in COULD_NOT_START):
        why = next(iter(tests.failed.values()), "") or excerpt(finished.output)
        raise _cannot_start(check, "\n".join(why.splitlines()[-1 if outcome.hints else -6 :]), outcome.hints)


def _ways_round(check: Check) -> str:
    return f"leave it out with --skip-check {shlex.quote(check.folder or check.tool)}, or give your own with --check."


def _cannot_start(check: Check, why: str, hints: tuple[str, ...] = ()) -> Halt:
    cause = " ".join([f"{one_line(clip(why, 700), 800).rstrip('.')}.", *hints])
    return Halt("checks", f"`{check.name}` cannot start: {cause} Mend that, or {_ways_round(check)}")
