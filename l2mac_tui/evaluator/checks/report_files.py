"""Asks the test runners that a command starts to write reports, and finds those reports afterwards."""

import shlex
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.environment.resources import Resources, write_script
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks import selection
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.evaluator.hooks import NODE_HOOK
from l2mac_tui.evaluator.outcome import Tests

_USUAL_REPORT_PATTERNS = (
    "junit*.xml", "report.xml", "results.xml", "TEST-*.xml", "reports/*.xml", "test-results/**/*.xml",
    "build/test-results/**/*.xml", "target/surefire-reports/*.xml",
)  # fmt: skip
_PYTEST_SUBFOLDER = "pytest"
_PRELOAD_HOOK = f'--require "{NODE_HOOK}"'


def request_reports(folder: Path, runner: Runner, check: Check) -> Resources:
    """Return resources that make any pytest, unittest, Jest, Vitest or Mocha write a report into the folder."""
    given = runner.given_variables
    pytest_options = shlex.join(_pytest_options(folder, check))
    variables = {
        "L2MAC_REPORTS": str(folder),
        "L2MAC_JUNIT": str(folder / "junit.xml"),
        "PYTEST_ADDOPTS": f"{given.get('PYTEST_ADDOPTS', '')} {pytest_options}",
        "NODE_OPTIONS": f"{given.get('NODE_OPTIONS', '')} {_PRELOAD_HOOK}".strip(),
    }
    if check.only:
        variables |= selection.variables(check.only)

    bin_folder = folder / "bin"
    node = runner.recipe.programs.which("node")
    if node:
        bin_folder.mkdir()
        write_script(bin_folder / "node", _node_wrapper(str(node), bin_folder))
    return Resources((bin_folder,), variables, readable=(NODE_HOOK.parent,), writable=(folder,))


def _pytest_options(folder: Path, check: Check) -> list[str]:
    # pytest fills in $PWD, so the report's path tells us in which folder the command has started it.
    report = f"{folder / _PYTEST_SUBFOLDER}/$PWD/junit.xml"
    options = ["-o", f"cache_dir={folder / 'cache'}", "-o", "junit_family=xunit1", f"--junitxml={report}"]
    if check.only:
        options += selection.PYTEST_OPTIONS
    return options


def _node_wrapper(node: str, bin_folder: Path) -> str:
    """Return a script that starts node with our hook, even where a project's script has set NODE_OPTIONS itself."""
    # A version manager's shim that has no version for this folder starts the first node on PATH, which is this script.
    # So on a second visit in the same process, the script takes its own folder off PATH.
    path_entry = shlex.quote(f"{bin_folder}:")
    leave_path = f'ours={path_entry}; PATH="${{PATH%%"$ours"*}}${{PATH#*"$ours"}}"'
    add_hook = f'export NODE_OPTIONS="$NODE_OPTIONS "{shlex.quote(_PRELOAD_HOOK)}'
    lines = [
        f'if [ "$L2MAC_NODE" = $$ ]; then {leave_path}; fi; export L2MAC_NODE=$$',
        f'case "$NODE_OPTIONS" in *{NODE_HOOK.name}*) ;; *) {add_hook};; esac',
        selection.NODE_WRAPPER_LINE,
        f'exec {shlex.quote(node)} "$@"',
    ]
    return "\n".join(lines)


@dataclass(frozen=True)
class ReportFiles:
    """The reports that one run of a command has written."""

    reader: Reader
    folder: Path  # the folder that was given to `request_reports`
    store_roots: list[Path]  # where the command's writes to the store end up on disk
    started_at: float  # an older report is left over from another run

    def read_from_store(self, check: Check) -> list[Tests]:
        """Read the JUnit reports that the project's own settings have put in the store. Leave out empty ones."""
        paths: list[Path] = []
        for root in self.store_roots:
            for pattern in (*_USUAL_REPORT_PATTERNS, *check.reports):
                paths += (root / check.folder).glob(pattern)
        without_links = [path for path in paths if path.resolve() == path]
        return [tests for tests in self._read(self.reader.junit, without_links) if tests]

    def read_requested(self, *, has_own_report: bool) -> list[Tests]:
        """Read the reports that `request_reports` asked for."""
        from_hooks = self._read(self.reader.jest, self.folder.glob("*.jest"))
        from_hooks += self._read(self.reader.hooked, self.folder.glob("*.hooked"))
        if has_own_report:
            # The project's report has the same tests under other names, but may lack a file that could not be loaded.
            from_hooks = [_failed_files(tests) for tests in from_hooks]
        junit = self._read(self.reader.junit, self.folder.glob("*.xml"))
        return junit + from_hooks + self._read_pytest()

    def _read_pytest(self) -> list[Tests]:
        top = self.folder / _PYTEST_SUBFOLDER
        parts = []
        for path in sorted(top.rglob("junit.xml")):
            working_folder = "/" / path.parent.relative_to(top)
            reader = self.reader.started_in(working_folder)
            parts += self._read(reader.junit, [path])
        return parts

    def _read(self, parse: Callable[[bytes], Tests], paths: Iterable[Path]) -> list[Tests]:
        parts = []
        for path in sorted(set(paths)):
            with suppress(OSError, ValueError):
                info = path.lstat()  # this runs outside the sandbox, and must follow no link
                is_fresh = info.st_mtime >= self.started_at
                if stat.S_ISREG(info.st_mode) and is_fresh and info.st_size < limits.OUTPUT_BYTES:
                    parts.append(parse(path.read_bytes()))
        return parts


def _failed_files(tests: Tests) -> Tests:
    """Keep only the failures of whole files."""
    return Tests(failed={test: why for test, why in tests.failed.items() if "::" not in test})
