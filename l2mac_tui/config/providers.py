"""The providers that are built in, and the shape of those that users add."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

Api = Literal["messages", "chat", "responses"]
DEFAULT_PROVIDER, DEFAULT_MODEL = "anthropic", "claude-sonnet-5-6"
_NEEDED_FIELDS = ("model", "messages", "input", "stream", "tools", "role", "content", "type", "name")


def _checked_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address such as http://127.0.0.1:8080")
    if parts.password:
        raise ValueError("the address is stored with the run, so put the secret in the provider's key variable")
    return url.strip().rstrip("/")


Address = Annotated[str, AfterValidator(_checked_address)]


class Price(BaseModel):
    """Dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class OwnProvider(BaseModel):
    """A `[providers.NAME]` table of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    api: Api
    base_url: Address
    key_variable: str | None = None
    models: tuple[str, ...] = ()
    window: int | None = Field(default=None, ge=4096)
    max_output: int | None = Field(default=None, ge=256)
    price: Price | None = None
    leave_out: tuple[str, ...] = ()

    @field_validator("key_variable")
    @classmethod
    def _a_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isascii() and name.isidentifier() and name.isupper()):
            raise ValueError("give the name of the variable that holds the key, in capitals, and not the key")
        return name

    @field_validator("leave_out")
    @classmethod
    def _not_needed(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if needed := [field for field in fields if field in _NEEDED_FIELDS]:
            raise ValueError(f"no request works without {needed[0]}")
        return fields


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
