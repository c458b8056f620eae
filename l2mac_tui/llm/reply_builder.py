"""Builds a reply from stream events, in time linear in its size. Each API's reader says what its events mean."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from l2mac_tui.llm.model_protocol import BYTES_PER_TOKEN, Delta, Json, Reply, whole_number
from l2mac_tui.text import sendable


class ReplyBuilder:
    def __init__(self, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        self.reply = reply
        self._on_delta = on_delta
        self.blocks: dict[int, Json] = {}  # by index, because local servers interleave them
        # The text received so far, by block index and field name.
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def take(self, event: Json) -> None:
        """Apply one event of the stream to the reply."""
        raise NotImplementedError

    def append_text(self, index: int, field: str, text: str) -> None:
        """Add text to a field of a block, and pass it on to be shown."""
        if not text:
            return
        self._pieces[index, field].append(text)
        if field != "signature":
            kind = self.blocks[index].get("name") or field
            self._on_delta(Delta(index, kind, text))

    def set_text(self, index: int, field: str, text: str) -> None:
        self._pieces[index, field] = [text]

    def set_usage(self, tokens: Mapping[str, object]) -> None:
        """Set the named fields of the reply's usage to the counts that the server gave."""
        counts = {name: whole_number(value) for name, value in tokens.items()}
        self.reply.usage = replace(self.reply.usage, **counts)

    def has_whole_arguments(self, index: int) -> bool:
        pieces = self._pieces[index, "partial_json"]
        if not pieces or not pieces[-1].rstrip().endswith("}"):
            return False
        return _parse_arguments("".join(pieces)) is not None

    def finish(self) -> None:
        """Fill in the reply's usage and content. Call this even if the stream broke off: what arrived was paid for."""
        reply = self.reply
        if not reply.stop_reason or not reply.usage.output:
            output = max(reply.usage.output, self._estimate_output_tokens())
            reply.usage = replace(reply.usage, output=output)
        if not reply.stop_reason:
            return
        for index, block in sorted(self.blocks.items()):
            finished = self._finish_block(index, block)
            if not finished:
                continue
            if "opaque" in block:
                finished["opaque"] = block["opaque"]
            reply.content.append(finished)

    def _estimate_output_tokens(self) -> int:
        text_size = 0
        for pieces in self._pieces.values():
            text_size += sum(map(len, pieces))
        base64_size = 0
        for block in self.blocks.values():
            opaque = block.get("opaque", {})
            base64_size += len(opaque.get("encrypted_content", ""))
        encrypted_size = base64_size * 3 // 4
        return (text_size + encrypted_size) // BYTES_PER_TOKEN

    def _finish_block(self, index: int, block: Json) -> Json | None:
        """Return the block as it must be sent back, or None for one that the API would refuse."""
        match block["type"]:
            case "text":
                text = self._text_of(index, "text")
                if not text.strip():
                    return None
                return {"type": "text", "text": text}
            case "thinking":
                signature = self._text_of(index, "signature")
                if not signature:
                    return None
                return {"type": "thinking", "thinking": self._text_of(index, "thinking"), "signature": signature}
            case "reasoning":
                return {"type": "reasoning", "thinking": self._text_of(index, "thinking"), "field": block.get("field")}
            case "tool_use":
                return self._finish_call(index, block)
        return dict(block)

    def _finish_call(self, index: int, block: Json) -> Json:
        text = self._text_of(index, "partial_json")
        if not text:
            text = json.dumps(block.get("input") or {})
        arguments = _parse_arguments(text)
        if arguments is None:
            self.reply.unreadable.add(len(self.reply.content))
            arguments = {}
        name = block.get("name") or "unnamed"
        return {"type": "tool_use", "id": block.get("id"), "name": name, "input": arguments}

    def _text_of(self, index: int, field: str) -> str:
        start = self.blocks[index].get(field) or ""
        return sendable(start + "".join(self._pieces[index, field]))


def _parse_arguments(text: str) -> Json | None:
    """Return a call's arguments, or None if they are not a valid JSON object."""
    try:
        value = json.loads(text)
        # Later requests send the arguments back, so they must also encode.
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict):
        return None
    return value
