"""An agent's context window: its size, and the request that it becomes."""

import json
from collections.abc import Sequence

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm.model_protocol import Json, Request, RequestOptions
from l2mac_tui.recording.pictures import tokens_for
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN

SUMMARY_TOKENS = 600  # the least room in which a summary can be asked for and given
MARGIN = 64  # tokens that a reply leaves free
_MOST_TOKENS_KEPT_FREE = 32_000
_LONG_REPLY_TOKENS = 64_000
_TOKENS_PER_PENDING_CALL = 100
_LEAST_PART_OF_ESTIMATE = 0.6
_LARGEST_RESULT_BYTES = 40_000
_SMALLEST_RESULT_BYTES = 900
_ALWAYS_READ_BYTES = 2000
# A request stays within what every service is known to take: an agent hands over before it has more.
_MOST_PICTURES = 50
_MOST_PICTURE_BYTES = 15_000_000
_SUBJECT_ARGUMENTS = ("pattern", "path", "url", "command", "question", "summary", "reason", "name", "query", "tool")


def size(agent: Agent) -> int:
    """Return the tokens in the window: the server's last count, plus an estimate of what came after."""
    counted = agent.started.tokens
    estimated = agent.started.tokens
    for message in agent.messages:
        estimated += message.tokens
        if isinstance(message, ev.Replied) and message.total:
            counted = message.total
        else:
            counted += message.tokens
    # Some servers drop the excess silently, and count only the rest.
    return max(counted, int(estimated * _LEAST_PART_OF_ESTIMATE))


def room(agent: Agent) -> int:
    return agent.started.window - size(agent)


def usable(window: int) -> int:
    """Return the number of tokens past which an agent hands over."""
    return window - min(window // 5, _MOST_TOKENS_KEPT_FREE)


def working_room(agent: Agent) -> int:
    """Return how many more tokens fit before the agent hands over."""
    return usable(agent.started.window) - size(agent)


def is_full(agent: Agent) -> bool:
    return working_room(agent) < 0 or not _is_within_limits(agent, agent.pictures, percent=80)


def has_room_for(agent: Agent, added: Sequence[Picture]) -> bool:
    """Tell whether these pictures can join the window, and leave what a handover needs."""
    tokens = sum(tokens_for(added, agent.pictures_left()))
    return tokens <= room(agent) - _reserved(agent) and _is_within_limits(agent, [*agent.pictures, *added])


def _is_within_limits(agent: Agent, pictures: Sequence[Picture], percent: int = 100) -> bool:
    sent = pictures[: agent.most_pictures]
    is_few_enough = len(sent) <= _MOST_PICTURES * percent // 100
    return is_few_enough and sum(picture.size for picture in sent) <= _MOST_PICTURE_BYTES * percent // 100


def _reserved(agent: Agent) -> int:
    return SUMMARY_TOKENS + _TOKENS_PER_PENDING_CALL * len(agent.pending)


def comfortable_read_bytes(agent: Agent) -> int:
    """Return how much the agent can read at once and still have room to use it."""
    return max(int(working_room(agent) / 2 * BYTES_PER_TOKEN), _ALWAYS_READ_BYTES)


def result_bytes(agent: Agent, taken: int = 0) -> int:
    """Return how long the next tool result may be, if its pictures take so many tokens."""
    tokens = min(agent.started.window // 4, room(agent) - _reserved(agent) - taken)
    limit = min(int(tokens * BYTES_PER_TOKEN), _LARGEST_RESULT_BYTES)
    return max(limit, _SMALLEST_RESULT_BYTES)


def reply_room(agent: Agent) -> int:
    """Return how many tokens the next reply may have, thinking included."""
    # Where the model's limit is not stated, a guess will do: a server that has a lower one names it.
    if agent.model.max_output:
        longest = agent.model.max_output
    elif agent.started.window >= 2 * _LONG_REPLY_TOKENS:
        longest = _LONG_REPLY_TOKENS
    else:
        longest = _LONG_REPLY_TOKENS // 2
    return max(min(longest, room(agent) - MARGIN), MARGIN)


def unsent(agent: Agent) -> int:
    """Return the number of tokens that no request has held yet."""
    tokens = 0
    for message in reversed(agent.messages):
        tokens += message.tokens
        if isinstance(message, ev.Replied):
            return tokens
    return size(agent)


def request(blobs: Blobs, agent: Agent, options: RequestOptions, upto: int | None = None) -> Request:
    """Make a request of the agent's first `upto` messages, or of them all."""
    preamble = blobs.get(agent.started.preamble)
    messages = _conversation(blobs, agent.messages[:upto], agent.most_pictures)
    effort = agent.started.effort
    fixed = preamble.get("fixed_length", 0)
    return Request(agent.model, preamble["system"], preamble["tools"], messages, *options, effort, agent.key, fixed)


def _conversation(blobs: Blobs, messages: Sequence[ev.Message], most_pictures: int | None) -> list[Json]:
    turns: list[Json] = []
    pictures_so_far = 0
    for message in messages:
        role = "assistant" if isinstance(message, ev.Replied) else "user"
        blocks = blocks_of(blobs, message)
        if not isinstance(message, ev.Replied):
            for picture in message.pictures:
                pictures_so_far += 1
                _add_to(blocks, _picture_blocks(blobs, picture, pictures_so_far, most_pictures))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return turns


def _picture_blocks(blobs: Blobs, picture: Picture, number: int, most_pictures: int | None) -> list[Json]:
    """Return a picture with its caption or, if the model cannot be sent it, a sentence in its place."""
    if most_pictures is not None and number > most_pictures:
        return [{"type": "text", "text": prompt("cannot_see", picture=picture.caption)}]
    source = {"type": "base64", "media_type": picture.media_type, "data": blobs.get(picture.data)}
    return [{"type": "text", "text": f"Picture {picture.caption}:"}, {"type": "image", "source": source}]


def _add_to(blocks: list[Json], added: list[Json]) -> None:
    """Add to a message's blocks. What belongs to a call's result goes inside that result."""
    result = blocks[0]
    if result["type"] != "tool_result":
        blocks += added
        return
    if isinstance(result["content"], str):
        text = result["content"]
        if result.pop("is_error", False):  # the Messages API takes only text in a result with that flag
            text = f"Error: {text}"
        result["content"] = [{"type": "text", "text": text}]
    result["content"] += added


def blocks_of(blobs: Blobs, message: ev.Message) -> list[Json]:
    """Return the message's blocks, without its pictures."""
    match message:
        case ev.ControlMessage():
            return [{"type": "text", "text": blobs.get(message.text)}]
        case ev.CallEnded():
            result = {"type": "tool_result", "tool_use_id": message.call.id, "content": blobs.get(message.text)}
            if not message.ok:
                result["is_error"] = True
            return [result]
        case ev.Replied():
            if not message.content:
                return []
            blocks: list[Json] = blobs.get(message.content)
            return blocks


def arguments_of(blobs: Blobs, agent: Agent, call: ev.Call) -> Json:
    for message in reversed(agent.messages):
        if isinstance(message, ev.Replied) and call in message.calls:
            for block in blocks_of(blobs, message):
                if block.get("id") == call.id:
                    arguments: Json = block["input"]
                    return arguments
    raise LookupError(f"The agent made no call {call.id}.")


def subject_of(arguments: Json) -> str:
    """Return the argument that says most about a call."""
    if "path" in arguments and "to" in arguments:
        return f"{arguments['path']} to {arguments['to']}"
    if isinstance(arguments.get("steps"), list):
        return "; ".join(map(step_in_words, arguments["steps"]))
    for name in _SUBJECT_ARGUMENTS:
        if name in arguments:
            return str(arguments[name])
    return ""


def server_call_in_words(name: str, arguments: Json) -> str:
    """Name an MCP server's tool with its arguments, also where it was called through the tool that calls any."""
    if not name.startswith("mcp__"):
        name = str(arguments.get("tool", name))
        arguments = arguments.get("arguments", {})
    tool = name.removeprefix("mcp__").replace("__", " ", 1)
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


def step_in_words(step: object) -> str:
    """Describe one of the browser's steps, whatever the model has made of it."""
    if not isinstance(step, dict):
        return str(step)
    return " ".join(str(value) for value in step.values() if value)
