"""What the control unit needs from a model. Requests and content blocks have the Messages API's shape."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Json = dict[str, Any]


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


class ModelError(Exception):
    """`stale` means that the server will not take this conversation, though it may take a new one."""

    def __init__(
        self,
        kind: Literal["transient", "overflow", "stale", "unknown_model", "permanent"],
        message: str,
        *,
        retry_after: float | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after, self.window = kind, retry_after, window


class Model(Protocol):
    async def describe(self, name: str | None) -> ModelInfo: ...

    async def stream(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None: ...

    async def close(self) -> None: ...
