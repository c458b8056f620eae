"""One round of checks."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.base import Evaluator, Progress
from l2mac_tui.evaluator.checks import suites
from l2mac_tui.evaluator.checks.lint import lint_many
from l2mac_tui.evaluator.checks.results import Tests
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects import environment
from l2mac_tui.text import count


@dataclass(frozen=True)
class Job:
    evaluator: Evaluator
    commands: tuple[str, ...]
    files: list[str]
    touched: list[str] = field(default_factory=list)  # files that this run's agents changed
    final_commands: tuple[str, ...] = ()
    progress: Progress = Progress("", "", frozenset(), final=False)

    @cached_property
    def suites(self) -> list[str]:
        return suites.detect(self.files) if self.evaluator.checks_projects else []

    @property
    def runs_processes(self) -> bool:
        return bool(self.commands or self.final_commands or self.suites)


@dataclass(frozen=True)
class Findings:
    outcomes: list[Outcome]
    lint_errors: int | None = None

    @property
    def passed(self) -> set[str]:
        return {test for outcome in self.outcomes for test in outcome.tests.passed} - self.failed

    @property
    def failed(self) -> set[str]:
        return {test for outcome in self.outcomes for test in outcome.tests.failed}

    @property
    def report(self) -> str:
        return "\n".join(map(str, self.outcomes))


async def run_checks(runner: Runner, job: Job, excused: Collection[str], *, baseline: bool = False) -> Findings:
    outcomes, lint_errors, detected = job.evaluator.judge(runner.text_of, job.progress), None, job.suites
    if job.evaluator.checks_projects and (sources := [path for path in job.touched if path.endswith(".py")]):
        errors = await lint_many(runner.root, sources)
        lint_errors, listing = len(errors), "\n".join(errors[:15])
        outcomes.append(Outcome("lint", "failed" if errors else "passed", count(lint_errors, "error"), listing))
    if job.evaluator.checks_projects and not detected:
        outcomes.append(Outcome("tests", "not_run", "no tests yet"))
    problem = await environment.prepare(runner) if job.runs_processes else None
    if problem and detected:
        if problem.refused:
            raise Halt("permission", f"{problem.detail} Allow it, or resume with --allow-network.")
        if baseline:
            raise suites.cannot_start(detected[0], problem.detail)
        return Findings([*outcomes, Outcome("dependencies", "failed", "not installed", problem.detail)], lint_errors)
    # A test file that could not even be imported is excused only for as long as the agents leave it alone.
    excused = set(excused).difference(job.touched)
    outcomes += [await suites.run_suite(runner, name, excused, baseline=baseline) for name in detected]
    for command in (*job.commands, *job.final_commands):
        outcome = await suites.run_command(runner, command)
        if problem and outcome.status != "passed":
            outcome = replace(outcome, detail=f"{problem.detail}\n{outcome.detail}")
        # Tests that do not run every time would look lost to the ratchet; and a user's check excuses nothing.
        counted = outcome.tests if command in job.commands else Tests()
        outcomes.append(replace(outcome, tests=Tests(counted.passed) if baseline else counted))
    return Findings(outcomes, lint_errors)
