"""Looks after the processes of one environment: its commands, its services, and those in the background.

A lasting process that can write to the store is frozen between commands. Otherwise it could change files while nothing
keeps backups, and its changes would be taken for the user's.
"""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from itertools import count

import psutil

from l2mac_tui import limits
from l2mac_tui.environment.lasting import Lasting, Log
from l2mac_tui.environment.network.forwarding import Forward, connect_to_loopback, listen
from l2mac_tui.environment.output import Capture, Finished, flood_ending, outcome_of
from l2mac_tui.environment.process import Outputs, Process
from l2mac_tui.environment.protocol import Command, Environment
from l2mac_tui.environment.store_paths import StorePaths, guards_of
from l2mac_tui.environment.usage import find_excess

_WATCH_SECONDS = 0.25
_START_POLL_SECONDS = 0.05
_LONGEST_START_SECONDS = 20  # of a command in the background, before its call returns anyway
_IDLE_SECONDS = 1.0  # one that uses no processor for this long has started
_MOST_ENDED_KEPT = 5


class Supervisor:
    def __init__(self, environment: Environment, on_change: Callable[[], None]) -> None:
        self.environment = environment
        self.lasting: list[Lasting] = []  # also the last few that have ended, for their output
        self.shared_ports: dict[int, int] = {}  # for each that the user can reach, the port on their machine
        self._forwards: dict[int, Forward] = {}
        self._on_change = on_change
        self._commands: list[Process] = []
        self._news: list[str] = []
        self._log_numbers = count(1)
        self._megabytes = 0
        self._has_run_loose = False
        self._users = 0  # of the processes: they are frozen while there is none
        self._changing = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    @property
    def running(self) -> list[Lasting]:
        return [each for each in self.lasting if not each.has_ended]

    @property
    def running_in_store(self) -> list[Lasting]:
        """Return those that can reach the store's files, which a database and the browser cannot."""
        return [each for each in self.running if each.command.kind == "project"]

    @property
    def _freezable(self) -> list[Lasting]:
        """The browser is among these, since its pages would give up on a server that is frozen."""
        return [each for each in self.running if each.command.kind != "database"]

    def is_frozen(self, lasting: Lasting) -> bool:
        return not self._users and lasting in self._freezable

    def tell(self, news: str) -> None:
        """Keep something for the result of the agent's next command."""
        self._news.append(news)

    def take_news(self) -> list[str]:
        news = self._news
        self._news = []
        return news

    # Waking and freezing

    @asynccontextmanager
    async def awake(self, store: StorePaths, megabytes: int) -> AsyncIterator[None]:
        """Let the lasting processes run during the block. `store` has the guards that a new process would get."""
        self._megabytes = megabytes
        self.stop_unguarded(store)
        try:
            await self._add_user()
            yield
        finally:
            await asyncio.shield(self._remove_user())

    def stop_unguarded(self, store: StorePaths) -> None:
        """Stop the lasting processes that can reach a file which a new process could not."""
        if not self.running or not self.environment.is_private:
            return
        guards = guards_of(store)
        for lasting in self.running_in_store:
            if not guards <= lasting.guards:
                lasting.process.kill("stopped: the store has new files to hide or to guard")

    async def _add_user(self) -> None:
        self._users += 1
        async with self._changing:
            await self._for_each_freezable(Process.thaw)
            await self._note_endings()
            self._watching = self._watching or asyncio.create_task(self._watch())

    async def _remove_user(self) -> None:
        self._users -= 1
        async with self._changing:
            if not self._users:
                await self._stop_watching()
                await self._for_each_freezable(Process.freeze)
            await self._note_endings()
            await self._note_all_ports()
        if self.lasting:
            self._on_change()

    async def _for_each_freezable(self, act: Callable[[Process], None]) -> None:
        for lasting in self._freezable:
            await asyncio.to_thread(act, lasting.process)

    # Limits, ports and endings

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            processes = [*self._commands, *(lasting.process for lasting in self.running)]
            excess = await asyncio.to_thread(find_excess, processes, self._megabytes)
            if excess:
                excess.process.kill(excess.why)
            async with self._changing:
                await self._note_endings()
            await self._note_all_ports()
            if self.lasting:
                self._on_change()

    async def _stop_watching(self) -> None:
        watching = self._watching
        self._watching = None
        if watching:
            watching.cancel()
            await asyncio.wait([watching])

    async def _note_all_ports(self) -> None:
        for lasting in self.running:
            if lasting.is_background_command:
                await self._note_ports(lasting)

    async def _note_ports(self, lasting: Lasting) -> None:
        ports = await asyncio.to_thread(lambda: self.environment.listening_ports(lasting.process.members()))
        lasting.ports = sorted(ports)

    async def _note_endings(self) -> None:
        for lasting in self.running:
            if lasting.log.is_deleted and not lasting.is_service:
                await self.stop(lasting, "stopped: its log was deleted")
            elif lasting.log.size > limits.OUTPUT_BYTES:
                await self.stop(lasting, flood_ending())
            elif lasting.process.is_alive and not lasting.process.ending:
                continue
            else:
                await self.stop(lasting, "")
            self.tell(f"{lasting.title} has ended ({lasting.process.ending}). Its output: {lasting.log.path}")

    # Starting and stopping

    async def run(self, command: Command, seconds: float, on_output: Callable[[str], None]) -> Finished:
        """Run a command to its end, or to a limit."""
        with closing(Capture(on_output)) as capture:
            process = await self.environment.start(command, Outputs(capture.for_child, capture.for_child))
            self._commands.append(process)
            try:
                return await outcome_of(process, capture, seconds)
            finally:
                self._commands.remove(process)

    async def start(self, name: str, command: Command, *, is_service: bool, output: int | None = None) -> Lasting:
        """Start a lasting process, in place of any of that name. Only its errors go to its log if `output` is given."""
        for earlier in self.running:
            if earlier.name == name:
                await self.stop(earlier, "stopped: it was started again")
        ended = [each for each in self.lasting if each.has_ended]
        for old in ended:
            if old.name == name or old not in ended[-_MOST_ENDED_KEPT:]:
                self.lasting.remove(old)

        log = self._new_log(name if is_service else "background")
        try:
            process = await self.environment.start(command, Outputs(output or log.descriptor, log.descriptor))
        except BaseException:
            log.close()
            raise
        lasting = Lasting(name, is_service, command, process, log, guards_of(command.store))
        self.lasting.append(lasting)
        self._on_change()
        return lasting

    def _new_log(self, stem: str) -> Log:
        while True:
            name = f"{stem}-{next(self._log_numbers)}.log"
            with suppress(FileExistsError):
                return Log(self.environment.tmp / name, self.environment.tmp_inside / name)

    async def wait_for_start(self, lasting: Lasting) -> None:
        """Wait until a command in the background listens on a port, has ended, or has nothing to do."""
        deadline = time.monotonic() + _LONGEST_START_SECONDS
        busy_at = time.monotonic()
        used = 0.0
        while lasting.process.is_alive and time.monotonic() < min(deadline, busy_at + _IDLE_SECONDS):
            await asyncio.sleep(_START_POLL_SECONDS)
            await self._note_ports(lasting)
            if lasting.ports:
                return
            used_before = used
            used = await asyncio.to_thread(_processor_seconds, lasting.process)
            if used != used_before:
                busy_at = time.monotonic()

    async def stop(self, lasting: Lasting, why: str) -> None:
        if lasting.command.kind == "database" and not self.environment.is_private:
            await lasting.process.interrupt()  # killed, Postgres would leave shared memory behind on this machine
        lasting.process.kill(why)
        await lasting.process.stop()
        lasting.log.close()
        lasting.has_ended = True
        self._on_change()

    # The user's way in

    async def share_port(self, port: int) -> None:
        """Let the user reach a port from their own machine. Nothing is frozen while they can."""
        self._has_run_loose = True
        self.shared_ports[port] = port
        if self.environment.is_private:
            try:
                listener = listen(socket.socket, "127.0.0.1", port)  # pages often name their own port
            except OSError:
                listener = listen(socket.socket, "127.0.0.1", 0)
            self._forwards[port] = Forward(listener, partial(connect_to_loopback, self.environment.new_socket, port))
            self.shared_ports[port] = self._forwards[port].port
        await self._add_user()

    def take_whether_loose(self) -> bool:
        """Tell whether processes have run between commands, for the user's sake, since the last call."""
        has_run_loose = self._has_run_loose
        self._has_run_loose = bool(self.shared_ports)
        return has_run_loose

    async def unshare_port(self, port: int) -> None:
        del self.shared_ports[port]
        if port in self._forwards:
            self._forwards.pop(port).close()
        await self._remove_user()

    async def close(self) -> None:
        async with self._changing:
            await self._stop_watching()
            while self._forwards:
                _, forward = self._forwards.popitem()
                forward.close()
            self.shared_ports.clear()
            for lasting in self.running:
                await self.stop(lasting, "stopped: its environment has ended")
            await self.environment.close()


def _processor_seconds(process: Process) -> float:
    total = 0.0
    for member in process.members():
        with suppress(psutil.Error):
            times = member.cpu_times()
            total += times.user + times.system
    return total
