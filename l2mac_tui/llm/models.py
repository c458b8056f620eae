"""Every provider's models. A connection is made on first use, and its SDK is imported off the event loop."""

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import Endpoint, check_usable, endpoint_of
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm import lookup
from l2mac_tui.llm.protocol import Delta, Json, ModelError, Reply
from l2mac_tui.text import one_line

if TYPE_CHECKING:
    from l2mac_tui.llm.connection import Connection


def _connect(endpoint: Endpoint, result: "Future[Connection]") -> None:
    gc.disable()  # the import makes very many objects and no garbage; collecting meanwhile stalls the screen
    try:
        if endpoint.api == "messages":
            from l2mac_tui.llm.anthropic_sdk import AnthropicConnection

            result.set_result(AnthropicConnection(endpoint))
        else:
            from l2mac_tui.llm.openai_sdk import OpenAIConnection

            result.set_result(OpenAIConnection(endpoint))
    except Exception as error:  # the SDKs say which region, project or profile is missing
        result.set_exception(ModelError("setup", f"{endpoint.provider}: {one_line(redact(str(error)), 400)}"))
    finally:
        gc.freeze()
        gc.enable()


class ServedModels:
    def __init__(self) -> None:
        self._connections: dict[Endpoint, Future[Connection]] = {}

    async def _connection(self, provider: str, settings: Settings) -> "Connection":
        endpoint = endpoint_of(provider, settings)
        if (made := self._connections.get(endpoint)) is None:
            made = self._connections[endpoint] = Future()
            made.set_running_or_notify_cancel()  # so that an interrupted waiter cannot cancel it
            # A daemon, so that quitting does not wait for the import.
            threading.Thread(target=_connect, args=(endpoint, made), daemon=True).start()
        return made.result() if made.done() else await asyncio.wrap_future(made)

    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        try:
            check_usable(choice, settings)
        except Refusal as refusal:
            raise ModelError("setup", str(refusal)) from refusal
        provider, name = settings.split(choice)
        return await lookup.describe(await self._connection(provider, settings), name)

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        await (await self._connection(model.provider, settings)).stream(body, reply, on_delta)

    async def close(self) -> None:
        for made in self._connections.values():
            if made.done() and not made.exception():
                await made.result().close()
