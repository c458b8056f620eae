"""The services of one environment: their ports, the variables that lead to them, and their start."""

import asyncio
import socket
import time
from collections.abc import Collection, Mapping

from l2mac_tui.config.hosts import LOOPBACK
from l2mac_tui.config.recipe import Service
from l2mac_tui.environment.network.forwarding import listen
from l2mac_tui.environment.network.policy import hosts_in
from l2mac_tui.environment.programs import Programs
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.services.postgres import Postgres
from l2mac_tui.environment.services.redis import Redis
from l2mac_tui.environment.services.service import PlannedService, ServiceDown
from l2mac_tui.environment.supervisor import Supervisor

_KINDS: dict[str | None, type[PlannedService]] = {"postgres": Postgres, "redis": Redis, None: PlannedService}
_POLL_SECONDS = 0.02


def address_variables(services: Mapping[str, Service]) -> dict[str, str]:
    """Return the variable that holds each database's address, by the service's name."""
    variables: dict[str, str] = {}
    for name, keys in services.items():
        variable = _KINDS[keys.kind].main_variable
        if variable in variables.values():
            variable = f"{name.upper().replace('-', '_')}_URL"
        if variable:
            variables[name] = variable
    return variables


def describe_services(services: Mapping[str, Service]) -> str:
    variables = address_variables(services)
    parts = []
    for name, keys in services.items():
        if keys.kind == "postgres":
            parts.append(f"{name} (Postgres, at ${variables[name]} and in the PG* variables)")
        elif keys.kind:
            parts.append(f"{name} (Redis, at ${variables[name]})")
        else:
            parts.append(f"{name} (on port {keys.port})")
    return ", ".join(parts)


class Services:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._planned: dict[str, PlannedService] = {}
        self._users_ports: set[int] = set()

    async def plan(self, services: Mapping[str, Service], hosts: Collection[str]) -> None:
        """Give each service its port, and stop any that the recipe no longer has. `hosts` are those allowed."""
        self._users_ports = {host.port for host in hosts_in(hosts) if host.name == LOOPBACK}
        earlier = self._planned
        kept = {name: planned for name, planned in earlier.items() if planned.keys == services.get(name)}
        await self.stop(earlier.keys() - kept.keys(), "stopped: its recipe has changed")

        taken = self._users_ports | {planned.port for planned in kept.values()}
        taken |= {keys.port for keys in services.values() if keys.port}
        self._planned = {}
        for name, keys in services.items():
            if name not in kept:
                kind = _KINDS[keys.kind]
                port = keys.port or self._free_port(kind.usual_port, taken)
                taken.add(port)
                kept[name] = kind(name, keys, port, self._supervisor)
            self._planned[name] = kept[name]

    def _free_port(self, usual: int, taken: set[int]) -> int:
        if not self._supervisor.environment.is_private:
            with listen(socket.socket, "127.0.0.1", 0) as trial:
                return int(trial.getsockname()[1])
        port = usual
        while port in taken:
            port += 1
        return port

    def variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for planned in reversed(self._planned.values()):  # the first of a kind wins
            variables |= planned.variables()
        keys = {name: planned.keys for name, planned in self._planned.items()}
        for name, variable in address_variables(keys).items():
            variables[variable] = self._planned[name].address
        return variables

    @property
    def with_fixed_ports(self) -> list[str]:
        return [name for name, planned in self._planned.items() if planned.keys.port]

    async def stop(self, names: Collection[str], why: str) -> None:
        for lasting in self._supervisor.running:
            if lasting.is_service and lasting.name in names:
                await self._supervisor.stop(lasting, why)
                self._supervisor.tell(f"{lasting.title} was {why}.")

    async def start(self, like: Command, programs: Programs, seconds: float) -> None:
        """Start those that are not running, in the recipe's order, or raise ServiceDown."""
        running = {lasting.name for lasting in self._supervisor.running if lasting.is_service}
        for name, planned in self._planned.items():
            if name not in running:
                await self._start(planned, like, programs, seconds)

    async def _start(self, planned: PlannedService, like: Command, programs: Programs, seconds: float) -> None:
        supervisor = self._supervisor
        # What answers there could be the user's own database, which the tests would then empty.
        if planned.port in self._users_ports and supervisor.environment.is_private:
            raise ServiceDown(planned.name, f"--allow-host gives its port, {planned.port}, to this machine")
        if await planned.port_answers():
            raise ServiceDown(planned.name, f"something else is using its port, {planned.port}")

        lasting = await supervisor.start(planned.name, await planned.command(like, programs), is_service=True)
        deadline = time.monotonic() + seconds
        try:
            while not await planned.is_ready():
                if not lasting.process.is_alive:
                    raise ServiceDown(planned.name, f"it ended ({lasting.process.ending})", lasting.log.text())
                if time.monotonic() > deadline:
                    why = f"nothing answered on port {planned.port} within {seconds:g} s"
                    raise ServiceDown(planned.name, why, lasting.log.text())
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            await supervisor.stop(lasting, "stopped: it did not start")
            raise
        lasting.ports = [planned.port]
