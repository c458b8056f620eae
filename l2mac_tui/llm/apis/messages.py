"""Anthropic's Messages API. Its blocks are also the form in which conversations are stored."""

from l2mac_tui.config.providers import CLOUDS
from l2mac_tui.llm.model_protocol import Json, Request
from l2mac_tui.llm.reply_builder import ReplyBuilder

# The API's name for each field of `Usage`.
_USAGE_FIELDS = {
    "fresh": "input_tokens",
    "cache_write": "cache_creation_input_tokens",
    "cache_read": "cache_read_input_tokens",
    "output": "output_tokens",
}
# The field that each type of delta adds to.
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def encode(request: Request) -> Json:
    model = request.model
    cache_control = {"type": "ephemeral"}
    if request.long_cache:
        cache_control["ttl"] = "1h"

    body: Json = {"model": model.name, "max_tokens": request.max_tokens, "stream": True}
    if model.thinking:
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if request.effort:
        body["output_config"] = {"effort": request.effort}
    messages = request.messages
    if model.provider in CLOUDS:  # some clouds take the cache marker only on a block
        messages = _with_last_block_cached(messages, cache_control)
    else:
        body["cache_control"] = cache_control
    body["tools"] = request.tools
    # Each part of the system prompt has its own marker, so that agents share the cache up to there.
    parts = (request.system[: request.fixed_length], request.system[request.fixed_length :])
    body["system"] = [{"type": "text", "text": part, "cache_control": cache_control} for part in parts if part.strip()]
    body["messages"] = messages
    return body


def _with_last_block_cached(messages: list[Json], cache_control: Json) -> list[Json]:
    *earlier_messages, last_message = messages
    *earlier_blocks, last_block = last_message["content"]
    marked_block = last_block | {"cache_control": cache_control}
    marked_message = last_message | {"content": [*earlier_blocks, marked_block]}
    return [*earlier_messages, marked_message]


class Reader(ReplyBuilder):
    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._take_delta(event)
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "message_start":
                self._take_usage(event["message"].get("usage") or {})
            case "message_delta":
                self._take_usage(event.get("usage") or {})
                self._take_ending(event["delta"])

    def _take_delta(self, event: Json) -> None:
        delta = event["delta"]
        field = _DELTA_FIELDS.get(delta["type"])
        if field:
            self.append_text(event["index"], field, delta[field])

    def _take_usage(self, usage: Json) -> None:
        counts = {}
        for field, api_name in _USAGE_FIELDS.items():
            if usage.get(api_name) is not None:
                counts[field] = usage[api_name]
        self.set_usage(counts)

    def _take_ending(self, delta: Json) -> None:
        self.reply.stop_reason = delta.get("stop_reason") or ""
        details = delta.get("stop_details") or {}
        parts = [str(details[key]) for key in ("category", "explanation") if details.get(key)]
        self.reply.detail = ": ".join(parts)
