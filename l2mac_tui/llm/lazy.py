"""The Anthropic provider, imported and built on first use and off the event loop."""

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import Future

from l2mac_tui.llm.protocol import Delta, Json, Model, ModelInfo, Reply


class LazyModel:
    def __init__(self, base_url: str | None) -> None:
        self._base_url = base_url
        self._built: Future[Model] | None = None

    def _build(self, result: Future[Model]) -> None:
        gc.disable()  # the import makes very many objects and no garbage; collecting meanwhile stalls the screen
        try:
            from l2mac_tui.llm.provider import AnthropicModel

            result.set_result(AnthropicModel(self._base_url))
        except Exception as error:
            result.set_exception(error)
        finally:
            gc.freeze()
            gc.enable()

    async def _model(self) -> Model:
        if self._built is None:
            self._built = Future()
            self._built.set_running_or_notify_cancel()  # so that an interrupted waiter cannot cancel it
            # A daemon, so that quitting does not wait for the import.
            threading.Thread(target=self._build, args=(self._built,), daemon=True).start()
        return self._built.result() if self._built.done() else await asyncio.wrap_future(self._built)

    async def describe(self, name: str | None) -> ModelInfo:
        return await (await self._model()).describe(name)

    async def stream(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        await (await self._model()).stream(body, reply, on_delta)

    async def close(self) -> None:
        if self._built and self._built.done() and not self._built.exception():
            await self._built.result().close()
