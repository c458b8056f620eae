"""After a round of checks, marks the suites that are blind."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.attempt import attempt_in_copy
from l2mac_tui.evaluator.checks.blindness import Blindness, blindness_of, deselected_in, unreported
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.outcome import Outcome, Tests
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.reach import Suite
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list, count, decoded

# Gives a runner in a disposable copy of the present files, with some of them replaced.
InCopy = Callable[[Mapping[str, bytes]], Awaitable[Runner]]
_NO_PROGRAM = b") ] } this is no program in any language ( [ {\n"


@dataclass
class Probe:
    """Finds out whether a command that names no tests runs them: in a copy where they are spoiled, it must fail."""

    in_copy: InCopy
    known: dict[object, bool] = field(default_factory=dict)  # until the commands or the checks' settings change

    async def notices(self, plan: CheckPlan, suite: Suite) -> bool:
        key = suite.checks, bool(suite.files), plan.settings_files
        if key not in self.known:
            runner = await self.in_copy(dict.fromkeys(suite.files or suite.code, _NO_PROGRAM))
            self.known[key] = await self._fails(runner, plan, suite.checks)
        return self.known[key]

    @staticmethod
    async def _fails(runner: Runner, plan: CheckPlan, checks: Sequence[Check]) -> bool:
        for check in checks:
            tried = await attempt_in_copy(runner, plan.projects, check, plan.files)
            if not tried.finished.ok or tried.tests.failed:
                return True
        return False


async def with_blindness(
    plan: CheckPlan, outcomes: list[Outcome], root: Path, probe: Probe | None, *, baseline: bool
) -> list[Outcome]:
    """Return the outcomes, with the reason on the first check of each blind suite."""
    by_name = {outcome.result.name: outcome for outcome in outcomes}
    results = Tests.merged([outcome.tests for outcome in outcomes])
    # A command of the user's that names no tests may run any of them. We take their word for it.
    is_trusted = plan.has_final_check or any(each.result.kind == "given" and not each.tests for each in outcomes)

    def text_of(path: str) -> str:
        return decoded(disk.bytes_at(root, path))

    async def examine(suite: Suite, own: list[Outcome]) -> Blindness | None:
        if is_trusted or not (suite.files or suite.code):
            return blindness_of(own, {})
        missing = await asyncio.to_thread(unreported, suite.files, results, text_of, deselected_in(own))
        has_passed = all(outcome.result.status == "passed" for outcome in own)
        has_results = any(outcome.tests for outcome in own)
        if not (missing.are_all and has_passed):
            return blindness_of(own, missing.tests)
        if probe and (suite.files or not has_results) and not await probe.notices(plan, suite):
            if suite.files:
                files = count(len(suite.files), "test file")
                return Blindness(f"it does not run {files} ({brief_list(suite.files, 2)})")
            return Blindness("it passes whatever the code holds")
        return blindness_of(own, {})

    marked = {}
    for suite in plan.suites:
        own = [by_name[check.name] for check in suite.checks if check.name in by_name]
        if not own or (not baseline and any(outcome.result.blocks for outcome in own)):
            continue
        if found := await examine(suite, own):
            result = replace(own[0].result, blind=found.why)
            marked[result.name] = replace(own[0], result=result, is_unfinished_work=found.is_unfinished_work)
    return [marked.get(outcome.result.name, outcome) for outcome in outcomes]
