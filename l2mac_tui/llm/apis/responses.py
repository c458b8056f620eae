"""OpenAI's Responses API. Nothing is stored on the server, so reasoning goes back with each request."""

import hashlib

from l2mac_tui.llm.apis.common import data_url, encode_call, encode_function, encode_result, has_pictures, token_counts
from l2mac_tui.llm.model_protocol import Json, ModelError, Request, whole_number
from l2mac_tui.llm.reply_builder import ReplyBuilder

# The type of block, and its field, that each type of delta adds to.
_DELTAS = {
    "response.output_text.delta": ("text", "text"),
    "response.function_call_arguments.delta": ("tool_use", "partial_json"),
    "response.reasoning_summary_text.delta": ("reasoning", "thinking"),
    "response.reasoning_text.delta": ("reasoning", "thinking"),
}
_INCOMPLETE_STOP_REASONS = {
    "max_output_tokens": "max_tokens",
    "reasoning_deadline_exceeded": "max_tokens",
    "content_filter": "refusal",
}
_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")
_CACHE_KEY_LENGTH = 24


def encode(request: Request) -> Json:
    body: Json = {
        "model": request.model.name,
        "max_output_tokens": request.max_tokens,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"summary": "auto"},
    }
    if request.effort:
        body["reasoning"]["effort"] = request.effort
    if request.must_call:
        body["tool_choice"] = "required"
    # The key sends a run's requests to the same machines. Only OpenAI's own servers are known to take it.
    if request.model.provider in ("openai", "azure"):
        digest = hashlib.sha256(request.system.encode()).hexdigest()
        body["prompt_cache_key"] = digest[:_CACHE_KEY_LENGTH]
    # A strict schema may have no optional field.
    body["tools"] = [{"type": "function", **encode_function(tool), "strict": False} for tool in request.tools]
    body["instructions"] = request.system
    body["input"] = []
    for turn in request.messages:
        body["input"].extend(_encode_turn(turn["role"], turn["content"]))
    return body


def _encode_turn(role: str, blocks: list[Json]) -> list[Json]:
    # The API refuses reasoning that nothing follows.
    while blocks and blocks[-1]["type"] == "reasoning":
        blocks = blocks[:-1]
    items = []
    for block in blocks:
        match block["type"]:
            case "text":
                items.append(_encode_text(role, block))
            case "image":  # it joins the message that has its caption
                items[-1]["content"].append(_encode_part(block))
            case "tool_use":
                items.append({"type": "function_call", "call_id": block["id"], **encode_call(block)})
            case "tool_result":
                output = _encode_output(block)
                items.append({"type": "function_call_output", "call_id": block["tool_use_id"], "output": output})
            case "reasoning" if block.get("opaque"):
                items.append(block["opaque"])
    return items


def _encode_output(result: Json) -> str | list[Json]:
    if has_pictures(result["content"]):
        return [_encode_part(block) for block in result["content"]]
    return encode_result(result)


def _encode_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
    return {"type": "input_text", "text": block["text"]}


def _encode_text(role: str, block: Json) -> Json:
    item: Json = {"type": "message", "role": role}
    if role == "user":
        item["content"] = [_encode_part(block)]
    else:
        # As a list of parts, the model's own words would need their id, which the server has not kept.
        item["content"] = block["text"]
    item.update(block.get("opaque", {}))
    return item


class Reader(ReplyBuilder):
    """Shows deltas as they come, and replaces them with the whole item once the server says that it is done."""

    def take(self, event: Json) -> None:
        match event.get("type"):
            case str(event_type) if event_type in _DELTAS:
                block_type, field = _DELTAS[event_type]
                index = self._find_or_add_block(event.get("item_id"), block_type)
                self.append_text(index, field, event["delta"])
            case "response.output_item.added":
                self._take_item(event["item"], is_done=False)
            case "response.output_item.done":
                self._take_item(event["item"], is_done=True)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._take_ending(event["response"])

    def _find_or_add_block(self, item_id: object, block_type: str) -> int:
        """Return the index of an item's block.

        Some servers number no items, so this goes by id. Others give no ids, and then the latest block is meant.
        """
        for index, block in reversed(self.blocks.items()):
            if block["type"] != block_type:
                continue
            if not item_id or item_id in (block.get("item"), block.get("id")):
                return index
        index = len(self.blocks)
        self.blocks[index] = {"type": block_type, "item": item_id}
        return index

    def _take_item(self, item: Json, *, is_done: bool) -> None:
        parts = list(item.get("summary") or ())
        parts.extend(item.get("content") or ())
        texts = [part["text"] for part in parts if part.get("text")]
        if is_done:
            self.reply.detail += "".join(part.get("refusal") or "" for part in parts)
        match item["type"]:
            case "function_call":
                self._take_call(item, is_done=is_done)
            case "message":
                self._take_message(item, "".join(texts), is_done=is_done)
            case "reasoning":
                self._take_reasoning(item, "\n\n".join(texts), is_done=is_done)

    def _take_call(self, item: Json, *, is_done: bool) -> None:
        index = self._find_or_add_block(item.get("id") or item.get("call_id"), "tool_use")
        self.blocks[index].update(id=item.get("call_id"), name=item["name"])
        if is_done and item.get("arguments"):
            self.set_text(index, "partial_json", item["arguments"])

    def _take_message(self, item: Json, text: str, *, is_done: bool) -> None:
        index = self._find_or_add_block(item.get("id"), "text")
        if item.get("phase"):
            self.blocks[index]["opaque"] = {"phase": item["phase"]}
        if is_done and text:
            self.set_text(index, "text", text)

    def _take_reasoning(self, item: Json, text: str, *, is_done: bool) -> None:
        index = self._find_or_add_block(item.get("id"), "reasoning")
        if not is_done:
            return
        # An item with neither field cannot be sent back, since the server has forgotten what it stood for.
        if item.get("encrypted_content") or item.get("content"):
            self.blocks[index]["opaque"] = {key: item[key] for key in _REASONING_FIELDS if item.get(key) is not None}
        if text:
            self.set_text(index, "thinking", text)

    def _take_ending(self, response: Json) -> None:
        usage = response.get("usage") or {}
        output = whole_number(usage.get("output_tokens"))
        self.set_usage(token_counts(usage.get("input_tokens"), usage.get("input_tokens_details"), output))
        if response.get("status") == "incomplete":
            self.reply.stop_reason = _incomplete_stop_reason(response)
        elif response.get("status") != "failed" and not response.get("error"):
            self.reply.stop_reason = "refusal" if self.reply.detail else "end_turn"


def _incomplete_stop_reason(response: Json) -> str:
    details = response.get("incomplete_details") or {}
    reason = details.get("reason") or "max_output_tokens"
    if reason not in _INCOMPLETE_STOP_REASONS:
        raise ModelError("transient", f"The server ended the reply early ({reason}).")
    return _INCOMPLETE_STOP_REASONS[reason]
