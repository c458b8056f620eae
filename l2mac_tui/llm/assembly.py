"""Builds a reply from stream events, in time linear in its size."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from l2mac_tui.llm.protocol import Delta, Json, Reply
from l2mac_tui.text import sendable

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


class Assembly:
    def __init__(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        self._reply, self._on_delta = reply, on_delta
        self._blocks: dict[int, Json] = {}  # by index, because local servers interleave them
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta" if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                index, text = event["index"], event["delta"][field]
                self._pieces[index, field].append(text)
                if field != "signature":
                    self._on_delta(Delta(index, self._blocks[index].get("name", field), text))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self._count(event.get("usage") or {})
                self._reply.stop_reason = event["delta"].get("stop_reason") or ""
                details = event["delta"].get("stop_details") or {}
                self._reply.detail = ": ".join(
                    str(details[key]) for key in ("category", "explanation") if details.get(key)
                )

    def _count(self, usage: Json) -> None:
        counts = {ours: usage[theirs] for theirs, ours in _USAGE_FIELDS.items() if usage.get(theirs) is not None}
        self._reply.usage = replace(self._reply.usage, requests=1, **counts)

    def finish(self) -> None:
        """Also called when the stream breaks off: what did arrive was paid for."""
        reply = self._reply
        if not reply.stop_reason:
            received = sum(len(piece) for pieces in self._pieces.values() for piece in pieces)
            reply.usage = replace(reply.usage, output=max(reply.usage.output, received // 4))
            return
        for index, block in sorted(self._blocks.items()):
            if kept := self._whole(index, block):
                reply.content.append(kept)

    def _joined(self, index: int, field: str) -> str:
        return sendable((self._blocks[index].get(field) or "") + "".join(self._pieces[index, field]))

    def _whole(self, index: int, block: Json) -> Json | None:
        """The block as it must be sent back, or None for one that the API would refuse."""
        match block["type"]:
            case "text":
                text = self._joined(index, "text")
                return {"type": "text", "text": text} if text.strip() else None
            case "thinking":
                signature = self._joined(index, "signature")
                whole = {"type": "thinking", "thinking": self._joined(index, "thinking"), "signature": signature}
                return whole if signature else None
            case "tool_use":
                arguments = _arguments(self._joined(index, "partial_json") or json.dumps(block.get("input") or {}))
                if arguments is None:
                    self._reply.unreadable.add(len(self._reply.content))
                return {"type": "tool_use", "id": block.get("id"), "name": block["name"], "input": arguments or {}}
        return block


def _arguments(text: str) -> Json | None:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # it has to be sent back in later requests
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
