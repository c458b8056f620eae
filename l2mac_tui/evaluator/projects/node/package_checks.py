"""The checks of one Node package, from its scripts and its settings."""

import json
import posixpath
import re
import shlex
from typing import Any

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import table
from l2mac_tui.evaluator.projects.node.scripts import every_step, steps_of, without_fixing
from l2mac_tui.evaluator.projects.project import is_sample
from l2mac_tui.evaluator.tree import Tree, nearest
from l2mac_tui.journal.records import CheckKind

TEST_SCRIPTS = ("test", "test:unit", "unit", "test:ci")
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types", "lint:types")
STATIC_SCRIPTS = (*_TYPE_SCRIPTS, "check", "lint")
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_PLACEHOLDER = re.compile(r"echo .{0,20}no test specified", re.IGNORECASE)
_NEEDS_BROWSER = re.compile(r"\b(playwright test|cypress (run|open))\b")  # and a running site
# The atomic groups take a manager's first mention only: trying each would be quadratic.
_FANS_OUT = re.compile(
    r"\b(turbo|lerna|nx)\b|(?m:^)(?>.*?(pnpm|bun)\b).* (-r|--recursive|--filter|-F)\b|--workspace"
    r"|(^|[&;])(?>[^&;]*?\bnpm\b)[^&;]* -ws?\b|\bworkspaces?\s"
)


class PackageChecks:
    def __init__(
        self, tree: Tree, folder: str, package: dict[str, Any], manager: str, tools: set[str], *, has_members: bool
    ) -> None:
        """`tools` are the dependencies of its whole workspace."""
        self._tree = tree
        self._folder = folder
        self._manager = manager
        self._tools = tools
        self._package = package
        self._has_members = has_members
        self._scripts = {
            name: text
            for name, text in table(package, "scripts").items()
            if isinstance(text, str) and text.strip()
            if not (has_members and _FANS_OUT.search(text))  # they are checked in their own folders
        }

    def all(self, test_files: list[str]) -> list[Check]:
        name = next(filter(self._runs_tests, TEST_SCRIPTS), None)
        tests = [self._script(name, "tests", len(test_files))] if name else []
        already = set(self._steps(name)) if name else set()
        types = [script for script in _TYPE_SCRIPTS if script in self._scripts]
        types += ["check"] if re.search(r"svelte-check|astro check|\btsc\b", self._scripts.get("check", "")) else []
        static = [self._script(each) for each in (*types[:1], "lint") if not already.issuperset(self._steps(each))]
        return [*tests, *([] if types else self._compilers()), *static]

    @property
    def has_browser_tests(self) -> bool:
        return any(map(_NEEDS_BROWSER.search, self._scripts.values()))

    def build(self) -> list[Check]:
        """For a member whose entry point is a product of its build."""
        stated = json.dumps([self._package.get(key) for key in ("main", "exports")])
        entries = re.findall(r'"(?:\./)?([^"*]+\.[cm]?[jt]sx?)"', stated)
        is_built = "build" in self._scripts and not all(self._tree.has(self._folder, entry) for entry in entries)
        check = Check(f"{self._manager} run build", self._run("build"), "static", self._folder, builds=True)
        return [check] if is_built else []

    def bare_runner(self, test_files: list[str]) -> list[Check]:
        """For tests that no script runs."""
        name = next((name for name in _RUNNERS if name in self._tools), None)
        if not test_files:
            return []
        if name:
            return [Check(name, self._directly(_RUNNERS[name]), "tests", self._folder)]
        if self._manager == "bun" and any("bun:test" in self._tree.text(path) for path in test_files):
            return [Check("bun test", "bun test", "tests", self._folder)]
        return []

    def _steps(self, name: str) -> list[str]:
        return list(steps_of(self._scripts, name)) if name in self._scripts else []

    def _runs_tests(self, name: str) -> bool:
        script = self._scripts.get(name, "")
        is_for_browser = _NEEDS_BROWSER.search(script) and not re.search("[&;]", script)
        return bool(self._steps(name)) and not (_PLACEHOLDER.match(script) or is_for_browser)

    def _script(self, name: str, kind: CheckKind = "static", test_files: int = 0) -> Check:
        tool = f"{self._manager} test" if name == "test" and self._manager != "bun" else f"{self._manager} run {name}"
        written = self._steps(name)
        steps = [step for step in written if not _NEEDS_BROWSER.search(step)] or written
        command = self._run(name)
        apart = self._directly(every_step(steps))
        if list(map(without_fixing, steps)) != written:
            command = apart
        return Check(
            tool,
            command,
            kind,
            self._folder,
            every_step=apart if len(steps) > 1 else "",
            test_files=test_files,
            counts_warnings=any("--max-warnings" in step for step in steps),
        )

    def _run(self, script: str) -> str:
        """npm can run the scripts of any project whose packages are in place."""
        manager = self._manager
        return f"npm run {script}" if manager == "npm" else f'"$(command -v {manager} || echo npm)" run {script}'

    def _directly(self, line: str) -> str:
        """As a script would run."""
        if self._manager == "yarn" and (self._tree.real_root / self._folder / ".pnp.cjs").exists():
            return f"yarn exec sh -c {shlex.quote(line)}"
        # From wherever it runs, since a checkout may have packages of its own.
        above = (f"$PWD/{'../' * up}node_modules/.bin" for up in range(len(self._tree.places_above(self._folder))))
        return f'PATH="{":".join(above)}:$PATH"\n{line}'

    def _compilers(self) -> list[Check]:
        config = self._tree.text(posixpath.join(self._folder, "tsconfig.json"))
        if not config or "typescript" not in self._tools or (self._has_members and not self._has_own_typescript()):
            return []
        compiler = "vue-tsc" if "vue-tsc" in self._tools else "tsc"
        configs = ["tsconfig.json"]
        if re.search(r'"files"\s*:\s*\[\s*\]', config):  # it checks nothing itself, and only names others
            configs = [posixpath.normpath(path) for path in re.findall(r'"path"\s*:\s*"([^"]+)"', config)]
        return [
            Check(
                compiler if path == "tsconfig.json" else f"{compiler} -p {path}",
                self._directly(f"{compiler} --noEmit --pretty false -p {shlex.quote(path)}"),
                "static",
                self._folder,
            )
            for path in configs
        ]

    def _has_own_typescript(self) -> bool:
        """A workspace's tsconfig.json is often only for its members to extend."""
        configured = self._tree.folders_with("tsconfig.json")
        folders = {posixpath.dirname(path) for path in self._tree.files if path.endswith((".ts", ".tsx"))}
        return any(nearest(f, configured) == self._folder and not is_sample(f) for f in folders - {self._folder})
