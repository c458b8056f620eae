"""Works out which checks should run which test files, and which changed code no check covers."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.project import ANY_LANGUAGE, Project
from l2mac_tui.evaluator.suites.file_kinds import RUN_BY, is_code, is_for_tests, suffix_of
from l2mac_tui.evaluator.tree import nearest, within

# The toolchains whose results are compared with their test files. Cargo, Maven and Gradle find their tests by
# themselves, and name them in ways that their source does not show.
_COMPARED_TOOLCHAINS = ("python", "node", "go", *ANY_LANGUAGE)
_MAX_PROBED_FILES = 200


@dataclass(frozen=True)
class Suite:
    checks: tuple[Check, ...]
    files: Sequence[str] = ()  # the files that hold its tests, as far as their names show
    code: Sequence[str] = ()  # if it has no such files, some of the code that it should test


class _Owner(NamedTuple):
    """Identifies a project that runs tests."""

    folder: str
    toolchain: str


def suites_of(projects: Sequence[Project], files: Collection[str], test_files: Iterable[str]) -> list[Suite]:
    """Return a suite for each project that runs tests."""
    all_checks = {_Owner(project.folder, project.toolchain): _test_checks(project) for project in projects}
    checks_by_owner = {owner: checks for owner, checks in all_checks.items() if checks}
    files_by_owner = _assign_test_files(test_files, checks_by_owner)

    suites = []
    for owner, checks in checks_by_owner.items():
        own_files = files_by_owner.get(owner, [])
        if owner.toolchain not in _COMPARED_TOOLCHAINS:
            suites.append(Suite(checks))
        elif own_files or owner.toolchain in ("python", "go"):
            suites.append(Suite(checks, own_files))
        else:
            suites.append(Suite(checks, code=code_in(owner.folder, files)))
    return suites


def _test_checks(project: Project) -> tuple[Check, ...]:
    return tuple(check for check in project.checks if check.kind == "tests")


def _assign_test_files(test_files: Iterable[str], owners: Collection[_Owner]) -> dict[_Owner, list[str]]:
    """Give each test file to the nearest project that runs tests in its language."""
    owners_by_suffix = {suffix: _owners_by_folder(owners, toolchains) for suffix, toolchains in RUN_BY.items()}
    files_by_owner = defaultdict(list)
    for path in test_files:
        candidates = owners_by_suffix[suffix_of(path)]
        folder = nearest(posixpath.dirname(path), candidates)
        if folder is not None:
            files_by_owner[candidates[folder]].append(path)
    return files_by_owner


def _owners_by_folder(owners: Collection[_Owner], toolchains: tuple[str, ...]) -> dict[str, _Owner]:
    """Return the projects that use one of the toolchains. Make and a recipe count where a folder has no other."""
    by_folder = {}
    for toolchain in (*ANY_LANGUAGE, *toolchains):
        for owner in owners:
            if owner.toolchain == toolchain:
                by_folder[owner.folder] = owner
    return by_folder


def code_in(folder: str, files: Iterable[str]) -> list[str]:
    """Return a sample of the folder's code: first what is for tests, then what is nearest the top.

    Here a file such as test.js counts as code, since no name marks it as one test file among many.
    """
    code = [path for path in files if within(path, folder) and suffix_of(path) in RUN_BY]
    code.sort(key=lambda path: (not is_for_tests(path), path.count("/")))
    return code[:_MAX_PROBED_FILES]


def uncovered(changed: Iterable[str], projects: Sequence[Project], covering: Collection[str]) -> list[str]:
    """Return the changed code that none of the `covering` checks, given by name, can have run."""
    testers = [project for project in projects if any(check.name in covering for check in project.checks)]
    project_folders = {project.folder for project in projects}

    @cache
    def is_covered(folder: str, suffix: str) -> bool:
        for project in _projects_for(suffix, nearest(folder, project_folders), projects):
            if any(_may_run(tester, project) for tester in testers):
                return True
        return False

    code = [path for path in changed if is_code(path) and not _needs_no_test(path)]
    return sorted(path for path in code if not is_covered(posixpath.dirname(path), suffix_of(path)))


def _projects_for(suffix: str, folder: str | None, projects: Sequence[Project]) -> list[Project]:
    """Return the projects in the folder that a file with this suffix may belong to."""
    in_folder = [project for project in projects if project.folder == folder]
    # A folder can be a project in two languages, and the tests of one say nothing about the other.
    in_language = [project for project in in_folder if project.toolchain in RUN_BY.get(suffix, ())]
    return in_language or in_folder


def _may_run(tester: Project, project: Project) -> bool:
    """Tell whether one project's tests can reach another's code."""
    if tester.installation is project.installation:
        return True
    return within(project.folder, tester.folder) and tester.toolchain in (project.toolchain, *ANY_LANGUAGE)


def _needs_no_test(path: str) -> bool:
    """Tell whether the file is documentation, or the settings of a tool."""
    return path.startswith((".", "doc/", "docs/", "examples/")) or ".config." in path
