"""Finds the projects in a workspace, and installs what their commands need."""

import os
from collections.abc import Awaitable, Callable
from functools import partial, reduce

from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.preparation import Prepared, prepare
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Files
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace
from l2mac_tui.workspace.runners import Runners, settings_for_processes


def tree_of(state: State, store: FileStore, files: Files) -> Tree:
    work = state.history.work()
    return Tree(store, files, work[0].parent if work else "", {path for record in work for path in record.commit.paths})


class Installer:
    def __init__(self, run: Run, workspace: Workspace, runners: Runners) -> None:
        self._run = run
        self._workspace = workspace
        self._runners = runners
        self._installed: tuple[str, list[Project]] | None = None  # and for which commit

    async def _projects(self) -> list[Project]:
        state = self._run.state.snapshot()
        settings = settings_for_processes(state)
        return await self._workspace.call(lambda store: find_projects(tree_of(state, store, store.files), settings))

    async def prepare(self, runner: Runner) -> Prepared:
        """For an agent's command."""
        projects = await self._projects()
        return await prepare(runner, projects)

    async def install(self, runner: Runner) -> tuple[list[Project], str]:
        """For a command in a checkout, which borrows the store's dependencies. Also says what went wrong."""
        if not self._installed or self._installed[0] != self._run.state.position.head:
            prepared = await self._guarded_install(runner, partial(self.prepare, runner))
            projects = await self._projects()
            self._installed = self._run.state.position.head, projects
            return projects, prepared.complaints
        return self._installed[1], ""

    async def install_in_store(self) -> None:
        """Lanes install for themselves. The packages that a run would keep among the user's files must follow."""
        projects = await self._projects() if self._run.state.settings.checks else []
        if needed := {project.installation for project in projects if project.installation.is_in_store}:
            runner = await self._runners.make(self._workspace.store, None)
            if await runner.authorise("the project's install"):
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
        """What a shell needs in order to run the projects as their checks do. Nothing is downloaded."""
        runner = await self._runners.make(self._workspace.store, None)
        runner.sandboxed = False
        projects = await self._projects()
        resources = reduce(Resources.over, (project.installation.resources for project in projects), NO_RESOURCES)
        if preparing:
            resources = (await prepare(runner, projects, needed=())).resources
        path = os.pathsep.join([*map(str, resources.path), os.environ.get("PATH", os.defpath)])
        return {**runner.variables.values, **resources.variables, "PATH": path}
