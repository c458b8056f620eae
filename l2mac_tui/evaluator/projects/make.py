"""Finds a Makefile's test target, for tests that no other toolchain runs."""

import posixpath
import re
from collections.abc import Collection

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.project import Installation, Project, own_folders
from l2mac_tui.evaluator.tree import Tree, within

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAKE_FAILED = 2  # its exit status
_KNOWN_RUNNER = re.compile(
    r"\b(pytest|py\.test|tox|nox|unittest|manage\.py|npm|pnpm|yarn|cargo|mvnw?|gradlew?|go\)? test)\b", re.IGNORECASE
)


class _Make(Installation):
    description = "Make"
    probe = "make --version"


def find(tree: Tree, tested: Collection[str], other_tests: Collection[str]) -> list[Project]:
    """Find the projects that Make tests.

    `tested` are the folders whose tests other toolchains run, and `other_tests` are the test files that those do not.
    """
    projects = []
    for folder in own_folders(tree, *_MAKEFILES):
        rules = "\n".join(tree.text(posixpath.join(folder, name)) for name in _MAKEFILES)
        target = _test_target(rules)
        if not target:
            continue
        overlaps_others = any(within(other, folder) or within(folder, other) for other in tested)
        runs_more_tests = any(within(path, folder) for path in other_tests) and not _KNOWN_RUNNER.search(rules)
        if runs_more_tests or not overlaps_others:
            command = f"make {target}"
            check = Check(command, command, "tests", folder, every_step=f"{command} -i", failure_status=_MAKE_FAILED)
            projects.append(Project(folder, "make", _Make(), [check]))
    return projects


def _test_target(rules: str) -> str | None:
    for name in ("test", "check"):
        # Only a line's first mention of the name is tried: trying each would take quadratic time.
        if re.search(rf"^(?>(\S+ )*?{name}(?= |:(?!=)))( \S+)*:(?!=)", rules, re.MULTILINE):
            return name
    return None
