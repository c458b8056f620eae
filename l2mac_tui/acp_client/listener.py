"""Hears what an ACP agent says and does, and answers its requests for permission. The SDK calls this."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any

from acp import schema
from acp.connection import StreamEvent

from l2mac_tui.acp_client import habits
from l2mac_tui.acp_client.account import Account
from l2mac_tui.llm.model_protocol import Delta, Json, Reply
from l2mac_tui.text import one_line, sendable

_THOUGHT = 0  # the indexes of a reply's blocks
_TEXT = 1
_KINDS_THAT_CHANGE_FILES = ("edit", "delete", "move", "execute")
_LONGEST_TITLE = 120


class Listener:
    def __init__(self, tools: Collection[str], account: Account) -> None:
        self._tools = tools
        self._account = account
        self._calls: dict[str, Json] = {}  # by the agent's id: all that it has said of each call
        self._denied: set[str] = set()
        self._pieces: dict[int, list[str]] = {_THOUGHT: [], _TEXT: []}
        self._reply = Reply()
        self._on_delta: Callable[[Delta], None] | None = None
        self.changed = asyncio.Event()
        self.size = 0  # of what it has said since its last reply
        self.own_calls: set[str] = set()  # those that it has made to its own tools since then
        self.own_change = ""  # the title of such a call that has run, and may have changed files

    def begin(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        self._reply = reply
        self._on_delta = on_delta
        reply.heard_at = time.monotonic()

    def take_blocks(self) -> list[Json]:
        """Return what the agent has thought and said since its last reply."""
        thought, text = (sendable("".join(self._pieces[index])).strip() for index in (_THOUGHT, _TEXT))
        self._pieces = {_THOUGHT: [], _TEXT: []}
        self._on_delta = None
        self.size = 0
        self.own_calls = set()
        blocks = []
        if thought:
            blocks.append({"type": "reasoning", "thinking": thought})
        if text:
            blocks.append({"type": "text", "text": text})
        return blocks

    def observe(self, event: StreamEvent) -> None:
        """Read the tokens that agents report at the end of a turn. The SDK's classes have no field for them."""
        result = event.message.get("result")
        if isinstance(result, dict) and "stopReason" in result and isinstance(result.get("usage"), dict):
            self._account.take_report(result["usage"])

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._add(_TEXT, text)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._add(_THOUGHT, text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow_call(update)
            case schema.UsageUpdate():
                self._account.take_update(update)
            case _:
                return  # an agent that hangs may still send news of its commands or its mode
        self._reply.heard_at = time.monotonic()
        self.changed.set()

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Allow a call of our tools, and deny any other. An answer for always would be saved in its settings."""
        call = self._merged(tool_call)
        wanted = "allow_once"
        if not habits.is_our_call(call, self._tools):
            wanted = "reject_once"
            self._denied.add(tool_call.tool_call_id)
            self._note_own_call(call, "Denied its own tool")
            self.changed.set()
        for option in options:
            if option.kind == wanted:
                outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=outcome)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _add(self, index: int, text: str) -> None:
        self._pieces[index].append(text)
        self.size += len(text)
        if self._on_delta and text:
            self._on_delta(Delta(index, "text" if index == _TEXT else "thinking", text))

    def _merged(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> Json:
        call = self._calls.setdefault(update.tool_call_id, {})
        fields = {"tool_call_id", "name", "title", "kind", "field_meta"}
        call.update(update.model_dump(by_alias=True, exclude_none=True, include=fields))
        return call

    def _follow_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        call = self._merged(update)
        if update.status not in ("completed", "failed") or habits.is_our_call(call, self._tools):
            return
        if update.status == "failed" and update.tool_call_id in self._denied:
            return
        self._note_own_call(call, "It used its own tool")  # a command that fails may have changed files too
        if call.get("kind") in _KINDS_THAT_CHANGE_FILES:
            self.own_change = _title_of(call)

    def _note_own_call(self, call: Json, what: str) -> None:
        self._add(_TEXT, f"\n[{what}: {_title_of(call)}]\n")
        self.own_calls.add(call["toolCallId"])


def _title_of(call: Json) -> str:
    return one_line(call.get("title") or call.get("name") or call.get("kind") or "unnamed", _LONGEST_TITLE)
