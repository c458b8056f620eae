"""Finds Python projects and workspaces."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.manifests import matches_glob, strings, table
from l2mac_tui.evaluator.projects.project import (
    BrokenInstallation,
    Installation,
    Problem,
    Project,
    is_sample_or_tests,
    own_folders,
)
from l2mac_tui.evaluator.projects.python.installation import PythonInstallation
from l2mac_tui.evaluator.projects.python.interpreter_choice import NoInterpreter
from l2mac_tui.evaluator.projects.python.needs import Needs, needs_of
from l2mac_tui.evaluator.projects.python.pip_requirements import REQUIREMENTS_FILE
from l2mac_tui.evaluator.projects.python.project_checks import ProjectChecks, sources_by_project
from l2mac_tui.evaluator.projects.python.pyproject import BrokenManifest, pyproject_of
from l2mac_tui.evaluator.tree import Tree, folder_of, inside, name_of, upward

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pytest.ini", "tox.ini", "manage.py")
_PROGRAMS = ("pytest", "mypy", "flake8", "ruff")


def find(tree: Tree, settings: Settings) -> list[Project]:
    folders = _folders_with_manifests(tree)
    sources = sources_by_project(tree, folders)
    if "" in sources:
        folders.add("")
    ordered = sorted(folders)

    needs: dict[str, Needs] = {}
    broken: dict[str, Problem] = {}
    for folder in ordered:
        try:
            needs[folder] = needs_of(folder, _dependency_files(tree), tree.text)
        except BrokenManifest as error:
            needs[folder] = Needs()
            broken[folder] = Problem(str(error))

    # Projects that are installed from the same folder, their root, share an installation.
    members_by_root = defaultdict(list)
    for folder in ordered:
        root = folder if folder in broken else _install_root(tree, folder, needs)
        members_by_root[root].append(folder)

    projects = []
    for root, members in members_by_root.items():
        checks = {}
        for member in members:
            checks[member] = ProjectChecks(tree, member, sources[member], ordered, needs[root].required).all()
        installation: Installation
        if root in broken:
            installation = BrokenInstallation("Python", broken[root])
        else:
            installation = _installation_of(tree, root, checks, needs, settings)
        projects += [Project(member, "python", installation, checks[member], needs[member].name) for member in members]
    return projects


def _may_list_dependencies(path: str) -> bool:
    return "requirements" in path or path.endswith(".lock")


def _dependency_files(tree: Tree) -> Sequence[str]:
    return tree.paths.matching(_may_list_dependencies)


def _folders_with_manifests(tree: Tree) -> set[str]:
    folders = set(own_folders(tree, *_MANIFESTS))
    for path in _dependency_files(tree):
        folder = folder_of(path)
        if name_of(folder) == "requirements":
            folder = folder_of(folder)
        if REQUIREMENTS_FILE.fullmatch(inside(path, folder)) and not is_sample_or_tests(folder):
            folders.add(folder)
    # A subfolder with an __init__.py is part of a package, and not a project.
    return {folder for folder in folders if not folder or not tree.has(folder, "__init__.py")}


def _install_root(tree: Tree, folder: str, needs: dict[str, Needs]) -> str:
    """Return the root of the folder's uv workspace, or else the nearest folder that says what is needed."""
    for above in upward(folder):
        if above != folder and above in needs and _is_workspace_member(tree, above, folder):
            return above
    for above in upward(folder):
        stated = needs.get(above)
        if stated and (stated.required or stated.built or stated.name or stated.python):
            return above
    return folder


def _is_workspace_member(tree: Tree, root: str, folder: str) -> bool:
    workspace = table(pyproject_of(tree, root), "tool", "uv", "workspace")
    path = inside(folder, root)
    return _matches_any(path, strings(workspace, "members")) and not _matches_any(path, strings(workspace, "exclude"))


def _matches_any(path: str, patterns: list[str]) -> bool:
    return any(matches_glob(path, posixpath.normpath(pattern)) for pattern in patterns)


def _installation_of(
    tree: Tree, root: str, checks: dict[str, list[Check]], needs: dict[str, Needs], settings: Settings
) -> Installation:
    """Plan one installation for several projects. `checks` has the checks of each of them, by folder."""
    others = [member for member in checks if member != root]
    now = _merged(needs[root], [needs[member] for member in others])
    before = _merged(_needs_before(tree, root), [_needs_before(tree, member) for member in others])
    all_checks = list(chain.from_iterable(checks.values()))

    names = {member: needs[member].name for member in checks}
    tools = [check.tool for check in all_checks if check.tool in _PROGRAMS]
    try:
        return PythonInstallation(tree, root, names, now, before, tools, settings.python)
    except NoInterpreter as error:
        return BrokenInstallation("Python", Problem(str(error), of_machine=bool(settings.python)))


def _needs_before(tree: Tree, folder: str) -> Needs:
    """Return what the project needed when the run began."""
    paths = [path for path in _dependency_files(tree) if tree.existed(path)]
    try:
        return needs_of(folder, paths, tree.original)
    except BrokenManifest:
        return Needs()


def _merged(root: Needs, members: list[Needs]) -> Needs:
    """Return a workspace's needs. They are those of its root, and change when a member's do."""
    if not members:
        return root
    own_names = {needs.name for needs in (root, *members)}
    main = list(root.main)
    declared = list(root.declared)
    groups = list(root.groups)
    for member in members:
        main += [line for line in member.main if line not in own_names]
        declared += member.declared
        groups += member.groups
    return replace(root, main=main, declared=declared, groups=list(dict.fromkeys(groups)))
