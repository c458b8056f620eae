"""Chat Completions, as OpenAI and the many servers like it speak it."""

import json
from collections.abc import Callable, Iterator

from l2mac_tui.llm.apis.common import call_of, counts, function_of, result_of, text_of
from l2mac_tui.llm.assembly import Assembly
from l2mac_tui.llm.protocol import Delta, Json, ModelError, Reply, Request, whole_number

_REASONING, _TEXT, _FIRST_CALL = 0, 1, 2  # the indexes of a reply's blocks
_ENDINGS = {"tool_calls": "tool_use", "length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
_FAILED = ("error", "abort", "insufficient_system_resource")


def encode(request: Request) -> Json:
    model = request.model
    # OpenAI's newer models refuse the older name, and Ollama reads no other.
    limit = "max_completion_tokens" if "max_tokens" in model.leave_out else "max_tokens"
    is_routed_claude = model.provider == "openrouter" and model.name.startswith("anthropic/")
    return {
        "model": model.name,
        limit: request.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        **({"reasoning_effort": request.effort} if request.effort else {}),
        **({"tool_choice": "required"} if request.must_call else {}),
        **({"cache_control": {"type": "ephemeral"}} if is_routed_claude else {}),
        "tools": [{"type": "function", "function": function_of(tool)} for tool in request.tools],
        "messages": [
            {"role": "system", "content": request.system},
            *(message for turn in request.messages for message in _messages_of(turn["role"], turn["content"])),
        ],
    }


def _messages_of(role: str, blocks: list[Json]) -> Iterator[Json]:
    if role == "user":
        for block in blocks:
            if block["type"] == "tool_result":
                yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result_of(block)}
        if text := text_of(blocks):
            yield {"role": "user", "content": text}
        return
    calls = [
        {"id": block["id"], "type": "function", "function": call_of(block), **block.get("opaque", {})}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    reasoning = next((block for block in blocks if block["type"] == "reasoning"), {})
    thought = {reasoning["field"]: reasoning["thinking"]} if reasoning.get("field") else {}
    message = {"role": "assistant", "content": text_of(blocks) or None, **thought, **reasoning.get("opaque", {})}
    yield message | ({"tool_calls": calls} if calls else {})


class Reader(Assembly):
    def __init__(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        super().__init__(reply, on_delta)
        self.blocks[_TEXT] = {"type": "text"}
        self._calls: dict[object, int] = {}  # the block that each of the server's indexes now stands for
        self._call_count = 0
        self._details: list[Json] = []

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):  # some servers repeat running totals, so the last one counts
            prompt = whole_number(usage.get("prompt_tokens"))
            # Others leave reasoning out of the completion's count, and have it only in the total.
            output = max(whole_number(usage.get("completion_tokens")), whole_number(usage.get("total_tokens")) - prompt)
            details = usage.get("prompt_tokens_details") or {"cached_tokens": usage.get("prompt_cache_hit_tokens")}
            self.count(counts(prompt, details, output))
        for choice in (event.get("choices") or ())[:1]:
            self._take_delta(choice.get("delta") or {})
            if (ending := choice.get("finish_reason")) in _FAILED:
                raise ModelError("transient", f"The server ended the reply early ({ending}).")
            if ending:
                self.reply.stop_reason = "refusal" if self.reply.detail else _ENDINGS.get(ending, "end_turn")

    def _take_delta(self, delta: Json) -> None:
        if field := next((name for name in ("reasoning_content", "reasoning") if isinstance(delta.get(name), str)), ""):
            self._reasoning().setdefault("field", field)  # it goes back in the field that it came in
            self.add(_REASONING, "thinking", delta[field])
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        content = delta.get("content") or ""
        self.add(_TEXT, "text", content if isinstance(content, str) else text_of(content))
        self.reply.detail += delta.get("refusal") or ""
        for call in delta.get("tool_calls") or ():
            self._take_call(call)

    def _reasoning(self) -> Json:
        return self.blocks.setdefault(_REASONING, {"type": "reasoning"})

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams each in pieces, and wants it back whole."""
        self._reasoning()["opaque"] = {"reasoning_details": self._details}
        last = self._details[-1] if self._details else {}
        if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")) or not last:
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            last[key] = (last.get(key) or "") + (value or "") if key in ("text", "summary") else value or last.get(key)

    def _take_call(self, call: Json) -> None:
        """Servers leave out indexes or ids, or give every call the index 0. So a new id or name begins a new call."""
        function = call.get("function") or {}
        index = self._calls.get(call.get("index"))
        if index is None or (function.get("name") and self._has_ended(index, call.get("id"))):
            index = self._calls[call.get("index")] = _FIRST_CALL + self._call_count
            self._call_count += 1
            self.blocks[index] = {"type": "tool_use", "id": call.get("id"), "name": ""}
        known = self.blocks[index]
        known["name"] = known["name"] or function.get("name") or ""
        if call.get("extra_content"):  # Gemini's signature
            known["opaque"] = {"extra_content": call["extra_content"]}
        arguments = function.get("arguments") or ""
        self.add(index, "partial_json", arguments if isinstance(arguments, str) else json.dumps(arguments))

    def _has_ended(self, index: int, next_id: str | None) -> bool:
        return next_id != self.blocks[index]["id"] if next_id else self.has_arguments(index)
