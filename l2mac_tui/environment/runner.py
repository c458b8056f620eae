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


async def _none() -> list[str]:
    return []


class Runner:
    """For one command, or one round of checks."""

    def __init__(
        self,
        store: StorePaths,
        settings: Settings,
        variables: Variables,
        consent: Consent,
        on_output: Callable[[str], None] = lambda _: None,
        too_large_to_copy: Callable[[], Awaitable[list[str]]] = _none,
        addresses: Callable[[], Awaitable[list[str]]] = _none,
    ) -> None:
        """`addresses` finds the registries that the project names, as the user has it."""
        self.store = store
        self.settings = settings
        self.variables = variables
        self.consent = consent
        self._addresses = addresses
        self._too_large_to_copy = too_large_to_copy
        self.cache = cache_of(store.root)
        self.own_cache = self.cache / store.checkout_name  # what no other lane uses
        self.sandboxed = settings.sandbox
        self._on_output = on_output
        self._unfinished_line = ""
        self._last: Environment | None = None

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
    def real_root(self) -> Path:
        return self.store.checkout or self.store.root

    @property
    def home(self) -> Path:
        """What HOME is to a process."""
        return self.environment.home

    async def authorise(self, what: str, *, halting: bool = False) -> bool:
        """Whether `what` may run. Without this having said so, nothing runs outside the sandbox."""
        if not self.sandboxed or not (why := await asyncio.to_thread(bubblewrap.why_unavailable)):
            return True
        question = what
        if not self.consent.is_granted("unsandboxed") and (unprotected := await self._too_large_to_copy()):
            question += (
                f"\n\nThese are too large to copy, so a rollback could not bring them back: {brief_list(unprotected)}"
            )
        self.sandboxed = not await self.consent.given("unsandboxed", question)
        if self.sandboxed and halting:
            raise Halt("permission", f"Cannot run {what}: {why}. Allow it, or resume with --no-sandbox or --no-checks.")
        return not self.sandboxed

    def shows(self, path: Path) -> bool:
        """Whether a path outside the store was there for the last process."""
        return (self._last or self.environment).shows(path)

    async def allow_network(self, what: str) -> bool:
        return await self.consent.given("network", what)

    def scratch_for(self, agent: str) -> Path | None:
        """A folder to serve as /tmp for as long as one agent works. Those of earlier agents are removed."""
        if not self.sandboxed:
            return None
        scratch = self.own_cache / "tmp" / hashlib.sha256(os.fsencode(agent)).hexdigest()[:16]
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
        ours = {"PATH", "HOME", *resources.variables}
        given = {name: value for name, value in self.variables.values.items() if name not in ours}
        if self.store.checkout:
            python_path = os.pathsep.join(filter(None, [str(CHECKOUT_HOOKS), given.pop("PYTHONPATH", "")]))
            resources = resources.over(Resources(variables={"PYTHONPATH": python_path}, readable=(CHECKOUT_HOOKS,)))
        to_run = Command(command, folder, resources, given, self.settings.command_timeout, self._show, network, tmp)
        environment = self.environment
        self._last = environment
        try:
            await environment.open()
            finished = await environment.run(to_run)
        except OSError as error:
            if error.errno in disk.NO_ROOM:
                raise disk.full(Path(error.filename or self.cache)) from error
            raise Halt("checks", f"Cannot start a process: {error}. Mend that, then resume.") from error
        finally:
            self._show("", is_last=True)
            await environment.close()
        if not finished.ok:  # or an agent would be paid to look for the cause in the code
            disk.check_room(self.cache, self.real_root)
        return replace(finished, output=self.variables.cut(finished.output))

    def _show(self, output: str, *, is_last: bool = False) -> None:
        """Where there are values to cut out, whole lines only: one may be split between two reads."""
        text = self._unfinished_line + output
        self._unfinished_line = ""
        if self.variables.candidates and not is_last:
            lines, end, self._unfinished_line = text.rpartition("\n")
            text = lines + end
        if text:
            self._on_output(self.variables.cut(text))
