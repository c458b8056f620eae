"""Judges new code by the type check and lint as they were set up before it."""

import posixpath
import re

from l2mac_tui.evaluator.checks.attempt import Attempt
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.diagnostics import Diagnostic, new_among
from l2mac_tui.evaluator.checks.lint import Source, lint_many
from l2mac_tui.evaluator.checks.verdict import KnownFailures, judge
from l2mac_tui.evaluator.plan import CheckPlan
from l2mac_tui.evaluator.suites.check_settings import EarlierSettings
from l2mac_tui.evaluator.tree import within
from l2mac_tui.journal import events as ev
from l2mac_tui.text import brief_list
from l2mac_tui.verification.trials import Trials

# The earlier settings cannot know of a library, a kind of file or a language version that the work has brought in.
_UNKNOWN_TO_OLD_SETTINGS = re.compile(
    r"\[import(-untyped|-not-found)?\]|reportMissing|\bTS(2307|2688|6142|7016|17004)\b|invalid-syntax|\[syntax\]"
)
_SHOWN_PROBLEMS = 6
_COMMAND_NOT_FOUND = 127


class OldSettings:
    def __init__(
        self, trials: Trials, settings: EarlierSettings, earlier_plan: CheckPlan, baseline: ev.Checked | None
    ) -> None:
        self._trials = trials
        self._settings = settings
        self._earlier_plan = earlier_plan
        self._baseline = baseline

    async def loosened_checks(self, start: str, head: str) -> dict[str, str]:
        """Return each check that finds something new under its earlier settings, with what it finds."""
        checks = [check for check in self._earlier_plan.checks if self._is_affected(check)]
        to_lint = self._sources_to_lint()
        if not checks and not to_lint:
            return {}
        await self._trials.enter(head, self._settings.files)
        loosened = {}
        if to_lint:
            errors = await lint_many(self._trials.runner.root_on_disk, to_lint)
            if errors:
                loosened["lint"] = "\n".join(errors[:_SHOWN_PROBLEMS])

        problems_now: dict[Check, list[str]] = {}
        for check in checks:
            attempt = await self._trials.run(check)
            if attempt.finished.code == _COMMAND_NOT_FOUND and check.kind == "static":
                if self._ran_at_baseline(check) and not self._has_new_static_check():
                    loosened[check.name] = "It is no longer installed."
            elif self._is_about_more_than_tests(check, attempt):
                problems = _problems(check, attempt)
                if problems:
                    problems_now[check] = problems

        # What a check also finds on the earlier code is old, or comes from running in a copy.
        if problems_now:
            await self._trials.enter(start)
        for check, problems in problems_now.items():
            problems_before = _problems(check, await self._trials.run(check))
            new_problems = self._new_problems(check, problems, problems_before)
            if new_problems:
                loosened[check.name] = "\n".join(new_problems[:_SHOWN_PROBLEMS])

        where = f"The change is in {brief_list(self._settings.files, 4)}."
        return {name: f"{found}\n{where}" for name, found in loosened.items()}

    def _is_affected(self, check: Check) -> bool:
        """Tell whether the changed settings can bear on this check."""
        folders = [posixpath.dirname(path) for path in self._settings.files]
        is_near = any(within(check.folder, folder) or within(folder, check.folder) for folder in folders)
        if check.builds or not is_near:
            return False
        if check.kind == "static":
            return self._settings.of_static_checks
        # A test command can hold more than tests: a lint among its steps, or a lowest coverage.
        return self._settings.of_tests or check.is_given or bool(check.every_step)

    def _sources_to_lint(self) -> list[Source]:
        """Return the files for which the built-in lint may have been stricter before."""
        earlier = self._earlier_plan.sources
        sources = set(earlier).difference(self._trials.plan.sources)
        sources |= {source for source in earlier if source.path in self._settings.files}
        return list(sources)

    def _ran_at_baseline(self, check: Check) -> bool:
        if not self._baseline:
            return False
        return any(result.name == check.name and result.status != "not_run" for result in self._baseline.results)

    def _has_new_static_check(self) -> bool:
        """Tell whether a new tool may have taken an old one's place, as ruff takes flake8's."""
        earlier_names = {check.name for check in self._earlier_plan.checks}
        return any(check.kind == "static" and check.name not in earlier_names for check in self._trials.plan.checks)

    def _is_about_more_than_tests(self, check: Check, attempt: Attempt) -> bool:
        """Tell whether anything that the attempt found is due to something other than failing tests.

        New tests may well need the new settings. Whether old ones do is for `old_tests.py` to find out.
        """
        tests = attempt.tests
        if tests.failed:
            return False
        if check.kind == "static" or not self._settings.of_tests:
            return True
        return bool(tests.passed) and not tests.broke_off

    def _new_problems(self, check: Check, problems: list[str], problems_before: list[str]) -> list[str]:
        diagnostics = [Diagnostic(problem, "") for problem in problems]
        new = []
        for diagnostic in new_among(diagnostics, problems_before):
            is_in_moved_file = diagnostic.is_in(self._settings.moved, check.folder)
            if not is_in_moved_file and not _UNKNOWN_TO_OLD_SETTINGS.search(diagnostic.key):
                new.append(diagnostic.key)
        return list(dict.fromkeys(new))


def _problems(check: Check, attempt: Attempt) -> list[str]:
    return judge(check, attempt, KnownFailures()).problems or []
