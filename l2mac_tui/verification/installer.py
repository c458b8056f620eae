"""Finds the projects in a workspace, and installs what their commands need."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.environment.active_recipe import ActiveRecipe
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.sandbox import home_of
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.installs import halt_if_refused
from l2mac_tui.evaluator.projects.libraries import Libraries
from l2mac_tui.evaluator.projects.preparation import Prepared, prepare
from l2mac_tui.evaluator.projects.project import Project, detected_installations
from l2mac_tui.evaluator.projects.recipe import provide_programs
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Files
from l2mac_tui.text import unix_lines
from l2mac_tui.verification.recipes import active_recipe
from l2mac_tui.verification.work import paths_in
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace
from l2mac_tui.workspace.runners import Runners, settings_for_processes

_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Cargo.toml", "go.mod")


def tree_of(state: State, store: FileStore, files_on_disk: Files | None = None) -> Tree:
    """Return the last commit's files, or those on disk, as the evaluator sees them: with the run's work and recipe."""
    work = state.history.work()
    start = work[0].parent if work else ""
    if files_on_disk is None:
        tree = Tree(store, store.files, start, paths_in(work))
        tree.recipe = active_recipe(state, store)
    else:
        tree = Tree(store, files_on_disk, start, paths_in(work))
        tree.recipe = active_recipe(state, store, unix_lines(tree.text(RECIPE_FILE)))
    return tree


def _has_manifest(store: FileStore) -> bool:
    return bool(Tree(store, store.files).paths.matching(_is_manifest))


def _is_manifest(path: str) -> bool:
    return "requirements" in path or path.endswith(_MANIFESTS)


class Installer:
    def __init__(self, run: Run, workspace: Workspace, runners: Runners) -> None:
        self._run = run
        self._workspace = workspace
        self._runners = runners
        self._installed_for: object = None
        self._installed_projects: list[Project] = []

    async def recipe(self) -> ActiveRecipe:
        state = self._run.state.snapshot()
        return await self._workspace.call(partial(active_recipe, state))

    async def runner(self, *, quiet: bool = False) -> Runner:
        """Return a runner for this workspace. The output of a quiet one is not shown."""
        return await self._runners.make(self._workspace.store, None if quiet else self._run, await self.recipe())

    async def provide_programs(self) -> None:
        """Install the recipe's packages. This comes before projects are found, since it may bring their toolchain."""
        recipe = await self.recipe()
        if recipe.programs.are_installed:
            return
        self._run.signal(Working("installing programs from conda-forge"))
        problem = await provide_programs(await self.runner())
        if problem:  # any other failure comes up again with the recipe's install, where it is judged
            halt_if_refused(problem)

    async def _projects(self) -> list[Project]:
        state = self._run.state.snapshot()
        settings = settings_for_processes(state)
        return await self._workspace.call(lambda store: find_projects(tree_of(state, store), settings))

    async def libraries(self) -> Libraries:
        """Return the projects' libraries. Call its methods on the store's thread."""
        store = self._workspace.store
        home = home_of(store.home.root) if self._runners.are_sandboxed else Path.home()
        return Libraries(store, await self._projects(), home)

    async def library_versions(self) -> str:
        if not await self._workspace.call(_has_manifest):  # finding projects takes a while
            return ""
        libraries = await self.libraries()
        return await self._workspace.call(lambda _: libraries.versions())

    async def prepare(self, runner: Runner) -> Prepared:
        """Install what an agent's command needs."""
        if not runner.recipe.programs.are_installed:
            await self.provide_programs()
        projects = await self._projects()
        if self._run.state.setting_up:  # a recipe on trial must not change the user's files
            return await prepare(runner, projects, detected_installations(projects))
        return await prepare(runner, projects)

    async def install(self, runner: Runner) -> tuple[list[Project], str]:
        """Install for a command in a checkout, which shares the store's dependencies. Also return any errors."""
        if self._installed_for == (self._run.state.position.head, runner.recipe):
            return self._installed_projects, ""
        prepared = await self._guarded_install(runner, partial(self.prepare, runner))
        self._installed_projects = await self._projects()
        self._installed_for = (self._run.state.position.head, runner.recipe)
        return self._installed_projects, prepared.complaints

    async def install_in_store(self) -> None:
        """Update the packages that live among the user's files, since lanes install only for themselves."""
        if not self._run.state.settings.checks:
            return
        projects = await self._projects()
        needed = {project.installation for project in projects if project.installation.is_in_store}
        if not needed:
            return
        runner = await self.runner(quiet=True)
        if not await runner.authorise("the project's install"):
            return
        self._run.signal(Working("installing the project's packages"))
        prepared = await self._guarded_install(runner, partial(prepare, runner, projects, needed))
        if prepared.complaints:
            self._run.signal(Notice(f"The packages in your folder are out of date. {prepared.complaints}"))

    async def _guarded_install(self, runner: Runner, work: Callable[[], Awaitable[Prepared]]) -> Prepared:
        label = Label("Install dependencies", "command")
        prepared, effects = await run_guarded(self._run, self._workspace, runner, label, None, work)
        self._workspace.end_command(effects, maybe_users=True)
        return prepared

    async def environment_for_user(self, *, preparing: bool) -> dict[str, str]:
        """Return the environment variables with which a shell runs the projects as their checks do.

        Nothing is downloaded. The recipe's variables are left out, since this shell has no sandbox.
        """
        runner = await self.runner(quiet=True)
        runner.sandboxed = False
        projects = await self._projects()
        resources = NO_RESOURCES
        for project in projects:
            resources = resources.over(project.installation.resources)
        if preparing:
            prepared = await prepare(runner, projects, needed=())
            resources = prepared.resources
        resources = resources.over(runner.recipe.programs.resources)
        folders = [str(folder) for folder in resources.path]
        folders.append(os.environ.get("PATH", os.defpath))
        return {**runner.variables.values, **resources.variables, "PATH": os.pathsep.join(folders)}
