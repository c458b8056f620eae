"""Tries a model with one tool call and its result, for `doctor --live`."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm import apis
from l2mac_tui.llm.model_protocol import Json, ModelError, Models, Reply, Request, adapt_to_refusal, made_up_call_id
from l2mac_tui.llm.prices import price_of
from l2mac_tui.text import one_line

_SYSTEM_PROMPT = "You are testing a connection."
_QUESTION = "Call the ping tool once, then say what it answered."
_PING_TOOL = {
    "name": "ping",
    "description": "Answers pong.",
    "input_schema": {"type": "object", "properties": {}},
    "eager_input_streaming": True,
}
_REPLY_TOKENS = 2048
_QUOTE_LENGTH = 120


async def round_trip(models: Models, choice: str, settings: Settings) -> str:
    """Have the model call a tool and read the result. Return a line that says what was learned of it."""
    try:
        model = await models.describe(choice, settings)
        messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": _QUESTION}]}]
        reply, model = await _ask(models, model, settings, messages)
        results = _answer_calls(reply, model)
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
        _, model = await _ask(models, model, settings, messages)
    finally:
        await models.close()
    return _summary(model, settings)


async def _ask(models: Models, model: ModelInfo, settings: Settings, messages: list[Json]) -> tuple[Reply, ModelInfo]:
    """Return the reply, and the model as adapted to whatever its server refused on the way."""
    while True:
        effort = settings.nearest_effort(model.efforts)
        request = Request(model, _SYSTEM_PROMPT, [_PING_TOOL], messages, _REPLY_TOKENS, effort=effort)
        reply = Reply()
        try:
            await models.stream(model, settings, apis.encode(request), reply, lambda _: None)
        except ModelError as error:
            adapted = adapt_to_refusal(model, error)
            if adapted is None:
                raise
            model = adapted
        else:
            return reply, model


def _answer_calls(reply: Reply, model: ModelInfo) -> list[Json]:
    """Return a result for each of the reply's calls. A call that came without an id is given one."""
    calls = [block for block in reply.content if block["type"] == "tool_use"]
    if not calls:
        texts = [block["text"] for block in reply.content if block["type"] == "text"]
        quote = one_line(" ".join(texts), _QUOTE_LENGTH)
        need = "it takes MCP servers" if model.is_acp else "its server has a chat template for tools"
        raise Refusal(
            f"{model.label} answered (“{quote}”) but called no tool. Check that {need}, or choose another model."
        )
    results = []
    for number, call in enumerate(calls):
        if not call["id"]:
            call["id"] = made_up_call_id(str(number))
        results.append({"type": "tool_result", "tool_use_id": call["id"], "content": "pong"})
    return results


def _summary(model: ModelInfo, settings: Settings) -> str:
    parts = [f"{model.label} made a tool call and took its result"]
    if model.is_acp:
        return f"{parts[0]}; its context and its cost are known only as it reports them"
    if model.window:
        parts.append(f"window {model.window:,} tokens")
    else:
        parts.append("window not stated")
    if price_of(model, settings.prices):
        parts.append("price known")
    else:
        parts.append("price unknown, so a token limit applies")
    if model.leave_out:
        parts.append(f"leaves out {', '.join(model.leave_out)}")
    return "; ".join(parts)
