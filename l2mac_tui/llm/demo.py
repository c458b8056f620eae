"""The demo's scripted model. It plays demo.toml, and finds its turn from the request, so rollbacks work too."""

import asyncio
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.llm.model_protocol import BYTES_PER_TOKEN, Delta, Json, Reply
from l2mac_tui.llm.prices import SCRIPTED_MODEL

_WINDOW = 16_000
_DELTA_LENGTH = 24
_RECENT_CALLS = 4  # how far back to look for a write that was refused
_UNSCRIPTED_TURN = {
    "say": "I am a scripted model and have no lines for this instruction. A real model would carry it out.",
    "calls": [{"name": "complete_instruction", "input": {"summary": "Not in the demo's script; nothing was done."}}],
}


class _PastCall(NamedTuple):
    call: Json  # its name and input, as the script has them
    result: Json

    @property
    def failed(self) -> bool:
        return bool(self.result.get("is_error"))


def script() -> Json:
    path = Path(__file__).with_suffix(".toml")
    return tomllib.loads(path.read_text(encoding="utf-8"))


class DemoModel:
    def __init__(self, pause: float = 0.012) -> None:
        self._script = script()
        self._pause = pause

    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        return ModelInfo(SCRIPTED_MODEL, window=_WINDOW)

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        turn = self._next_turn(body)
        content: list[Json] = [{"type": "text", "text": turn["say"]}]
        for call in turn["calls"]:
            content.append({"type": "tool_use", "id": None, **call})
        for index, block in enumerate(content):
            await self._stream_block(index, block, on_delta)

        reply.content = content
        reply.stop_reason = "tool_use"
        reply.has_begun = True
        reply.usage = Usage(requests=1, fresh=_tokens_in(body), output=_tokens_in(content))

    async def settle_agent(self, key: str, *, ending: bool) -> Usage:
        return Usage()

    async def close(self) -> None:
        pass

    async def _stream_block(self, index: int, block: Json, on_delta: Callable[[Delta], None]) -> None:
        kind = block.get("name", "text")
        text = block.get("text") or json.dumps(block["input"])
        for start in range(0, len(text), _DELTA_LENGTH):
            on_delta(Delta(index, kind, text[start : start + _DELTA_LENGTH]))
            await asyncio.sleep(self._pause)

    def _next_turn(self, body: Json) -> Json:
        blocks: list[Json] = []
        for message in body["messages"]:
            blocks.extend(message["content"])
        opening = blocks[0]["text"]
        past_calls = _past_calls(blocks)

        unread_path = _path_to_read_first(past_calls)
        if unread_path is not None:
            read = {"name": "read_file", "input": {"path": unread_path}}
            return {"say": "I need to see that file first.", "calls": [read]}

        tools = {tool["name"] for tool in body["tools"]}
        if "submit_review" in tools:
            turns = self._reviewer_turns(past_calls)
            return _first_unfinished(turns, past_calls) or _untested_review(opening)
        if "submit_program" in tools:
            turns = self._planner_turns(opening)
            return _first_unfinished(turns, past_calls) or _UNSCRIPTED_TURN
        turns = self._agent_turns(opening, blocks)
        return _first_unfinished(turns, past_calls) or _UNSCRIPTED_TURN

    def _reviewer_turns(self, past_calls: list[_PastCall]) -> list[Json]:
        last_result = past_calls[-1].result["content"] if past_calls else ""
        return [turn for turn in self._script["reviewer"] if turn.get("after", "") in last_result]

    def _planner_turns(self, opening: str) -> list[Json]:
        role = "wide planner" if "`after`" in opening else "planner"
        return list(self._script[role])

    def _agent_turns(self, opening: str, blocks: list[Json]) -> list[Json]:
        """Return the turns filed under the instruction's title, or else under the first requirement that it covers."""
        title = opening.split("\n")[1]
        turns: list[Json] = self._script.get(title, [])
        covered = re.search(r"^# Requirements it covers\n(R\d+): ", opening, re.MULTILINE)
        if not turns and covered:
            turns = self._script.get(covered[1], [])
        has_conflict = any("<<<<<<< yours" in block.get("text", "") for block in blocks)
        if has_conflict:
            resolution = self._script.get(f"conflict in {title}", [])
            return [*resolution, *turns[-1:]]
        return turns


def _tokens_in(value: object) -> int:
    return len(json.dumps(value)) // BYTES_PER_TOKEN


def _past_calls(blocks: list[Json]) -> list[_PastCall]:
    calls_by_id = {}
    past_calls = []
    for block in blocks:
        if block["type"] == "tool_use":
            calls_by_id[block["id"]] = {"name": block["name"], "input": block["input"]}
        elif block["type"] == "tool_result":
            past_calls.append(_PastCall(calls_by_id[block["tool_use_id"]], block))
    return past_calls


def _path_to_read_first(past_calls: list[_PastCall]) -> str | None:
    """Return the path of a recent write that was refused, unless that file was read recently too."""
    recent = past_calls[-_RECENT_CALLS:]
    read_paths = [past.call["input"].get("path") for past in recent if past.call["name"] == "read_file"]
    for past in recent:
        if past.failed and past.call["name"] in ("write_file", "edit_file"):
            path: str = past.call["input"]["path"]
            if path not in read_paths:
                return path
    return None


def _first_unfinished(turns: list[Json], past_calls: list[_PastCall]) -> Json | None:
    """Return the first turn that has calls left to make, with only those calls."""
    tried = [past.call for past in past_calls]
    succeeded = [past.call for past in past_calls if not past.failed]
    for turn in turns:
        done = tried if turn.get("fails") else succeeded
        remaining = [call for call in turn["calls"] if call not in done]
        if remaining:
            return {"say": turn["say"], "calls": remaining}
    return None


def _untested_review(opening: str) -> Json:
    reason = "The demo's script has no lines for what the command printed."
    requirements = re.findall(r"^(R\d+): ", opening, re.MULTILINE)
    verdicts = [{"requirement": name, "verdict": "untested", "evidence": reason} for name in requirements]
    return {"say": reason, "calls": [{"name": "submit_review", "input": {"verdicts": verdicts}}]}
