"""What the control unit needs from a model.

A conversation is a list of Messages API blocks, whichever API is in use. The other APIs add a block of type
`reasoning`, and may put under `opaque` what their server wants back untouched.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import Settings
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.text import fingerprint, one_line

Json = dict[str, Any]
BYTES_PER_TOKEN = 4  # for estimates where no server gives a count
REPLY_TO_RESULTS = "I have the results."  # put in the model's mouth, for a server that wants a reply there
_TOKEN_LIMIT = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([km]?)")
_SUFFIX_FACTORS = {"": 1, "k": 1e3, "m": 1e6}
# Numbers beyond these are taken for a server's mistake.
_LARGEST_COUNT = 1e10
_SMALLEST_LIMIT = 256
_LARGEST_LIMIT = 100_000_000

_LONGEST_SDK_MESSAGE = 400  # characters


def whole_number(value: object) -> int:
    """Return a count that a server gave, or 0 for anything that is not one."""
    if isinstance(value, int | float) and 0 < value < _LARGEST_COUNT:
        return int(value)
    return 0


def stated_tokens(value: object) -> int | None:
    """Read a limit that a server states, such as 8192, "8,192" or "128k". Return None if it makes no sense."""
    text = str(value).replace(",", "").strip().lower()
    found = _TOKEN_LIMIT.fullmatch(text)
    if not found:
        return None
    number, suffix = found.groups()
    tokens = int(float(number) * _SUFFIX_FACTORS[suffix])
    if not _SMALLEST_LIMIT <= tokens <= _LARGEST_LIMIT:
        return None
    return tokens


def made_up_call_id(seed: str) -> str:
    """Return an id for a call that came without one. Mistral takes only nine letters and digits."""
    return fingerprint(seed)[:9]


class RequestOptions(NamedTuple):
    """The options that are chosen anew for each request."""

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
    agent: str = ""  # the key of the agent whose conversation this is
    fixed_length: int = 0  # of the start of `system`, which stays the same while the project changes


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply on its way in."""

    index: int
    kind: str  # "text", "thinking", or a tool's name
    text: str


@dataclass
class Reply:
    """A reply is filled in as it streams, so that what was spent is known even if it never ends."""

    content: list[Json] = field(default_factory=list)
    stop_reason: str = ""
    detail: str = ""  # why the model refused, if it did
    usage: Usage = field(default_factory=Usage)
    unreadable: set[int] = field(default_factory=set)  # positions of calls whose arguments were not a JSON object
    billed: Usage | None = None  # with its cost, from an ACP agent. `usage` is then empty
    has_begun: bool = False
    heard_at: float = field(default_factory=time.monotonic)  # when the server last sent anything


ErrorKind = Literal[
    "transient",  # the same request may work later
    "down",  # no retry helps, though another model may
    "overflow",  # `window` and `prompt` are sizes that the server named
    "stale",  # the server will not take this conversation, though it may take a new one
    "reply_limit",  # the server takes a reply limit of at most `window`
    "effort",  # the server takes only the levels in `efforts`
    "field",  # the server would take the request without `field`
    "roles",  # the server wants a reply between a call's result and the user's next words
    "pictures",  # the server takes at most `most_pictures` in a request
    "last_picture",  # it may take this request with only its first `most_pictures`
    "unknown_model",
    "key",  # it is missing, or was refused
    "setup",  # an address, a package or a program is missing
    "permanent",
]


class ModelError(Exception):
    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        advice: str = "",
        retry_after: float | None = None,
        is_overloaded: bool = False,
        is_models_fault: bool = False,
        window: int | None = None,
        prompt: int | None = None,
        field: str = "",
        efforts: tuple[str, ...] = (),
        most_pictures: int = 0,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.advice = advice  # what the user can do, if the run halts on this
        self.retry_after = retry_after
        self.is_models_fault = is_models_fault  # the service works, so there is no outage to wait out
        self.window = window
        self.prompt = prompt
        self.field = field
        self.efforts = efforts
        self.most_pictures = most_pictures
        self.was_paid_for = False  # the reply had begun
        # An overloaded server would turn away other requests too, for now.
        self.is_overloaded = is_overloaded or bool(retry_after)


def sdk_message(provider: str, error: Exception) -> str:
    """Return the message for an error that an SDK raised by itself."""
    reason = one_line(redact(str(error)), _LONGEST_SDK_MESSAGE)
    return f"{provider}: {reason}"


def adapt_to_refusal(model: ModelInfo, error: ModelError) -> ModelInfo | None:
    """Return the model changed so that requests avoid what its server has just refused, or None if nothing helps."""
    if error.kind == "reply_limit" and error.window != model.max_output:
        return replace(model, max_output=error.window)
    if error.kind == "effort" and error.efforts != model.efforts:
        return replace(model, efforts=error.efforts)
    if error.kind == "field" and error.field not in model.leave_out:
        return replace(model, leave_out=(*model.leave_out, error.field))
    if error.kind == "roles" and not model.replies_to_results:
        return replace(model, replies_to_results=True)
    if error.kind == "pictures" and error.most_pictures != model.most_pictures:
        return replace(model, most_pictures=error.most_pictures)
    return None


class Models(Protocol):
    async def describe(self, choice: str, settings: Settings) -> ModelInfo:
        """Look up a model. `choice` is what `--model` takes, or empty for the default."""

    async def stream(
        self, model: ModelInfo, settings: Settings, body: Json, reply: Reply, on_delta: Callable[[Delta], None]
    ) -> None:
        """Send the request `body`, and fill in `reply` as the answer arrives."""

    async def settle_agent(self, key: str, *, ending: bool) -> Usage:
        """Return what the ACP agent with this key has used that no reply has counted. `ending` ends its session."""

    async def close(self) -> None: ...
