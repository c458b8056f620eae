"""A connection to one MCP server, through the official SDK."""

import asyncio
import base64
import json
import logging
import socket
import warnings
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError
from mcp.shared.message import SessionMessage

from l2mac_tui import limits
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.mcp_servers import Server
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.text import one_line, sendable, shorten
from l2mac_tui.tools.servers.records import Listing, Result, ServerError, ServerTool

Transport = AbstractAsyncContextManager[Any]
_Answer = TypeVar("_Answer")
_MOST_LINES = 50_000  # between two requests of ours
_MOST_PAGES = 200
_LONGEST_DESCRIPTION = 4000
_CONNECT_SECONDS = 20
_CLOSING_SECONDS = 2
_TOO_MUCH = "sent more than the limit for one answer"

# With no handler, the SDK's log would go to the terminal, over the screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", category=MCPDeprecationWarning)


class Connection:
    """The SDK's client must be opened and closed in one task, so it has a task of its own."""

    def __init__(self, server: Server, root: Path) -> None:
        """`root` is the store as the server sees it."""
        self._server = server
        self._root = root
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_ready = asyncio.Event()
        self._must_close = asyncio.Event()
        self._why_closed = ""
        self._lines = 0

    @property
    def is_open(self) -> bool:
        return self._task is not None and not self._task.done() and not self._must_close.is_set()

    async def open(self, channel: socket.socket | None, seconds: float) -> None:
        """Greet the server: the process at the other end of the channel or, with none, the one at its address."""
        transport = self._over_channel(channel) if channel else self._over_http()
        self._task = asyncio.create_task(self._hold(transport))
        await self._ask(self._is_ready.wait(), seconds)

    def close(self, why: str = "was stopped") -> None:
        self._why_closed = self._why_closed or why
        self._must_close.set()
        if self._task and not self._client:
            self._task.cancel()

    async def wait_until_closed(self) -> None:
        if self._task:
            await asyncio.wait([self._task], timeout=_CLOSING_SECONDS)
            self._task.cancel()

    async def listing(self, seconds: float) -> Listing:
        return await self._ask(self._list(), seconds)

    async def call(self, tool: str, arguments: Json, seconds: float) -> Result:
        return await self._ask(self._call(tool, arguments), seconds)

    async def _hold(self, transport: Transport) -> None:
        async def list_roots(context: object) -> types.ListRootsResult:
            return types.ListRootsResult.model_validate({"roots": [{"uri": self._root.as_uri()}]})

        client = Client(
            transport,
            client_info=types.Implementation(name="l2mac-tui", version=metadata.version("l2mac-tui")),
            list_roots_callback=list_roots,
            validate_tool_results=False,
            cache=None,
        )
        try:
            async with client:
                self._client = client
                self._is_ready.set()
                await self._must_close.wait()
        except Exception as error:  # whatever a server does must not end the run
            self.close(_reason_in(error))

    async def _ask(self, question: Coroutine[Any, Any, _Answer], seconds: float) -> _Answer:
        """Wait for an answer, or close the connection and raise ServerError."""
        self._lines = 0
        asking = asyncio.create_task(question)
        closing = asyncio.create_task(self._must_close.wait())
        try:
            await asyncio.wait([asking, closing], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not asking.done():
                self.close(f"gave no answer in {seconds:g} s")
            elif error := asking.exception():
                self.close(_reason_in(error))
            else:
                return asking.result()
            raise ServerError(self._why_closed)
        except asyncio.CancelledError:
            self.close()  # or it would go on with the call, when nothing keeps backups
            raise
        finally:
            asking.cancel()
            closing.cancel()

    async def _list(self) -> Listing:
        assert self._client
        tools: dict[str, ServerTool] = {}
        cursor = None
        for _ in range(_MOST_PAGES if self._client.server_capabilities.tools is not None else 0):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: self._as_ours(tool) for tool in page.tools}
            cursor = page.next_cursor
            if len(tools) > limits.MCP_TOOLS:
                raise ServerError(f"has over {limits.MCP_TOOLS:,} tools")
            if not cursor:
                break
        return Listing(list(tools.values()), self._client.instructions or "")

    def _as_ours(self, tool: types.Tool) -> ServerTool:
        return ServerTool(
            server=self._server.name,
            own_name=tool.name,
            description=shorten(_cleaned(tool.description or "").strip(), _LONGEST_DESCRIPTION),
            schema=_cleaned(tool.input_schema),
            writes=_writes(tool.annotations),
        )

    async def _call(self, tool: str, arguments: Json) -> Result:
        assert self._client
        try:
            answer = await self._client.call_tool(tool, arguments)
        except ConnectionClosedError:
            raise
        except MCPError as error:  # the server is well, and has refused this one call
            if self._why_closed or error.code == types.CONNECTION_CLOSED or self._server.url:
                self.close(_reason_in(error))  # over HTTP, it may have forgotten our session
            return Result([error.error.message], ok=False)
        result = Result(ok=not answer.is_error)
        for block in answer.content:
            _add_block(result, block)
        if not result.texts and answer.structured_content is not None:
            result.texts.append(json.dumps(answer.structured_content, ensure_ascii=False))
        return result

    @asynccontextmanager
    async def _over_channel(self, channel: socket.socket) -> AsyncIterator[Any]:
        """The SDK's own transport would start the process itself, with no sandbox and no limit on its output."""
        reader, writer = await asyncio.open_connection(sock=channel, limit=limits.MCP_MESSAGE_BYTES)
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()

        async def pass_on_answers() -> None:
            with to_client, suppress(OSError, anyio.BrokenResourceError):
                while line := await self._next_line(reader):
                    if message := _message_in(line):
                        await to_client.send(SessionMessage(message))

        async def pass_on_requests() -> None:
            with from_client, suppress(OSError):
                async for each in from_client:
                    writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                    await writer.drain()

        tasks = [asyncio.create_task(pass_on_answers()), asyncio.create_task(pass_on_requests())]
        try:
            with from_server, to_server:
                yield from_server, to_server
        finally:
            for task in tasks:
                task.cancel()
            writer.transport.abort()

    async def _next_line(self, reader: asyncio.StreamReader) -> bytes:
        self._lines += 1
        await asyncio.sleep(0)  # a flood must leave the screen its turn
        with suppress(ValueError):  # the line is too long
            if self._lines <= _MOST_LINES:
                return await reader.readline()
        self.close(_TOO_MUCH)
        return b""

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        server = self._server
        client = await asyncio.to_thread(self._http_client)  # it reads the certificates
        if server.is_sse:
            async with sse_client(server.url, httpx_client_factory=lambda **_: client) as streams:  # type: ignore[arg-type]
                yield streams
        else:
            async with client, streamable_http_client(server.url, http_client=client) as streams:
                yield streams

    def _http_client(self) -> httpx2.AsyncClient:
        async def look_at(response: httpx2.Response) -> None:
            if response.status_code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN):
                self.close(f"wants a login (HTTP {response.status_code}). Give a token in its headers")
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Limited(response.stream, lambda: self.close(_TOO_MUCH))

        return httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity", **self._server.headers},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"response": [look_at]},
        )


class _Limited(httpx2.AsyncByteStream):
    """A response's body, which ends at the limit."""

    def __init__(self, stream: httpx2.AsyncByteStream, on_excess: Callable[[], None]) -> None:
        self._stream = stream
        self._on_excess = on_excess

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > limits.MCP_MESSAGE_BYTES:
                self._on_excess()
                return
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _message_in(line: bytes) -> types.JSONRPCMessage | None:
    """Return None for a line of the log, which many servers also print here."""
    try:
        data = json.loads(line.decode(errors="replace"))  # unlike the SDK's parser, this takes half of an emoji
    except (ValueError, RecursionError):
        return None
    with suppress(ValueError):
        return types.jsonrpc_message_adapter.validate_python(data)
    if not isinstance(data, dict) or "jsonrpc" not in data or "method" in data:
        return None
    with suppress(ValueError):  # or its call would wait for the whole time limit
        error = {"code": types.PARSE_ERROR, "message": "The server's answer does not follow the protocol."}
        return types.JSONRPCError.model_validate({"jsonrpc": "2.0", "id": data.get("id"), "error": error})
    return None


def _writes(hints: types.ToolAnnotations | None) -> bool | None:
    if hints and hints.read_only_hint is not None:
        return not hints.read_only_hint
    if hints and hints.destructive_hint:
        return True
    return None


def _add_block(result: Result, block: types.ContentBlock) -> None:
    match block:
        case types.TextContent():
            result.texts.append(sendable(block.text))
        case types.ImageContent():
            with suppress(ValueError):
                result.pictures.append(base64.b64decode(block.data))
        case types.ResourceLink():
            result.texts.append(f"[A link: {block.name}, {block.uri}]")
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            result.texts.append(f"[{resource.uri}]\n{resource.text}")
        case _:
            result.texts.append(f"[Data of the type {block.type} is left out.]")


def _cleaned(value: Any) -> Any:
    """Make each text in a piece of JSON fit to be stored and sent."""
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, str):
        return sendable(redact(value))
    return value


def _reason_in(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ServerError):
        return str(error)
    if isinstance(error, ConnectionClosedError) and not error.__cause__:
        return "has ended"
    cause = error.__cause__ or error
    return f"failed ({one_line(redact(str(cause))) or type(cause).__name__})"
