"""Which checks a project has, and running them."""

import re
import shlex
import shutil
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator import book, environment, results
from l2mac_tui.evaluator.lint import lint_many
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.evaluator.process import Finished
from l2mac_tui.evaluator.runner import Runner
from l2mac_tui.store import disk
from l2mac_tui.text import count, one_line, some

_PYTHON_TESTS = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?/[^/]*)\.py$")
_SUITES = {
    "package.json": "npm test",
    "Cargo.toml": "cargo test --offline --no-fail-fast",
    "go.mod": "go test -v ./...",
}
_REPORT_PATTERNS = (
    "junit*.xml", "report.xml", "results.xml", "TEST-*.xml", "reports/*.xml", "test-results/**/*.xml",
    "build/test-results/**/*.xml", "target/surefire-reports/*.xml",
)  # fmt: skip
_NOTHING_RAN = re.compile(
    r"no tests found|no test files|^(#|ℹ) tests 0$|running 0 tests|no test specified", re.I | re.M
)
_PYTEST_FOUND_NONE = 5
_EXPLAINED_FAILURES = 4


@dataclass(frozen=True)
class Job:
    kind: str  # the built-in checks to run: "code", "book" or "none"
    commands: tuple[str, ...]
    files: list[str]
    touched: list[str] = field(default_factory=list)  # files that this run's agents changed
    due: str = ""  # for a book: the instruction in hand, those still to come, and whether this is the end
    later: str = ""
    final: bool = False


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


def _detected(job: Job) -> list[str]:
    if job.kind != "code":
        return []
    has_pytest = any(map(_PYTHON_TESTS.search, job.files))
    return ["pytest"] * has_pytest + [command for marker, command in _SUITES.items() if marker in job.files]


def will_run_processes(job: Job) -> bool:
    return bool(job.commands or _detected(job))


async def run_checks(runner: Runner, job: Job, excused: Collection[str], *, baseline: bool = False) -> Findings:
    outcomes, lint_errors = [], None
    if job.kind == "book":
        outcomes.append(book.check(runner, job.due, job.later, final=job.final))
    if job.kind == "code" and (sources := [path for path in job.touched if path.endswith(".py")]):
        problems = await lint_many(runner.root, sources)
        lint_errors = len(problems)
        outcomes.append(
            Outcome("lint", "failed" if problems else "passed", count(lint_errors, "error"), "\n".join(problems[:15]))
        )
    detected = _detected(job)
    if job.kind == "code" and not detected:
        outcomes.append(Outcome("tests", "not_run", "no tests yet"))
    problem = await environment.prepare(runner) if will_run_processes(job) else None
    if problem and detected:
        if problem.refused:
            raise Halt("permission", f"{problem.detail} Allow it, or resume with --allow-network.")
        if baseline:
            raise Halt(
                "checks",
                f"The project's tests cannot start. {one_line(problem.detail, 500)} Mend that, or give --check.",
            )
        return Findings([*outcomes, Outcome("dependencies", "failed", "not installed", problem.detail)], lint_errors)
    outcomes += [await _suite(runner, command, excused) for command in detected]
    for command in () if baseline else job.commands:
        outcome = _judge(one_line(command, 60), *await _execute(runner, command), ())
        outcomes.append(
            replace(outcome, detail=f"{problem.detail}\n{outcome.detail}") if problem and outcome.detail else outcome
        )
    return Findings(outcomes, lint_errors)


async def _suite(runner: Runner, command: str, excused: Collection[str]) -> Outcome:
    program, name = command.split()[0], " ".join(command.split()[:2])
    if program == "npm" and not environment.package_json(runner).get("scripts", {}).get("test"):
        return Outcome(name, "not_run", "no tests yet: package.json has no test script")
    if program != "pytest" and not shutil.which(program):
        raise Halt(
            "checks", f"`{name}` cannot start: {program} is not on PATH. Install it, or give --check or --no-checks."
        )
    options = " -q --tb=short --continue-on-collection-errors --maxfail=0" * (program == "pytest")
    finished, tests = await _execute(runner, command + options)
    if finished.output.startswith("bwrap: "):
        raise Halt("checks", f"`{name}` cannot start: {one_line(finished.output)}. Mend that, or give --no-sandbox.")
    if program == "pytest" and finished.ok and tests is None:
        return Outcome(name, "failed", "it exited without reporting any result", results.excerpt(finished.output))
    if not tests:
        placeholder = program == "npm" and finished.code == 1 and _NOTHING_RAN.search(finished.output)
        quiet = finished.ok and (program == "pytest" or _NOTHING_RAN.search(finished.output))
        if placeholder or quiet or (program == "pytest" and finished.code == _PYTEST_FOUND_NONE):
            return Outcome(name, "not_run", "no tests yet")
    return _judge(name, finished, tests, excused)


async def _execute(runner: Runner, command: str) -> tuple[Finished, results.Tests | None]:
    """Any pytest that the command starts writes its report where we look for it."""
    report = runner.home / "junit.xml"
    report.unlink(missing_ok=True)
    pytest_options = f"-p no:cacheprovider -o junit_family=xunit1 --junitxml={shlex.quote(str(report))}"
    began = time.time() - 0.02  # file times come from a coarser clock
    finished = await runner.shell(command, variables={"L2MAC_JUNIT": str(report), "PYTEST_ADDOPTS": pytest_options})
    written = [(runner.home, report)] + [
        (runner.root, path) for form in _REPORT_PATTERNS for path in runner.root.glob(form)
    ]
    documents = [data for root, path in written if (data := _fresh_report(root, path, began))]
    tests = results.from_junit(documents)
    return finished, tests if tests is not None else results.from_output(finished.output) or None


def _fresh_report(root: Path, path: Path, began: float) -> bytes | None:
    try:
        found = disk.load(root.resolve(), path.relative_to(root).as_posix())
    except disk.Oversized:
        return None
    return found[1] if found and found[0] != disk.LINK and path.stat().st_mtime >= began else None


def _explained(failures: dict[str, str], most: int) -> list[str]:
    """One example of each distinct error, the commonest first."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for test, why in failures.items():
        if why:
            alike["\n".join(line for line in why.splitlines() if line.startswith("E ")) or why].append(test)
    examples = [tests[0] for tests in sorted(alike.values(), key=len, reverse=True)[:most]]
    return [f"FAILED {test}\n{failures[test]}" for test in examples]


def _judge(name: str, finished: Finished, tests: results.Tests | None, excused: Collection[str]) -> Outcome:
    tests = tests or results.Tests()
    counts = f"{len(tests.failed)} failed, " * bool(tests.failed) + f"{len(tests.passed)} passed"
    if finished.timed_out:
        return Outcome(name, "timed_out", finished.ending, results.excerpt(finished.output), tests)
    is_suite = name in ("pytest", "npm test", "cargo test", "go test")
    if finished.ok and not (is_suite and tests.failed):  # a --check passes by its exit status alone
        return Outcome(name, "passed", counts if tests else finished.ending, tests=tests)
    new = {test: why for test, why in tests.failed.items() if test not in excused}
    ended_normally = finished.code in (1, 101) and "[build failed]" not in finished.output
    if tests.failed and not new and ended_normally:
        verdict = f"{counts}; these failed before the run too, and do not block completion: {some(tests.failed, 4)}"
        return Outcome(name, "failed", verdict, "\n".join(_explained(tests.failed, 1)), tests, excused=True)
    lines = _explained(new, _EXPLAINED_FAILURES) or [results.excerpt(finished.output)]
    if len(new) > 1:
        lines.append(f"All that failed: {some(new)}")
    if old := [test for test in tests.failed if test in excused]:
        lines.append(f"Excused, having failed before the run: {some(old)}")
    return Outcome(name, "failed", counts if tests.failed else finished.ending, "\n".join(lines), tests)
