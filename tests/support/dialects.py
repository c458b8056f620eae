"""Chat Completions, Responses and the clouds' forms of the Messages API, for the scripted server.

Written from the SDKs' types and the providers' documentation, not from a live service. The habits of servers that can
be turned on are: "stop" (calls end with that reason), "index 0" and "no index" and "no ids" (for calls), "no usage",
"reasoning_content", "reasoning_details", "signature" (Gemini's), "mistral" and "mistral template" (no user's words
after a result), "no adaptive thinking", "kimi" (its words for overflow) and "cache on request" (Claude at a gateway).
"""

import base64
import json
import re
import struct
import zlib
from itertools import pairwise

from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params as response_params

_ROUTES = {
    "/invoke-with-response-stream": "bedrock", ":streamRawPredict": "vertex", "/v1/messages": "messages",
    "/chat/completions": "chat", "/responses": "responses",
}  # fmt: skip
_FIELDS = {
    "chat": {*chat_params.CompletionCreateParamsStreaming.__annotations__, "cache_control"},
    "responses": {*response_params.ResponseCreateParamsStreaming.__annotations__},
}
DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "SIGNED"}]
SIGNATURE = {"google": {"thought_signature": "SIGNED"}}


def api_of(path):
    return next((api for ending, api in _ROUTES.items() if path.endswith(ending)), None)


def read(api, body, habits):
    """The request as the Messages API would have it, and the rules of its own API that it breaks."""
    faults = [f"unknown field {name}" for name in body.keys() - _FIELDS.get(api, body.keys())]
    if api in ("bedrock", "vertex"):
        faults += [f"{name} is not allowed here" for name in ("model", "cache_control") if name in body]
        faults += [] if body.get("anthropic_version") else ["anthropic_version is missing"]
    if api not in _FIELDS:
        return body, faults
    system, tools, turns = (_read_chat if api == "chat" else _read_responses)(body, habits, faults)
    faults += [
        f"a tool has the field {name}"
        for tool in tools
        for name in tool.keys() & {"input_schema", "eager_input_streaming"}
    ]
    messages = []
    for role, block in turns:
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"].append(block)
    return {"model": body["model"], "system": [{"text": system}], "tools": tools, "messages": messages}, faults


def refusal(api, body, neutral, habits):
    """The status and the words with which a server of these habits turns down a request that others take."""
    blocks = [(m["role"], block) for m in neutral["messages"] for block in m["content"] if isinstance(block, dict)]
    roles = ["tool" if block["type"] == "tool_result" else role for role, block in blocks]
    if ("tool", "user") in pairwise(roles):
        if "mistral" in habits:
            return 400, "Unexpected role 'user' after role 'tool'"
        if "mistral template" in habits:
            return 500, "Jinja: conversation roles must alternate user and assistant roles except for tool calls"
    ids = [block["id"] for _, block in blocks if block["type"] == "tool_use"]
    if {"mistral", "no ids"} <= habits and not all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in ids):
        return 400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9"
    if "no adaptive thinking" in habits and "thinking" in body:
        return 400, "adaptive thinking is not supported on this model"
    if api == "chat" and "cache_control" in body and "cache on request" not in habits:
        return 400, "Unrecognized request argument supplied: cache_control"
    return None


def overflow(tokens, window, habits):
    if "kimi" in habits:
        return f"Invalid request: Your request exceeded model token limit: {window} (requested: {tokens})"
    return f"prompt is too long: {tokens} tokens > {window} maximum"


def _use(call_id, call):
    return "assistant", {
        "type": "tool_use",
        "id": call_id,
        "name": call["name"],
        "input": json.loads(call["arguments"]),
    }


def _result(call_id, text):
    return "user", {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": text,
        "is_error": isinstance(text, str) and text.startswith("Error: "),
    }


def _part(part):
    """Return a part of either API's message as the Messages API has it."""
    if part["type"] in ("text", "input_text", "words"):
        return {"type": "text", "text": part["text"]}
    url = part["image_url"]["url"] if part["type"] == "image_url" else part["image_url"]
    media_type, data = url.removeprefix("data:").split(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _read_chat(body, habits, faults):
    system, *rest = body["messages"]
    turns = []
    for message in rest:
        if message["role"] == "tool":
            faults += [] if isinstance(message["content"], str) else ["a tool's message may hold only text"]
            turns.append(_result(message["tool_call_id"], message["content"]))
        elif isinstance(message["content"], list):
            faults += [
                f"no part is a {p['type']}" for p in message["content"] if p["type"] not in ("text", "image_url")
            ]
            turns += [(message["role"], _part(part)) for part in message["content"]]
        elif message["content"] is not None:
            turns.append((message["role"], {"type": "text", "text": message["content"]}))
        if "tool_calls" in message:
            turns += [_use(call["id"], call["function"]) for call in message["tool_calls"]]
            returned = {
                "reasoning_content": message.get("reasoning_content") == "Let me see.",
                "reasoning_details": message.get("reasoning_details") == DETAILS,
                "signature": message["tool_calls"][0].get("extra_content") == SIGNATURE,
            }
            faults += [
                f"{name} is wrong in a turn with calls" for name, came in returned.items() if came != (name in habits)
            ]
    return system["content"], [tool["function"] for tool in body["tools"]], turns


def _read_responses(body, habits, faults):
    faults += [] if body.get("store") is False else ["the conversation would be stored"]
    faults += [f"{tool['name']} must not be strict" for tool in body["tools"] if tool.get("strict") is not False]
    turns = []
    items = body["input"]
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        is_models = item["type"] == "function_call" or item.get("role") == "assistant"
        has_reasoned = is_models and not (item["type"] == "message" and "phase" not in item and "mistral" in habits)
        if has_reasoned and (before.get("role") == "user" or before["type"] == "function_call_output"):
            faults.append("a reply came back without its reasoning")
        if item["type"] == "reasoning":
            is_followed = after.get("type") == "function_call" or after.get("role") == "assistant"
            faults += (
                [] if item.get("encrypted_content") == f"whole {item['id']}" and is_followed else ["bad reasoning"]
            )
        elif item["type"] == "message":
            part, *pictures = (
                [{"type": "words", "text": item["content"]}] if isinstance(item["content"], str) else item["content"]
            )
            wanted = ("input_text", None)
            if is_models:  # parts would need an id
                wanted = ("words", "commentary" if has_reasoned else None)
            faults += [] if (part["type"], item.get("phase")) == wanted else ["a message has the wrong part or phase"]
            turns += [(item["role"], _part(part)), *(("user", each) for each in _input_parts(pictures, faults))]
        elif is_models:
            turns.append(_use(item["call_id"], item))
        elif isinstance(item["output"], list):
            turns.append(_result(item["call_id"], _input_parts(item["output"], faults)))
        else:
            turns.append(_result(item["call_id"], item["output"]))
    return body["instructions"], body["tools"], turns


def _input_parts(parts, faults):
    faults += [f"no part is a {part['type']}" for part in parts if part["type"] not in ("input_text", "input_image")]
    return [_part(part) for part in parts]


def _pieces(text):
    return [text[at : at + 40] for at in range(0, len(text), 40)]


def events(api, seen, turn, server):
    """The stream's body, and its ending."""
    calls = [(f"call_{next(server.ids)}", name, json.dumps(input_, ensure_ascii=False)) for name, input_ in turn.calls]
    if turn.stop == "max_tokens" and calls:
        calls[-1] = (*calls[-1][:2], calls[-1][2][:-5])
    is_cached = len(seen.messages) > 1 and ("cache on request" not in server.habits or "cache_control" in seen.sent)
    cached = {"cached_tokens": seen.tokens // 2 if is_cached else 0}
    body, ending = (_chat if api == "chat" else _responses)(turn, calls, seen.tokens, cached, server)
    error = turn.error or {"message": "Overloaded", "code": "server_error"}
    failed = {"error": error} if api == "chat" else {"type": "response.failed", "response": {"error": error}}
    return body, {None: ending, "error": [failed]}.get(turn.breaks, [])


def _chat(turn, calls, prompt, cached, server):
    habits = server.habits
    deltas = [{"role": "assistant", "content": None}]
    if "reasoning_content" in habits:
        deltas += [{"reasoning_content": piece} for piece in ("Let me", " see.")]
    if "reasoning_details" in habits:
        parts = ({"text": "Let me"}, {"text": " see."}, {"text": "", "signature": "SIGNED"})
        deltas += [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **part}]} for part in parts]
    deltas += [{"content": piece} for piece in _pieces(turn.text)]
    for position, (call_id, name, arguments) in enumerate(calls):
        index = {} if "no index" in habits else {"index": 0 if "index 0" in habits else position}
        start = {**index, "id": None if "no ids" in habits else call_id, "function": {"name": name, "arguments": ""}}
        start |= {"extra_content": SIGNATURE} if "signature" in habits and not position else {}
        rest = ({**index, "function": {"arguments": piece}} for piece in _pieces(arguments))
        deltas += [{"tool_calls": [call]} for call in (start, *rest)]
    reasons = {"max_tokens": "length", "refusal": "content_filter"}
    reason = reasons.get(turn.stop, "tool_calls" if calls and "stop" not in habits else "stop")
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": 20,
        "total_tokens": prompt + 50,
        "prompt_tokens_details": cached,
    }
    ending = [{"choices": [{"delta": {}, "finish_reason": reason}]}]
    ending += [] if "no usage" in habits else [{"choices": [], "usage": usage}]
    return [{"choices": [{"delta": delta}]} for delta in deltas], [*ending, "[DONE]"]


def _responses(turn, calls, prompt, cached, server):
    body = [{"type": "response.created", "response": {"error": None}}]

    def item(start, kind, text, done):
        body.append({"type": "response.output_item.added", "item": start})
        body.extend({"type": f"response.{kind}.delta", "item_id": start["id"], "delta": p} for p in _pieces(text))
        body.append({"type": "response.output_item.done", "item": start | done})

    name = f"rs_{next(server.ids)}"
    thought = {"summary": [{"type": "summary_text", "text": "Let me see."}], "encrypted_content": f"whole {name}"}
    item(
        {"type": "reasoning", "id": name, "encrypted_content": "part"}, "reasoning_summary_text", "Let me see.", thought
    )
    if turn.text:
        said = {"content": [{"type": "output_text", "text": turn.text}], "phase": "commentary"}
        item({"type": "message", "id": "msg", "content": []}, "output_text", turn.text, said)
    for call_id, tool, arguments in calls:
        start = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": tool, "arguments": ""}
        item(start, "function_call_arguments", arguments, {"arguments": arguments})
    reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(turn.stop)
    usage = {"input_tokens": prompt, "input_tokens_details": cached, "output_tokens": 50}
    response = {"status": "incomplete" if reason else "completed", "incomplete_details": {"reason": reason}}
    response |= {} if "no usage" in server.habits else {"usage": usage}
    return body, [{"type": f"response.{response['status']}", "response": response}]


def framed(api, event):
    if api != "bedrock":
        name = "" if api == "chat" else f"event: {event['type']}\n"
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=api == "messages")
        return f"{name}data: {data}\n\n".encode()
    if event["type"] == "error":
        names = {":message-type": "exception", ":exception-type": "throttlingException"}
        payload = {"message": "Slow down"}
    else:
        names = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in names.items()
    )
    data = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))
