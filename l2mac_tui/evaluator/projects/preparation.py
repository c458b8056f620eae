"""Gets the projects' environments ready, before anything of theirs runs."""

from collections.abc import Collection
from dataclasses import dataclass

from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.projects.project import Installation, Problem, Project
from l2mac_tui.store.worktree import disk


@dataclass(frozen=True)
class Prepared:
    resources: Resources  # of all projects together, for a command that may go anywhere
    problems: dict[Installation, Problem]

    @property
    def complaints(self) -> str:
        return "\n".join(problem.detail for problem in self.problems.values())


async def prepare(runner: Runner, projects: list[Project], needed: Collection[Installation] | None = None) -> Prepared:
    """Only what is `needed` may download anything; by default all is."""
    # These would delay the first frame.
    from l2mac_tui.evaluator.projects.python.installation import PythonInstallation
    from l2mac_tui.evaluator.projects.python.venv import by_working_folder

    resources = Resources()
    problems = {}
    pythons = {p.folder: p.installation.resources for p in projects if isinstance(p.installation, PythonInstallation)}
    try:
        for installation in dict.fromkeys(project.installation for project in projects):
            resources = resources.over(installation.resources)
            if needed is not None and installation not in needed:
                await installation.prepare_probe(runner)
            elif problem := await installation.prepare(runner):
                problems[installation] = problem
        if len({each.path for each in pythons.values()}) > 1:
            resources = by_working_folder(runner.root, runner.own_cache, pythons).over(resources)
    except OSError as error:
        disk.check_room(runner.cache)
        raise Halt("checks", f"Cannot prepare the project's environment: {error}. Mend that, then resume.") from error
    return Prepared(resources, problems)
