"""Runs a check's command once, and gathers its per-test results."""

import asyncio
import re
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.resources import Resources, write_script
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.printed import from_output
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.evaluator.hooks import NODE_HOOK
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Project

_REPORT_PATTERNS = (
    "junit*.xml", "report.xml", "results.xml", "TEST-*.xml", "reports/*.xml", "test-results/**/*.xml",
    "build/test-results/**/*.xml", "target/surefire-reports/*.xml",
)  # fmt: skip
_PYTEST_REPORTS = "pytest"
_PYTEST_ENDINGS = (0, 1, 5)  # all passed, some failed, none were found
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
    """`past_failures` is for a failure that may be excused, and so must not hide what comes after it."""
    first = await _once(runner, check, check.command, resources, files)
    if not (check.every_step and first.finished.code and past_failures):
        return first
    whole = (
        first if check.every_step == check.command else await _once(runner, check, check.every_step, resources, files)
    )
    finished = whole.finished if whole.finished.code is None else replace(first.finished, output=whole.finished.output)
    return replace(whole, finished=finished, in_steps=True)


async def attempt_in_copy(runner: Runner, projects: list[Project], check: Check, files: Collection[str]) -> Attempt:
    """Run a check in the checkout that the runner has entered, on the dependencies that the store has installed."""
    resources = (await prepare(runner, projects, needed=())).resources
    if project := _project_of(check, projects):
        resources = project.installation.resources.over(resources)
        related = (other for other in projects if other.installation is project.installation)
        for build in (each for other in related for each in other.checks if each.builds):
            await runner.shell(build.command, resources, folder=build.folder)
    return await attempt(runner, check, resources, files, past_failures=True)


def _project_of(check: Check, projects: list[Project]) -> Project | None:
    """A check from earlier settings may be no project's now. Then any project in its folder lends its tools."""
    if check.is_given:
        return None
    owners = [project for project in projects if any(check.name == own.name for own in project.checks)]
    neighbours = [project for project in projects if check.folder and project.folder == check.folder]
    return next(iter(owners + neighbours), None)


async def _once(runner: Runner, check: Check, command: str, resources: Resources, files: Collection[str]) -> Attempt:
    if check.kind == "static":
        return Attempt(await runner.shell(command, resources, folder=check.folder), Tests())
    runner.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=runner.cache, prefix="reports-", ignore_cleanup_errors=True) as scratch:
        reports = Path(scratch)
        began = time.time() - 0.02  # file times come from a coarser clock
        resources = _reporting(reports, runner, check).over(resources)
        finished = await runner.shell(command, resources, folder=check.folder)
        roots = [runner.real_root, *([runner.store.stand_in_folder] if runner.store.stand_ins else [])]
        reader = Reader(runner.root, check.folder, files, runner.variables.cut)
        return await asyncio.to_thread(_gather, reader, roots, check, finished, reports, began)


def _reporting(reports: Path, runner: Runner, check: Check) -> Resources:
    """Any pytest, unittest, Jest, Vitest or Mocha that the command starts writes a report into this folder."""
    junit = reports / "junit.xml"
    given = runner.variables.values
    # pytest fills in $PWD, so the report's path tells us in which folder the command has started it.
    by_folder = f"{reports / _PYTEST_REPORTS}/$PWD/junit.xml"
    pytest = ["-o", f"cache_dir={reports / 'cache'}", "-o", "junit_family=xunit1", f"--junitxml={by_folder}"]
    pytest += selection.PYTEST_OPTIONS if check.only else ()
    preload = f'--require "{NODE_HOOK}"'
    variables = {
        "L2MAC_REPORTS": str(reports),
        "L2MAC_JUNIT": str(junit),
        "PYTEST_ADDOPTS": f"{given.get('PYTEST_ADDOPTS', '')} {shlex.join(pytest)}",
        "NODE_OPTIONS": f"{given.get('NODE_OPTIONS', '')} {preload}".strip(),
        **(selection.variables(check.only) if check.only else {}),
    }
    if node := shutil.which("node"):  # for a script that sets NODE_OPTIONS itself
        (reports / "bin").mkdir()
        add = f'export NODE_OPTIONS="$NODE_OPTIONS "{shlex.quote(preload)}'
        again = f'case "$NODE_OPTIONS" in *{NODE_HOOK.name}*) ;; *) {add};; esac'
        # A version manager's shim that has no version for this folder starts the first node on PATH, which is this one.
        step_aside = f'ours={shlex.quote(f"{reports}/bin:")}; PATH="${{PATH%%"$ours"*}}${{PATH#*"$ours"}}"'
        once = f'if [ "$L2MAC_NODE" = $$ ]; then {step_aside}; fi; export L2MAC_NODE=$$'
        write_script(reports / "bin/node", f'{once}\n{again}\n{selection.FOR_NODE}\nexec {shlex.quote(node)} "$@"')
    return Resources((reports / "bin",), variables, readable=(NODE_HOOK.parent,), writable=(reports,))


def _gather(
    reader: Reader, roots: list[Path], check: Check, finished: Finished, reports: Path, began: float
) -> Attempt:
    def read(parse: Callable[[bytes], Tests], paths: list[Path]) -> list[Tests]:
        found = []
        for path in sorted(set(paths)):
            with suppress(OSError, ValueError):
                info = path.lstat()  # this runs outside the sandbox, and must follow no link
                if stat.S_ISREG(info.st_mode) and info.st_mtime >= began and info.st_size < limits.OUTPUT_BYTES:
                    found.append(parse(path.read_bytes()))
        return found

    patterns = (*_REPORT_PATTERNS, *check.reports)
    in_store = [path for root in roots for pattern in patterns for path in (root / check.folder).glob(pattern)]
    projects_own = [part for part in read(reader.junit, [path for path in in_store if path.resolve() == path]) if part]
    hooked = read(reader.jest, list(reports.glob("*.jest"))) + read(reader.hooked, list(reports.glob("*.hooked")))
    if projects_own:  # it holds the same tests under other names, but may lack a file that could not be loaded
        hooked = [Tests(failed={test: why for test, why in part.failed.items() if "::" not in test}) for part in hooked]
    parts = projects_own + read(reader.junit, list(reports.glob("*.xml"))) + hooked
    for path in sorted((reports / _PYTEST_REPORTS).rglob("junit.xml")):
        started_in = "/" / path.parent.relative_to(reports / _PYTEST_REPORTS)
        parts += read(reader.started_in(started_in).junit, [path])
    reported = bool(parts)
    if not projects_own and not check.reports_each_test:
        parts.append(reader.with_ids(from_output(finished.output, only_tap=reported)))
    tests = Tests.merged(parts)
    tests.broke_off |= bool(tests.ids) and _has_broken_off(check, finished)
    return Attempt(finished, tests, reported)


def _has_broken_off(check: Check, finished: Finished) -> bool:
    """Whether the runner ended before its last test, going by how it ended."""
    if finished.code is None or finished.code < 0:
        return True
    last_lines = "\n".join(finished.output.rstrip().rsplit("\n", 3)[1:])
    if _PYTEST_STOPPED.search(last_lines):
        return True
    if check.tool == "pytest":
        return finished.code not in _PYTEST_ENDINGS
    return bool(finished.code and not check.reports_each_test and _CRASHED.search(finished.output))
