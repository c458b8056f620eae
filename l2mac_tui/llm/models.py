"""Every provider's models. A connection is made on first use, and its SDK is imported off the event loop."""

import asyncio
import gc
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from l2mac_tui.config.endpoints import Endpoint, check_usable, endpoint_of
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import MissingKey, Refusal
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm import lookup
from l2mac_tui.llm.model_protocol import Delta, Json, ModelError, Reply, sdk_message

if TYPE_CHECKING:
    from l2mac_tui.llm.connection import Connection


class ServedModels:
    def __init__(self) -> None:
        self._connections: dict[tuple[Endpoint, str], Future[Connection]] = {}  # with the key, which can change

    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        try:
            check_usable(choice, settings)
        except Refusal as refusal:
            raise ModelError("key" if isinstance(refusal, MissingKey) else "setup", str(refusal)) from refusal
        provider, name = settings.split(choice)
        connection = await self._connection(provider, settings)
        return await lookup.describe(connection, name)

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        connection = await self._connection(model.provider, settings)
        await connection.stream(body, reply, on_delta)

    async def close(self) -> None:
        for future in self._connections.values():
            if future.done() and not future.exception():
                await future.result().close()

    async def _connection(self, provider: str, settings: Settings) -> "Connection":
        endpoint = endpoint_of(provider, settings)
        if (endpoint, endpoint.key) not in self._connections:
            self._connections[endpoint, endpoint.key] = _start_connecting(endpoint)
        future = self._connections[endpoint, endpoint.key]
        if future.done():
            return future.result()
        return await asyncio.wrap_future(future)


def _start_connecting(endpoint: Endpoint) -> "Future[Connection]":
    future: Future[Connection] = Future()
    future.set_running_or_notify_cancel()  # so that an interrupted waiter cannot cancel it
    # The thread is a daemon, so that quitting does not wait for the import.
    threading.Thread(target=_connect, args=(endpoint, future), daemon=True).start()
    return future


def _connect(endpoint: Endpoint, result: "Future[Connection]") -> None:
    try:
        connection = _connection_class(has_messages_api=endpoint.api == "messages")(endpoint)
    except Exception as error:  # the SDKs say which region, project or profile is missing
        result.set_exception(ModelError("setup", sdk_message(endpoint.provider, error)))
    else:
        result.set_result(connection)


@cache  # so that the collector is paused only once: to end a pause, every frozen object is counted
def _connection_class(*, has_messages_api: bool) -> Callable[[Endpoint], "Connection"]:
    with garbage_collection_paused():
        if has_messages_api:
            from l2mac_tui.llm.anthropic_sdk import AnthropicConnection

            return AnthropicConnection

        from l2mac_tui.llm.openai_sdk import OpenAIConnection

        return OpenAIConnection


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Pause the collector, which would stall the screen. An SDK's import makes very many objects and no garbage."""
    was_enabled = gc.isenabled()
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        # Freezing spares later collections the SDK's objects, but also everything else in the process, for good.
        # So it is done only where the application, such as our screen, has itself chosen to freeze.
        if gc.get_freeze_count():
            gc.freeze()
        if was_enabled:
            gc.enable()
