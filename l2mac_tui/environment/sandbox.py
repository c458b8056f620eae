"""The sandbox as an environment. `bubblewrap.py` builds the command line that confines each process."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from l2mac_tui.environment import bubblewrap, shims
from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.registries.logins import Logins
from l2mac_tui.environment.resources import NO_RESOURCES, Resources
from l2mac_tui.environment.shell import base_variables, run_shell
from l2mac_tui.environment.store_paths import StorePaths, cache_of
from l2mac_tui.environment.toolchains import paths_to_mount


class Sandbox:
    def __init__(self, store: StorePaths, registry_addresses: Callable[[], Awaitable[list[str]]]) -> None:
        """`registry_addresses` finds the registries that the project names, which may get the user's logins."""
        self._store = store
        self._registry_addresses = registry_addresses
        self._cache = cache_of(store.root)
        self._last = NO_RESOURCES
        self.root = store.root
        self.home = self._cache / "home"

    async def open(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)

    async def run(self, command: Command) -> Finished:
        with ExitStack() as until_it_ends:
            resources = self._with_home(command)
            toolchains = paths_to_mount(self._store, resources.readable)
            resources = await self._with_registries(resources, toolchains, until_it_ends, network=command.network)
            if command.network:  # we may have waited for the login proxy, and a link could have changed meanwhile
                toolchains = paths_to_mount(self._store, resources.readable)
            self._last = resources
            files = Path(until_it_ends.enter_context(tempfile.TemporaryDirectory(dir=self._cache)))
            folder = self.root / command.folder
            wrapper = bubblewrap.command_line(
                self._store, folder, resources, toolchains, files, network=command.network, tmp=command.tmp
            )
            return await run_shell(command, resources, self.root, wrapper)

    def shows(self, path: Path) -> bool:
        toolchains = paths_to_mount(self._store, self._last.readable)
        shown = (self._cache, *bubblewrap.shown_outside(toolchains))
        return any(map(path.is_relative_to, shown))

    async def close(self) -> None:
        store = self._store
        if store.root != store.top:
            with suppress(OSError):
                (store.root_on_disk / ".git").rmdir()  # bubblewrap has made it as a mount point

    def _with_home(self, command: Command) -> Resources:
        """Add the sandbox's home folder, and what toolchains need in order to work from there."""
        variables = {"RUSTUP_HOME": str(Path.home() / ".rustup")}
        if command.network:
            variables |= user_settings.users_variables(with_logins=True)
        resources = command.resources.over(base_variables(self.home, variables))
        certificates = [resources.variables.get(name) for name in user_settings.CERTIFICATES]
        readable = tuple(Path(file) for file in certificates if file)
        resources = resources.over(Resources(readable=readable, writable=(self.home,)))
        return resources.over(shims.resources(self.home, self._store.top))

    async def _with_registries(
        self, resources: Resources, toolchains: set[Path], until_it_ends: ExitStack, *, network: bool
    ) -> Resources:
        """Add the settings for package registries, with placeholders for logins and a proxy that fills those in."""
        logins = Logins()
        mounts = user_settings.system_files(bubblewrap.shown_outside(toolchains), logins)
        if not network:
            return resources.over(Resources(mounts=tuple(mounts)))
        mounts += user_settings.users_files(self.home, self._store.secrets, logins)
        masked = Resources(variables=logins.mask_variables(resources.variables), mounts=tuple(mounts)).over(resources)
        if not logins:
            return masked
        # These are slow to load, and most users have no login.
        from l2mac_tui.environment.registries.login_proxy import LoginProxy
        from l2mac_tui.environment.registries.route import route_of

        for text in (*user_settings.users_variables(with_logins=True).values(), *await self._registry_addresses()):
            logins.trust(text)
        proxy = await asyncio.to_thread(LoginProxy, logins, route_of(resources.variables))
        until_it_ends.callback(proxy.close)
        has_java = bool(shutil.which("java") or os.environ.get("JAVA_HOME"))
        return (await asyncio.to_thread(proxy.resources, for_java=has_java)).over(masked)
