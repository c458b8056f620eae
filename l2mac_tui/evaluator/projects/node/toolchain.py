"""Finds Node projects and workspaces."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check, has_tests
from l2mac_tui.evaluator.projects.manifests import matches_glob, string, strings, table
from l2mac_tui.evaluator.projects.node.installation import NodeInstallation, Packages, dependencies_of
from l2mac_tui.evaluator.projects.node.managers import Manager, manager_of
from l2mac_tui.evaluator.projects.node.package_checks import PackageChecks
from l2mac_tui.evaluator.projects.project import (
    BrokenInstallation,
    Installation,
    Problem,
    Project,
    is_sample,
    is_sample_or_tests,
)
from l2mac_tui.evaluator.tree import Tree, folder_of, inside, nearest, upward

_TEST_FILE = re.compile(r"([.-](test|spec)|(^|/)(tests?|__tests__)/.*)\.[cm]?[jt]sx?$")


@dataclass(frozen=True)
class _Workspace:
    """Packages that are installed together. Each dict is by the member's folder."""

    root: str
    manager: Manager
    packages: Packages
    before: Packages  # as they were when the run began
    broken: dict[str, Problem]  # the members whose package.json cannot be read
    test_files: dict[str, list[str]]  # only the members that are to be checked


def find(tree: Tree, settings: Settings) -> list[Project]:
    packages: Packages = {}
    before: Packages = {}
    broken: dict[str, Problem] = {}
    for folder in tree.folders_with("package.json"):
        path = posixpath.join(folder, "package.json")
        packages[folder] = {}
        before[folder] = {}
        try:
            packages[folder] = _load_package(tree.text(path))
        except (ValueError, RecursionError) as error:
            broken[folder] = Problem(f"{path} is not valid JSON: {error}")
        with suppress(ValueError, RecursionError):
            before[folder] = _load_package(tree.original(path))

    workspaces = _members_by_root(tree, packages)
    own_folders: set[str] = set()
    for root, members in workspaces.items():
        own_folders.update(member for member in members if _is_own_work(member, root))
    test_files = _test_files(tree, own_folders)

    projects = []
    for root, members in workspaces.items():
        if own_folders.isdisjoint(members):
            continue
        workspace = _Workspace(
            root=root,
            manager=manager_of(tree, root, packages[root]),
            packages={member: packages[member] for member in members},
            before={member: before[member] for member in members},
            broken={member: broken[member] for member in members if member in broken},
            test_files={member: test_files[member] for member in members if member in own_folders},
        )
        projects += _projects_of(tree, workspace)
    return projects


def _load_package(text: str) -> dict[str, Any]:
    """Raise ValueError if the text is not JSON."""
    return table(json.loads(text or "{}"))


def _members_by_root(tree: Tree, packages: Packages) -> dict[str, list[str]]:
    """Return each workspace's members, with its root among them. A package outside any workspace is its own root."""
    patterns = {folder: _member_patterns(tree, folder, package) for folder, package in packages.items()}
    workspaces = defaultdict(list)
    for folder in packages:
        workspaces[_root_of(folder, patterns)].append(folder)
    return workspaces


def _member_patterns(tree: Tree, folder: str, package: dict[str, Any]) -> list[str]:
    patterns = [*strings(package, "workspaces"), *strings(package, "workspaces", "packages")]
    with suppress(yaml.YAMLError):
        pnpm_workspace = yaml.safe_load(tree.text(posixpath.join(folder, "pnpm-workspace.yaml")))
        patterns += strings(pnpm_workspace, "packages")
    return patterns


def _root_of(folder: str, patterns: dict[str, list[str]]) -> str:
    for above in upward(folder):
        if above != folder and _is_member(inside(folder, above), patterns.get(above, [])):
            return above
    return folder


def _is_member(path: str, patterns: list[str]) -> bool:
    exclusions = [pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!")]
    if any(_matches(path, pattern) for pattern in exclusions):
        return False
    return any(_matches(path, pattern) for pattern in patterns)


def _matches(path: str, pattern: str) -> bool:
    pattern = posixpath.normpath(pattern)
    # In a workspace's pattern only ** goes into subfolders, where fnmatch lets * do so too.
    has_right_depth = "**" in pattern or path.count("/") == pattern.count("/")
    return has_right_depth and matches_glob(path, pattern)


def _is_own_work(member: str, root: str) -> bool:
    """Tell whether a member is more than a sample. examples/shop is a sample, but packages/templates is not."""
    parent = folder_of(member)
    if root in (member, parent):
        return not is_sample_or_tests(member)
    return not is_sample_or_tests(parent)


def _is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def _test_files(tree: Tree, folders: set[str]) -> dict[str, list[str]]:
    """Return the test files that belong to each of the packages in these folders."""
    if not folders:
        return {}
    test_files: dict[str, list[str]] = {folder: [] for folder in folders}
    for path in tree.paths.matching(_is_test_file):
        owner = nearest(folder_of(path), folders)
        if owner is not None and not is_sample(folder_of(inside(path, owner))):
            test_files[owner].append(path)
    return test_files


def _projects_of(tree: Tree, workspace: _Workspace) -> list[Project]:
    installation = _installation_of(tree, workspace)
    finders = _check_finders(tree, workspace)
    scripted = {member: finder.all(workspace.test_files[member]) for member, finder in finders.items()}
    root_has_tests = has_tests(scripted.get(workspace.root, []))

    projects = []
    for member, checks in scripted.items():
        test_files = workspace.test_files[member]
        if not root_has_tests and not has_tests(checks):
            checks = finders[member].bare_runner(test_files) + checks
        if not root_has_tests and member == workspace.root:
            builds = []
            for dependency in _build_order(workspace.packages, finders.keys()):
                builds += finders[dependency].build()
            checks = builds + checks

        unreachable = test_files
        if root_has_tests or has_tests(checks) or finders[member].has_browser_tests:
            unreachable = []
        if member in workspace.broken:
            # This check never runs: it fails with the installation's problem.
            checks = [Check(f"{workspace.manager.name} test", "false", "tests", member)]
        name = string(workspace.packages[member], "name")
        projects.append(Project(member, "node", installation, checks, name, unreachable))
    return projects


def _installation_of(tree: Tree, workspace: _Workspace) -> Installation:
    problems = list(workspace.broken.values())
    if problems:
        return BrokenInstallation("Node.js", problems[0])
    return NodeInstallation(tree, workspace.root, workspace.manager, workspace.packages, workspace.before)


def _check_finders(tree: Tree, workspace: _Workspace) -> dict[str, PackageChecks]:
    tools: set[str] = set()
    for package in workspace.packages.values():
        tools.update(dependencies_of(package))
    finders = {}
    for member in workspace.test_files:
        package = workspace.packages[member]
        has_members = member == workspace.root and len(workspace.packages) > 1
        finders[member] = PackageChecks(tree, member, package, workspace.manager.name, tools, has_members=has_members)
    return finders


def _build_order(packages: Packages, members: Collection[str]) -> list[str]:
    """Return the members that others depend on, each after those that it depends on itself."""
    by_name = {string(packages[member], "name"): member for member in members}
    uses = {}
    used: set[str] = set()
    for member in members:
        uses[member] = [by_name[name] for name in dependencies_of(packages[member]) if name in by_name]
        used.update(uses[member])
    try:
        return [member for member in TopologicalSorter(uses).static_order() if member in used]
    except CycleError:
        return sorted(used)
