"""One tool round trip, for `doctor --live`."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm import apis
from l2mac_tui.llm.models import ServedModels
from l2mac_tui.llm.prices import price_of
from l2mac_tui.llm.protocol import Json, ModelError, Reply, Request, avoiding
from l2mac_tui.text import one_line

_TOOL = {"name": "ping", "description": "Answers pong.", "input_schema": {"type": "object", "properties": {}}}
_ASK = {"type": "text", "text": "Call the ping tool once, then say what it answered."}


async def round_trip(choice: str, settings: Settings) -> str:
    models = ServedModels()
    model: ModelInfo

    async def ask(messages: list[Json]) -> Reply:
        nonlocal model
        while True:
            tools = [_TOOL | {"eager_input_streaming": True}]
            effort = settings.nearest_effort(model.efforts)
            request = Request(model, "You are testing a connection.", tools, messages, 2048, effort=effort)
            try:
                await models.stream(model, settings, apis.encode(request), reply := Reply(), lambda _: None)
            except ModelError as error:
                if not (wiser := avoiding(model, error)):
                    raise
                model = wiser
            else:
                return reply

    try:
        model = await models.describe(choice, settings)
        first = await ask(messages := [{"role": "user", "content": [_ASK]}])
        calls = [block for block in first.content if block["type"] == "tool_use"]
        if not calls:
            said = one_line(" ".join(block["text"] for block in first.content if block["type"] == "text"), 120)
            raise Refusal(
                f"{model.label} answered (“{said}”) but called no tool. Check that its server has a chat template "
                "for tools, or choose another model."
            )
        for number, call in enumerate(calls):
            call["id"] = call["id"] or f"call_{number}"
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "pong"} for call in calls]
        await ask([*messages, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}])
    finally:
        await models.close()
    window = f"{model.window:,} tokens" if model.window else "not stated"
    price = "known" if price_of(model, settings.prices) else "unknown, so a token limit applies"
    left_out = f"; leaves out {', '.join(model.leave_out)}" if model.leave_out else ""
    return f"{model.label} made a tool call and took its result; window {window}; price {price}{left_out}"
