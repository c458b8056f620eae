"""Finds Node projects and workspaces, and says how each is checked."""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check, Kind
from l2mac_tui.evaluator.projects.manifests import string, strings, table
from l2mac_tui.evaluator.projects.node.installation import NodeInstallation
from l2mac_tui.evaluator.projects.node.managers import manager_of
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project, is_aside, is_sample
from l2mac_tui.evaluator.tree import Tree, nearest, upward

_TEST_FILE = re.compile(r"([.-](test|spec)|(^|/)(tests?|__tests__)/.*)\.[cm]?[jt]sx?$")
_TEST_SCRIPTS = ("test", "test:unit", "unit", "test:ci")
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "types:check", "test:types", "lint:types")
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha"}
_PLACEHOLDER = re.compile(r"echo .{0,20}no test specified", re.IGNORECASE)
_NEEDS_BROWSER = re.compile(r"[^&;]*\b(playwright test|cypress (run|open))\b[^&;]*")  # and a running site
_FANS_OUT = re.compile(
    r"\b(turbo|lerna|nx)\b|(pnpm|bun)\b.* (-r|--recursive|--filter|-F)\b|--workspace|\s-ws?\b|\bworkspaces?\s"
)
_FIXES = re.compile(r" --(fix|write|apply)(-unsafe)?(?![\w=-])")


def _package(text_of: Callable[[str], str], folder: str) -> dict[str, Any]:
    """Raises ValueError."""
    return table(json.loads(text_of(posixpath.join(folder, "package.json")) or "{}"))


def _member_patterns(tree: Tree, folder: str, package: dict[str, Any]) -> list[str]:
    patterns = [*strings(package, "workspaces"), *strings(package, "workspaces", "packages")]
    with suppress(yaml.YAMLError):
        patterns += strings(yaml.safe_load(tree.text(posixpath.join(folder, "pnpm-workspace.yaml"))), "packages")
    return patterns


def _is_member(name: str, patterns: list[str]) -> bool:
    def matches(pattern: str) -> bool:
        pattern = posixpath.normpath(pattern)
        return fnmatch(name, pattern) and ("**" in pattern or name.count("/") == pattern.count("/"))

    return any(map(matches, patterns)) and not any(
        matches(pattern[1:]) for pattern in patterns if pattern.startswith("!")
    )


def find(tree: Tree, settings: Settings) -> list[Project]:
    packages: dict[str, dict[str, Any]] = {}
    before: dict[str, dict[str, Any]] = {}
    broken: dict[str, Problem] = {}
    for folder in tree.folders_with("package.json"):
        try:
            packages[folder] = _package(tree.text, folder)
        except (ValueError, RecursionError) as error:
            packages[folder] = {}
            broken[folder] = Problem(f"{posixpath.join(folder, 'package.json')} is not valid JSON: {error}")
        with suppress(ValueError, RecursionError):
            before[folder] = _package(tree.original, folder)
    patterns = {folder: _member_patterns(tree, folder, package) for folder, package in packages.items()}
    workspaces = defaultdict(list)
    for folder in packages:
        roots = (
            r for r in list(upward(folder))[1:] if _is_member(posixpath.relpath(folder, r or "."), patterns.get(r, []))
        )
        workspaces[next(roots, folder)].append(folder)
    folders = {folder for members in workspaces.values() for folder in members if not is_aside(folder)}
    tests = defaultdict(list)
    for path in filter(_TEST_FILE.search, tree.files) if folders else ():
        if not is_sample(posixpath.dirname(path)):
            tests[nearest(posixpath.dirname(path), folders)].append(path)

    projects = []
    for root, members in workspaces.items():
        if not folders.intersection(members):
            continue
        manager = manager_of(tree, root, packages[root])
        installation = Installation()
        if problems := [broken[member] for member in members if member in broken]:
            installation.description, installation.problem = "Node.js", problems[0]
        else:
            now, then = ({member: known.get(member, {}) for member in members} for known in (packages, before))
            installation = NodeInstallation(tree, root, manager, now, then)
        tools = {
            name
            for member in members
            for key in ("dependencies", "devDependencies")
            for name in table(packages[member], key)
        }
        scripts = {
            member: _Scripts(tree, member, packages[member], manager.name, tools)
            for member in members
            if member in folders
        }
        checks = {
            member: each.checks(tests[member], is_root=member == root and len(members) > 1)
            for member, each in scripts.items()
        }
        root_tests = any(check.kind == "tests" for check in checks.get(root, []))
        for member, own in checks.items():
            if member in broken:
                own = [Check(f"{manager.name} test", "false", "tests", member)]  # it fails on its installation
            elif not root_tests and not any(check.kind == "tests" for check in own):
                own = scripts[member].bare_runner(tests[member]) + own
            is_tested = root_tests or any(check.kind == "tests" for check in own) or scripts[member].has_browser_tests
            if member == root and not root_tests:
                own = [
                    check
                    for used in _built_first(packages, members)
                    if used in scripts
                    for check in scripts[used].build()
                ] + own
            name = string(packages[member], "name")
            projects.append(Project(member, "node", installation, own, name, [] if is_tested else tests[member]))
    return projects


def _built_first(packages: dict[str, dict[str, Any]], members: list[str]) -> list[str]:
    """The members that others depend on, each after those that it depends on itself."""
    by_name = {string(packages[member], "name"): member for member in members}
    uses = {
        member: [
            by_name[name]
            for key in ("dependencies", "devDependencies")
            for name in table(packages[member], key)
            if name in by_name
        ]
        for member in members
    }
    used = {other for member, others in uses.items() if not is_aside(member) for other in others}
    try:
        return [member for member in TopologicalSorter(uses).static_order() if member in used]
    except CycleError:
        return sorted(used)


class _Scripts:
    def __init__(self, tree: Tree, folder: str, package: dict[str, Any], manager: str, tools: set[str]) -> None:
        self._tree, self._folder, self._manager, self._tools = tree, folder, manager, tools
        self._package = package
        self._scripts = {
            name: text for name, text in table(package, "scripts").items() if isinstance(text, str) and text
        }

    def _run(self, script: str) -> str:
        """npm can run the scripts of any project whose packages are in place."""
        manager = self._manager
        return f"npm run {script}" if manager == "npm" else f'"$(command -v {manager} || echo npm)" run {script}'

    def _directly(self, line: str) -> str:
        """As a script would run."""
        if self._manager == "yarn" and (self._tree.root / self._folder / ".pnp.cjs").exists():
            return f"yarn exec {shlex.quote(line)}"
        folder = self._tree.root / self._folder
        above = (place for place in (folder, *folder.parents) if place.is_relative_to(self._tree.top))
        return f'PATH={shlex.quote(":".join(str(place / "node_modules/.bin") for place in above))}:"$PATH"\n{line}'

    def _check(self, tool: str, command: str, kind: Kind = "static") -> Check:
        return Check(tool, command, kind, self._folder)

    def checks(self, test_files: list[str], *, is_root: bool) -> list[Check]:
        if is_root:  # its members are checked in their own folders
            self._scripts = {name: text for name, text in self._scripts.items() if not _FANS_OUT.search(text)}
        tests = self._tests(test_files)
        around_tests = (
            " ".join(self._scripts.get(name, "") for name in ("pretest", "test", "posttest")) if tests else ""
        )
        already = set(re.findall(r"[\w:-]+", around_tests))
        return [*tests, *self._types(already, is_root=is_root), *self._lint(already)]

    def _tests(self, files: list[str]) -> list[Check]:
        scripts = ((name, self._scripts[name]) for name in _TEST_SCRIPTS if name in self._scripts)
        name = next(
            (n for n, text in scripts if not (_PLACEHOLDER.match(text) or _NEEDS_BROWSER.fullmatch(text))), None
        )
        if name is None:
            return []
        script, fallback = self._scripts[name], ""
        if "&&" in script or f"pre{name}" in self._scripts:
            fallback = self._directly(script.replace("&&", ";"))
        tool = f"{self._manager} test" if name == "test" and self._manager != "bun" else f"{self._manager} run {name}"
        return [Check(tool, self._run(name), "tests", self._folder, fallback=fallback, test_files=len(files))]

    @property
    def has_browser_tests(self) -> bool:
        return any(map(_NEEDS_BROWSER.fullmatch, self._scripts.values()))

    def build(self) -> list[Check]:
        """For a member whose entry point is a product of its build."""
        entries = re.findall(
            r'"(?:\./)?([^"*]+\.[cm]?[jt]sx?)"', json.dumps([self._package.get(key) for key in ("main", "exports")])
        )
        is_built = "build" in self._scripts and not all(self._tree.has(self._folder, entry) for entry in entries)
        return [self._check(f"{self._manager} run build", self._run("build"))] if is_built else []

    def bare_runner(self, files: list[str]) -> list[Check]:
        """For tests that no script runs."""
        runners = (
            self._check(name, self._directly(line), "tests") for name, line in _RUNNERS.items() if name in self._tools
        )
        return list(runners)[:1] if files else []

    def _types(self, already: set[str], *, is_root: bool) -> list[Check]:
        names = [name for name in _TYPE_SCRIPTS if name in self._scripts]
        names += ["check"] if re.search(r"svelte-check|astro check|\btsc\b", self._scripts.get("check", "")) else []
        if names:
            return [] if names[0] in already else [self._check(f"{self._manager} run {names[0]}", self._run(names[0]))]
        config = self._tree.text(posixpath.join(self._folder, "tsconfig.json"))
        if not config or "typescript" not in self._tools or is_root:
            return []
        compiler, configs = "vue-tsc" if "vue-tsc" in self._tools else "tsc", ["tsconfig.json"]
        if re.search(r'"files"\s*:\s*\[\s*\]', config):  # it checks nothing itself, and only names others
            configs = [posixpath.normpath(path) for path in re.findall(r'"path"\s*:\s*"([^"]+)"', config)]
        return [
            self._check(
                compiler if path == "tsconfig.json" else f"{compiler} -p {path}",
                self._directly(f"{compiler} --noEmit --pretty false -p {shlex.quote(path)}"),
            )
            for path in configs
        ]

    def _lint(self, already: set[str]) -> list[Check]:
        script = self._scripts.get("lint", "")
        if not script or "lint" in already:
            return []
        command = self._directly(_FIXES.sub("", script)) if _FIXES.search(script) else self._run("lint")
        return [self._check(f"{self._manager} run lint", command)]
