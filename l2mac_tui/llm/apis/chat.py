"""Chat Completions, as OpenAI and the many servers like it speak it."""

import json
from collections.abc import Callable
from itertools import pairwise

from l2mac_tui.llm import quirks
from l2mac_tui.llm.apis.common import (
    data_url,
    encode_call,
    encode_function,
    encode_result,
    has_pictures,
    text_of,
    token_counts,
)
from l2mac_tui.llm.model_protocol import REPLY_TO_RESULTS, Delta, Json, ModelError, Reply, Request, whole_number
from l2mac_tui.llm.reply_builder import ReplyBuilder

# The indexes of a reply's blocks.
_REASONING = 0
_TEXT = 1
_FIRST_CALL = 2

_STOP_REASONS = {
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "refusal",
}
_FAILED_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")


def encode(request: Request) -> Json:
    model = request.model
    body: Json = {"model": model.name}
    # OpenAI's newer models refuse the older name, and Ollama reads no other.
    if "max_tokens" in model.leave_out:
        body["max_completion_tokens"] = request.max_tokens
    else:
        body["max_tokens"] = request.max_tokens
    body["stream"] = True
    body["stream_options"] = {"include_usage": True}
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.must_call:
        body["tool_choice"] = "required"
    if quirks.is_cached_only_on_request(model):
        body["cache_control"] = {"type": "ephemeral"}
    body["tools"] = [{"type": "function", "function": encode_function(tool)} for tool in request.tools]
    body["messages"] = _encode_conversation(request)
    return body


def _encode_conversation(request: Request) -> list[Json]:
    messages = [{"role": "system", "content": request.system}]
    for turn in request.messages:
        if turn["role"] == "user":
            messages.extend(_encode_user_turn(turn["content"]))
        else:
            messages.append(_encode_assistant_turn(turn["content"]))
    if request.model.replies_to_results:
        return _with_replies_to_results(messages)
    return messages


def _with_replies_to_results(messages: list[Json]) -> list[Json]:
    """Put a short reply before the pictures of results too, which in this API come from the user."""
    alternating = messages[:1]
    for earlier, message in pairwise(messages):
        if (earlier["role"], message["role"]) == ("tool", "user"):
            alternating.append({"role": "assistant", "content": REPLY_TO_RESULTS})
        alternating.append(message)
    return alternating


def _encode_user_turn(blocks: list[Json]) -> list[Json]:
    messages = []
    for_user: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            for_user.append(block)
            continue
        messages.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": encode_result(block)})
        if has_pictures(block["content"]):  # a tool's message can hold only text, so they follow in the user's
            for_user += _captioned_pictures(block["content"])
    if has_pictures(for_user):
        messages.append({"role": "user", "content": [_encode_part(block) for block in for_user]})
    elif for_user:
        messages.append({"role": "user", "content": text_of(for_user)})
    return messages


def _captioned_pictures(blocks: list[Json]) -> list[Json]:
    """Return the pictures among the blocks, each after its caption."""
    captioned = []
    for caption, block in pairwise(blocks):
        if block["type"] == "image":
            captioned += [caption, block]
    return captioned


def _encode_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data_url(block)}}
    return {"type": "text", "text": block["text"]}


def _encode_assistant_turn(blocks: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": text_of(blocks) or None}
    reasoning_blocks = [block for block in blocks if block["type"] == "reasoning"]
    if reasoning_blocks:
        reasoning = reasoning_blocks[0]
        if reasoning.get("field"):
            message[reasoning["field"]] = reasoning["thinking"]
        message.update(reasoning.get("opaque", {}))
    calls = [_encode_tool_call(block) for block in blocks if block["type"] == "tool_use"]
    if calls:
        message["tool_calls"] = calls
    return message


def _encode_tool_call(block: Json) -> Json:
    call = {"id": block["id"], "type": "function", "function": encode_call(block)}
    call.update(block.get("opaque", {}))
    return call


class Reader(ReplyBuilder):
    def __init__(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        super().__init__(reply, on_delta)
        self.blocks[_TEXT] = {"type": "text"}
        self._call_blocks: dict[object, int] = {}  # the block that each of the server's call indexes now stands for
        self._call_count = 0
        self._reasoning_details: list[Json] = []

    def take(self, event: Json) -> None:
        if event.get("usage"):
            self._take_usage(event["usage"])
        if event.get("choices"):
            choice = event["choices"][0]
            self._take_delta(choice.get("delta") or {})
            self._take_finish_reason(choice.get("finish_reason"))

    def _take_usage(self, usage: Json) -> None:
        """Replace the counts so far, since some servers repeat running totals."""
        prompt = whole_number(usage.get("prompt_tokens"))
        completion = whole_number(usage.get("completion_tokens"))
        total = whole_number(usage.get("total_tokens"))
        # Some servers leave reasoning out of the completion's count, and have it only in the total.
        output = max(completion, total - prompt)
        details = usage.get("prompt_tokens_details")
        if not details:
            details = {"cached_tokens": usage.get("prompt_cache_hit_tokens")}
        self.set_usage(token_counts(prompt, details, output))

    def _take_finish_reason(self, reason: str | None) -> None:
        if not reason:
            return
        if reason in _FAILED_FINISH_REASONS:
            raise ModelError("transient", f"The server ended the reply early ({reason}).")
        if self.reply.detail:
            self.reply.stop_reason = "refusal"
        else:
            self.reply.stop_reason = _STOP_REASONS.get(reason, "end_turn")

    def _take_delta(self, delta: Json) -> None:
        self._take_reasoning(delta)
        for detail in delta.get("reasoning_details") or ():
            self._take_reasoning_detail(detail)
        content = delta.get("content") or ""
        if not isinstance(content, str):
            content = text_of(content)
        self.append_text(_TEXT, "text", content)
        self.reply.detail += delta.get("refusal") or ""
        for call in delta.get("tool_calls") or ():
            self._take_call(call)

    def _reasoning_block(self) -> Json:
        return self.blocks.setdefault(_REASONING, {"type": "reasoning"})

    def _take_reasoning(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(delta.get(field), str):
                self._reasoning_block().setdefault("field", field)  # it is sent back in the field that it came in
                self.append_text(_REASONING, "thinking", delta[field])
                return

    def _take_reasoning_detail(self, detail: Json) -> None:
        """Join the pieces in which OpenRouter streams each detail, since it wants the detail back whole."""
        details = self._reasoning_details
        self._reasoning_block()["opaque"] = {"reasoning_details": details}
        if not details or not _continues_detail(details[-1], detail):
            details.append(dict(detail))
            return
        last = details[-1]
        for key, value in detail.items():
            if key in ("text", "summary"):
                last[key] = (last.get(key) or "") + (value or "")
            else:
                last[key] = value or last.get(key)

    def _take_call(self, call: Json) -> None:
        function = call.get("function") or {}
        index = self._call_blocks.get(call.get("index"))
        # Servers leave out indexes or ids, or give every call the index 0. So a new id or name begins a new call.
        if index is None or (function.get("name") and self._has_ended(index, call.get("id"))):
            index = self._begin_call(call)
        block = self.blocks[index]
        if not block["name"]:
            block["name"] = function.get("name") or ""
        if call.get("extra_content"):  # Gemini's signature
            block["opaque"] = {"extra_content": call["extra_content"]}
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        self.append_text(index, "partial_json", arguments)

    def _begin_call(self, call: Json) -> int:
        """Add a block for the call, and return its index."""
        index = _FIRST_CALL + self._call_count
        self._call_count += 1
        self._call_blocks[call.get("index")] = index
        self.blocks[index] = {"type": "tool_use", "id": call.get("id"), "name": ""}
        return index

    def _has_ended(self, index: int, next_id: str | None) -> bool:
        if next_id:
            return bool(next_id != self.blocks[index]["id"])
        return self.has_whole_arguments(index)


def _continues_detail(last: Json, piece: Json) -> bool:
    if not last or "data" in piece:
        return False
    return all(last.get(key) == piece.get(key) for key in ("type", "index"))
