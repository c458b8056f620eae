"""Finds a store's projects, and which of them a change can have affected."""

import hashlib
import posixpath
from collections import defaultdict

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.projects.project import TEST_FOLDERS, Project, is_aside, is_sample
from l2mac_tui.evaluator.suites.files import RUN_BY, is_named_as_test, may_hold_tests, suffix_of
from l2mac_tui.evaluator.tree import Tree, nearest, within
from l2mac_tui.store.worktree.disk import LINK

_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")


def find_projects(tree: Tree, settings: Settings) -> list[Project]:
    # These would delay the first frame.
    from l2mac_tui.evaluator.projects import compiled, make
    from l2mac_tui.evaluator.projects.node import toolchain as node
    from l2mac_tui.evaluator.projects.python import toolchain as python

    toolchains = (python.find, node.find, compiled.cargo, compiled.go, compiled.maven, compiled.gradle)
    projects = [project for toolchain in toolchains for project in toolchain(tree, settings)]
    projects += make.find(tree, _tested(projects), _tests_beyond(tree, projects))
    return sorted(projects, key=lambda project: project.folder)


def _tested(projects: list[Project], *toolchains: str) -> set[str]:
    chosen = (project for project in projects if not toolchains or project.toolchain in toolchains)
    return {project.folder for project in chosen if has_tests(project.checks)}


def _test_files(tree: Tree) -> list[str]:
    """Python's toolchain finds all of its own, so those are left out."""
    return [path for path in own_test_files(tree) if suffix_of(path) != "py"]


def own_test_files(tree: Tree) -> list[str]:
    """Return the files that may hold tests, apart from those of a project that is only a sample or a fixture."""
    # A manifest in the test folder itself only says what the tests need.
    others = {folder for folder in passed_over(tree) if posixpath.basename(folder) not in ("e2e", *TEST_FOLDERS)}
    return [path for path in tree.files if may_hold_tests(path) and nearest(posixpath.dirname(path), others) is None]


def _tests_beyond(tree: Tree, projects: list[Project]) -> list[str]:
    """Files that look like tests, in a language that no project around them tests."""
    tested = {suffix: _tested(projects, "make", *toolchains) for suffix, toolchains in RUN_BY.items()}
    folders = {path: posixpath.dirname(path) for path in _test_files(tree)}
    return [
        path
        for path, folder in folders.items()
        if nearest(folder, tested[suffix_of(path)]) is None and not is_sample(folder)
    ]


def passed_over(tree: Tree) -> list[str]:
    """Folders with a manifest that are taken for samples or fixtures."""
    return [folder for folder in tree.folders_with(*_MANIFESTS) if is_aside(folder)]


def unreachable_tests(tree: Tree, projects: list[Project]) -> list[str]:
    """Test files that no check runs."""
    tested = _tested(projects)
    made = _tested(projects, "make")
    found = [path for each in projects for path in each.unreachable_tests if nearest(each.folder, made) is None]
    for path in _tests_beyond(tree, projects):
        # Among another language's tests, it is likely a helper or a sample unless its own name says otherwise.
        # A shell script named so is as likely to start those tests, or to try a release.
        is_own_test = is_named_as_test(path) and suffix_of(path) != "sh"
        if is_own_test or nearest(posixpath.dirname(path), tested) is None:
            found.append(path)
    if not tested:
        found += [path for path in _test_files(tree) if "e2e" in path.split("/")]
    return sorted(set(found))


def fingerprints(tree: Tree, projects: list[Project]) -> dict[str, str]:
    """For each project's folder, a hash of every file that can affect its checks. In doubt, a file can."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for project in projects:
        names[project.folder] |= {project.name, posixpath.basename(project.folder)} - {""}
    hashes = {folder: hashlib.sha256() for folder in (*names, "")}
    with_links = set()
    for path, entry in sorted(tree.files.items()):
        owner = nearest(posixpath.dirname(path), names) or ""
        hashes[owner].update(ascii((path, entry)).encode())
        if entry.mode == LINK:
            with_links.add(owner)

    uses = {"": set[str]()}
    for folder in names:
        if folder in with_links or not folder:
            uses[folder] = set(names)
            continue
        # In Python and on the JVM, what is imported need not be named like its folder or its package.
        kinds = {p.toolchain for p in projects if p.folder == folder} - {"node"}
        mentioned = tree.words_in(folder, {name for other in names if other != folder for name in names[other]})
        uses[folder] = {
            p.folder for p in projects if p.folder and (p.toolchain in kinds or names[p.folder] & mentioned)
        }
        uses[folder] |= {other for other in names if within(other, folder)}
    result = {}
    for folder in names:
        reached = set[str]()
        waiting = {folder}
        while waiting:
            reached |= waiting
            waiting = {used for each in waiting for used in uses[each]} - reached
        reached |= {above for above in hashes for each in reached if within(each, above)}  # shared settings and files
        result[folder] = "".join(hashes[each].hexdigest() for each in sorted(reached))
    return result
