"""What passes over the owner's socket: one JSON object a line.

The owner speaks first, with its `Presence`. The other process then makes one request. `Follow` gets a stream of
signals in return, and any other request gets one `Answer`.
"""

import asyncio
import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.recording.signals import FromLane, Notice, Output, Waiting, Working

if TYPE_CHECKING:
    from l2mac_tui.session.driver import Until

LONGEST_LINE = 32_000_000  # bytes
WITHDRAWN = "The run stays where it is."


@dataclass(frozen=True)
class Presence:
    """What the owner is doing, as far as the journal does not say."""

    is_busy: bool = False
    is_pausing: bool = False
    stays: bool = False  # it keeps the run open although that has stopped
    lanes_at_work: list[str] = field(default_factory=list)
    landing_queue: list[str] = field(default_factory=list)
    refused_hosts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Stored:
    """The journal has events up to this number. A follower reads them there."""

    seq: int


@dataclass(frozen=True)
class Follow:
    """Send me the run's signals."""


@dataclass(frozen=True)
class Send:
    """Give agents this message, or this answer."""

    text: str
    key: str  # a message that is sent again has the same, and counts once
    folder: str  # where it was typed
    job: str | None = None  # the lane that it is for, if several ask
    answers: bool = True


@dataclass(frozen=True)
class Annotate:
    """Record this comment or mark on the diff. It is an event as the journal stores it."""

    kind: str
    data: str


@dataclass(frozen=True)
class Pause:
    """Stop when this turn ends."""


@dataclass(frozen=True)
class TakeOver:
    """Close the run when this turn ends, so that I can open it. If I hang up first, go on."""

    at_once: bool = False
    to_detach: bool = False  # the user wants it to go on, so it is of no use if it has ended, halted or been paused


@dataclass(frozen=True)
class MakeWay:
    """Close the run if you only wait for an answer."""


@dataclass(frozen=True)
class Answer:
    refusal: str = ""
    news: str = ""  # for the user
    stays: bool = False  # as in `Presence`
    was_detached: bool = False
    goal: "Until | None" = None  # how far the run was to go, if it has stopped only so that it can be taken over


Request = Follow | Send | Annotate | Pause | TakeOver | MakeWay
Relayed = Delta | Working | Waiting | Output | Notice
Message = Request | Relayed | FromLane | Presence | Stored | Answer
_KINDS = {kind.__name__: kind for kind in Message.__args__}


class Unreadable(Exception):
    """The other end runs another version of l2mac-tui."""


def encode(message: Message) -> bytes:
    lane = None
    content: object = message
    if isinstance(message, FromLane):
        lane = message.lane
        content = message.signal
    assert isinstance(content, Message)
    line = json.dumps({"kind": type(content).__name__, "lane": lane, "fields": asdict(content)})
    return f"{line}\n".encode()


async def receive(reader: asyncio.StreamReader) -> Message | None:
    """Return the next message, or None if the other end has gone."""
    try:
        line = await reader.readuntil(b"\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, OSError):
        return None
    try:
        parts = json.loads(line)
        message = _KINDS[parts["kind"]](**parts["fields"])
        lane = parts["lane"]
    except (ValueError, LookupError, TypeError) as error:
        raise Unreadable from error
    if lane:
        return FromLane(lane, message)
    assert isinstance(message, Message)
    return message
