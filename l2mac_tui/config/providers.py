"""The providers that are built in, and the shape of those that users add."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from l2mac_tui.config.rules import at_least, rule

Api = Literal["messages", "chat", "responses"]
DEFAULT_PROVIDER = "anthropic"
DEFAULT_MODEL = "claude-sonnet-5-6"
_NEEDED_FIELDS = ("model", "messages", "input", "stream", "tools", "role", "content", "type", "name")


def _checked_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address such as http://127.0.0.1:8080")
    if parts.password:
        raise ValueError("the address is stored with the run, so put the secret in the provider's key variable")
    return url.strip().rstrip("/")


Address = Annotated[str, rule(_checked_address)]


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name.isupper()):
        raise ValueError("give the name of the variable that holds the key, in capitals, and not the key")
    return name


def _optional_field(field: str) -> str:
    if field in _NEEDED_FIELDS:
        raise ValueError(f"no request works without {field}")
    return field


Dollars = Annotated[float, at_least(0)]


class GivenPrice(BaseModel):
    """A price that the user or a server states, in dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class OwnProvider(BaseModel):
    """A `[providers.NAME]` table of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    api: Api
    base_url: Address
    key_variable: Annotated[str, rule(_variable_name)] | None = None
    models: tuple[str, ...] = ()
    window: Annotated[int, at_least(4096)] | None = None
    max_output: Annotated[int, at_least(256)] | None = None
    price: GivenPrice | None = None
    leave_out: tuple[Annotated[str, rule(_optional_field)], ...] = ()


@dataclass(frozen=True)
class BuiltIn:
    api: Api
    keys: tuple[str, ...]  # the variables that may hold its key
    address_variable: str = ""
    address: str = ""  # empty: its SDK knows, or the user must give one
    price_list: str = ""  # its id in genai-prices
    models: tuple[str, ...] = ()  # for the start form; the first is the default


_OPENAI = "https://api.openai.com/v1"
_CLAUDES = (DEFAULT_MODEL, "claude-opus-5-6", "claude-fable-5-2", "claude-haiku-5-5")
BUILT_IN = {
    "anthropic": BuiltIn(
        "messages", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "ANTHROPIC_BASE_URL", "", "anthropic", _CLAUDES
    ),
    "openai": BuiltIn(
        "responses", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", _OPENAI, "openai",
        ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
    ),
    "openai-chat": BuiltIn("chat", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", _OPENAI, "openai"),
    "azure": BuiltIn("responses", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", "", "azure"),
    "openrouter": BuiltIn(
        "chat", ("OPENROUTER_API_KEY",), "", "https://openrouter.ai/api/v1", "openrouter",
        ("anthropic/claude-sonnet-5.5",),
    ),
    "gemini": BuiltIn(
        "chat", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "", "https://generativelanguage.googleapis.com/v1beta/openai",
        "google", ("gemini-4-argon", "gemini-3.8-flash"),
    ),
    "ollama": BuiltIn("chat", ("OLLAMA_API_KEY",), "OLLAMA_HOST", "http://127.0.0.1:11434"),
    "bedrock": BuiltIn(
        "messages", ("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY"), "ANTHROPIC_BEDROCK_BASE_URL", "", "aws",
        ("global.anthropic.claude-sonnet-5-5",),
    ),
    "vertex": BuiltIn(
        "messages", ("CLOUDSDK_AUTH_ACCESS_TOKEN",), "ANTHROPIC_VERTEX_BASE_URL", "", "google", _CLAUDES[:2]
    ),
    "foundry": BuiltIn(
        "messages", ("ANTHROPIC_FOUNDRY_API_KEY",), "ANTHROPIC_FOUNDRY_BASE_URL", "", "anthropic", _CLAUDES[:2]
    ),
}  # fmt: skip
CLOUDS = ("bedrock", "vertex", "foundry")
