"""What the control unit needs from a model.

A conversation is a list of Messages API blocks, whichever API carries it. The other APIs add a block of type
`reasoning`, and may put under `opaque` what their server wants back untouched.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, get_args

from l2mac_tui.config.providers import DEFAULT_PROVIDER, Api, Price
from l2mac_tui.config.settings import Effort, Settings

Tiers = tuple[tuple[int, Price], ...]  # each applies to prompts of more than so many tokens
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


@dataclass(frozen=True, slots=True)
class Usage:
    requests: int = 0
    fresh: int = 0  # prompt tokens that had nothing to do with the cache
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cost: float = 0.0
    unpriced: int = 0  # tokens that `cost` leaves out because their price is unknown

    @property
    def prompt(self) -> int:
        return self.fresh + self.cache_write + self.cache_read

    @property
    def cache_share(self) -> float:
        return self.cache_read / self.prompt if self.prompt else 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.fresh + other.fresh,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
            self.output + other.output,
            self.cost + other.cost,
            self.unpriced + other.unpriced,
        )


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    window: int | None = None
    max_output: int | None = None
    thinking: bool = False
    provider: str = DEFAULT_PROVIDER
    api: Api = "messages"
    efforts: tuple[str, ...] | None = None  # none: not stated
    prices: Tiers = ()
    leave_out: tuple[str, ...] = ()  # fields that its server refuses
    is_ollama: bool = False

    @property
    def label(self) -> str:
        """As `--model` takes it."""
        return self.name if self.provider == DEFAULT_PROVIDER else f"{self.provider}:{self.name}"

    def effort_for(self, wanted: Effort | None) -> str | None:
        """The highest level that it has, up to the one asked for."""
        if wanted is None or self.efforts is None:
            return wanted
        levels = get_args(Effort)
        return next((level for level in reversed(levels[: levels.index(wanted) + 1]) if level in self.efforts), None)

    def avoiding(self, error: "ModelError") -> "ModelInfo | None":
        """With what its server has just refused noted, if a request can do without that."""
        if error.kind == "reply_limit" and error.window != self.max_output:
            return replace(self, max_output=error.window)
        if error.kind == "effort" and error.efforts != self.efforts:
            return replace(self, efforts=error.efforts)
        if error.kind == "field" and error.field not in self.leave_out:
            return replace(self, leave_out=(*self.leave_out, error.field))
        return None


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
        self.kind, self.retry_after, self.window, self.prompt, self.field = kind, retry_after, window, prompt, field
        self.efforts = efforts
        self.is_crowded = is_crowded or bool(retry_after)  # so that other requests would fare no better now


class Models(Protocol):
    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        """`choice` is what `--model` takes; empty for the default."""

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None: ...

    async def close(self) -> None: ...
