"""OpenAI's Responses API. Nothing is stored on the server, so reasoning goes back with each request."""

import hashlib
from collections.abc import Iterator

from l2mac_tui.llm.apis.common import call_of, counts, function_of, result_of
from l2mac_tui.llm.assembly import Assembly
from l2mac_tui.llm.protocol import Json, ModelError, Request, whole_number

_DELTAS = {
    "response.output_text.delta": ("text", "text"),
    "response.function_call_arguments.delta": ("tool_use", "partial_json"),
    "response.reasoning_summary_text.delta": ("reasoning", "thinking"),
    "response.reasoning_text.delta": ("reasoning", "thinking"),
}
_CUT = {"max_output_tokens": "max_tokens", "reasoning_deadline_exceeded": "max_tokens", "content_filter": "refusal"}
_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")


def _cache_key(request: Request) -> Json:
    """Sends a run's requests to the same machines. Only OpenAI's own servers are known to take it."""
    key = hashlib.sha256(request.system.encode()).hexdigest()[:24]
    return {"prompt_cache_key": key} if request.model.provider in ("openai", "azure") else {}


def encode(request: Request) -> Json:
    return {
        "model": request.model.name,
        "max_output_tokens": request.max_tokens,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"summary": "auto", **({"effort": request.effort} if request.effort else {})},
        **({"tool_choice": "required"} if request.must_call else {}),
        **_cache_key(request),
        # A strict schema may have no optional field.
        "tools": [{"type": "function", **function_of(tool), "strict": False} for tool in request.tools],
        "instructions": request.system,
        "input": [item for turn in request.messages for item in _items_of(turn["role"], turn["content"])],
    }


def _items_of(role: str, blocks: list[Json]) -> Iterator[Json]:
    while blocks and blocks[-1]["type"] == "reasoning":  # the API refuses reasoning that nothing follows
        blocks = blocks[:-1]
    for block in blocks:
        match block["type"]:
            case "text":
                # As parts, the model's own words would need their id, which the server has not kept.
                content = [{"type": "input_text", "text": block["text"]}] if role == "user" else block["text"]
                yield {"type": "message", "role": role, "content": content, **block.get("opaque", {})}
            case "tool_use":
                yield {"type": "function_call", "call_id": block["id"], **call_of(block)}
            case "tool_result":
                yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": result_of(block)}
            case "reasoning" if block.get("opaque"):
                yield block["opaque"]


class Reader(Assembly):
    """Deltas are only shown. What counts is each item as it is given when done."""

    def take(self, event: Json) -> None:
        match event.get("type"):
            case str(kind) if kind in _DELTAS:
                block_type, field = _DELTAS[kind]
                self.add(self._place(event.get("item_id"), block_type), field, event["delta"])
            case "response.output_item.added" | "response.output_item.done":
                self._take_item(event["item"], is_done=event["type"].endswith("done"))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._take_ending(event["response"])

    def _place(self, item: object, block_type: str) -> int:
        """Some servers number no items, or name none."""
        alike = [index for index, block in self.blocks.items() if block["type"] == block_type]
        named = [index for index in alike if not item or item in (self.blocks[index].get(k) for k in ("item", "id"))]
        if not named:
            self.blocks[len(self.blocks)] = {"type": block_type, "item": item}
        return named[-1] if named else len(self.blocks) - 1

    def _take_item(self, item: Json, *, is_done: bool) -> None:
        parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        words = [part["text"] for part in parts if part.get("text")]
        self.reply.detail += "".join(part.get("refusal") or "" for part in parts) if is_done else ""
        match item["type"]:
            case "function_call":
                index = self._place(item.get("id") or item.get("call_id"), "tool_use")
                self.blocks[index] |= {"id": item.get("call_id"), "name": item["name"]}
                field = "partial_json"
                whole = item.get("arguments") or ""
            case "message":
                index = self._place(item.get("id"), "text")
                field = "text"
                whole = "".join(words)
                self.blocks[index] |= {"opaque": {"phase": item["phase"]}} if item.get("phase") else {}
            case "reasoning":
                index = self._place(item.get("id"), "reasoning")
                field = "thinking"
                whole = "\n\n".join(words)
                # With neither, the server has forgotten it.
                if is_done and (item.get("encrypted_content") or item.get("content")):
                    self.blocks[index]["opaque"] = {k: item[k] for k in _REASONING_FIELDS if item.get(k) is not None}
            case _:
                return
        if is_done and whole:
            self.replace(index, field, whole)

    def _take_ending(self, response: Json) -> None:
        usage = response.get("usage") or {}
        output = whole_number(usage.get("output_tokens"))
        self.count(counts(usage.get("input_tokens"), usage.get("input_tokens_details"), output))
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
            if reason not in _CUT:
                raise ModelError("transient", f"The server ended the reply early ({reason}).")
            self.reply.stop_reason = _CUT[reason]
        elif response.get("status") != "failed" and not response.get("error"):
            self.reply.stop_reason = "refusal" if self.reply.detail else "end_turn"
