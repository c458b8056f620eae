"""The wire formats: how each encodes a request and reads a stream. None of this imports an SDK."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from l2mac_tui.config.providers import Api
from l2mac_tui.journal import records
from l2mac_tui.llm.apis import acp, chat, messages, responses
from l2mac_tui.llm.model_protocol import REPLY_TO_RESULTS, Json, Request
from l2mac_tui.llm.reply_builder import ReplyBuilder

NAMES: dict[Api, str] = {
    "messages": "the Messages API",
    "chat": "Chat Completions",
    "responses": "the Responses API",
}
_ENCODERS: dict[records.Api, Callable[[Request], Json]] = {
    "messages": messages.encode,
    "chat": chat.encode,
    "responses": responses.encode,
    "acp": acp.encode,
}
READERS: dict[Api, type[ReplyBuilder]] = {
    "messages": messages.Reader,
    "chat": chat.Reader,
    "responses": responses.Reader,
}
# The fields that a request can do without, if a server refuses them.
OPTIONAL_FIELDS: dict[Api, tuple[str, ...]] = {
    "messages": ("ttl", "cache_control", "eager_input_streaming", "output_config", "thinking"),
    "chat": (
        "max_tokens",
        "stream_options",
        "tool_choice",
        "reasoning_effort",
        "cache_control",
        "reasoning_content",
        "reasoning",
    ),
    "responses": ("tool_choice", "reasoning.summary", "reasoning.effort", "prompt_cache_key", "include", "reasoning"),
}
# Where these are objects, their keys are the names of a tool's arguments, and not fields of the API.
_TOOL_ARGUMENT_FIELDS = ("input", "input_schema", "parameters")


def encode(request: Request) -> Json:
    """Return the body to send. The same request always gives the same body."""
    if request.model.replies_to_results:
        request = replace(request, messages=_with_replies_to_results(request.messages))
    body = _ENCODERS[request.model.api](request)
    return without_fields(body, request.model.leave_out)


def _with_replies_to_results(turns: list[Json]) -> list[Json]:
    """Put a short reply wherever the user's words follow a call's result."""
    alternating = []
    for turn in turns:
        results = [block for block in turn["content"] if block["type"] == "tool_result"]
        words = turn["content"][len(results) :]
        if not results or not words:
            alternating.append(turn)
            continue
        alternating.append({"role": "user", "content": results})
        alternating.append({"role": "assistant", "content": [{"type": "text", "text": REPLY_TO_RESULTS}]})
        alternating.append({"role": "user", "content": words})
    return alternating


def count_pictures(node: object) -> int:
    """Count the pictures in a request's body, whichever API it is for."""
    if isinstance(node, list):
        return sum(map(count_pictures, node))
    if not isinstance(node, dict):
        return 0
    if node.get("type") in ("image", "image_url", "input_image"):
        return 1
    if node.get("type") == "tool_use":  # its input is the model's own
        return 0
    return count_pictures([node.get(key) for key in ("messages", "input", "content", "output")])


def without_fields(body: Json, fields: Collection[str]) -> Json:
    """Return the body without these fields. A name matches at any depth, and `a.b` matches the field b of a."""
    if not fields:
        return body
    pruned: Json = _prune(body, fields, parent="")
    return pruned


def _prune(node: Any, fields: Collection[str], parent: str) -> Any:
    if isinstance(node, list):
        return [_prune(item, fields, parent) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {}
    for key, value in node.items():
        is_listed = key in fields or f"{parent}.{key}" in fields
        # A block keeps the field that holds its content, such as "thinking" in a block of that type.
        if is_listed and key != node.get("type"):
            continue
        if key in _TOOL_ARGUMENT_FIELDS and isinstance(value, dict):
            kept[key] = value
        else:
            kept[key] = _prune(value, fields, parent=key)
    return kept
