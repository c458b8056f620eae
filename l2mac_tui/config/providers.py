"""The providers that are built in, and the settings of those that users add."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from l2mac_tui.config.rules import at_least, rule

Api = Literal["messages", "chat", "responses"]
DEFAULT_PROVIDER = "anthropic"
DEFAULT_MODEL = "claude-sonnet-5-6"
CLOUDS = ("bedrock", "vertex", "foundry")
OLLAMA_PORT = 11434
_OPENAI_ADDRESS = "https://api.openai.com/v1"
_REQUIRED_FIELDS = ("model", "messages", "input", "stream", "tools", "role", "content", "type", "name")


@dataclass(frozen=True, kw_only=True)
class BuiltInProvider:
    api: Api
    key_variables: tuple[str, ...]  # the environment variables that may hold its key
    address_variable: str = ""
    address: str = ""  # empty if its SDK knows the address, or the user must give one
    price_list_id: str = ""  # its id in genai-prices
    models: tuple[str, ...] = ()  # for the start form; the first is the default


BUILT_IN = {
    "anthropic": BuiltInProvider(
        api="messages",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        address_variable="ANTHROPIC_BASE_URL",
        price_list_id="anthropic",
        models=(DEFAULT_MODEL, "claude-opus-5-6", "claude-fable-5-2", "claude-haiku-5-5"),
    ),
    "openai": BuiltInProvider(
        api="responses",
        key_variables=("OPENAI_API_KEY",),
        address_variable="OPENAI_BASE_URL",
        address=_OPENAI_ADDRESS,
        price_list_id="openai",
        models=("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
    ),
    "openai-chat": BuiltInProvider(
        api="chat",
        key_variables=("OPENAI_API_KEY",),
        address_variable="OPENAI_BASE_URL",
        address=_OPENAI_ADDRESS,
        price_list_id="openai",
    ),
    "azure": BuiltInProvider(
        api="responses",
        key_variables=("AZURE_OPENAI_API_KEY",),
        address_variable="AZURE_OPENAI_ENDPOINT",
        price_list_id="azure",
    ),
    "openrouter": BuiltInProvider(
        api="chat",
        key_variables=("OPENROUTER_API_KEY",),
        address="https://openrouter.ai/api/v1",
        price_list_id="openrouter",
        models=("anthropic/claude-sonnet-5.5",),
    ),
    "gemini": BuiltInProvider(
        api="chat",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        address="https://generativelanguage.googleapis.com/v1beta/openai",
        price_list_id="google",
        models=("gemini-4-argon", "gemini-3.8-flash"),
    ),
    "ollama": BuiltInProvider(
        api="chat",
        key_variables=("OLLAMA_API_KEY",),
        address_variable="OLLAMA_HOST",
        address=f"http://127.0.0.1:{OLLAMA_PORT}",
    ),
    "bedrock": BuiltInProvider(
        api="messages",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY"),
        address_variable="ANTHROPIC_BEDROCK_BASE_URL",
        price_list_id="aws",
        models=("global.anthropic.claude-sonnet-5-5",),
    ),
    "vertex": BuiltInProvider(
        api="messages",
        key_variables=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        address_variable="ANTHROPIC_VERTEX_BASE_URL",
        price_list_id="google",
        models=(DEFAULT_MODEL, "claude-opus-5-6"),
    ),
    "foundry": BuiltInProvider(
        api="messages",
        key_variables=("ANTHROPIC_FOUNDRY_API_KEY",),
        address_variable="ANTHROPIC_FOUNDRY_BASE_URL",
        price_list_id="anthropic",
        models=(DEFAULT_MODEL, "claude-opus-5-6"),
    ),
}


def _check_address(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give an address such as http://127.0.0.1:8080")
    if parts.password:
        raise ValueError("the address is stored with the run, so put the secret in the provider's key variable")
    return url.rstrip("/")


def _check_variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name.isupper()):
        raise ValueError("give the name of the variable that holds the key, in capitals, and not the key")
    return name


def _check_optional_field(field: str) -> str:
    if field in _REQUIRED_FIELDS:
        raise ValueError(f"no request works without {field}")
    return field


Address = Annotated[str, rule(_check_address)]
Dollars = Annotated[float, at_least(0)]
VariableName = Annotated[str, rule(_check_variable_name)]
OptionalField = Annotated[str, rule(_check_optional_field)]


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
    key_variable: VariableName | None = None
    models: tuple[str, ...] = ()
    window: Annotated[int, at_least(4096)] | None = None
    max_output: Annotated[int, at_least(256)] | None = None
    price: GivenPrice | None = None
    leave_out: tuple[OptionalField, ...] = ()
