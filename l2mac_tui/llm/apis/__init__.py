"""The three wire formats: how each encodes a request and reads a stream. None of this imports an SDK."""

from collections.abc import Callable, Collection
from typing import Any

from l2mac_tui.config.providers import Api
from l2mac_tui.llm.apis import chat, messages, responses
from l2mac_tui.llm.assembly import Assembly
from l2mac_tui.llm.protocol import Json, Request

_ENCODERS: dict[Api, Callable[[Request], Json]] = {
    "messages": messages.encode,
    "chat": chat.encode,
    "responses": responses.encode,
}
READERS: dict[Api, type[Assembly]] = {"messages": messages.Reader, "chat": chat.Reader, "responses": responses.Reader}
# What a request can do without, if a server refuses it.
OPTIONAL: dict[Api, tuple[str, ...]] = {
    "messages": ("ttl", "cache_control", "eager_input_streaming", "output_config", "thinking"),
    "chat": (
        "max_tokens", "stream_options", "tool_choice", "reasoning_effort", "cache_control",
        "reasoning_content", "reasoning",
    ),
    "responses": ("tool_choice", "reasoning.summary", "reasoning.effort", "prompt_cache_key", "include", "reasoning"),
}  # fmt: skip
_NOT_OURS = ("input", "input_schema", "parameters")  # as objects, these hold a tool's arguments or their names


def encode(request: Request) -> Json:
    """The body as it is sent. The same request always gives the same body."""
    return without(_ENCODERS[request.model.api](request), request.model.leave_out)


def without(body: Json, fields: Collection[str]) -> Json:
    """A name stands for that field at any depth, and `a.b` for the field b of a."""

    def pruned(node: Any, above: str) -> Any:
        if isinstance(node, list):
            return [pruned(item, above) for item in node]
        if not isinstance(node, dict):
            return node
        return {
            key: value if key in _NOT_OURS and isinstance(value, dict) else pruned(value, key)
            for key, value in node.items()
            if key == node.get("type") or not (key in fields or f"{above}.{key}" in fields)
        }

    return pruned(body, "") if fields else body
