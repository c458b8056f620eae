"""Runs a project's processes: in the sandbox or with consent, and always with a scrubbed environment."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.domains import prompt
from l2mac_tui.environment import bubblewrap, sandbox
from l2mac_tui.environment.active_recipe import NO_ACTIVE_RECIPE, ActiveRecipe
from l2mac_tui.environment.browser.client import Seen
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.environments import Environments, OpenEnvironment
from l2mac_tui.environment.host import Host
from l2mac_tui.environment.network.policy import Reach
from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.services.service import ServiceDown
from l2mac_tui.environment.store_paths import StorePaths, cache_of
from l2mac_tui.environment.usage import memory_limit
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list, clip

CHECKOUT_HOOKS = Path(__file__).with_name("checkout_hooks")  # a folder for PYTHONPATH
_LONGEST_SERVICE_START_SECONDS = 90
_SERVICE_LOG_BYTES = 1200


async def _empty_list() -> list[str]:
    return []


class Runner:
    """Runs the processes of one command, or of one round of checks."""

    def __init__(
        self,
        store: StorePaths,
        settings: Settings,
        variables: Variables,
        consent: Consent,
        on_output: Callable[[str], None] = lambda _: None,
        too_large_to_copy: Callable[[], Awaitable[list[str]]] = _empty_list,
        addresses: Callable[[], Awaitable[list[str]]] = _empty_list,
        *,
        recipe: ActiveRecipe = NO_ACTIVE_RECIPE,
        environments: Environments | None = None,
    ) -> None:
        """`addresses` finds the registries that the user's own version of the project names."""
        self.store = store
        self.settings = settings
        self.variables = variables
        self.consent = consent
        self._addresses = addresses
        self._too_large_to_copy = too_large_to_copy
        self.cache = cache_of(store.root)
        self.own_cache = self.cache / store.checkout_name  # no other lane uses this folder
        self.sandboxed = settings.sandbox
        self._on_output = on_output
        self._unfinished_line = ""
        self._last_resources = NO_RESOURCES
        self.recipe = recipe
        self.environments = environments or Environments()
        self.refused_hosts: list[str] = []  # that the last process was kept from
        self.unreachable_hosts: list[str] = []  # that it was allowed, and this machine could not reach

    @property
    def root(self) -> Path:
        """Return where a process sees the files."""
        if self.sandboxed:
            return self.store.root
        return self.store.root_on_disk

    @property
    def writable_paths(self) -> set[str]:
        """Return the paths that the user lets processes change even if they have no backup."""
        return {os.path.normpath(path) for path in self.settings.writable}

    @property
    def root_on_disk(self) -> Path:
        """Return where the files are on disk."""
        return self.store.root_on_disk

    @property
    def home(self) -> Path:
        """Return what HOME is to a process."""
        if self.sandboxed:
            return sandbox.home_of(self.store.root)
        return Path.home()

    @property
    def given_variables(self) -> dict[str, str]:
        """Return the variables that the recipe and the user give to processes."""
        return self.recipe.keys.env | self.variables.values

    async def authorise(self, what: str, *, halting: bool = False) -> bool:
        """Tell whether `what` may run. If the sandbox is on, only this can let a process run outside it.

        With `halting`, a refusal halts the run.
        """
        if not self.sandboxed:
            return True
        problem = await asyncio.to_thread(bubblewrap.why_unavailable)
        if not problem:
            return True
        question = await self._question_about(what)
        is_allowed = await self.consent.given("unsandboxed", question)
        self.sandboxed = not is_allowed
        if halting and not is_allowed:
            message = f"Cannot run {what}: {problem}. Allow it, or resume with --no-sandbox or --no-checks."
            raise Halt("permission", message)
        return is_allowed

    async def _question_about(self, what: str) -> str:
        """Return what to show the user before `what` runs with no sandbox."""
        if self.consent.is_granted("unsandboxed"):
            return what
        unprotected = await self._too_large_to_copy()
        if not unprotected:
            return what
        names = brief_list(unprotected)
        return f"{what}\n\nThese are too large to copy, so a rollback could not bring them back: {names}"

    def shows(self, path: Path) -> bool:
        """Tell whether a path outside the store was there for the last process."""
        return not self.sandboxed or sandbox.shows(self.store, self._last_resources, path)

    async def allow_network(self, what: str) -> bool:
        return await self.consent.given("network", what)

    async def may_install(self, what: str) -> bool:
        return self.settings.allow_network or await self.consent.given("install", what)

    async def open_environment(self, job: str = "") -> OpenEnvironment:
        """Open an environment, which `environments` must close again."""
        with self._errors_as_halts():
            if self.sandboxed:
                return await self.environments.open(sandbox.Sandbox(self.store.root, self._addresses), job)
            return await self.environments.open(Host(), job)

    async def shell(
        self,
        command: str,
        resources: Resources = NO_RESOURCES,
        *,
        folder: str = "",
        reach: Reach = "named",
        with_services: bool = False,
    ) -> Finished:
        """Run a shell command in a folder of the store, in an environment of its own."""
        opened = await self.open_environment()
        try:
            to_run = await self._command(opened, command, resources, folder, reach)
            async with self._in_use(opened):
                if with_services and (down := await self._start_services(opened, to_run)):
                    return Finished(None, down.log, down.summary)
                finished = await self._run(opened, to_run)
            if finished.ok:
                return finished
            # A service that has died is the likely cause.
            return replace(finished, output="\n".join([finished.output, *opened.supervisor.take_news()]))
        finally:
            await self.environments.close(opened)

    async def shell_in(
        self, opened: OpenEnvironment, command: str, resources: Resources, reach: Reach, *, background: bool
    ) -> Finished:
        """Run an agent's command in its own environment, where the services are running."""
        like = await self._command(opened, command, resources, "", reach)
        to_run = replace(like, is_agents=True)
        async with self._in_use(opened):
            down = await self._start_services(opened, like)
            if down:  # the command may be the agent's way to find out why
                opened.supervisor.tell(
                    f"Before this command, {down.summary}.\n{clip(down.log, _SERVICE_LOG_BYTES)}".strip()
                )
            if background:
                return await self._start_in_background(opened, to_run)
            return await self._run(opened, to_run)

    async def browse(self, opened: OpenEnvironment, steps: list[dict[str, str]]) -> Seen:
        """Have the environment's browser take the steps, while the agent's servers run. Raise CallError if it ends."""
        like = await self._command(opened, "", NO_RESOURCES, "", "named")
        async with self._in_use(opened):
            opened.supervisor.environment.allow_hosts_of(like)
            return await opened.browser.take_steps(steps, like, self.settings.command_timeout)

    @asynccontextmanager
    async def for_server(
        self, opened: OpenEnvironment, text: str, resources: Resources, reach: Reach, *, with_services: bool
    ) -> AsyncIterator[Command]:
        """Keep the environment awake for a talk with an MCP server. Yield the command that would start it."""
        like = await self._command(opened, text, resources, "", reach)
        async with self._in_use(opened):
            if with_services:
                await self._start_services(opened, replace(like, reach="named"))
            yield replace(like, is_agents=True)

    async def _command(
        self, opened: OpenEnvironment, text: str, resources: Resources, folder: str, reach: Reach
    ) -> Command:
        keys = self.recipe.keys
        await opened.services.plan(keys.services, self.settings.allow_host)
        resources = resources.over(self.recipe.programs.resources)
        reserved = {"HOME", *resources.variables}
        users_variables = _without(self.variables.values, {"PATH", *reserved})
        services_variables = opened.services.variables()
        # The user's variables win over the recipe's. But a service's address wins over theirs, which may lead to their
        # real database, and the recipe may reword that address.
        recipes_variables = _without(keys.env, reserved | (users_variables.keys() - services_variables.keys()))
        if self.store.checkout:
            resources = resources.over(_checkout_hooks(users_variables.pop("PYTHONPATH", "")))
            if "PYTHONPATH" in recipes_variables:
                recipes_variables["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT_HOOKS), keys.env["PYTHONPATH"]])
        self._last_resources = resources
        return Command(
            text=text,
            store=self.store,
            resources=resources,
            folder=folder,
            variables=users_variables | services_variables,
            recipes_variables=recipes_variables,
            hosts=self.settings.allow_host,
            reach=reach,
            service_names=tuple(keys.services),
        )

    @asynccontextmanager
    async def _in_use(self, opened: OpenEnvironment) -> AsyncIterator[None]:
        supervisor = opened.supervisor
        megabytes = memory_limit(self.settings.max_memory)
        try:
            with self._errors_as_halts():
                async with self.environments.turn_at_ports(opened), supervisor.awake(self.store, megabytes):
                    yield
        finally:
            self.show("", is_last=True)
            missed = supervisor.environment.take_missed_hosts()
            self.refused_hosts = missed.refused
            self.unreachable_hosts = missed.unreachable
            self.environments.note_refused(self.refused_hosts)

    @contextmanager
    def _errors_as_halts(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or self.cache)) from error
            raise Halt("checks", f"Cannot start a process: {error}. Fix that, then resume.") from error

    async def _start_services(self, opened: OpenEnvironment, like: Command) -> ServiceDown | None:
        """Start the services. Return a failure that an agent may have caused, and halt on any other."""
        recipe = self.recipe
        seconds = min(self.settings.command_timeout, _LONGEST_SERVICE_START_SECONDS)
        try:
            await opened.services.start(like, recipe.programs, seconds)
        except ServiceDown as failure:
            disk.check_room(self.cache)
            down = ServiceDown(failure.name, failure.why, self.variables.cut(failure.log))
            runs_projects_code = recipe.keys.services[down.name].command is not None
            if recipe.is_by_agent or (recipe.follows_work and runs_projects_code):
                return down
            raise down from None
        return None

    async def _run(self, opened: OpenEnvironment, command: Command) -> Finished:
        """Run a command to its end. Secret values are cut out of its output."""
        finished = await opened.supervisor.run(command, self.settings.command_timeout, self.show)
        if not finished.ok:
            # Halt if the disk is full, or an agent would be paid to look for the cause in the code.
            disk.check_room(self.cache, self.root_on_disk)
        return replace(finished, output=self.variables.cut(finished.output))

    async def _start_in_background(self, opened: OpenEnvironment, command: Command) -> Finished:
        """Start a command, and return what it has printed by the time that it seems ready."""
        supervisor = opened.supervisor
        # The shell must stay, also where the command ends in `&`.
        waiting = replace(command, text=f"{command.text}\nstatus=$?; wait; exit $status")
        lasting = await supervisor.start(command.text, waiting, is_service=False)
        await supervisor.wait_for_start(lasting)
        output = self.variables.cut(lasting.log.text())
        self._on_output(output)
        if not lasting.process.is_alive:
            await supervisor.stop(lasting, "")
            return Finished(lasting.process.code, output, f"it has ended already: {lasting.process.ending}")
        ports = "no port yet"
        if lasting.ports:
            ports = f"port {brief_list([str(port) for port in lasting.ports])}"
        return Finished(0, output, prompt("in_background", ports=ports, log=lasting.log.path))

    def show(self, output: str, *, is_last: bool = False) -> None:
        """Pass output on as it comes, with secret values cut out."""
        text = self._unfinished_line + output
        self._unfinished_line = ""
        if self.variables.candidates and not is_last:
            # A value may be split between two reads, so only whole lines are passed on.
            lines, newline, self._unfinished_line = text.rpartition("\n")
            text = lines + newline
        if text:
            self._on_output(self.variables.cut(text))


def _without(variables: Mapping[str, str], names: set[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in names}


def _checkout_hooks(users_python_path: str) -> Resources:
    """Return what makes a project's Python load the modules in checkout_hooks/."""
    python_path = str(CHECKOUT_HOOKS)
    if users_python_path:
        python_path += os.pathsep + users_python_path
    return Resources(variables={"PYTHONPATH": python_path}, readable=(CHECKOUT_HOOKS,))
