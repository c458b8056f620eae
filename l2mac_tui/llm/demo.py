"""The demo's scripted model. It plays demo.toml, and finds its place from the request, so rollbacks work too."""

import asyncio
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.llm.prices import SCRIPTED_MODEL
from l2mac_tui.llm.protocol import Delta, Json, Reply

_PIECE = 24
_UNSCRIPTED = {
    "say": "I am a scripted model and have no lines for this instruction. A real model would carry it out.",
    "calls": [{"name": "complete_instruction", "input": {"summary": "Not in the demo's script; nothing was done."}}],
}


def _no_verdicts(opening: str) -> Json:
    why = "The demo's script has no lines for what the command printed."
    names = re.findall(r"^(R\d+): ", opening, re.MULTILINE)
    verdicts = [{"requirement": name, "verdict": "untested", "evidence": why} for name in names]
    return {"say": why, "calls": [{"name": "submit_review", "input": {"verdicts": verdicts}}]}


def script() -> Json:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class DemoModel:
    def __init__(self, pause: float = 0.012) -> None:
        self._script = script()
        self._pause = pause

    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        return ModelInfo(SCRIPTED_MODEL, window=16_000)

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        turn = self._next_turn(body)
        content: list[Json] = [{"type": "text", "text": turn["say"]}]
        content += [{"type": "tool_use", "id": None, **call} for call in turn["calls"]]
        for index, block in enumerate(content):
            text = block.get("text") or json.dumps(block["input"])
            for at in range(0, len(text), _PIECE):
                on_delta(Delta(index, block.get("name", "text"), text[at : at + _PIECE]))
                await asyncio.sleep(self._pause)
        reply.content = content
        reply.stop_reason = "tool_use"
        reply.has_begun = True
        reply.usage = Usage(requests=1, fresh=len(json.dumps(body)) // 4, output=len(json.dumps(content)) // 4)

    def _next_turn(self, body: Json) -> Json:
        blocks = [block for message in body["messages"] for block in message["content"]]
        calls = {b["id"]: {"name": b["name"], "input": b["input"]} for b in blocks if b["type"] == "tool_use"}
        results = [(calls[b["tool_use_id"]], b) for b in blocks if b["type"] == "tool_result"]
        tools = {tool["name"] for tool in body["tools"]}
        opening = blocks[0]["text"]
        if "submit_review" in tools:
            last = results[-1][1]["content"] if results else ""
            turns = [turn for turn in self._script["reviewer"] if turn.get("after", "") in last]
        elif "submit_program" in tools:
            turns = self._script["wide planner" if "`after`" in opening else "planner"]
        else:
            covered = re.search(r"^# Requirements it covers\n(R\d+): ", opening, re.MULTILINE)
            title = opening.split("\n")[1]
            turns = self._script.get(title) or self._script.get(covered[1] if covered else "", [])
            if any("<<<<<<< yours" in block.get("text", "") for block in blocks):
                turns = [*self._script.get(f"conflict in {title}", []), *turns[-1:]]
        read = [call["input"].get("path") for call, _ in results[-4:] if call["name"] == "read_file"]
        for call, result in results[-4:]:
            is_refused_write = call["name"] in ("write_file", "edit_file") and result.get("is_error")
            if is_refused_write and (path := call["input"]["path"]) not in read:
                look = {"name": "read_file", "input": {"path": path}}
                return {"say": "I need to see that file first.", "calls": [look]}
        tried = [call for call, _ in results]
        worked = [call for call, result in results if not result.get("is_error")]
        for turn in turns:
            if left := [call for call in turn["calls"] if call not in (tried if turn.get("fails") else worked)]:
                return {"say": turn["say"], "calls": left}
        return _no_verdicts(opening) if "submit_review" in tools else _UNSCRIPTED

    async def close(self) -> None:
        pass
