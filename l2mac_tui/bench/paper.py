"""The tasks of the L2MAC paper, and its four measures. They have no hidden tests, so a model judges the features."""

from pathlib import Path

from l2mac_tui.bench import copies
from l2mac_tui.bench.suite import Problem, Score, Suite, Work
from l2mac_tui.evaluator.checks.lint import Source, lint_many
from l2mac_tui.evaluator.suites.file_kinds import is_code, may_hold_tests
from l2mac_tui.program import requirements
from l2mac_tui.reports import requirement_status
from l2mac_tui.session import inspection
from l2mac_tui.store import opening
from l2mac_tui.store.worktree.disk import LINK
from l2mac_tui.text import decoded, read_input

_COMMENT_STARTS = ("#", "//")


class _Application(Problem):
    def __init__(self, name: str, task: str) -> None:
        self.name = name
        self.tasks = {"application": task}

    async def score(self, checkpoint: str, work: Work) -> Score:
        folder = work.scratch / "work"
        copies.copy_commit(work.store, work.commit, folder)
        code = _code_of(work)
        errors = await lint_many(folder, [Source(path, original="") for path in code if path.endswith(".py")])
        await copies.installed(folder, work.settings)
        inspected = await inspection.inspect(folder, work.settings)
        findings = await inspected.check()

        judged = await work.review()
        rows = requirement_status.statuses(judged)
        measures = {
            "errors": len(errors),
            "lines": sum(map(_lines_in, code.values())),
            "tests_passed": len(findings.tests.passed),
        }
        return Score(requirement_status.working(rows) or 0, len(judged.requirements), measures)


def _code_of(work: Work) -> dict[str, str]:
    """Return the text of each file of code or tests."""
    code = {}
    with opening.open_read_only(work.store) as store:
        for path, entry in store.objects.files(work.commit).items():
            if entry.mode != LINK and (is_code(path) or may_hold_tests(path)):
                code[path] = decoded(store.objects.read(entry.blob))
    return code


def _lines_in(code: str) -> int:
    """Count the lines that are neither blank nor a comment."""
    lines = [line.strip() for line in code.split("\n")]
    return sum(bool(line) and not line.startswith(_COMMENT_STARTS) for line in lines)


def load(data: Path) -> list[Problem]:
    """Find the authors' descriptions or, if there are none, take each Markdown file for a task."""
    files = {file.parent.name: file for file in data.rglob("description.txt")}
    if not files:
        files = {file.stem: file for file in data.glob("*.md")}
    problems: list[Problem] = []
    for name, file in sorted(files.items()):
        task = read_input(file, "task file")
        if requirements.checklist(task):
            problems.append(_Application(name, task))
    return problems


SUITE = Suite(load, "Features", "the folder data of github.com/samholt/L2MAC, at commit 441e9660")
