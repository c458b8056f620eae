"""Runs a project's processes: in the sandbox or with consent, and always with a scrubbed environment."""

import asyncio
import hashlib
import os
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.host import Host
from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.protocol import Command, Environment
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.sandbox import Sandbox
from l2mac_tui.environment.store_paths import StorePaths, cache_of
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list

CHECKOUT_HOOKS = Path(__file__).with_name("checkout_hooks")  # a folder for PYTHONPATH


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
        self._last_environment: Environment | None = None

    @property
    def environment(self) -> Environment:
        """Return a new environment, for the files as `store` now describes them."""
        if self.sandboxed:
            return Sandbox(self.store, self._addresses)
        return Host(self.store)

    @property
    def root(self) -> Path:
        """Return where a process sees the files."""
        return self.environment.root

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
        return self.environment.home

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
        environment = self._last_environment or self.environment
        return environment.shows(path)

    async def allow_network(self, what: str) -> bool:
        return await self.consent.given("network", what)

    def scratch_for(self, agent: str) -> Path | None:
        """Return a folder to serve as /tmp for as long as one agent works. Remove those of earlier agents."""
        if not self.sandboxed:
            return None
        name = hashlib.sha256(os.fsencode(agent)).hexdigest()[:16]
        scratch = self.own_cache / "tmp" / name
        if not scratch.exists():
            shutil.rmtree(scratch.parent, ignore_errors=True)
        return scratch

    async def shell(
        self,
        command: str,
        resources: Resources = NO_RESOURCES,
        *,
        folder: str = "",
        network: bool = False,
        tmp: Path | None = None,
    ) -> Finished:
        """Run a shell command in a folder of the store. Secret values are cut out of its output."""
        reserved = {"PATH", "HOME", *resources.variables}
        users_variables = {name: value for name, value in self.variables.values.items() if name not in reserved}
        if self.store.checkout:
            users_python_path = users_variables.pop("PYTHONPATH", "")
            resources = resources.over(_checkout_hooks(users_python_path))
        to_run = Command(
            text=command,
            folder=folder,
            resources=resources,
            users_variables=users_variables,
            seconds=self.settings.command_timeout,
            on_output=self._show,
            network=network,
            tmp=tmp,
        )
        finished = await self._run(to_run)
        if not finished.ok:
            # Halt if the disk is full, or an agent would be paid to look for the cause in the code.
            disk.check_room(self.cache, self.root_on_disk)
        return replace(finished, output=self.variables.cut(finished.output))

    async def _run(self, command: Command) -> Finished:
        environment = self.environment
        self._last_environment = environment
        try:
            await environment.open()
            return await environment.run(command)
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or self.cache)) from error
            raise Halt("checks", f"Cannot start a process: {error}. Fix that, then resume.") from error
        finally:
            self._show("", is_last=True)
            await environment.close()

    def _show(self, output: str, *, is_last: bool = False) -> None:
        """Pass output on as it comes, with secret values cut out."""
        text = self._unfinished_line + output
        self._unfinished_line = ""
        if self.variables.candidates and not is_last:
            # A value may be split between two reads, so only whole lines are passed on.
            lines, newline, self._unfinished_line = text.rpartition("\n")
            text = lines + newline
        if text:
            self._on_output(self.variables.cut(text))


def _checkout_hooks(users_python_path: str) -> Resources:
    """Return what makes a project's Python load the modules in checkout_hooks/."""
    python_path = str(CHECKOUT_HOOKS)
    if users_python_path:
        python_path += os.pathsep + users_python_path
    return Resources(variables={"PYTHONPATH": python_path}, readable=(CHECKOUT_HOOKS,))
