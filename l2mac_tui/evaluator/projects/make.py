"""A Makefile's test target, for tests that no other toolchain runs."""

import posixpath
import re
from collections.abc import Collection

from l2mac_tui.evaluator.checks.check import Check
from l2mac_tui.evaluator.projects.project import Installation, Project, own_folders
from l2mac_tui.evaluator.tree import Tree, within

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_KNOWN_RUNNER = re.compile(
    r"\b(pytest|py\.test|tox|nox|unittest|manage\.py|npm|pnpm|yarn|cargo|mvnw?|gradlew?|go\)? test)\b", re.IGNORECASE
)


class _Make(Installation):
    description = "Make"
    probe = "make --version"


def _has_target(rules: str, name: str) -> bool:
    """Only a line's first mention of the name is tried: trying each would be quadratic."""
    return bool(re.search(rf"^(?>(\S+ )*?{name}(?= |:(?!=)))( \S+)*:(?!=)", rules, re.M))


def find(tree: Tree, tested: Collection[str], other_tests: Collection[str]) -> list[Project]:
    """`tested` are the folders whose tests are run already, and `other_tests` the files that those do not run."""
    projects = []
    for folder in own_folders(tree, *_MAKEFILES):
        rules = "\n".join(tree.text(posixpath.join(folder, name)) for name in _MAKEFILES)
        targets = [name for name in ("test", "check") if _has_target(rules, name)]
        is_beside_others = any(within(other, folder) or within(folder, other) for other in tested)
        runs_more = any(within(path, folder) for path in other_tests) and not _KNOWN_RUNNER.search(rules)
        if targets and (runs_more or not is_beside_others):
            command = f"make {targets[0]}"
            check = Check(command, command, "tests", folder, every_step=f"{command} -i", failure_status=2)
            projects.append(Project(folder, "make", _Make(), [check]))
    return projects
