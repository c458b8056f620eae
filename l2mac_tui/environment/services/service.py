"""What every kind of service has."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from l2mac_tui.config.recipe import Service
from l2mac_tui.environment.network.forwarding import connect_to_loopback
from l2mac_tui.environment.programs import Programs
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.supervisor import Supervisor
from l2mac_tui.environment.toolchains import installation_of
from l2mac_tui.errors import Halt
from l2mac_tui.text import clip

_LOG_BYTES = 2500


class ServiceDown(Halt):
    """A service did not start."""

    def __init__(self, name: str, why: str, log: str = "") -> None:
        self.name = name
        self.why = why
        self.summary = f"the service {name} did not start: {why}"
        self.log = log.strip()
        reason = f"The service {name} did not start: {why}. Fix that or its recipe, then resume."
        if self.log:
            reason += f" Its log:\n{clip(self.log, _LOG_BYTES)}"
        super().__init__("checks", reason)


class PlannedService:
    """A service with its port in one environment. This class serves a command; databases have subclasses."""

    usual_port = 0
    main_variable = ""  # the first service of a kind sets it

    def __init__(self, name: str, keys: Service, port: int, supervisor: Supervisor) -> None:
        self.name = name
        self.keys = keys
        self.port = port
        self.supervisor = supervisor

    @property
    def address(self) -> str:
        """Return the URL by which clients connect, if this kind has one."""
        return ""

    def variables(self) -> dict[str, str]:
        """Return what clients read besides the address."""
        return {}

    async def command(self, like: Command, programs: Programs) -> Command:
        """Prepare what the service needs, and return its command. `like` is a command of the project's."""
        assert self.keys.command
        variables = {**like.recipes_variables, "PORT": str(self.port)}
        return replace(like, text=self.keys.command, folder="", recipes_variables=variables, reach="named")

    async def is_ready(self) -> bool:
        return await self.port_answers()

    async def port_answers(self) -> bool:
        with suppress(OSError):
            connection = await asyncio.to_thread(connect_to_loopback, self.supervisor.environment.new_socket, self.port)
            connection.close()
            return True
        return False

    def _program(self, name: str, programs: Programs) -> Path:
        program = programs.which(name)
        if not program:
            raise ServiceDown(self.name, f"{name} is not installed")
        return program


def database_command(like: Command, text: str, program: Path, programs: Programs, *data: Path) -> Command:
    """Return a command that has a database's programs and its data, and nothing of the project's or the user's."""
    installed = program.resolve()
    readable = (program.parent, *installation_of(installed), installed.parent.parent / "share")
    resources = Resources(readable=readable, writable=data).over(programs.resources)
    return Command(text, like.store, resources, hosts=like.hosts, service_names=like.service_names, kind="database")
