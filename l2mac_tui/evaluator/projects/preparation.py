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
    resources: Resources  # of all projects together, for a command that may run in any of them
    problems: dict[Installation, Problem]

    @property
    def complaints(self) -> str:
        return "\n".join(problem.detail for problem in self.problems.values())


async def prepare(runner: Runner, projects: list[Project], needed: Collection[Installation] | None = None) -> Prepared:
    """Prepare each project's installation. If `needed` is given, only those installations may download anything."""
    resources = Resources()
    problems = {}
    try:
        for installation in dict.fromkeys(project.installation for project in projects):
            resources = resources.over(installation.resources)
            if needed is not None and installation not in needed:
                await installation.prepare_probe(runner)
            elif problem := await installation.prepare(runner):
                problems[installation] = problem
        resources = _with_python_by_folder(resources, runner, projects)
    except OSError as error:
        disk.check_room(runner.cache)
        raise Halt("checks", f"Cannot prepare the project's environment: {error}. Fix that, then resume.") from error
    return Prepared(resources, problems)


def _with_python_by_folder(resources: Resources, runner: Runner, projects: list[Project]) -> Resources:
    """If there are several Python environments, let a command's working folder choose among them."""
    # These would delay the first frame.
    from l2mac_tui.evaluator.projects.python.installation import PythonInstallation
    from l2mac_tui.evaluator.projects.python.venv import by_working_folder

    environments = {}
    for project in projects:
        if isinstance(project.installation, PythonInstallation):
            environments[project.folder] = project.installation.resources
    search_paths = {environment.path for environment in environments.values()}
    if len(search_paths) <= 1:
        return resources
    return by_working_folder(runner.root, runner.own_cache, environments).over(resources)
