"""Sends each request to a server or to an ACP agent. The SDKs for the latter are imported only when one is used."""

import asyncio
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from l2mac_tui.config.agent_commands import ACP, PREFIX
from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.llm.model_protocol import Delta, Json, ModelError, Reply
from l2mac_tui.llm.models import ServedModels, garbage_collection_paused

if TYPE_CHECKING:
    from l2mac_tui.acp_client.conversation import Conversation

_ASSUMED_WINDOW = 200_000  # of what we give the agent. If its own window fills first, it makes room by itself


class AllModels:
    def __init__(self, root: Path) -> None:
        """`root` is the store, which is hidden from ACP agents."""
        self._root = root
        self._served = ServedModels()
        self._conversations: dict[str, Conversation] = {}  # by the agent's key

    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        if not settings.is_agent_command(choice):
            return await self._served.describe(choice, settings)
        await self._check(choice, settings)
        _, command = settings.split(choice)
        return ModelInfo(command, _ASSUMED_WINDOW, provider=ACP, api="acp", efforts=(), is_window_assumed=True)

    async def _check(self, choice: str, settings: Settings) -> None:
        from l2mac_tui.acp_client.process import check_can_confine

        try:
            check_usable(choice, settings)
            await asyncio.to_thread(check_can_confine, settings.split(choice)[1], self._root, settings)
        except Refusal as refusal:
            raise ModelError("setup", str(refusal)) from refusal

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        if not model.is_acp:
            await self._served.stream(model, settings, body, reply, on_delta)
            return
        key = body["agent"]
        if key not in self._conversations:
            # The command must be one that the user has given, whatever a journal says of the model.
            await self._check(PREFIX + model.name, settings)
            conversation_class = await asyncio.to_thread(_conversation_class)
            self._conversations[key] = conversation_class(model.name, self._root, body["system"], body["tools"])
        conversation = self._conversations[key]
        try:
            await conversation.take_turn(body, reply, on_delta)
        except ModelError as error:
            # Unless its context is worth keeping, a later try starts the agent again, as it must after a new login.
            goes_on = error.kind == "transient" and conversation.has_made_calls
            reply.billed = await self.settle_agent(key, ending=not goes_on)
            reply.has_begun = reply.billed != Usage()
            raise

    async def settle_agent(self, key: str, *, ending: bool) -> Usage:
        if key not in self._conversations:
            return Usage()
        if not ending:
            return self._conversations[key].take_usage()
        usage = await self._conversations[key].end()
        self._conversations.pop(key, None)
        return usage

    async def close(self) -> None:
        await asyncio.gather(*[self.settle_agent(key, ending=True) for key in self._conversations])
        await self._served.close()


@cache
def _conversation_class() -> type["Conversation"]:
    with garbage_collection_paused():
        from l2mac_tui.acp_client.conversation import Conversation

    return Conversation
