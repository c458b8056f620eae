"""Finds the checks of one Node package, from its scripts and its settings."""

import json
import posixpath
import re
import shlex
from typing import Any

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import table
from l2mac_tui.evaluator.projects.node.scripts import every_step, steps_of, with_package_programs, without_fixing
from l2mac_tui.evaluator.projects.project import is_sample
from l2mac_tui.evaluator.tree import Tree, folder_of, nearest
from l2mac_tui.journal.records import CheckKind

TEST_SCRIPTS = ("test", "test:unit", "unit", "test:ci")
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types", "lint:types")
STATIC_SCRIPTS = (*_TYPE_SCRIPTS, "check", "lint")
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_PLACEHOLDER = re.compile(r"echo .{0,20}no test specified", re.IGNORECASE)
_NEEDS_BROWSER = re.compile(r"\b(playwright test|cypress (run|open))\b")  # and a running site
# The atomic groups take a manager's first mention only: trying each would take quadratic time.
_RUNS_IN_MEMBERS = re.compile(
    r"\b(turbo|lerna|nx)\b|(?m:^)(?>.*?(pnpm|bun)\b).* (-r|--recursive|--filter|-F)\b|--workspace"
    r"|(^|[&;])(?>[^&;]*?\bnpm\b)[^&;]* -ws?\b|\bworkspaces?\s"
)


class PackageChecks:
    def __init__(
        self, tree: Tree, folder: str, package: dict[str, Any], manager: str, tools: set[str], *, has_members: bool
    ) -> None:
        """`tools` are the dependencies of the package's whole workspace."""
        self._tree = tree
        self._folder = folder
        self._manager = manager
        self._tools = tools
        self._package = package
        self._has_members = has_members
        self._scripts: dict[str, str] = {}
        for name, script in table(package, "scripts").items():
            if not isinstance(script, str) or not script.strip():
                continue
            if has_members and _RUNS_IN_MEMBERS.search(script):
                continue  # the members are checked in their own folders
            self._scripts[name] = script

    def all(self, test_files: list[str]) -> list[Check]:
        """Return the checks for the package's tests, types and lint."""
        checks = []
        run_with_tests = set()
        test_script = self._test_script()
        if test_script:
            checks.append(self._script_check(test_script, "tests", len(test_files)))
            run_with_tests = set(self._steps(test_script))

        static_scripts = ["lint"]
        type_script = self._type_script()
        if type_script:
            static_scripts.insert(0, type_script)
        else:
            checks += self._compiler_checks()
        for name in static_scripts:
            if not run_with_tests.issuperset(self._steps(name)):
                checks.append(self._script_check(name, "static"))
        return checks

    @property
    def has_browser_tests(self) -> bool:
        return any(_NEEDS_BROWSER.search(script) for script in self._scripts.values())

    def build(self) -> list[Check]:
        """Return a check that builds the package, if its entry point is a product of that build."""
        stated = json.dumps([self._package.get("main"), self._package.get("exports")])
        entry_points = re.findall(r'"(?:\./)?([^"*]+\.[cm]?[jt]sx?)"', stated)
        if "build" not in self._scripts or all(self._tree.has(self._folder, path) for path in entry_points):
            return []
        return [Check(f"{self._manager} run build", self._run_script("build"), "static", self._folder, builds=True)]

    def bare_runner(self, test_files: list[str]) -> list[Check]:
        """Return a check that starts the test runner itself, for tests that no script runs."""
        if not test_files:
            return []
        for name, command in _RUNNERS.items():
            if name in self._tools:
                return [Check(name, self._run_directly(command), "tests", self._folder)]
        if self._manager == "bun" and any("bun:test" in self._tree.text(path) for path in test_files):
            return [Check("bun test", "bun test", "tests", self._folder)]
        return []

    def _steps(self, name: str) -> list[str]:
        if name not in self._scripts:
            return []
        return list(steps_of(self._scripts, name))

    def _test_script(self) -> str | None:
        for name in TEST_SCRIPTS:
            script = self._scripts.get(name, "")
            is_only_for_browser = _NEEDS_BROWSER.search(script) and not re.search("[&;]", script)
            if self._steps(name) and not _PLACEHOLDER.match(script) and not is_only_for_browser:
                return name
        return None

    def _type_script(self) -> str | None:
        for name in _TYPE_SCRIPTS:
            if name in self._scripts:
                return name
        if re.search(r"svelte-check|astro check|\btsc\b", self._scripts.get("check", "")):
            return "check"
        return None

    def _script_check(self, name: str, kind: CheckKind, test_files: int = 0) -> Check:
        tool = f"{self._manager} run {name}"
        if name == "test" and self._manager != "bun":
            tool = f"{self._manager} test"

        written_steps = self._steps(name)
        steps = [step for step in written_steps if not _NEEDS_BROWSER.search(step)]
        if not steps:
            steps = written_steps
        step_by_step = self._run_directly(every_step(steps))
        can_run_as_written = [without_fixing(step) for step in steps] == written_steps
        return Check(
            tool,
            self._run_script(name) if can_run_as_written else step_by_step,
            kind,
            self._folder,
            every_step=step_by_step if len(steps) > 1 else "",
            test_files=test_files,
            counts_warnings=any("--max-warnings" in step for step in steps),
        )

    def _run_script(self, name: str) -> str:
        if self._manager == "npm":
            return f"npm run {name}"
        # npm can run the scripts of any project whose packages are installed.
        return f'"$(command -v {self._manager} || echo npm)" run {name}'

    def _run_directly(self, line: str) -> str:
        """Return a command that runs the line with the packages' programs on PATH, as a script has them."""
        if self._manager == "yarn" and (self._tree.root_on_disk / self._folder / ".pnp.cjs").exists():
            return f"yarn exec sh -c {shlex.quote(line)}"
        return with_package_programs(line, levels=len(self._tree.disk_folders_upward(self._folder)))

    def _compiler_checks(self) -> list[Check]:
        config = self._tree.text(posixpath.join(self._folder, "tsconfig.json"))
        if not config or "typescript" not in self._tools:
            return []
        if self._has_members and not self._has_own_typescript():
            return []  # a workspace's tsconfig.json is often only for its members to extend
        if re.search(r'"files"\s*:\s*\[\s*\]', config):  # it checks nothing itself, and only names other configs
            references = re.findall(r'"path"\s*:\s*"([^"]+)"', config)
            return [self._compiler_check(posixpath.normpath(path)) for path in references]
        return [self._compiler_check("tsconfig.json")]

    def _compiler_check(self, config_path: str) -> Check:
        compiler = "vue-tsc" if "vue-tsc" in self._tools else "tsc"
        tool = compiler
        if config_path != "tsconfig.json":
            tool += f" -p {config_path}"
        command = self._run_directly(f"{compiler} --noEmit --pretty false -p {shlex.quote(config_path)}")
        return Check(tool, command, "static", self._folder)

    def _has_own_typescript(self) -> bool:
        """Tell whether a subfolder has TypeScript for which this package's tsconfig.json is the nearest."""
        configured = self._tree.folders_with("tsconfig.json")
        for folder in self._tree.paths.grouped(_typescript_folder):
            if folder != self._folder and nearest(folder, configured) == self._folder and not is_sample(folder):
                return True
        return False


def _typescript_folder(path: str) -> str | None:
    if path.endswith((".ts", ".tsx")):
        return folder_of(path)
    return None
