"""All the environments that one session has open, and the hosts that their processes were kept from."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from l2mac_tui.environment.browser.client import Browser
from l2mac_tui.environment.protocol import Environment
from l2mac_tui.environment.services.group import Services
from l2mac_tui.environment.supervisor import Supervisor


@dataclass(frozen=True, eq=False)
class OpenEnvironment:
    supervisor: Supervisor
    services: Services
    browser: Browser
    job: str  # the agent's, or "" for an environment that lasts for one check or install


class Environments:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self.open_ones: list[OpenEnvironment] = []
        self.refused_hosts: list[str] = []  # as --allow-host takes them, oldest first
        self.on_change = on_change
        self._fixed_ports = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def open(self, environment: Environment, job: str = "") -> OpenEnvironment:
        supervisor = Supervisor(environment, self.on_change)
        opened = OpenEnvironment(supervisor, Services(supervisor), Browser(supervisor), job)
        self.open_ones.append(opened)
        try:
            await environment.open()
        except BaseException:
            await self.close(opened)
            raise
        return opened

    def begin_to_close(self, opened: OpenEnvironment) -> None:
        if opened not in self.open_ones:
            return
        self.open_ones.remove(opened)
        # A task of its own cannot be cut short by an interrupt.
        task = asyncio.create_task(opened.supervisor.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def wait_until_closed(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self, *opened: OpenEnvironment) -> None:
        for each in opened:
            self.begin_to_close(each)
        await self.wait_until_closed()

    @asynccontextmanager
    async def turn_at_ports(self, opened: OpenEnvironment) -> AsyncIterator[None]:
        """On the bare host, environments whose services have fixed ports take turns, so that none uses another's."""
        if opened.supervisor.environment.is_private or not opened.services.with_fixed_ports:
            yield
            return
        async with self._fixed_ports:
            await self.wait_until_closed()
            for other in list(self.open_ones):
                if other is not opened and not other.supervisor.environment.is_private:
                    why = "stopped, and its data is gone, since other work needed its port"
                    await other.services.stop(other.services.with_fixed_ports, why)
            yield

    def forget_refused(self, hosts: list[str]) -> None:
        self.refused_hosts = [host for host in self.refused_hosts if host not in hosts]

    def note_refused(self, hosts: list[str]) -> None:
        new = [host for host in hosts if host not in self.refused_hosts]
        if new:
            self.refused_hosts += new
            self.on_change()
