"""Finds a store's projects, and which of them a change can have affected."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects import compiled
from l2mac_tui.evaluator.projects.node import toolchain as node
from l2mac_tui.evaluator.projects.project import Installation, Project, is_aside, is_sample, own_folders
from l2mac_tui.evaluator.projects.python import toolchain as python
from l2mac_tui.evaluator.tree import Tree, nearest, within
from l2mac_tui.store.disk import LINK

Toolchain = Callable[[Tree, Settings], list[Project]]
TOOLCHAINS: tuple[Toolchain, ...] = (
    python.find,
    node.find,
    compiled.cargo,
    compiled.go,
    compiled.maven,
    compiled.gradle,
)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml")
_ANY_TEST = re.compile(
    r"(^|/)(test_[^/]*|[^/]*([._-](test|spec)|Tests?)|(tests?|spec)/[^/]*)"
    r"\.([cm]?[jt]sx?|rb|php|c|cc|cpp|cs|exs|swift|kt|java|scala|dart|lua|go|rs|zig|hs|jl|bats|sh)$"
)


def find_projects(tree: Tree, settings: Settings) -> list[Project]:
    projects = [project for toolchain in TOOLCHAINS for project in toolchain(tree, settings)]
    for folder in own_folders(tree, *_MAKEFILES):
        # A Makefile's test target usually starts the tests of a project that is checked already.
        around = (p for p in projects if within(p.folder, folder) or within(folder, p.folder))
        if any(check.kind == "tests" for project in around for check in project.checks):
            continue
        rules = "\n".join(tree.text(posixpath.join(folder, name)) for name in _MAKEFILES)
        if targets := [
            name for name in ("test", "check") if re.search(rf"^(\S+ )*{name}( \S+)*:(?!=)", rules, re.MULTILINE)
        ]:
            make = Installation()
            make.description, make.probe = "Make", "make --version"
            projects.append(
                Project(
                    folder,
                    "make",
                    make,
                    [Check(f"make {targets[0]}", f"make {targets[0]}", "tests", folder, failure_status=2)],
                )
            )
    return sorted(projects, key=lambda project: project.folder)


def passed_over(tree: Tree) -> list[str]:
    """Folders with a manifest that are taken for samples or fixtures."""
    return [folder for folder in tree.folders_with(*_MANIFESTS) if is_aside(folder)]


def unreachable_tests(tree: Tree, projects: list[Project]) -> list[str]:
    """Test files that no check runs."""
    tested = {project.folder for project in projects if any(check.kind == "tests" for check in project.checks)}
    made = {project.folder for project in projects if project.toolchain == "make"}
    found = [
        path for project in projects for path in project.unreachable_tests if nearest(project.folder, made) is None
    ]
    for path in filter(_ANY_TEST.search, tree.files) if "" not in tested else ():
        folder = posixpath.dirname(path)
        if nearest(folder, tested) is None and not is_sample(folder):
            found.append(path)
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
        reached, waiting = set[str](), {folder}
        while waiting:
            reached |= waiting
            waiting = {used for each in waiting for used in uses[each]} - reached
        reached |= {above for above in hashes for each in reached if within(each, above)}  # shared settings and files
        result[folder] = "".join(hashes[each].hexdigest() for each in sorted(reached))
    return result
