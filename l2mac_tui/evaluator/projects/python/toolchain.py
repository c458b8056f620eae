"""Finds Python projects and workspaces."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.projects.manifests import fits, strings, table
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project, is_aside, own_folders
from l2mac_tui.evaluator.projects.python.choice import NoInterpreter
from l2mac_tui.evaluator.projects.python.installation import PythonInstallation
from l2mac_tui.evaluator.projects.python.needs import REQUIREMENTS_FILE, BrokenManifest, Needs, needs_of
from l2mac_tui.evaluator.projects.python.project_checks import ProjectChecks, pyproject_of
from l2mac_tui.evaluator.tree import Tree, inside, nearest, upward
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pytest.ini", "tox.ini", "manage.py")
_PROGRAMS = ("pytest", "mypy", "flake8", "ruff")


def find(tree: Tree, settings: Settings) -> list[Project]:
    listed = [path for path in tree.files if "requirements" in path or path.endswith(".lock")]
    folders = set(own_folders(tree, *_MANIFESTS))
    for path in listed:
        folder = posixpath.dirname(path)
        folder = posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder
        if REQUIREMENTS_FILE.fullmatch(inside(path, folder)) and not is_aside(folder):
            folders.add(folder)
    folders = {folder for folder in folders if not (folder and tree.has(folder, "__init__.py"))}  # part of a package
    sources = defaultdict(list)
    for path in tree.files:
        if path.endswith(".py"):
            sources[nearest(posixpath.dirname(path), folders) or ""].append(path)
    if sources.get(""):
        folders.add("")

    needs: dict[str, Needs] = {}
    broken: dict[str, Problem] = {}
    for folder in folders:
        try:
            needs[folder] = needs_of(folder, listed, tree.text)
        except BrokenManifest as error:
            needs[folder] = Needs()
            broken[folder] = Problem(str(error))
    homes = {folder: folder if folder in broken else _installed_from(tree, folder, needs) for folder in sorted(folders)}
    checks = {
        folder: ProjectChecks(tree, folder, sources[folder], sorted(folders), needs[home].required).all()
        for folder, home in homes.items()
    }
    projects = []
    for home in dict.fromkeys(homes.values()):
        members = {folder: needs[folder].name for folder in homes if homes[folder] == home}
        tools = [check.tool for folder in members for check in checks[folder] if check.tool in _PROGRAMS]
        installation = Installation()
        try:
            if home not in broken:
                now = _together([needs[home], *(needs[folder] for folder in members if folder != home)])
                before = _together([_before(tree, folder, listed) for folder in dict.fromkeys([home, *members])])
                if any(has_tests(checks[folder]) for folder in members):
                    now = _with_tools_from_above(now, tree, home, listed, tree.text)
                    before = _with_tools_from_above(before, tree, home, listed, tree.original)
                installation = PythonInstallation(tree, home, members, now, before, tools, settings.python)
        except NoInterpreter as error:
            broken[home] = Problem(str(error), of_machine=bool(settings.python))
        if home in broken:
            installation.description = "Python"
            installation.problem = broken[home]
        projects += [Project(folder, "python", installation, checks[folder], name) for folder, name in members.items()]
    return projects


def _before(tree: Tree, folder: str, listed: list[str]) -> Needs:
    with suppress(BrokenManifest):
        return needs_of(folder, [path for path in listed if tree.existed(path)], tree.original)
    return Needs()


def _with_tools_from_above(
    needs: Needs, tree: Tree, folder: str, listed: list[str], text_of: Callable[[str], str]
) -> Needs:
    """A project in a subfolder often leaves what its tests need to a file at the top of the repository."""
    if needs.manager or needs.for_development:
        return needs
    for place in tree.places_above(folder)[1:]:
        with suppress(BrokenManifest):
            if place.is_relative_to(tree.root):
                above = needs_of("/".join(place.relative_to(tree.root).parts), listed, text_of)
            else:
                above = _needs_outside_the_store(place)
            if above.for_development and not above.manager:
                indexes = [option for option in above.options if not option.startswith("-c")]
                return replace(needs, extras=[*needs.extras, above.for_development], options=[*needs.options, *indexes])
    return needs


def _needs_outside_the_store(place: Path) -> Needs:
    files = [*place.glob("*requirements*.txt"), *place.glob("requirements/*.txt")]

    def text_of(name: str) -> str:
        return "" if name.startswith(("..", "/")) else decoded(disk.bytes_at(place, name))

    return needs_of("", [file.relative_to(place).as_posix() for file in files], text_of)


def _together(members: list[Needs]) -> Needs:
    """A workspace's needs are its root's, and change when a member's do."""
    root, *others = members
    names = {member.name for member in members}
    for member in others:
        root = replace(
            root,
            main=[*root.main, *(line for line in member.main if line not in names)],
            declared=[*root.declared, *member.declared],
            groups=list(dict.fromkeys([*root.groups, *member.groups])),
        )
    return root


def _installed_from(tree: Tree, folder: str, needs: dict[str, Needs]) -> str:
    """Its workspace's root; or the nearest folder, itself included, that says what is needed."""
    for above in list(upward(folder))[1:]:
        workspace = table(pyproject_of(tree, above), "tool", "uv", "workspace")
        name = inside(folder, above)
        is_member, is_excluded = (
            any(fits(name, posixpath.normpath(pattern)) for pattern in strings(workspace, key))
            for key in ("members", "exclude")
        )
        if is_member and not is_excluded and above in needs:
            return above
    stating = {above for above, each in needs.items() if each.required or each.built or each.name or each.python}
    home = nearest(folder, stating)
    return folder if home is None else home
