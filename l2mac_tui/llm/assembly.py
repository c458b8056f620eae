"""Builds a reply from stream events, in time linear in its size. Each API's reader says what its events mean."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from l2mac_tui.llm.protocol import Delta, Json, Reply, whole_number
from l2mac_tui.text import sendable

_BYTES_PER_TOKEN = 4


class Assembly:
    def __init__(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        self.reply = reply
        self._on_delta = on_delta
        self.blocks: dict[int, Json] = {}  # by index, because local servers interleave them
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def take(self, event: Json) -> None:
        raise NotImplementedError

    def add(self, index: int, field: str, text: str) -> None:
        if text:
            self._pieces[index, field].append(text)
            if field != "signature":
                self._on_delta(Delta(index, self.blocks[index].get("name") or field, text))

    def replace(self, index: int, field: str, text: str) -> None:
        self._pieces[index, field] = [text]

    def count(self, tokens: Mapping[str, object]) -> None:
        self.reply.usage = replace(self.reply.usage, **{name: whole_number(value) for name, value in tokens.items()})

    def has_arguments(self, index: int) -> bool:
        pieces = self._pieces[index, "partial_json"]
        return bool(pieces) and pieces[-1].rstrip().endswith("}") and _arguments("".join(pieces)) is not None

    def finish(self) -> None:
        """Also called when the stream breaks off: what did arrive was paid for."""
        reply = self.reply
        if not reply.stop_reason or not reply.usage.output:
            received = sum(len(piece) for pieces in self._pieces.values() for piece in pieces)
            hidden = (block.get("opaque", {}).get("encrypted_content", "") for block in self.blocks.values())
            received += sum(map(len, hidden)) * 3 // 4  # base64
            reply.usage = replace(reply.usage, output=max(reply.usage.output, received // _BYTES_PER_TOKEN))
        for index, block in sorted(self.blocks.items()) if reply.stop_reason else ():
            if kept := self._whole(index, block):
                reply.content.append(kept | ({"opaque": block["opaque"]} if "opaque" in block else {}))

    def _joined(self, index: int, field: str) -> str:
        return sendable((self.blocks[index].get(field) or "") + "".join(self._pieces[index, field]))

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
            case "reasoning":
                return {"type": "reasoning", "thinking": self._joined(index, "thinking"), "field": block.get("field")}
            case "tool_use":
                arguments = _arguments(self._joined(index, "partial_json") or json.dumps(block.get("input") or {}))
                if arguments is None:
                    self.reply.unreadable.add(len(self.reply.content))
                name = block.get("name") or "unnamed"
                return {"type": "tool_use", "id": block.get("id"), "name": name, "input": arguments or {}}
        return block


def _arguments(text: str) -> Json | None:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # it has to be sent back in later requests
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
