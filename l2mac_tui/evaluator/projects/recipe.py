"""A recipe as a project at the top of the store, with the recipe's install and its test commands."""

import re
from dataclasses import replace

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.check import named_checks
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.project import RECIPE, Installation, Problem, Project
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.text import brief_list, one_line

# We cannot know what an install reads, so it runs again when any file that may list dependencies has changed.
_LISTS_DEPENDENCIES = re.compile(
    r"(^|/)(Gemfile|Pipfile|cpanfile|DESCRIPTION|(composer|package|deno)\.json|mix\.exs|pubspec\.yaml|go\.mod|pom\.xml"
    r"|(Cargo|pyproject|Project)\.toml|setup\.(py|cfg)|deps\.edn|build\.(sbt|gradle(\.kts)?)|[^/]*requirements[^/]*\.txt"
    r"|[^/]*\.(gemspec|csproj|cabal|rockspec))$"
)


def with_recipe(tree: Tree, detected: list[Project]) -> list[Project]:
    """Add the recipe's project, last. If the recipe has test commands, they take the place of those detected."""
    keys = tree.recipe.keys
    if not (keys.check or keys.install or tree.recipe.programs.to_install):
        return detected
    if keys.check:
        detected = [_without_tests(project) for project in detected]
    installation = RecipeInstallation(tree, [project.installation for project in detected])
    return [*detected, Project("", RECIPE, installation, named_checks(keys.check, "tests", "the recipe's tests"))]


def _without_tests(project: Project) -> Project:
    checks = [check for check in project.checks if check.kind != "tests"]
    return replace(project, checks=checks, unreachable_tests=[])


async def provide_programs(runner: Runner) -> Problem | None:
    """Install the packages from conda-forge that the recipe needs, if the user allows it."""
    programs = runner.recipe.programs
    if programs.are_installed:
        return None
    what = f"{brief_list(programs.to_install)} from conda-forge"
    if not await runner.may_install(what):
        return installs.not_allowed(what)
    runner.show(f"Installing {what}\n")
    finished = await programs.install()
    if finished.ok:
        return None
    detail = f"Installing {what} failed ({finished.ending}):\n{excerpt(runner.variables.cut(finished.output))}"
    return Problem(detail, of_machine=not runner.recipe.is_by_agent)


class RecipeInstallation(Installation):
    """Runs once in a session, since nothing shows whether what it made is still there."""

    def __init__(self, tree: Tree, others: list[Installation]) -> None:
        """The `others` are installed first, and the recipe's commands may add to them."""
        recipe = tree.recipe
        self._commands = recipe.keys.install
        self._others = list(dict.fromkeys(others))
        self._made_from = tree.recipe_installs
        self._inputs = (self._commands, recipe.keys.env, recipe.programs, _input_files(tree, self._commands))
        self.downloads = not recipe.programs.are_installed
        parts = ["the recipe"]
        if recipe.programs.to_install:
            parts.append(f"conda-forge has {brief_list(recipe.programs.to_install)}")
        if self._commands:
            parts.append(f"it runs {one_line('; '.join(self._commands))}")
        self.description = "; ".join(parts)

    def forget(self, runner: Runner) -> None:
        """Have the next `prepare` run the commands again, since the runner's folder has been made afresh."""
        self._made_from.pop(runner.root_on_disk, None)

    async def prepare(self, runner: Runner) -> Problem | None:
        problem = await provide_programs(runner)
        if problem or not self._commands or self._made_from.get(runner.root_on_disk) == self._inputs:
            return problem
        self.forget(runner)
        problem = await self._install(runner)
        if not problem:
            self._made_from[runner.root_on_disk] = self._inputs
        return problem

    async def _install(self, runner: Runner) -> Problem | None:
        what = f"what {RECIPE_FILE} lists ({one_line('; '.join(self._commands))})"
        script = "\n".join(["set -e", *(f"(\n{command}\n)" for command in self._commands)])
        resources = NO_RESOURCES
        for other in self._others:
            resources = resources.over(other.resources_for_installing(runner))
        is_allowed = runner.settings.allow_network or runner.consent.is_granted("install")
        if runner.sandboxed and not is_allowed:  # many only build something, which needs no permission
            finished = await runner.shell(script, resources)
            if finished.ok or not runner.refused_hosts:
                return installs.problem_of(runner, what, finished)
            runner.environments.forget_refused(runner.refused_hosts)
        return await installs.install(runner, what, script, "", resources)


def _input_files(tree: Tree, commands: tuple[str, ...]) -> list[object]:
    """Return the files that may list dependencies or that the commands name, each with its version."""
    if not commands:
        return []
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", " ".join(commands))}
    paths = {*tree.paths.matching(_lists_dependencies), *words.intersection(tree.files)}
    return [(path, tree.files[path]) for path in sorted(paths)]


def _lists_dependencies(path: str) -> bool:
    return bool(_LISTS_DEPENDENCIES.search(path))
