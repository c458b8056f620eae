"""Starts the browser's own process in an environment, and asks it to take steps. `driver.py` is the other end."""

import asyncio
import json
import os
import shlex
import socket
import sys
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from l2mac_tui.environment.browser import installed
from l2mac_tui.environment.lasting import Lasting
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.supervisor import Supervisor
from l2mac_tui.environment.toolchains import installation_of
from l2mac_tui.errors import CallError
from l2mac_tui.text import clip

_DRIVER = Path(__file__).with_name("driver.py")
_LONGEST_ANSWER_BYTES = 100_000_000
_LONGEST_ERROR = 600
_NAME = "the browser"


class Screenshot(BaseModel, defer_build=True):
    png: str  # in base64
    shows: str  # the page's address
    text: str  # what can be read in it


class Seen(BaseModel, defer_build=True):
    """This is the driver's answer to a list of steps."""

    failure: str  # why a step failed, if one did. The later ones were not taken
    notes: list[str]
    url: str
    heading: str
    outline: str
    errors: list[str]
    failed_requests: list[str]
    screenshots: list[Screenshot]


class Browser:
    """It keeps its pages and cookies from one call to the next, for as long as the environment lasts."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._lasting: Lasting | None = None

    @property
    def is_running(self) -> bool:
        return self._lasting is not None and not self._lasting.has_ended

    async def take_steps(self, steps: list[dict[str, str]], like: Command, seconds: float) -> Seen:
        """Take the steps, or raise CallError. The browser may reach the hosts that `like` may."""
        if not self.is_running:
            await self._start(like)
        assert self._lasting
        try:
            async with asyncio.timeout(seconds):
                seen = await self._ask(steps)
        except BaseException as error:
            # Its late answer would be taken for that of the next steps.
            await asyncio.shield(self._supervisor.stop(self._lasting, "stopped: it gave no answer"))
            if isinstance(error, TimeoutError):
                raise CallError(f"The page gave no answer in {seconds:g} s, so the browser was closed.") from None
            raise
        lines = [f"{seen.url} {seen.failure}", *seen.errors, *seen.failed_requests, ""]
        os.write(self._lasting.log.descriptor, "\n".join(lines).encode(errors="replace"))
        return seen

    async def _start(self, like: Command) -> None:
        """The process prints to a socket, and so can read our requests from there too."""
        our_end, its_end = socket.socketpair()
        self._reader, self._writer = await asyncio.open_connection(sock=our_end, limit=_LONGEST_ANSWER_BYTES)
        try:
            with its_end:
                command = self._command(like)
                self._lasting = await self._supervisor.start(_NAME, command, is_service=False, output=its_end.fileno())
        except BaseException:
            self._writer.close()
            raise
        self._lasting.process.at_end.callback(self._writer.close)

    def _command(self, like: Command) -> Command:
        program = installed.program()
        packages = installed.playwright_folder()
        assert program
        assert packages
        python = Path(sys.executable).resolve()
        readable = (*installation_of(python), Path(sys.base_prefix), packages, program.parent, _DRIVER)
        environment = self._supervisor.environment
        variables = {"HOME": str(environment.tmp_inside), "TMPDIR": str(environment.tmp_inside)}
        words = [str(python), "-I", "-S", str(_DRIVER), str(packages), str(program)]
        return replace(
            like,
            text=f"exec {shlex.join(words)} 2>&1",
            resources=Resources(variables=variables, readable=readable),
            variables={},
            recipes_variables={},
            kind="browser",
        )

    async def _ask(self, steps: list[dict[str, str]]) -> Seen:
        assert self._lasting
        self._writer.write(json.dumps(steps).encode() + b"\n")
        printed = ""
        try:
            while line := await self._reader.readline():
                try:
                    return Seen.model_validate_json(line)
                except ValidationError:
                    printed += line.decode(errors="replace")
        except (OSError, ValueError) as error:
            printed += str(error)
        why = clip(printed.strip(), _LONGEST_ERROR) or self._lasting.process.ending
        raise CallError(f"The browser has ended ({why}).")
