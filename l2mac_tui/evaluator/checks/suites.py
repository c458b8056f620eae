"""Test suites: which ones a project has, running one or a user's check, and the verdict."""

import re
import shlex
import shutil
import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks import results
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.evaluator.processes.process import Finished
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects import environment
from l2mac_tui.store import disk
from l2mac_tui.text import brief_list, one_line

_PYTHON_TESTS = re.compile(r"(^|/)((test_[^/]*|[^/]*_test|tests?/[^/]*|tests|conftest)\.py|pytest\.ini)$")
_MARKERS = {"package.json": "npm test", "Cargo.toml": "cargo test", "go.mod": "go test"}
_OPTIONS = {
    "pytest": "-q --tb=short --continue-on-collection-errors --maxfail=0",
    "cargo test": "--offline --no-fail-fast",
    "go test": "-v ./...",
}
# Left to themselves, these name each test only some of the time.
_NODE_RUNNERS = {
    "jest": "-- --verbose",
    "vitest": '-- --reporter=default --reporter=junit --outputFile.junit="$L2MAC_JUNIT"',
    "mocha": "-- --reporter=tap",
}
_REPORT_PATTERNS = (
    "junit*.xml", "report.xml", "results.xml", "TEST-*.xml", "reports/*.xml", "test-results/**/*.xml",
    "build/test-results/**/*.xml", "target/surefire-reports/*.xml",
)  # fmt: skip
_FOUND_NONE = re.compile(r"^(No tests found, exiting|(Error: )?No test files found|Error: no test specified$)", re.M)
_RAN_NONE = re.compile(r"^([#ℹ] tests 0|running 0 tests)$|\[no test files\]$", re.M)
_BROKE_DOWN = re.compile(r"\[(build|setup) failed\]|^panic: |\(signal: \d|could not compile|suite failed to run", re.M)
_PYTEST_FOUND_NONE = 5
_COULD_NOT_START = (126, 127)
_EXPLAINED_FAILURES = 4


def detect(files: list[str]) -> list[str]:
    has_pytest = any(map(_PYTHON_TESTS.search, files))
    return (["pytest"] if has_pytest else []) + [name for marker, name in _MARKERS.items() if marker in files]


def cannot_start(name: str, why: str) -> Halt:
    return Halt("checks", f"`{name}` cannot start: {one_line(why, 600)}. Mend that, or give --check or --no-checks.")


async def run_suite(runner: Runner, name: str, excused: Collection[str], *, baseline: bool) -> Outcome:
    program, options = name.split()[0], _OPTIONS.get(name, "")
    if program == "npm":
        if not (script := str(environment.package_json(runner).get("scripts", {}).get("test") or "")):
            return Outcome(name, "not_run", "no tests yet: package.json has no test script")
        last_command = re.split(r"[;&|]+", script)[-1].split()
        options = next((extra for tool, extra in _NODE_RUNNERS.items() if tool in last_command), "")
    if program != "pytest" and not shutil.which(program):
        raise cannot_start(name, f"{program} is not on PATH")
    finished, tests = await _execute(runner, f"{name} {options}")
    if finished.output.startswith("bwrap: "):
        raise cannot_start(name, finished.output)
    if program == "pytest" and finished.ok and tests is None:
        return Outcome(name, "failed", "it exited without reporting any result", results.excerpt(finished.output))
    if not tests and _found_no_tests(program, finished):
        return Outcome(name, "not_run", "no tests yet")
    outcome = _judge(name, finished, tests or results.Tests(), excused)
    if baseline and finished.timed_out:
        raise Halt("checks", f"`{name}` {finished.ending} before any change. Raise --command-timeout, or give --check.")
    ran_none = not outcome.tests.passed and all("::" not in test for test in outcome.tests.failed)
    if baseline and not finished.ok and (finished.code in _COULD_NOT_START or (program == "pytest" and ran_none)):
        raise cannot_start(name, outcome.detail[-600:])
    return outcome


async def run_command(runner: Runner, command: str) -> Outcome:
    """A user's check passes by its exit status alone, and is never excused."""
    finished, tests = await _execute(runner, command)
    return _judge(one_line(command, 60), finished, tests or results.Tests(), (), by_status=True)


def _found_no_tests(program: str, finished: Finished) -> bool:
    if program == "pytest":
        return finished.code in (0, _PYTEST_FOUND_NONE)
    return bool((finished.ok and _RAN_NONE.search(finished.output)) or _FOUND_NONE.search(finished.output))


async def _execute(runner: Runner, command: str) -> tuple[Finished, results.Tests | None]:
    """Any pytest that the command starts writes its report where we look for it."""
    report = runner.home / "junit.xml"
    report.unlink(missing_ok=True)
    pytest_options = f"-p no:cacheprovider -o junit_family=xunit1 --junitxml={shlex.quote(str(report))}"
    began = time.time() - 0.02  # file times come from a coarser clock
    finished = await runner.shell(command, variables={"L2MAC_JUNIT": str(report), "PYTEST_ADDOPTS": pytest_options})
    in_store = [(runner.root, path) for pattern in _REPORT_PATTERNS for path in runner.root.glob(pattern)]
    documents = [_fresh_report(root, path, began) for root, path in [(runner.home, report), *in_store]]
    tests = results.from_junit(documents)
    return finished, tests if tests is not None else results.from_output(finished.output) or None


def _fresh_report(root: Path, path: Path, began: float) -> bytes:
    data = disk.bytes_at(root.resolve(), path.relative_to(root).as_posix())
    return data if data and path.stat().st_mtime >= began else b""


def _explained(failures: dict[str, str], most: int) -> list[str]:
    """One example of each distinct error, the commonest first."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for test, why in failures.items():
        if why:
            alike["\n".join(line for line in why.splitlines() if line.startswith("E ")) or why].append(test)
    examples = [tests[0] for tests in sorted(alike.values(), key=len, reverse=True)[:most]]
    return [f"FAILED {test}\n{failures[test]}" for test in examples]


def _judge(
    name: str, finished: Finished, tests: results.Tests, excused: Collection[str], *, by_status: bool = False
) -> Outcome:
    counts = (f"{len(tests.failed)} failed, " if tests.failed else "") + f"{len(tests.passed)} passed"
    if finished.timed_out:
        return Outcome(name, "timed_out", finished.ending, results.excerpt(finished.output), tests)
    if finished.ok and (by_status or not tests.failed):
        return Outcome(name, "passed", counts if tests else finished.ending, tests=tests)
    new = {test: why for test, why in tests.failed.items() if test not in excused}
    # Cargo exits with 101, and mocha with the number of failures.
    only_tests_failed = finished.code in (1, 101, len(tests.failed)) and not _BROKE_DOWN.search(finished.output)
    if tests.failed and not new and only_tests_failed and (name != "pytest" or finished.code == 1):
        verdict = (
            f"{counts}; these failed before the run too, and do not block completion: {brief_list(tests.failed, 4)}"
        )
        return Outcome(name, "failed", verdict, "\n".join(_explained(tests.failed, 1)), tests, excused=True)
    lines = _explained(new, _EXPLAINED_FAILURES) or [results.excerpt(finished.output)]
    if len(new) > 1:
        lines.append(f"All that failed: {brief_list(new)}")
    if old := [test for test in tests.failed if test in excused]:
        lines.append(f"Excused, having failed before the run: {brief_list(old)}")
    return Outcome(name, "failed", counts if tests.failed else finished.ending, "\n".join(lines), tests)
