"""Starts MCP servers and keeps their connections. A server's process belongs to an environment, and ends with it."""

import asyncio
import importlib
import os
import shlex
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.environment.environments import OpenEnvironment
from l2mac_tui.environment.lasting import Lasting
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.text import clip
from l2mac_tui.tools.servers.placement import Placement
from l2mac_tui.tools.servers.records import ServerError

if TYPE_CHECKING:
    from l2mac_tui.tools.servers.connection import Connection

_LONGEST_START_SECONDS = 120  # a server may have to download itself first
_LOG_BYTES = 600
_ENDING_SECONDS = 1
# A server outside the sandbox gets these too, so that it finds the user's desktop, containers and agents.
_DESKTOP_VARIABLES = (
    "USER", "LOGNAME", "SHELL", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME",
    "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "SSH_AUTH_SOCK",
)  # fmt: skip
_OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1"}  # or they would try the network for a minute


def start_seconds(runner: Runner) -> float:
    return min(runner.settings.command_timeout, _LONGEST_START_SECONDS)


class Connections:
    def __init__(self) -> None:
        self._open: dict[tuple[OpenEnvironment, str], tuple[Connection, Lasting | None]] = {}

    def is_running(self, opened: OpenEnvironment, name: str) -> bool:
        connection, lasting = self._open.get((opened, name), (None, None))
        if not connection or not connection.is_open:
            return False
        return lasting is None or (lasting.process.is_alive and not lasting.process.ending)

    @asynccontextmanager
    async def talk(
        self, server: Server, runner: Runner, opened: OpenEnvironment, resources: Resources, where: Placement
    ) -> AsyncIterator["Connection"]:
        """Yield a connection, after starting the server if it is not running. `server` has its variables filled in.

        A ServerError says what the server printed last.
        """
        key = (opened, server.name)
        with_services = runner.sandboxed and bool(opened.job)
        async with runner.for_server(
            opened, _script(server), resources, where.reach, with_services=with_services
        ) as command:
            try:
                if not self.is_running(opened, server.name):
                    await self._start(server, runner, opened, _with_variables(command, server, where))
                yield self._open[key][0]
            except ServerError as error:
                raise ServerError(f"{error}{await self._last_words(key, runner)}") from error
            finally:
                if not self.is_running(opened, server.name):
                    await asyncio.shield(self._stop(key))

    async def _start(self, server: Server, runner: Runner, opened: OpenEnvironment, command: Command) -> None:
        await asyncio.to_thread(importlib.import_module, f"{__package__}.connection")  # this takes a second or two
        from l2mac_tui.tools.servers.connection import Connection

        key = (opened, server.name)
        await self._stop(key)
        await self._close_those_without_environment(runner)
        connection = Connection(server, runner.root)
        self._open[key] = (connection, None)
        if server.url:
            await connection.open(None, start_seconds(runner))
            return

        supervisor = opened.supervisor
        our_end, its_end = socket.socketpair()
        try:
            with closing(its_end):
                name = f"mcp-{server.name}"
                lasting = await supervisor.start(name, command, is_service=True, output=its_end.fileno())
        except BaseException:
            our_end.close()
            raise
        self._open[key] = (connection, lasting)
        lasting.process.at_end.callback(partial(connection.close, "has ended"))
        try:
            await connection.open(our_end, start_seconds(runner))
        finally:
            supervisor.environment.allow_hosts_of(command)  # the package indexes were open only for its download

    async def _last_words(self, key: tuple[OpenEnvironment, str], runner: Runner) -> str:
        _, lasting = self._open.get(key, (None, None))
        if not lasting:
            return "."
        await asyncio.wait([asyncio.ensure_future(lasting.process.wait())], timeout=_ENDING_SECONDS)
        ending = f" ({lasting.process.ending})" if lasting.process.ending else ""
        printed = clip(runner.variables.cut(redact(lasting.log.text())).strip(), _LOG_BYTES)
        if not printed:
            return f"{ending}."
        return f"{ending}. It printed:\n{printed}"

    async def _stop(self, key: tuple[OpenEnvironment, str]) -> None:
        if key not in self._open:
            return
        connection, lasting = self._open.pop(key)
        connection.close()
        if lasting and not lasting.has_ended:
            await key[0].supervisor.stop(lasting, "stopped: its connection has ended")
        await connection.wait_until_closed()

    async def _close_those_without_environment(self, runner: Runner) -> None:
        """A process ends with its environment, but nothing tells a connection over HTTP."""
        for key in list(self._open):
            if key[0] not in runner.environments.open_ones:
                await self._stop(key)

    async def close(self) -> None:
        for key in list(self._open):
            await self._stop(key)


def _script(server: Server) -> str:
    """The process prints to a socket, and so can read our requests from there too."""
    script = f"exec {shlex.join(server.words)} <&1"
    if server.folder:
        return f"cd {shlex.quote(server.folder)} && {script}"
    return script


def _with_variables(command: Command, server: Server, where: Placement) -> Command:
    if where.is_outside:
        desktop = {name: os.environ[name] for name in _DESKTOP_VARIABLES if name in os.environ}
        return replace(command, variables=desktop | server.env, recipes_variables={})
    variables = {**command.variables, **server.env}
    if where.reach == "named":
        variables = _OFFLINE | variables
    return replace(command, variables=variables)
