"""The user's commands about where things run: the setup agent and its recipe, hosts, and agents' ports."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.active_recipe import not_allowed
from l2mac_tui.environment.lasting import Lasting
from l2mac_tui.environment.store_paths import paths_of
from l2mac_tui.environment.supervisor import Supervisor
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Domain
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.driver import Driver
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, fingerprint, unix_lines
from l2mac_tui.verification.recipes import active_recipe, as_text
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.runners import Runners

_GUARD_SECONDS = 0.5


class Running(NamedTuple):
    """A service or a command in the background, of an agent or of the checks."""

    job: str  # empty for the checks
    supervisor: Supervisor
    lasting: Lasting

    @property
    def addresses(self) -> list[str]:
        """Return where the user can reach it."""
        shared = self.supervisor.shared_ports
        return [f"http://localhost:{shared[port]}" for port in self.lasting.ports if port in shared]


def check_takes_a_recipe(domain: Domain, settings: Settings) -> None:
    if not (settings.checks and domain.commands and evaluator_of(domain).checks_projects):
        raise Refusal("A recipe says how a project's tests run, and with these settings no project is checked.")
    if settings.check:
        raise Refusal("--check takes the place of a recipe's tests, so the setup agent would have nothing to find.")


def check_can_set_up(state: State) -> None:
    """Raise Refusal if the setup agent cannot be called now."""
    if state.start.demo:
        raise Refusal("The demo's scripted model cannot find a recipe.")
    check_takes_a_recipe(state.start.domain, state.settings)
    if state.registry.started or state.lanes:  # a new recipe's old failures could not be told from the agents' own
        raise Refusal(
            "This run has begun to build. Roll it back to before its first instruction, "
            "or let it end and then run `l2mac-tui setup`."
        )


class EnvironmentCommands:
    def __init__(self, run: MainRun, workspace: MainWorkspace, driver: Driver, runners: Runners) -> None:
        self._run = run
        self._workspace = workspace
        self._driver = driver
        self._runners = runners
        self._guarding: set[asyncio.Task[None]] = set()
        self.has_asked_for_setup = False  # since the run was opened

    async def ask_for_setup(self) -> None:
        """Give the next turn to the setup agent, or the one after the planner's."""
        check_can_set_up(self._run.state)
        async with self._driver.exclusive():
            check_can_set_up(self._run.state)
            if not self._run.state.setup.began:
                self._run.record(ev.SetupBegan(None))
        self.has_asked_for_setup = True

    async def call_off_setup(self) -> None:
        """End a set-up that the user asked for, with the recipe as it was."""
        async with self._driver.exclusive(saving=False):
            self._run.record(ev.SetupEnded())

    async def save_recipe(self) -> None:
        """Commit the setup agent's recipe as the user's l2mac.toml."""
        if self._driver.busy:
            raise Refusal("Pause the run first.")
        async with self._driver.exclusive():
            accepted = self._run.state.unsaved_recipe
            if not accepted:
                raise Refusal("There is no recipe to save.")

            state = self._run.state.snapshot()

            def write(store: FileStore) -> None:
                if RECIPE_FILE not in store.files and (store.root / RECIPE_FILE).exists():
                    raise Refusal(f"Git ignores your {RECIPE_FILE}, so it stays. `report --json` has the recipe.")
                text = accepted.text
                if fingerprint(recipe_on_disk(store.root)) != accepted.replaces:  # builders have added to the file
                    text = as_text(active_recipe(state, store))
                disk.put(store.root, RECIPE_FILE, disk.FILE, text.encode())

            await self._workspace.call(write)
            await self._workspace.sync()

    @property
    def running(self) -> list[Running]:
        rows = []
        for opened in self._runners.environments.open_ones:
            rows += [Running(opened.job, opened.supervisor, lasting) for lasting in opened.supervisor.lasting]
        return rows

    async def output_of(self, running: Running) -> str:
        variables = await self._runners.variables()
        return variables.cut(running.lasting.log.text())

    async def toggle_access(self, running: Running) -> None:
        """Let the user reach a process's ports from their own machine, or close that way again."""
        supervisor = running.supervisor
        shared = [port for port in running.lasting.ports if port in supervisor.shared_ports]
        for port in shared:
            await supervisor.unshare_port(port)
        if shared:
            return
        if not running.job:
            raise Refusal("That service is the checks' own, and ends with them.")
        if running.lasting.has_ended or not running.lasting.ports:
            raise Refusal("That process is not listening on a port.")
        if not self._driver.busy:
            async with self._driver.exclusive():  # this commits the user's edits while they are plainly theirs
                pass
        await self._stop_unguarded(supervisor)
        for port in running.lasting.ports:
            await supervisor.share_port(port)
        task = asyncio.create_task(self._guard_while_shared(supervisor))
        self._guarding.add(task)
        task.add_done_callback(self._guarding.discard)

    async def _guard_while_shared(self, supervisor: Supervisor) -> None:
        with suppress(Halt):  # the run reports a broken store when it next needs it
            while supervisor.shared_ports:
                await self._stop_unguarded(supervisor)
                await asyncio.sleep(_GUARD_SECONDS)

    async def _stop_unguarded(self, supervisor: Supervisor) -> None:
        settings = self._run.state.settings
        paths = await self._workspace.call(lambda store: paths_of(store, store.ignores.ignored_now(), settings))
        supervisor.stop_unguarded(paths)

    def close(self) -> None:
        for task in self._guarding:
            task.cancel()

    @property
    def refused_hosts(self) -> list[str]:
        """Return the hosts that processes were kept from or the recipe asks for, and that are still closed."""
        hosts = self._runners.environments.refused_hosts
        if not hosts:
            return []
        return not_allowed(hosts, self._run.state.settings)

    def note_refused(self, hosts: list[str]) -> None:
        """Take on the hosts that were refused while another process owned the run."""
        self._runners.environments.note_refused(hosts)

    def allow_host(self, host: str) -> None:
        """Allow a host for the rest of the run, from the next command on."""
        settings = self._run.state.settings
        changed = settings.changed({"allow_host": [*settings.allow_host, host]})
        self._run.record(ev.SettingsChanged(changed.as_stored()))


def recipe_on_disk(root: Path) -> str:
    return unix_lines(decoded(disk.bytes_at(root, RECIPE_FILE)))
