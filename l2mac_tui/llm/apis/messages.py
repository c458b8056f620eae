"""Anthropic's Messages API. Its blocks are also the form in which conversations are stored."""

from l2mac_tui.config.providers import CLOUDS
from l2mac_tui.llm.assembly import Assembly
from l2mac_tui.llm.protocol import Json, Request

_USAGE_FIELDS = {
    "input_tokens": "fresh",
    "cache_creation_input_tokens": "cache_write",
    "cache_read_input_tokens": "cache_read",
    "output_tokens": "output",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def encode(request: Request) -> Json:
    model = request.model
    messages = request.messages
    cached = {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if request.long_cache else {})}}
    if is_in_cloud := model.provider in CLOUDS:  # some take the marker only on a block
        *earlier, last = messages[-1]["content"]
        messages = [*messages[:-1], {**messages[-1], "content": [*earlier, last | cached]}]
    return {
        "model": model.name,
        "max_tokens": request.max_tokens,
        "stream": True,
        **({"thinking": {"type": "adaptive", "display": "summarized"}} if model.thinking else {}),
        **({"output_config": {"effort": request.effort}} if request.effort else {}),
        **({} if is_in_cloud else cached),
        "tools": request.tools,
        "system": [{"type": "text", "text": request.system, **cached}],  # so that agents share this much
        "messages": messages,
    }


class Reader(Assembly):
    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                self.add(event["index"], field, event["delta"][field])
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "message_start":
                self._take_usage(event["message"].get("usage") or {})
            case "message_delta":
                self._take_usage(event.get("usage") or {})
                self.reply.stop_reason = event["delta"].get("stop_reason") or ""
                details = event["delta"].get("stop_details") or {}
                self.reply.detail = ": ".join(str(details[k]) for k in ("category", "explanation") if details.get(k))

    def _take_usage(self, usage: Json) -> None:
        self.count({ours: usage[theirs] for theirs, ours in _USAGE_FIELDS.items() if usage.get(theirs) is not None})
