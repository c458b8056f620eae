"""The MCP server with our tools. It runs nothing: each call is held until the control unit has its result."""

import asyncio
import logging
import os
import sys
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from l2mac_tui import limits
from l2mac_tui.acp_client.habits import SERVER
from l2mac_tui.domains import prompt
from l2mac_tui.llm.model_protocol import Json

HOLD_SECONDS = 50.0  # many agents give up on a call after a minute, and go on without its result
# Agents must all take an MCP server that is a command. Ours joins its input and output to our socket.
_BRIDGE = """
import os, socket, sys, threading
channel = socket.socket(socket.AF_UNIX)
channel.connect(sys.argv[1])
def pass_on_answers():
    while data := channel.recv(65536):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    os._exit(0)
threading.Thread(target=pass_on_answers, daemon=True).start()
while data := os.read(0, 65536):
    channel.sendall(data)
os._exit(0)
"""

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or its log would go to the terminal, over the screen


@dataclass
class _HeldCall:
    block: Json  # as a reply has it
    result: asyncio.Future[types.CallToolResult]
    is_taken: bool = False  # it has gone to the control unit


class ToolServer:
    def __init__(self, tools: list[Json], on_call: Callable[[], None], on_overdue: Callable[[], None]) -> None:
        self._tools = tools
        self._on_call = on_call
        self._on_overdue = on_overdue
        self._held: dict[str, _HeldCall] = {}  # by id
        self._listening: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._server = Server(SERVER, on_list_tools=self._list_tools, on_call_tool=self._hold_call)

    async def open(self, socket: Path) -> list[str]:
        """Start to listen, and return the command that reaches this server."""
        self._listening = await asyncio.start_unix_server(self._accept, socket, limit=limits.MCP_MESSAGE_BYTES)
        python = os.path.realpath(sys.executable)  # our virtual environment may be in the store, which is hidden
        return [python, "-I", "-S", "-c", _BRIDGE, str(socket)]

    async def close(self) -> None:
        if self._listening:
            self._listening.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    @property
    def has_new_calls(self) -> bool:
        return any(not call.is_taken for call in self._held.values())

    def take_new_calls(self) -> list[Json]:
        calls = [call for call in self._held.values() if not call.is_taken]
        for call in calls:
            call.is_taken = True
        return [call.block for call in calls]

    def holds(self, call_id: str) -> bool:
        return call_id in self._held

    def answer(self, result: Json) -> None:
        """Answer a call with its `tool_result` block."""
        answer = types.CallToolResult(
            content=list(map(_as_mcp, blocks_in(result))), is_error=bool(result.get("is_error"))
        )
        with suppress(asyncio.InvalidStateError):  # the agent has just given up on it
            self._held.pop(result["tool_use_id"]).result.set_result(answer)

    def turn_away_all(self) -> None:
        for call_id in list(self._held):
            self.answer({"tool_use_id": call_id, "content": prompt("acp_end_turn"), "is_error": True})

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=tool["name"], description=tool["description"], input_schema=tool["input_schema"])
            for tool in self._tools
        ]
        return types.ListToolsResult(tools=tools)

    async def _hold_call(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        loop = asyncio.get_running_loop()
        call_id = f"call_{uuid.uuid4().hex[:16]}"
        block = {"type": "tool_use", "id": call_id, "name": params.name, "input": params.arguments or {}}
        call = self._held[call_id] = _HeldCall(block, loop.create_future())
        timer = loop.call_later(HOLD_SECONDS, self._on_overdue)
        self._on_call()
        try:
            return await call.result
        finally:
            timer.cancel()
            self._held.pop(call_id, None)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        file = cast(anyio.AsyncFile[str], _SocketAsFile(reader, writer))
        try:
            async with stdio_server(file, file) as (requests, answers):
                await self._server.run(requests, answers, self._server.create_initialization_options())
        finally:
            writer.close()


class _SocketAsFile:
    """What the SDK uses of standard input and output."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        await self._writer.drain()


def blocks_in(result: Json) -> list[Json]:
    """Return the text and the pictures of a `tool_result` block."""
    if isinstance(result["content"], str):
        return [{"type": "text", "text": result["content"]}]
    return list(result["content"])


def _as_mcp(block: Json) -> Any:
    if block["type"] == "image":
        return types.ImageContent(data=block["source"]["data"], mime_type=block["source"]["media_type"])
    return types.TextContent(text=block["text"])
