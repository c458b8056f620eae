"""What the control unit needs from a model.

A conversation is a list of Messages API blocks, whichever API carries it. The other APIs add a block of type
`reasoning`, and may put under `opaque` what their server wants back untouched.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal.records import ModelInfo, Usage

Json = dict[str, Any]
_TOKENS = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([km]?)")


def whole_number(value: object) -> int:
    """A count as a server gave it; 0 for anything that is not one."""
    return int(value) if isinstance(value, int | float) and 0 < value < 1e10 else 0


def stated_tokens(value: object) -> int | None:
    """A limit as a server states it, such as 8192, "8,192" or "128k". None for one that makes no sense."""
    found = _TOKENS.fullmatch(str(value).replace(",", "").strip().lower())
    tokens = int(float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]]) if found else 0
    return tokens if 256 <= tokens <= 100_000_000 else None


class Terms(NamedTuple):
    """What is chosen anew for each request."""

    max_tokens: int
    must_call: bool = False
    long_cache: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    model: ModelInfo
    system: str
    tools: list[Json]
    messages: list[Json]
    max_tokens: int
    must_call: bool = False  # only OpenAI's APIs are asked, since Anthropic's recent models refuse it
    long_cache: bool = False
    effort: str | None = None


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply on its way in."""

    index: int
    kind: str  # "text", "thinking", or a tool's name
    text: str


@dataclass
class Reply:
    """Filled in as it streams, so that what was spent is known even if it never ends."""

    content: list[Json] = field(default_factory=list)
    stop_reason: str = ""
    detail: str = ""
    usage: Usage = field(default_factory=Usage)
    unreadable: set[int] = field(default_factory=set)  # positions of calls whose arguments were not a JSON object
    has_begun: bool = False
    heard_at: float = field(default_factory=time.monotonic)


ErrorKind = Literal[
    "transient",
    "overflow",  # `window` and `prompt` are sizes that the server named
    "stale",  # the server will not take this conversation, though it may take a new one
    "reply_limit",  # it takes a limit of at most `window`
    "effort",  # it takes only the levels in `efforts`
    "field",  # it would take the request without `field`
    "unknown_model",
    "setup",  # a key, an address or a package is missing
    "permanent",
]


class ModelError(Exception):
    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        retry_after: float | None = None,
        is_crowded: bool = False,
        window: int | None = None,
        prompt: int | None = None,
        field: str = "",
        efforts: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.window = window
        self.prompt = prompt
        self.field = field
        self.efforts = efforts
        self.is_crowded = is_crowded or bool(retry_after)  # so that other requests would fare no better now


def avoiding(model: ModelInfo, error: ModelError) -> ModelInfo | None:
    """Return the model with what its server has just refused noted, if a request can do without that."""
    if error.kind == "reply_limit" and error.window != model.max_output:
        return replace(model, max_output=error.window)
    if error.kind == "effort" and error.efforts != model.efforts:
        return replace(model, efforts=error.efforts)
    if error.kind == "field" and error.field not in model.leave_out:
        return replace(model, leave_out=(*model.leave_out, error.field))
    return None


class Models(Protocol):
    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        """`choice` is what `--model` takes; empty for the default."""

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None: ...

    async def close(self) -> None: ...
