"""Marks the suites that are blind, after a round of checks."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.attempt import attempt_in_copy
from l2mac_tui.evaluator.checks.blindness import Blindness, Unreported, blindness_of, deselected_in, unreported
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.outcome import Outcome, Tests
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.reach import Suite
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list, count, decoded

# Returns a runner in a disposable copy of the present files, with some of them replaced.
InCopy = Callable[[Mapping[str, bytes]], Awaitable[Runner]]

SYNTAX_ERROR = b") ] } this is no program in any language ( [ {\n"


@dataclass
class Probe:
    """Finds out whether a command that names no tests runs them. If so, it fails in a copy where they are broken."""

    in_copy: InCopy
    known: dict[object, bool] = field(default_factory=dict)  # answers hold until the commands or their settings change

    async def notices_broken_files(self, plan: CheckPlan, suite: Suite) -> bool:
        key = (suite.checks, bool(suite.files), plan.settings_files)
        if key not in self.known:
            broken_files = dict.fromkeys(suite.files or suite.code, SYNTAX_ERROR)
            runner = await self.in_copy(broken_files)
            self.known[key] = await _any_fails(runner, plan, suite.checks)
        return self.known[key]


async def _any_fails(runner: Runner, plan: CheckPlan, checks: Sequence[Check]) -> bool:
    for check in checks:
        tried = await attempt_in_copy(runner, plan.projects, check, plan.files)
        if not tried.finished.ok or tried.tests.failed:
            return True
    return False


async def mark_blind_suites(
    plan: CheckPlan, outcomes: list[Outcome], root: Path, probe: Probe | None, *, baseline: bool
) -> list[Outcome]:
    """Return the outcomes, with the reason added to the first check of each blind suite."""
    by_name = {outcome.result.name: outcome for outcome in outcomes}
    results = Tests.merged([outcome.tests for outcome in outcomes])
    text_of = partial(_read_text, root)
    # A command of the user's that names no tests may run any of them. We take the user's word for it.
    is_trusted = plan.has_final_check or any(each.result.kind == "given" and not each.tests for each in outcomes)

    marked = {}
    for suite in plan.suites:
        own = [by_name[check.name] for check in suite.checks if check.name in by_name]
        if not own:
            continue
        if not baseline and any(outcome.result.blocks for outcome in own):
            continue
        if is_trusted or not (suite.files or suite.code):
            blindness = blindness_of(own, {})
        else:
            missing = await asyncio.to_thread(unreported, suite.files, results, text_of, deselected_in(own))
            blindness = await _examine(plan, suite, own, missing, probe)
        if blindness:
            first = own[0]
            result = replace(first.result, blind=blindness.why)
            marked[result.name] = replace(first, result=result, is_unfinished_work=blindness.is_unfinished_work)
    return [marked.get(outcome.result.name, outcome) for outcome in outcomes]


def _read_text(root: Path, path: str) -> str:
    return decoded(disk.bytes_at(root, path))


async def _examine(
    plan: CheckPlan, suite: Suite, outcomes: list[Outcome], missing: Unreported, probe: Probe | None
) -> Blindness | None:
    has_passed = all(outcome.result.status == "passed" for outcome in outcomes)
    if not (has_passed and missing.are_all):
        return blindness_of(outcomes, missing.tests)

    # The checks pass without naming any of the suite's files, so only the probe can tell whether they run them.
    has_results = any(outcome.tests for outcome in outcomes)
    is_in_doubt = bool(suite.files) or not has_results
    if probe and is_in_doubt and not await probe.notices_broken_files(plan, suite):
        if not suite.files:
            return Blindness("it passes whatever the code holds")
        files = count(len(suite.files), "test file")
        return Blindness(f"it does not run {files} ({brief_list(suite.files, 2)})")
    return blindness_of(outcomes, {})
