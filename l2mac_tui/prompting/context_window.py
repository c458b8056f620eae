"""An agent's context window: its size, and the request that it becomes."""

from collections.abc import Sequence

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.llm.protocol import Json, Request, Terms
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN

SUMMARY_TOKENS = 600  # the least room in which a summary can be asked for and given
_MOST_KEPT_FREE = 32_000
_LONG_REPLY = 64_000
_LARGEST_RESULT_BYTES = 40_000
_SMALLEST_RESULT_BYTES = 900
_ALWAYS_READ_BYTES = 2000
MARGIN = 64


def size(agent: Agent) -> int:
    """Tokens: the server's last count plus an estimate of what came after."""
    counted = estimated = agent.started.tokens
    for message in agent.messages:
        estimated += message.tokens
        counted = message.total if isinstance(message, ev.Replied) and message.total else counted + message.tokens
    return max(counted, int(estimated * 0.6))  # some servers drop the excess silently, and count only the rest


def room(agent: Agent) -> int:
    return agent.started.window - size(agent)


def usable(window: int) -> int:
    """Past this many tokens an agent hands over."""
    return window - min(window // 5, _MOST_KEPT_FREE)


def working_room(agent: Agent) -> int:
    return usable(agent.started.window) - size(agent)


def is_full(agent: Agent) -> bool:
    return working_room(agent) < 0


def uncrowding_bytes(agent: Agent) -> int:
    """How much can be read at once and still leave room to use it."""
    return max(int(working_room(agent) / 2 * BYTES_PER_TOKEN), _ALWAYS_READ_BYTES)


def result_bytes(agent: Agent) -> int:
    """How long the next tool result may be."""
    tokens = min(agent.started.window // 4, room(agent) - SUMMARY_TOKENS - 100 * len(agent.pending))
    return max(min(int(tokens * BYTES_PER_TOKEN), _LARGEST_RESULT_BYTES), _SMALLEST_RESULT_BYTES)


def reply_room(agent: Agent) -> int:
    """Thinking counts too. Where the model's limit is not stated, a server that has a lower one names it."""
    longest = agent.model.max_output or (_LONG_REPLY if agent.started.window >= 2 * _LONG_REPLY else _LONG_REPLY // 2)
    return max(min(longest, room(agent) - MARGIN), MARGIN)


def unsent(agent: Agent) -> int:
    """Tokens that no request has held yet."""
    replies = [index for index, message in enumerate(agent.messages) if isinstance(message, ev.Replied)]
    return sum(message.tokens for message in agent.messages[replies[-1] :]) if replies else size(agent)


def request(blobs: Blobs, agent: Agent, terms: Terms, upto: int | None = None) -> Request:
    """Made of the agent's first `upto` messages."""
    preamble = blobs.get(agent.started.preamble)
    messages = _conversation(blobs, agent.messages[:upto])
    return Request(agent.model, preamble["system"], preamble["tools"], messages, *terms, effort=agent.started.effort)


def _conversation(blobs: Blobs, messages: Sequence[ev.Message]) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if isinstance(message, ev.Replied) else "user"
        blocks = blocks_of(blobs, message)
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
    if "path" in arguments and "to" in arguments:
        return f"{arguments['path']} to {arguments['to']}"
    telling = ("pattern", "path", "command", "question", "summary", "reason")
    return next((str(arguments[name]) for name in telling if name in arguments), "")
