"""Makes an ACP agent look like a model: each call that it makes is a reply, and is answered by the next request.

The agent works in long turns of its own, and waits inside a call while the control unit runs that. Its turn is stopped
when there is more to tell it than a result, or when the result is slow to come, as in a pause. It then spends nothing,
and gets the result with its next prompt.
"""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from l2mac_tui.acp_client.account import Account
from l2mac_tui.acp_client.agent_session import AgentSession
from l2mac_tui.acp_client.listener import Listener
from l2mac_tui.acp_client.tool_server import ToolServer, blocks_in
from l2mac_tui.config.credentials import cut_out, providers_keys
from l2mac_tui.domains import prompt
from l2mac_tui.journal.records import Usage
from l2mac_tui.llm.model_protocol import BYTES_PER_TOKEN, Delta, Json, ModelError, Reply

SILENCE_SECONDS = 600.0  # some agents say nothing while their model writes a long file
STOP_SECONDS = 10.0
_GRACE_SECONDS = 1.0  # for a turn to stop before its calls are turned away, which may cost it another request
_MOST_OWN_CALLS = 10  # between two calls of ours
_STOP_REASONS = {"max_tokens": "max_tokens", "refusal": "refusal"}
log = logging.getLogger(__name__)


class Conversation:
    def __init__(self, command: str, root: Path, system: str, tools: list[Json]) -> None:
        self._session = AgentSession(command, root)
        self._system = f"{system}\n\n{prompt('acp_tools')}"
        self._account = Account()
        self._account.add_to_context(len(self._system) + len(json.dumps(tools)))
        self._listener = Listener([tool["name"] for tool in tools], self._account)
        self._server = ToolServer(tools, self._listener.changed.set, self._begin_stopping)
        self._given: list[Json] = []  # the blocks of ours that the agent has had
        self._unanswered: list[Json] = []  # the last of those. After a failure it may have dropped them
        self._calls: dict[str, str] = {}  # the tool of each call that it has made, by id
        self._has_strayed = False  # in its last reply it tried only tools of its own
        self._opening: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[str] | None = None  # its result is the stop reason
        self._stopping: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None

    async def take_turn(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        """Give the agent what is new in the request, and fill in `reply` when it makes a call or ends its turn."""
        news = self._news_in(body["messages"])
        self._listener.begin(reply, on_delta)
        if not self._opening:
            self._opening = asyncio.create_task(self._session.open(self._listener, self._server, self._system))
        try:
            await asyncio.shield(self._opening)
            await self._give(news)
            reply.stop_reason = await self._wait_for_reply(reply, body["max_tokens"])
        except asyncio.CancelledError:
            self._begin_stopping()
            raise
        self._unanswered = []
        await self._fill_in(reply)

    async def _fill_in(self, reply: Reply) -> None:
        calls = self._server.take_new_calls()
        self._calls |= {call["id"]: call["name"] for call in calls}
        self._has_strayed = bool(self._listener.own_calls) and not calls
        # The agent has the user's keys, which nothing that is stored may hold.
        content = json.dumps([*self._listener.take_blocks(), *calls])
        reply.content = json.loads(cut_out(providers_keys(), content))
        if calls:
            self._account.estimate_request(len(content))
        if self._account.is_report_due:
            await self._stop()
        reply.billed = self.take_usage()
        reply.has_begun = True

    def take_usage(self) -> Usage:
        """Return what the agent has used that was not returned before."""
        return self._account.take_news()

    @property
    def has_made_calls(self) -> bool:
        return bool(self._calls)

    def _news_in(self, messages: list[Json]) -> list[Json]:
        """Return the blocks that the agent has not had. It cannot forget, nor be told of calls that it did not make."""
        ours = [block for message in messages if message["role"] == "user" for block in message["content"]]
        its = [block for message in messages if message["role"] == "assistant" for block in message["content"]]
        call_ids = [block["id"] for block in its if block["type"] == "tool_use"]
        has_gone_back = ours[: len(self._given)] != self._given or call_ids != list(self._calls)
        if has_gone_back or (its and not self._given) or self._ending:
            raise ModelError("stale", "The ACP agent's session has ended.")
        return ours[len(self._given) :]

    async def _give(self, news: list[Json]) -> None:
        self._unanswered += news
        are_awaited = [block["type"] == "tool_result" and self._server.holds(block["tool_use_id"]) for block in news]
        if news and all(are_awaited) and self._is_in_turn and not self._stopping:
            for result in news:
                self._server.answer(result)
        else:
            await self._stop()
            self._stopping = None
            self._turn = asyncio.create_task(self._run_turn(self._as_prompt(self._unanswered)))
            self._turn.add_done_callback(self._note_end_of_turn)
        self._given += news
        self._account.add_to_context(sum(len(part.get("text", "")) for part in self._as_prompt(news)))

    def _as_prompt(self, news: list[Json]) -> list[Json]:
        parts = []
        for block in news:
            if block["type"] != "tool_result":
                parts.append(block)
                continue
            outcome = "error" if block.get("is_error") else "result"
            parts.append(_text(prompt("acp_result", tool=self._calls[block["tool_use_id"]], outcome=outcome)))
            parts += blocks_in(block)
            parts.append(_text(prompt("acp_result_end")))
        if self._has_strayed:  # some agents end their turn at a denial, and never tell their model why
            parts.append(_text(prompt("acp_own_tools")))
        return parts or [_text(prompt("acp_go_on"))]

    async def _run_turn(self, blocks: list[Json]) -> str:
        try:
            stop_reason = await self._session.prompt(blocks)
            if stop_reason != "cancelled":  # its last words took a request too
                self._account.estimate_request(self._listener.size)
        finally:
            self._account.end_turn()
        return _STOP_REASONS.get(stop_reason, "end_turn")

    def _note_end_of_turn(self, turn: asyncio.Task[str]) -> None:
        # Nobody may be waiting for it. If the agent has died, the next prompt says so.
        if not turn.cancelled() and turn.exception():
            log.debug("an ACP agent's turn failed", exc_info=turn.exception())
        self._listener.changed.set()

    @property
    def _is_in_turn(self) -> bool:
        return self._turn is not None and not self._turn.done()

    async def _wait_for_reply(self, reply: Reply, max_tokens: int) -> str:
        """Return the reply's stop reason."""
        listener = self._listener
        assert self._turn
        while True:
            listener.changed.clear()
            self._check_stayed_out()
            if self._stopping:  # a call has waited too long for its turn, and will be made again
                await self._give([])
            elif self._turn.done():
                self._server.turn_away_all()
                return self._turn.result()
            elif self._server.has_new_calls:
                return "tool_use"
            elif listener.size > max_tokens * BYTES_PER_TOKEN or len(listener.own_calls) >= _MOST_OWN_CALLS:
                await self._stop()
                return "end_turn" if len(listener.own_calls) >= _MOST_OWN_CALLS else "max_tokens"
            seconds_left = reply.heard_at + SILENCE_SECONDS - time.monotonic()
            if seconds_left <= 0:
                raise self._session.has_hung(f"it has been silent for {SILENCE_SECONDS:g} seconds")
            with suppress(TimeoutError):
                await asyncio.wait_for(listener.changed.wait(), seconds_left)

    def _check_stayed_out(self) -> None:
        """With no sandbox, what the agent changes by itself would be taken for the user's edit."""
        if self._listener.own_change and not self._session.process.is_confined:
            raise ModelError(
                "permanent",
                f"The ACP agent used a tool of its own without asking ({self._listener.own_change}), and no sandbox "
                "keeps it out of the store.",
                advice="Look at `git status`, and set the agent to ask first. Then resume.",
            )

    # Stopping. These are tasks, so that an interrupt cannot leave the agent at work.

    def _begin_stopping(self) -> None:
        if self._is_in_turn and not self._stopping:
            self._stopping = asyncio.create_task(self._stop_turn())

    async def _stop(self) -> None:
        self._begin_stopping()
        if self._stopping:
            await asyncio.shield(self._stopping)
        if self._is_in_turn or self._ending:
            raise self._session.has_hung(f"it did not stop within {STOP_SECONDS:g} seconds of being told to")
        self._server.turn_away_all()

    async def _stop_turn(self) -> None:
        assert self._turn
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                await self._session.cancel()
                while not (await asyncio.wait([self._turn], timeout=_GRACE_SECONDS))[0]:
                    self._server.turn_away_all()
        if self._is_in_turn and not self._ending:  # it would go on spending
            self._ending = asyncio.create_task(self._close())

    async def end(self) -> Usage:
        """End the session, and return what no reply has counted. Agents report that when their turn stops."""
        self._begin_stopping()
        if self._stopping:
            await asyncio.shield(self._stopping)
        if not self._ending:
            self._ending = asyncio.create_task(self._close())
        await asyncio.shield(self._ending)
        return self.take_usage()

    async def _close(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.gather(self._opening, return_exceptions=True)
        await self._server.close()
        await self._session.close()


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
