"""Runs a check's command, and returns how it ended along with the result of each test."""

import asyncio
import re
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.printed import from_output
from l2mac_tui.evaluator.checks.report_files import ReportFiles, request_reports
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Project

_FILE_CLOCK_LAG_SECONDS = 0.02  # file times come from a coarser clock than time.time()
_PYTEST_NORMAL_EXITS = (0, 1, 5)  # all passed, some failed, none were found
_PYTEST_STOPPED = re.compile(r"^!{3,}+ .* !{3,}$|^INTERNALERROR>", re.MULTILINE)
_CRASHED = re.compile(r"\[(build|setup) failed\]$|^panic: |\(signal: \d|^Segmentation fault", re.MULTILINE)


@dataclass(frozen=True)
class Attempt:
    finished: Finished
    tests: Tests
    reported: bool = False  # a runner wrote a report, though perhaps an empty one
    in_steps: bool = False  # the command failed, and its steps were then run one by one


async def attempt(
    runner: Runner, check: Check, resources: Resources, files: Collection[str], *, past_failures: bool
) -> Attempt:
    """Run a check.

    With `past_failures`, a command that stops at a failing step is run again with all its steps. That failure may be
    a known one, which does not block, so it must not hide the steps after it.
    """
    first = await _run_command(runner, check, check.command, resources, files)
    if not (past_failures and check.every_step and first.finished.code):
        return first
    if check.every_step == check.command:
        return replace(first, in_steps=True)

    all_steps = await _run_command(runner, check, check.every_step, resources, files)
    if all_steps.finished.code is None:  # we stopped it, which matters more than how the first run ended
        return replace(all_steps, in_steps=True)
    finished = replace(first.finished, output=all_steps.finished.output)
    return replace(all_steps, finished=finished, in_steps=True)


async def attempt_in_copy(runner: Runner, projects: list[Project], check: Check, files: Collection[str]) -> Attempt:
    """Run a check in the checkout that the runner has entered, on the dependencies that the store has installed."""
    prepared = await prepare(runner, projects, needed=())
    resources = prepared.resources
    project = _project_of(check, projects)
    if project:
        resources = project.installation.resources.over(resources)
        for build in _builds_for(project, projects):
            await runner.shell(build.command, resources, folder=build.folder)
    return await attempt(runner, check, resources, files, past_failures=True)


def _project_of(check: Check, projects: list[Project]) -> Project | None:
    """Return the project whose tools the check should use."""
    if check.is_given:
        return None
    for project in projects:
        if any(own.name == check.name for own in project.checks):
            return project
    # A check from earlier settings may belong to no project now. Then any project in its folder will do.
    for project in projects:
        if check.folder and project.folder == check.folder:
            return project
    return None


def _builds_for(project: Project, projects: list[Project]) -> list[Check]:
    """Return the build steps of every project that shares this one's installation."""
    builds = []
    for other in projects:
        if other.installation is project.installation:
            builds += [check for check in other.checks if check.builds]
    return builds


async def _run_command(
    runner: Runner, check: Check, command: str, resources: Resources, files: Collection[str]
) -> Attempt:
    if check.kind == "static":
        finished = await runner.shell(command, resources, folder=check.folder)
        return Attempt(finished, Tests())

    runner.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=runner.cache, prefix="reports-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        started_at = time.time() - _FILE_CLOCK_LAG_SECONDS
        resources = request_reports(folder, runner, check).over(resources)
        finished = await runner.shell(command, resources, folder=check.folder, with_services=True)

        store_roots = [runner.root_on_disk]
        if runner.store.stand_ins:
            store_roots.append(runner.store.stand_in_folder)
        reader = Reader(runner.root, check.folder, files, runner.variables.cut)
        reports = ReportFiles(reader, folder, store_roots, started_at)
        return await asyncio.to_thread(_collect_results, check, finished, reports)


def _collect_results(check: Check, finished: Finished, reports: ReportFiles) -> Attempt:
    in_store = reports.read_from_store(check)
    parts = in_store + reports.read_requested(has_own_report=bool(in_store))
    reported = bool(parts)
    if not in_store and not check.reports_each_test:
        printed = from_output(finished.output, only_tap=reported)
        parts.append(reports.reader.with_ids(printed))

    tests = Tests.merged(parts)
    if tests.ids and _has_broken_off(check, finished):
        tests.broke_off = True
    return Attempt(finished, tests, reported)


def _has_broken_off(check: Check, finished: Finished) -> bool:
    """Tell from how the runner ended whether it stopped before its last test."""
    if finished.code is None or finished.code < 0:
        return True
    last_lines = finished.output.rstrip().rsplit("\n", 3)[1:]
    if _PYTEST_STOPPED.search("\n".join(last_lines)):
        return True
    if check.tool == "pytest":
        return finished.code not in _PYTEST_NORMAL_EXITS
    if finished.ok or check.reports_each_test:
        return False
    return bool(_CRASHED.search(finished.output))
