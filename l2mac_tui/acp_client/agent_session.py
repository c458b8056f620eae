"""One session of an ACP agent, in a process of its own, through the official SDK."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from l2mac_tui.acp_client import habits
from l2mac_tui.acp_client.listener import Listener
from l2mac_tui.acp_client.process import AgentProcess
from l2mac_tui.acp_client.tool_server import ToolServer
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import APP
from l2mac_tui.domains import prompt
from l2mac_tui.llm import reset_times
from l2mac_tui.llm.model_protocol import Json, ModelError
from l2mac_tui.text import one_line

START_SECONDS = 120.0  # npx may have to download the agent first
_WANTS_LOGIN = acp.RequestError.auth_required().code
_MAY_PASS = (acp.RequestError.quota_exceeded().code, acp.RequestError.overloaded().code)
_LONGEST_ERROR = 500
_AGAIN = "Resume to start it again."

logging.getLogger("acp").addHandler(logging.NullHandler())  # or its log would go to the terminal, over the screen


class AgentSession:
    def __init__(self, command: str, root: Path) -> None:
        self.process = AgentProcess(command, root)
        self._name = f"The ACP agent ({one_line(command, 80)})"
        self._connection: ClientSideConnection | None = None
        self._id = ""
        self._takes_pictures = False
        self._unsent_system = ""  # for an agent that takes no system prompt

    def has_hung(self, what: str) -> ModelError:
        return ModelError("down", f"{self._name} hangs: {what}.{self.process.last_words}", advice=_AGAIN)

    async def open(self, listener: Listener, server: ToolServer, system: str) -> None:
        async with self._translating_errors():
            streams = await self.process.start()
            self._connection = acp.connect_to_agent(cast(acp.Client, listener), *streams, observers=[listener.observe])
            bridge = await server.open(self.process.socket)
            try:
                await asyncio.wait_for(self._begin(self._connection, bridge, system), START_SECONDS)
            except TimeoutError:
                raise self.has_hung(f"it began no session in {START_SECONDS:g} seconds") from None

    async def _begin(self, connection: ClientSideConnection, bridge: list[str], system: str) -> None:
        # We offer it no files and no terminal.
        us = schema.Implementation(name=APP, version=metadata.version(APP))
        greeting = await connection.initialize(acp.PROTOCOL_VERSION, client_info=us)
        abilities = greeting.agent_capabilities or schema.AgentCapabilities()
        self._takes_pictures = bool(abilities.prompt_capabilities and abilities.prompt_capabilities.image)
        system_prompt = _system_prompt(abilities, system)
        if not system_prompt:
            self._unsent_system = system

        server = schema.McpServerStdio(name=habits.SERVER, command=bridge[0], args=bridge[1:], env=[])
        folder = str(self.process.empty_folder)
        session = await connection.new_session(
            folder, mcp_servers=[server], system_prompt=system_prompt, **habits.SESSION_META
        )
        self._id = session.session_id
        offered = [mode.id for mode in session.modes.available_modes] if session.modes else []
        asking_modes = [mode for mode in habits.ASKING_MODES if mode in offered]
        if asking_modes:
            await connection.set_session_mode(self._id, asking_modes[0])

    async def prompt(self, blocks: list[Json]) -> str:
        """Send text and pictures. Return the stop reason when the agent has ended its turn."""
        assert self._connection
        content = [self._as_acp(block) for block in blocks]
        if self._unsent_system:
            content.insert(0, _text(self._unsent_system))
            self._unsent_system = ""
        async with self._translating_errors():
            response = await self._connection.prompt(self._id, content)
        return response.stop_reason

    def _as_acp(self, block: Json) -> Any:
        if block["type"] != "image":
            return _text(block["text"])
        if not self._takes_pictures:
            return _text(prompt("cannot_see", picture="above"))
        return schema.ImageContentBlock(
            type="image", data=block["source"]["data"], mime_type=block["source"]["media_type"]
        )

    async def cancel(self) -> None:
        assert self._connection
        with suppress(OSError):
            await self._connection.cancel(self._id)

    async def close(self) -> None:
        await self.process.close()
        if self._connection:
            with suppress(OSError):
                await self._connection.close()

    @asynccontextmanager
    async def _translating_errors(self) -> AsyncIterator[None]:
        try:
            yield
        except acp.RequestError as error:
            raise self._failure(error) from error
        except ConnectionError as error:
            status = await self.process.exit_status()
            how = "closed its output" if status is None else f"died, with exit status {status}"
            raise ModelError("down", f"{self._name} has {how}.{self.process.last_words}", advice=_AGAIN) from error
        except OSError as error:
            raise ModelError("setup", f"{self._name} cannot be started: {error}.") from error
        except ValidationError as error:
            raise ModelError("permanent", f"{self._name} answers with something that is not ACP.") from error

    def _failure(self, error: acp.RequestError) -> ModelError:
        data = error.data if isinstance(error.data, dict) else {}
        words = f"{error} {data.get('details') or data.get('message') or ''}"
        said = one_line(redact(words), _LONGEST_ERROR).rstrip(".")
        if error.code == _WANTS_LOGIN:
            advice = "Log in with the agent's own command, or set its key. Then resume."
            return ModelError("permanent", f"{self._name} wants a login ({said}).", advice=advice)
        if error.code in _MAY_PASS or data.get("errorKind") in habits.PASSING_ERROR_KINDS:
            wait = reset_times.seconds_to_wait({}, {"message": words})
            return ModelError("transient", f"{self._name} is held up: {said}.", retry_after=wait)
        return ModelError("down", f"{self._name} has failed: {said}.", advice=_AGAIN)


def _system_prompt(abilities: schema.AgentCapabilities, system: str) -> schema.SystemPrompt | None:
    """Return our system prompt in place of the agent's own where it allows that, or else to follow its own."""
    ability = abilities.session_capabilities and abilities.session_capabilities.system_prompt
    if not ability:
        return None
    mode = "override" if ability.mode and ability.mode.override else "append"
    return schema.SystemPrompt(mode=mode, content=[_text(system)])


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)
