"""An agent's context window: its size, and the request that it becomes."""

from collections.abc import Sequence

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state import Agent
from l2mac_tui.llm.protocol import Json
from l2mac_tui.runtime.tokens import BYTES_PER_TOKEN

SUMMARY_TOKENS = 600  # the least room in which a summary can be asked for and given
_LONGEST_REPLY = 32_000
_LARGEST_RESULT_BYTES = 40_000
_SMALLEST_RESULT_BYTES = 900
_MARGIN = 64


def size(agent: Agent) -> int:
    """Tokens: the server's last count plus an estimate of what came after."""
    counted = estimated = agent.started.tokens
    for message in agent.messages:
        estimated += message.tokens
        counted = message.total if isinstance(message, ev.Replied) and message.total else counted + message.tokens
    return max(counted, int(estimated * 0.6))  # some servers drop the excess silently, and count only the rest


def room(agent: Agent) -> int:
    return agent.started.window - size(agent)


def is_full(agent: Agent) -> bool:
    return room(agent) < min(agent.started.window // 5, _LONGEST_REPLY)


def result_bytes(agent: Agent) -> int:
    """How long the next tool result may be."""
    tokens = min(agent.started.window // 4, room(agent) - SUMMARY_TOKENS - 100 * len(agent.pending))
    return max(min(int(tokens * BYTES_PER_TOKEN), _LARGEST_RESULT_BYTES), _SMALLEST_RESULT_BYTES)


def reply_room(agent: Agent) -> int:
    return max(min(agent.started.model.max_output or _LONGEST_REPLY, _LONGEST_REPLY, room(agent) - _MARGIN), _MARGIN)


def request_body(blobs: Blobs, agent: Agent, max_tokens: int, upto: int | None = None) -> Json:
    """The request made of the agent's first `upto` messages. The same messages always give the same body."""
    started, messages = agent.started, agent.messages[:upto]
    preamble = blobs.get(started.preamble)
    cached = {"cache_control": {"type": "ephemeral"}}
    return {
        "model": started.model.name,
        "max_tokens": max_tokens,
        "stream": True,
        **({"thinking": {"type": "adaptive", "display": "summarized"}} if started.model.thinking else {}),
        **cached,
        "tools": preamble["tools"],
        "system": [{"type": "text", "text": preamble["system"], **cached}],  # so that agents share this much
        "messages": _conversation(blobs, messages),
    }


def _conversation(blobs: Blobs, messages: Sequence[ev.Message]) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
        role, blocks = "assistant" if isinstance(message, ev.Replied) else "user", blocks_of(blobs, message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return turns


def blocks_of(blobs: Blobs, message: ev.Message) -> list[Json]:
    match message:
        case ev.ControlMessage():
            return [{"type": "text", "text": blobs.get(message.text)}]
        case ev.CallEnded():
            result = {"type": "tool_result", "tool_use_id": message.call.id, "content": blobs.get(message.text)}
            return [result if message.ok else {**result, "is_error": True}]
        case ev.Replied():
            return blobs.get(message.content) if message.content else []


def arguments_of(blobs: Blobs, agent: Agent, call: ev.Call) -> Json:
    reply = next(m for m in reversed(agent.messages) if isinstance(m, ev.Replied) and call in m.calls)
    arguments: Json = next(block["input"] for block in blocks_of(blobs, reply) if block.get("id") == call.id)
    return arguments


def subject_of(arguments: Json) -> str:
    """The argument that says most about a call."""
    telling = ("pattern", "path", "command", "question", "summary", "reason")
    return next((str(arguments[name]) for name in telling if name in arguments), "")
