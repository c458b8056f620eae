"""Judges new code by the type check and lint as they were set up before it."""

import posixpath
import re

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, new_among
from l2mac_tui.evaluator.checks.lint import lint_many
from l2mac_tui.evaluator.checks.verdict import KnownFailures, judge
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.settings import EarlierSettings
from l2mac_tui.evaluator.tree import within
from l2mac_tui.journal import events as ev
from l2mac_tui.text import brief_list
from l2mac_tui.verification.trials import Trials

# The earlier settings cannot know of a library, a kind of file or a language version that the work has brought in.
_UNKNOWN_TO_THEM = re.compile(
    r"\[import(-untyped|-not-found)?\]|reportMissing|\bTS(2307|2688|6142|7016|17004)\b|invalid-syntax|\[syntax\]"
)
_SHOWN = 6


async def loosened_checks(
    trials: Trials, start: str, head: str, settings: EarlierSettings, earlier: CheckPlan, baseline: ev.Checked | None
) -> dict[str, str]:
    """Return each check that finds something new under its earlier settings, with what it finds."""
    loosened = {}
    checks = [check for check in earlier.checks if _is_affected(check, settings)]
    stricter_for = set(earlier.sources).difference(trials.plan.sources)
    stricter_for |= {source for source in earlier.sources if source.path in settings.files}
    if not (checks or stricter_for):
        return {}
    await trials.enter(head, settings.files)
    if stricter_for and (errors := await lint_many(trials.runner.real_root, list(stricter_for))):
        loosened["lint"] = "\n".join(errors[:_SHOWN])

    ran_before = {result.name for result in baseline.results if result.status != "not_run"} if baseline else set()
    # One tool may take another's place, as ruff takes flake8's.
    earlier_names = {check.name for check in earlier.checks}
    has_new_tool = any(check.kind == "static" and check.name not in earlier_names for check in trials.plan.checks)
    found: dict[Check, list[str]] = {}
    for check in checks:
        tried = await trials.run(check)
        if tried.finished.code == 127 and check.kind == "static":
            if check.name in ran_before and not has_new_tool:
                loosened[check.name] = "It is no longer installed."
        elif _is_not_about_tests(check, tried, settings) and (problems := _problems(check, tried)):
            found[check] = problems

    # What it also finds on the earlier code is old, or comes from running in a copy.
    if found:
        await trials.enter(start)
    for check, problems in found.items():
        before = _problems(check, await trials.run(check))
        new = new_among([Diagnostic(problem, "") for problem in problems], before)
        new = [each for each in new if not each.is_in(settings.moved, check.folder)]
        if complaints := [each.key for each in new if not _UNKNOWN_TO_THEM.search(each.key)]:
            loosened[check.name] = "\n".join(list(dict.fromkeys(complaints))[:_SHOWN])
    where = f"The change is in {brief_list(settings.files, 4)}."
    return {name: f"{found}\n{where}" for name, found in loosened.items()}


def _is_affected(check: Check, settings: EarlierSettings) -> bool:
    folders = map(posixpath.dirname, settings.files)
    if check.builds or not any(within(check.folder, each) or within(each, check.folder) for each in folders):
        return False
    if check.kind == "static":
        return settings.of_static_checks
    # A test command can hold more than tests: a lint among its steps, or a lowest coverage.
    return settings.of_tests or check.is_given or bool(check.every_step)


def _is_not_about_tests(check: Check, tried: Attempt, settings: EarlierSettings) -> bool:
    """New tests may well need the new settings. Whether old ones do is for `old_tests.py` to find out."""
    if check.kind == "static" or not settings.of_tests:
        return not tried.tests.failed
    return bool(tried.tests.passed) and not (tried.tests.failed or tried.tests.broke_off)


def _problems(check: Check, tried: Attempt) -> list[str]:
    return judge(check, tried, KnownFailures()).problems or []
