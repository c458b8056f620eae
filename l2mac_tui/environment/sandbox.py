"""The sandbox as an environment. Its processes share one network and /tmp, and each has mounts of its own.

`bubblewrap.py` builds the command line that confines each process.
"""

import asyncio
import os
import shutil
import socket
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from l2mac_tui.config.hosts import HostAndPort, canonical
from l2mac_tui.environment import bubblewrap, shims
from l2mac_tui.environment.keeper import Keeper
from l2mac_tui.environment.network.forwarding import listen
from l2mac_tui.environment.network.gateway import NAME_SERVER, Gateway
from l2mac_tui.environment.network.namespace import Namespace
from l2mac_tui.environment.network.policy import MissedHosts, Policy, hosts_in, public_indexes
from l2mac_tui.environment.process import Outputs, Process
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.registries.logins import Logins, Origin, origins_in
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.shell import base_variables, shell_for
from l2mac_tui.environment.store_paths import StorePaths, cache_of
from l2mac_tui.environment.toolchains import paths_to_mount

_NO_ADDRESS = "0.0.0.0"  # Maven's settings name it in order to block a mirror, but it would lead to this machine
_RESOLVER_SETTINGS = Path("/etc/resolv.conf")
# For each empty .git that bubblewrap has made as a mount point, the number of processes that have it mounted.
_mount_point_users: Counter[Path] = Counter()


def home_of(store_root: Path) -> Path:
    """Return what HOME is to a process."""
    return cache_of(store_root) / "home"


def folder_of_environments(store_root: Path) -> Path:
    return cache_of(store_root) / "environments"


def shows(store: StorePaths, resources: Resources, path: Path) -> bool:
    """Tell whether a path outside the store is there for a process with these resources."""
    resources = resources.over(shims.resources(home_of(store.root), store.top))
    shown = (cache_of(store.root), *bubblewrap.shown_outside(paths_to_mount(store, resources.readable)))
    return any(map(path.is_relative_to, shown))


class Sandbox:
    is_private = True
    tmp_inside = Path("/tmp")

    def __init__(self, store_root: Path, registry_addresses: Callable[[], Awaitable[list[str]]]) -> None:
        """`registry_addresses` finds the registries that the project names, which may get the user's logins."""
        self._registry_addresses = registry_addresses
        self._home = home_of(store_root)
        self._keeper = Keeper(folder_of_environments(store_root))
        self._gateway: Gateway | None = None
        self.folder = self._keeper.folder
        self.tmp = self.folder / "tmp"

    async def open(self) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        self._keeper.start(bubblewrap.holder_of_network())
        self.tmp.mkdir(0o700)
        self._namespace = await asyncio.to_thread(Namespace, self._keeper.channel)
        self._gateway = Gateway(self._namespace)

    async def start(self, command: Command, outputs: Outputs) -> Process:
        process = Process(self._keeper.tag, is_confined=True)
        try:
            resources = self._with_home(command)
            toolchains = paths_to_mount(command.store, resources.readable)
            resources = await self._with_network(command, resources, toolchains, process.at_end)
            if command.reach != "named":  # we have waited, and a link could have changed meanwhile
                toolchains = paths_to_mount(command.store, resources.readable)
            files = Path(process.at_end.enter_context(tempfile.TemporaryDirectory(dir=self.folder)))
            if command.kind != "project":
                wrapper = bubblewrap.command_line_without_store(self._namespace, resources, toolchains, files)
            else:
                _hold_mount_point(command.store, process.at_end)
                wrapper = bubblewrap.command_line(self._namespace, command, resources, toolchains, files, self.tmp)
            argv, variables = shell_for(command, resources)
            await process.start([*wrapper, *argv], self.folder, variables, outputs)
        except BaseException:
            await process.stop()
            raise
        return process

    def allow_hosts_of(self, command: Command) -> None:
        assert self._gateway
        self._gateway.allow(Policy(hosts_in(command.hosts)), _proxies_for(command), command.service_names)

    def new_socket(self, family: int) -> socket.socket:
        return self._namespace.new_socket(family)

    def listening_ports(self, processes: Iterable[psutil.Process]) -> set[int]:
        return self._namespace.listening_ports(processes)

    def take_missed_hosts(self) -> MissedHosts:
        assert self._gateway
        return self._gateway.take_missed_hosts()

    async def close(self) -> None:
        try:
            if self._gateway:
                await self._gateway.close()
        finally:
            await self._keeper.close()

    def _with_home(self, command: Command) -> Resources:
        """Add the sandbox's home folder, and what toolchains need in order to work from there."""
        if command.kind != "project":
            return command.resources.over(base_variables(self.tmp_inside, {}))
        variables = {"RUSTUP_HOME": str(Path.home() / ".rustup")}
        if command.reach != "named":
            variables |= user_settings.users_variables(with_logins=True)
        elif command.hosts:
            variables |= {name: os.environ[name] for name in user_settings.CERTIFICATES if name in os.environ}
        resources = command.resources.over(base_variables(self._home, variables))
        certificates = [resources.variables.get(name) for name in user_settings.CERTIFICATES]
        readable = tuple(Path(file) for file in certificates if file)
        resources = resources.over(Resources(readable=readable, writable=(self._home,)))
        return resources.over(shims.resources(self._home, command.store.top))

    async def _with_network(
        self, command: Command, resources: Resources, toolchains: set[Path], until_it_ends: ExitStack
    ) -> Resources:
        """Open the way to the command's hosts. Add the settings for registries, with placeholders for logins."""
        assert self._gateway
        logins = Logins()
        mounts = user_settings.system_files(bubblewrap.shown_outside(toolchains), logins)
        if _RESOLVER_SETTINGS.exists():  # without the file, programs ask that same address
            mounts.append(Mount(_RESOLVER_SETTINGS.resolve(), content=f"nameserver {NAME_SERVER}\n".encode()))
        if command.reach == "named":
            self.allow_hosts_of(command)
            return resources.over(Resources(mounts=tuple(mounts)))

        proxies = _proxies_for(command)
        named = Policy(hosts_in(command.hosts))
        projects_addresses = await self._registry_addresses()
        self._gateway.allow(_widened(named, command, projects_addresses, proxies.values()), proxies, ())
        until_it_ends.callback(self._gateway.allow, named, proxies, command.service_names)
        mounts += user_settings.users_files(self._home, command.store.secrets, logins)
        masked = Resources(variables=logins.mask_variables(resources.variables), mounts=tuple(mounts)).over(resources)
        if not logins and not (proxies["http"] or proxies["https"]):
            return masked
        for text in (*user_settings.users_variables(with_logins=True).values(), *projects_addresses):
            logins.trust(text)
        return (await self._start_proxy(logins, resources, until_it_ends)).over(masked)

    async def _start_proxy(self, logins: Logins, resources: Resources, until_it_ends: ExitStack) -> Resources:
        """Start a proxy that fills in logins, and stands in for the user's own. Return what makes a process use it."""
        # These are slow to load, and most users have no login.
        from l2mac_tui.environment.registries.login_proxy import LoginProxy
        from l2mac_tui.environment.registries.route import route_of

        assert self._gateway
        listener = until_it_ends.enter_context(listen(self.new_socket, "127.0.0.1", 0))
        route = route_of(resources.variables)
        proxy = await asyncio.to_thread(LoginProxy, listener, logins, route, self._gateway.outside)
        until_it_ends.callback(proxy.close)
        has_java = bool(shutil.which("java") or os.environ.get("JAVA_HOME"))
        return await asyncio.to_thread(proxy.resources, for_java=has_java)


def _proxies_for(command: Command) -> dict[str, str]:
    if not command.hosts and command.reach == "named":
        return {}
    from l2mac_tui.environment.registries.route import users_proxies  # it is slow to load

    return users_proxies()


def _widened(named: Policy, command: Command, projects_addresses: list[str], proxies: Iterable[str]) -> Policy:
    """Return the policy for an install, or for a command that the user has given the network."""
    # Through the user's proxy, a process could reach any host.
    users = _hosts_of(user_settings.users_registries()) - _hosts_of(origins_in(" ".join(proxies)))
    return Policy(
        trusted=named.trusted | public_indexes() | users,
        if_public=_hosts_of(origins_in(" ".join(projects_addresses))),
        any_public=command.reach == "public",
    )


def _hosts_of(origins: Iterable[Origin]) -> frozenset[HostAndPort]:
    return frozenset(
        HostAndPort(canonical(origin.host), origin.port) for origin in origins if origin.host != _NO_ADDRESS
    )


def _hold_mount_point(store: StorePaths, until_it_ends: ExitStack) -> None:
    """Have the .git that bubblewrap makes in a subfolder removed, once no process has it mounted."""
    if store.root == store.top:
        return
    mount_point = store.root_on_disk / ".git"

    def release() -> None:
        _mount_point_users[mount_point] -= 1
        if not _mount_point_users[mount_point]:
            with suppress(OSError):
                mount_point.rmdir()

    _mount_point_users[mount_point] += 1
    until_it_ends.callback(release)
