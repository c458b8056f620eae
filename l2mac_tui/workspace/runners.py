"""Makes runners for a run's processes, from what its lanes share: variables, logins, consent and environments."""

import asyncio

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.active_recipe import ActiveRecipe, not_allowed, requests_of
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.environments import Environments
from l2mac_tui.environment.keeper import remove_abandoned
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.sandbox import folder_of_environments
from l2mac_tui.environment.store_paths import bare_paths, registry_addresses
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun, Run
from l2mac_tui.recording.signals import EnvironmentChanged, Notice, Output
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.workspace.agent_environments import AgentEnvironments
from l2mac_tui.workspace.already_mentioned import Mentions
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.secrets import guarded_variables


def settings_for_processes(state: State) -> Settings:
    """Return the run's settings. The demo needs no sandbox, since it runs only code that ships with the product."""
    if state.runs_only_shipped_code:
        return state.settings.changed({"sandbox": False})
    return state.settings


class Runners:
    def __init__(self, run: MainRun, workspace: MainWorkspace, consent: Consent) -> None:
        self._run = run
        self._workspace = workspace
        self._consent = consent
        self._variables: Variables | None = None
        self._mentions = Mentions()
        self.environments = Environments(lambda: run.signal(EnvironmentChanged()))
        self.of_agents = AgentEnvironments(run, self.environments)
        workspace.take_whether_loose = self.of_agents.take_whether_loose

    async def make(self, store: FileStore, output_to: Run | None, recipe: ActiveRecipe) -> Runner:
        """Return a runner for `run_guarded` or for a checkout. Those tell it what to hide."""

        def show(text: str) -> None:
            if output_to:
                output_to.signal(Output(text))

        settings = settings_for_processes(self._run.state)
        variables = await self.variables()
        self.environments.note_refused(not_allowed(recipe.keys.allow_host, settings))
        for request in self._mentions.new_among("request", requests_of(recipe.keys, settings, variables)):
            self._run.signal(Notice(request))
        return Runner(
            bare_paths(store),
            settings,
            variables,
            self._consent,
            show,
            self._workspace.backups.too_large_to_copy,
            self._registry_addresses,
            recipe=recipe,
            environments=self.environments,
        )

    @property
    def are_sandboxed(self) -> bool:
        return settings_for_processes(self._run.state).sandbox and not self._consent.is_granted("unsandboxed")

    async def variables(self) -> Variables:
        """Return the user's variables. They are read once, so that no agent can change them by editing their file."""
        settings = settings_for_processes(self._run.state)
        if self._variables is None:
            base = self._run.state.history.base
            try:
                self._variables = await self._workspace.call(
                    lambda store: guarded_variables(store.repository, settings, base)
                )
            except Refusal as refusal:
                raise Halt("checks", str(refusal)) from refusal
        if self._variables.values:  # an instruction may have a model of its own
            self._variables = self._variables.without_keys(self._run.state.models, settings)
        return self._variables

    async def _registry_addresses(self) -> list[str]:
        """Return the registries that the user's own project files name. One that an agent adds gets no login."""
        base = self._run.state.history.base
        was_made = self._workspace.backups.copies.was_made
        return await self._workspace.call(lambda store: registry_addresses(store, base, was_made))

    def tell_user(self, hints: list[str]) -> None:
        """Show each hint about the sandbox once per session."""
        for hint in self._mentions.new_among("hint", hints):
            self._run.signal(Notice(f"A failure may not be the code's fault. {hint}"))

    async def close(self) -> None:
        await self.environments.close(*self.environments.open_ones)
        await asyncio.to_thread(remove_abandoned, folder_of_environments(self._workspace.store.root))
