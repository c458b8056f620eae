"""Finds a store's projects, and the tests that none of them runs."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.projects.project import ANY_LANGUAGE, TEST_FOLDERS, Project, is_sample, is_sample_or_tests
from l2mac_tui.evaluator.suites.file_kinds import RUN_BY, is_named_as_test, may_hold_tests, suffix_of
from l2mac_tui.evaluator.tree import Tree, folder_of, name_of, nearest

_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")


def find_projects(tree: Tree, settings: Settings) -> list[Project]:
    # These would delay the first frame.
    from l2mac_tui.evaluator.projects import compiled, make, recipe
    from l2mac_tui.evaluator.projects.node import toolchain as node
    from l2mac_tui.evaluator.projects.python import toolchain as python

    projects = []
    for find in (python.find, node.find, compiled.cargo, compiled.go, compiled.maven, compiled.gradle):
        projects += find(tree, settings)
    projects += make.find(tree, _tested_folders(projects), _tests_without_toolchain(tree, projects))
    return recipe.with_recipe(tree, sorted(projects, key=lambda project: project.folder))


def sample_projects(tree: Tree) -> list[str]:
    """Return the folders with a manifest that are taken for samples or fixtures."""
    return [folder for folder in tree.folders_with(*_MANIFESTS) if is_sample_or_tests(folder)]


def own_test_files(tree: Tree) -> list[str]:
    """Return the files that may hold tests, apart from those of a project that is only a sample or a fixture."""
    # A manifest in the test folder itself only says what the tests need.
    samples = {folder for folder in sample_projects(tree) if name_of(folder) not in ("e2e", *TEST_FOLDERS)}
    return [path for path in tree.paths.matching(may_hold_tests) if nearest(folder_of(path), samples) is None]


def unreachable_tests(tree: Tree, projects: list[Project]) -> list[str]:
    """Return the test files that no check runs."""
    tested = _tested_folders(projects)
    tested_in_any_language = _tested_folders(projects, *ANY_LANGUAGE)
    unreachable = set()
    for project in projects:
        if nearest(project.folder, tested_in_any_language) is None:
            unreachable.update(project.unreachable_tests)
    for path in _tests_without_toolchain(tree, projects):
        # Among another language's tests, a file is likely a helper or a sample unless its own name says otherwise.
        # A shell script with such a name is as likely to start those tests, or to try a release.
        is_own_test = is_named_as_test(path) and suffix_of(path) != "sh"
        if is_own_test or nearest(folder_of(path), tested) is None:
            unreachable.add(path)
    if not tested:
        unreachable.update(path for path in _non_python_test_files(tree) if "e2e" in path.split("/"))
    return sorted(unreachable)


def _tested_folders(projects: list[Project], *toolchains: str) -> set[str]:
    """Return the folders of the projects that run tests: with one of these toolchains, if any are given."""
    if toolchains:
        projects = [project for project in projects if project.toolchain in toolchains]
    return {project.folder for project in projects if has_tests(project.checks)}


def _non_python_test_files(tree: Tree) -> list[str]:
    """Leave out Python's test files, since its toolchain finds all of them."""
    return [path for path in own_test_files(tree) if suffix_of(path) != "py"]


def _tests_without_toolchain(tree: Tree, projects: list[Project]) -> list[str]:
    """Return the files that look like tests, in a language that no project around them tests."""
    tested = {suffix: _tested_folders(projects, *ANY_LANGUAGE, *toolchains) for suffix, toolchains in RUN_BY.items()}
    paths = []
    for path in _non_python_test_files(tree):
        folder = folder_of(path)
        if nearest(folder, tested[suffix_of(path)]) is None and not is_sample(folder):
            paths.append(path)
    return paths
