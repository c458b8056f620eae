"""Which checks should run which test files, and which changed code no check covers."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.suites.files import RUN_BY, is_code, is_for_tests, suffix_of
from l2mac_tui.evaluator.tree import nearest, within

# Cargo, Maven and Gradle find their tests by themselves, and name them in ways that their source does not show.
_COMPARED = ("python", "node", "go", "make")
_MOST_SPOILED = 200


@dataclass(frozen=True)
class Suite:
    checks: tuple[Check, ...]
    files: Sequence[str] = ()  # that hold its tests, as far as their names show
    code: Sequence[str] = ()  # where it has no such files, some of the code that it is to try


def suites_of(projects: Sequence[Project], files: Collection[str], test_files: Iterable[str]) -> list[Suite]:
    """Each test file belongs to the nearest project that runs tests in its language."""
    checks = {(project.folder, project.toolchain): _test_checks(project) for project in projects}
    checks = {key: own for key, own in checks.items() if own}
    # For each language, the folders whose tests are run, each with its toolchain. A Makefile comes last.
    runners = {
        suffix: {folder: own for own in ("make", *toolchains) for folder, toolchain in checks if toolchain == own}
        for suffix, toolchains in RUN_BY.items()
    }
    owned = defaultdict(list)
    for path in test_files:
        folders = runners[suffix_of(path)]
        folder = nearest(posixpath.dirname(path), folders)
        if folder is not None:
            owned[folder, folders[folder]].append(path)

    suites = []
    for (folder, toolchain), own in checks.items():
        if toolchain not in _COMPARED:
            suites.append(Suite(own))
        elif owned[folder, toolchain] or toolchain in ("python", "go"):
            suites.append(Suite(own, owned[folder, toolchain]))
        else:
            suites.append(Suite(own, code=code_in(folder, files)))
    return suites


def code_in(folder: str, files: Iterable[str]) -> list[str]:
    """Here a file such as test.js counts as code, since no name marks it as one test file among many."""
    code = (path for path in files if within(path, folder) and suffix_of(path) in RUN_BY)
    return sorted(code, key=lambda path: (not is_for_tests(path), path.count("/")))[:_MOST_SPOILED]


def _test_checks(project: Project) -> tuple[Check, ...]:
    return tuple(check for check in project.checks if check.kind == "tests")


def uncovered(changed: Iterable[str], projects: Sequence[Project], covering: Collection[str]) -> list[str]:
    """Return the changed code that none of the `covering` checks, given by name, can have run."""
    tested = [project for project in projects if any(check.name in covering for check in project.checks)]
    folders = {project.folder for project in projects}

    @cache
    def is_covered(folder: str, suffix: str) -> bool:
        home = nearest(folder, folders)
        there = [project for project in projects if project.folder == home]
        # A folder can be a project in two languages, and the tests of one say nothing of the other.
        own = [project for project in there if project.toolchain in RUN_BY.get(suffix, ())]
        return any(_may_run(tester, project) for tester in tested for project in own or there)

    code = (path for path in changed if is_code(path) and not _needs_no_test(path))
    return sorted(path for path in code if not is_covered(posixpath.dirname(path), suffix_of(path)))


def _may_run(tester: Project, project: Project) -> bool:
    """Whether one project's tests can reach another's code."""
    if tester.installation is project.installation:
        return True
    return within(project.folder, tester.folder) and tester.toolchain in (project.toolchain, "make")


def _needs_no_test(path: str) -> bool:
    """Whether it is documentation, or the settings of a tool."""
    return path.startswith((".", "doc/", "docs/", "examples/")) or ".config." in path
