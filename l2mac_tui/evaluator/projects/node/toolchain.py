"""Finds Node projects and workspaces."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check, has_tests
from l2mac_tui.evaluator.projects.manifests import fits, string, strings, table
from l2mac_tui.evaluator.projects.node.installation import NEEDED, NodeInstallation, Packages
from l2mac_tui.evaluator.projects.node.managers import manager_of
from l2mac_tui.evaluator.projects.node.package_checks import PackageChecks
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project, is_aside, is_sample
from l2mac_tui.evaluator.tree import Tree, inside, nearest, upward

_TEST_FILE = re.compile(r"([.-](test|spec)|(^|/)(tests?|__tests__)/.*)\.[cm]?[jt]sx?$")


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
        return fits(name, pattern) and ("**" in pattern or name.count("/") == pattern.count("/"))

    return any(map(matches, patterns)) and not any(
        matches(pattern[1:]) for pattern in patterns if pattern.startswith("!")
    )


def find(tree: Tree, settings: Settings) -> list[Project]:
    packages: Packages = {}
    before: Packages = {}
    broken: dict[str, Problem] = {}
    for folder in tree.folders_with("package.json"):
        try:
            packages[folder] = _package(tree.text, folder)
        except (ValueError, RecursionError) as error:
            packages[folder] = {}
            broken[folder] = Problem(f"{posixpath.join(folder, 'package.json')} is not valid JSON: {error}")
        with suppress(ValueError, RecursionError):
            before[folder] = _package(tree.original, folder)
    workspaces = _workspaces(tree, packages)
    folders = {each for root, members in workspaces.items() for each in members if _is_own_work(each, root)}
    tests = _test_files(tree, folders)

    projects = []
    for root, members in workspaces.items():
        if not folders.intersection(members):
            continue
        manager = manager_of(tree, root, packages[root])
        now, then = ({member: known.get(member, {}) for member in members} for known in (packages, before))
        installation = Installation()
        if problems := [broken[member] for member in members if member in broken]:
            installation.description = "Node.js"
            installation.problem = problems[0]
        else:
            installation = NodeInstallation(tree, root, manager, now, then)
        for project in _members(tree, root, now, manager.name, installation, {m: tests[m] for m in now if m in tests}):
            failing = [Check(f"{manager.name} test", "false", "tests", project.folder)]  # on its installation
            projects.append(replace(project, checks=failing) if project.folder in broken else project)
    return projects


def _workspaces(tree: Tree, packages: Packages) -> dict[str, list[str]]:
    """Each root with its members, itself among them. A package outside any workspace is its own root."""
    patterns = {folder: _member_patterns(tree, folder, package) for folder, package in packages.items()}
    workspaces = defaultdict(list)
    for folder in packages:
        above = list(upward(folder))[1:]
        roots = (root for root in above if _is_member(inside(folder, root), patterns.get(root, [])))
        workspaces[next(roots, folder)].append(folder)
    return workspaces


def _is_own_work(member: str, root: str) -> bool:
    """examples/shop is a sample even in a workspace, but packages/templates is not."""
    group = posixpath.dirname(member)
    return not is_aside(member if root in (member, group) else group)


def _test_files(tree: Tree, folders: set[str]) -> dict[str, list[str]]:
    tests: dict[str, list[str]] = {folder: [] for folder in folders}
    for path in filter(_TEST_FILE.search, tree.files) if folders else ():
        owner = nearest(posixpath.dirname(path), folders)
        if owner is not None and not is_sample(posixpath.dirname(inside(path, owner))):
            tests[owner].append(path)
    return tests


def _members(
    tree: Tree, root: str, packages: Packages, manager: str, installation: Installation, tests: dict[str, list[str]]
) -> Iterator[Project]:
    """A workspace's projects. `tests` has the test files of each member that is to be checked."""
    tools = {name for package in packages.values() for key in NEEDED for name in table(package, key)}
    of = {
        member: PackageChecks(
            tree, member, packages[member], manager, tools, has_members=member == root and len(packages) > 1
        )
        for member in tests
    }
    found = {member: of[member].all(tests[member]) for member in tests}
    root_tests = has_tests(found.get(root, []))
    for member, checks in found.items():
        if not root_tests and not has_tests(checks):
            checks = of[member].bare_runner(tests[member]) + checks
        if member == root and not root_tests:
            checks = [check for used in _built_first(packages, tests) for check in of[used].build()] + checks
        is_tested = root_tests or has_tests(checks) or of[member].has_browser_tests
        name = string(packages[member], "name")
        yield Project(member, "node", installation, checks, name, [] if is_tested else tests[member])


def _built_first(packages: Packages, members: Collection[str]) -> list[str]:
    """The members that others depend on, each after those that it depends on itself."""
    by_name = {string(packages[member], "name"): member for member in members}
    uses = {
        member: [by_name[name] for key in NEEDED for name in table(packages[member], key) if name in by_name]
        for member in members
    }
    used = {other for others in uses.values() for other in others}
    try:
        return [member for member in TopologicalSorter(uses).static_order() if member in used]
    except CycleError:
        return sorted(used)
