"""Learns a model's name, window, reply limit and price: from the settings, else its server, else a price list."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import CLOUDS, GivenPrice, OwnProvider
from l2mac_tui.config.settings import Effort
from l2mac_tui.journal.records import ModelInfo, Tiers
from l2mac_tui.llm import price_list, prices, quirks
from l2mac_tui.llm.model_protocol import Json, ModelError, stated_tokens
from l2mac_tui.text import brief_list

if TYPE_CHECKING:
    from l2mac_tui.llm.connection import Connection

# Where different servers put these facts in a model's entry. A dot leads into a nested object.
_WINDOW_FIELDS = (
    "max_input_tokens",
    "max_model_len",
    "meta.n_ctx",
    "context_length",
    "context_window",
    "max_context_length",
)
_REPLY_LIMIT_FIELDS = ("max_output_tokens", "top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens")
_VISION_FIELDS = ("capabilities.image_input.supported", "capabilities.vision")
_PRICE_FIELDS = {
    "input": "pricing.prompt",
    "output": "pricing.completion",
    "cache_read": "pricing.input_cache_read",
    "cache_write": "pricing.input_cache_write",
}
_OLLAMA_LOADING_SECONDS = 600
_SUGGESTIONS = 8
_LONGEST_NAME_TO_COMPARE = 100


async def describe(connection: "Connection", wanted: str) -> ModelInfo:
    """Return what can be learned of the model named `wanted`. An empty name means the endpoint's default model."""
    endpoint = connection.endpoint
    name, entry = await _find_model(connection, wanted)
    info = _read_entry(endpoint, name, entry)

    may_be_local = info.is_ollama or (entry and not endpoint.is_default_address)
    if not info.window and may_be_local:
        with suppress(ModelError):
            info = await _with_loaded_window(connection, info)

    if _serves_only_claude(endpoint) and not entry:
        info = replace(info, thinking=quirks.claude_thinks_adaptively(name))
    if endpoint.own:
        info = _with_user_settings(info, endpoint.own)
    if not info.window:
        info = replace(info, is_window_assumed=True)
    if info.is_ollama:
        return replace(info, window=info.window or quirks.OLLAMA_WINDOW)
    info = await _with_price_list(info, endpoint)
    usual_window = quirks.usual_window(name, endpoint.provider, is_own_service=endpoint.is_own_service)
    return replace(info, window=info.window or usual_window)


def _serves_only_claude(endpoint: Endpoint) -> bool:
    if endpoint.provider == "anthropic":
        return endpoint.is_default_address
    return endpoint.provider in CLOUDS


async def _find_model(connection: "Connection", wanted: str) -> tuple[str, Json]:
    """Return the model's name and its entry on the server. The entry is empty if the server has none."""
    endpoint = connection.endpoint
    name = wanted
    if not name and endpoint.models:
        name = endpoint.models[0]

    listed: dict[str, Json] = {}
    if endpoint.provider not in (*CLOUDS, "azure"):  # these list nothing, or not their deployments
        if name and endpoint.api == "messages":
            entry = await connection.look_up(f"models/{quote(name, safe=':')}")
            if entry.get("id"):
                return name, entry
        listed = await _list_models(connection)
    if not wanted and len(listed) == 1:
        [name] = listed

    for spelling in _spellings_of(name, endpoint):
        if spelling and spelling in listed:
            return name, listed[spelling]
    is_in_user_settings = endpoint.own and name in endpoint.models
    is_never_listed = endpoint.provider == "ollama" and quirks.is_in_ollamas_cloud(name, "")  # it needs no pull
    if not name or (listed and not is_in_user_settings and not is_never_listed):
        raise ModelError("unknown_model", _unknown_model_message(endpoint, name, listed))
    return name, {}


async def _list_models(connection: "Connection") -> dict[str, Json]:
    page = await connection.look_up("models")
    return {entry["id"]: entry for entry in _entries(page, "data") if isinstance(entry.get("id"), str)}


def _spellings_of(name: str, endpoint: Endpoint) -> list[str]:
    """Return the ids under which a server may list the model."""
    spellings = [name, f"{name}:latest", f"models/{name}"]
    if endpoint.provider == "openrouter":
        without_variant = name.rpartition(":")[0]
        spellings.append(without_variant)
    return spellings


def _unknown_model_message(endpoint: Endpoint, name: str, listed: dict[str, Json]) -> str:
    from difflib import get_close_matches

    if name:
        problem = f"The server has no model {name}"
        suggestions = get_close_matches(name[:_LONGEST_NAME_TO_COMPARE], listed, n=_SUGGESTIONS, cutoff=0)
    else:
        problem = "No model is named"
        suggestions = list(listed)
    prefix = "" if endpoint.provider == "anthropic" else f"{endpoint.provider}:"
    choices = brief_list([prefix + suggestion for suggestion in suggestions])
    if not choices:
        choices = f"{prefix}NAME"
    return f"{problem}. Choose with --model: {choices}."


def _read_entry(endpoint: Endpoint, name: str, entry: Json) -> ModelInfo:
    leave_out: tuple[str, ...] = ()
    if endpoint.provider == "openai-chat" and endpoint.is_default_address:
        leave_out = ("max_tokens",)
    return ModelInfo(
        name=name,
        window=_first_token_limit(entry, _WINDOW_FIELDS),
        max_output=_first_token_limit(entry, _REPLY_LIMIT_FIELDS),
        thinking=bool(_value_at(entry, "capabilities.thinking.types.adaptive.supported")),
        provider=endpoint.provider,
        api=endpoint.api,
        efforts=_stated_efforts(entry),
        prices=_stated_prices(entry),
        leave_out=leave_out,
        is_ollama=endpoint.provider == "ollama" or entry.get("owned_by") == "library",
        most_pictures=0 if _takes_only_text(entry) else None,
    )


def _takes_only_text(entry: Json) -> bool:
    """Tell whether the entry says so. Any other model is sent pictures until its server refuses one."""
    inputs = _value_at(entry, "architecture.input_modalities")
    if isinstance(inputs, list):
        return "image" not in inputs
    return any(_value_at(entry, field) is False for field in _VISION_FIELDS)


def _first_token_limit(entry: Json, fields: tuple[str, ...]) -> int | None:
    for field in fields:
        tokens = stated_tokens(_value_at(entry, field))
        if tokens:
            return tokens
    return None


def _stated_efforts(entry: Json) -> tuple[str, ...] | None:
    efforts = _value_at(entry, "capabilities.effort")
    if not efforts:
        return None
    return tuple(level for level in get_args(Effort) if _value_at(efforts, f"{level}.supported"))


def _stated_prices(entry: Json) -> Tiers:
    """Read OpenRouter's prices, which are strings in dollars per token."""
    rates = {}
    try:
        for name, field in _PRICE_FIELDS.items():
            rate = _value_at(entry, field)
            if rate is not None:
                rates[name] = float(rate) * prices.MILLION
        given = GivenPrice.model_validate({"cache_read": rates.get("input"), **rates})
    except (ValueError, TypeError):
        return ()
    return prices.single_tier(given)


async def _with_loaded_window(connection: "Connection", info: ModelInfo) -> ModelInfo:
    """Ask Ollama or LM Studio for the window. They state it only for a model that is loaded."""
    is_ollama = info.is_ollama or "models" in await connection.look_up("/api/ps")
    if is_ollama:
        window = await _ollama_window(connection, info.name)
    else:
        window = await _lm_studio_window(connection, info.name)
    return replace(info, window=window, is_ollama=is_ollama)


async def _ollama_window(connection: "Connection", name: str) -> int | None:
    shown = await connection.look_up("/api/show", {"model": name})
    if shown.get("remote_host") or quirks.is_in_ollamas_cloud(name, connection.endpoint.host):
        return _ollama_largest_window(shown)  # the cloud gives each model all that it can take
    # A request with no prompt loads the model as our requests will, whatever window another program has asked for.
    await connection.look_up("/api/generate", {"model": name}, _OLLAMA_LOADING_SECONDS)
    running = await connection.look_up("/api/ps")
    for model in _entries(running, "models"):
        if model.get("name") in (name, f"{name}:latest"):
            return stated_tokens(model.get("context_length"))
    return None


def _ollama_largest_window(shown: Json) -> int | None:
    facts = shown.get("model_info")
    if not isinstance(facts, dict):
        return None
    return stated_tokens(facts.get(f"{facts.get('general.architecture')}.context_length"))


async def _lm_studio_window(connection: "Connection", name: str) -> int | None:
    page = await connection.look_up("/api/v1/models")
    for model in _entries(page, "models"):
        for instance in _entries(model, "loaded_instances"):
            if instance.get("id") == name:
                return stated_tokens(_value_at(instance, "config.context_length"))
    return None


def _with_user_settings(info: ModelInfo, own: OwnProvider) -> ModelInfo:
    if own.price:
        info = replace(info, prices=prices.single_tier(own.price))
    return replace(
        info,
        window=own.window or info.window,
        max_output=own.max_output or info.max_output,
        leave_out=own.leave_out,
    )


async def _with_price_list(info: ModelInfo, endpoint: Endpoint) -> ModelInfo:
    """Fill in a missing window or price from the price list."""
    has_price = info.prices or prices.fallback_price(info)
    if info.window and has_price:
        return info
    listed_prices, listed_window = await asyncio.to_thread(price_list.look_up, endpoint, info.name)
    return replace(info, prices=info.prices or listed_prices, window=info.window or listed_window)


def _value_at(node: object, path: str) -> Any:
    """Return the value at a dotted path, or None if there is none."""
    for key in path.split("."):
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def _entries(page: Json, key: str) -> list[Json]:
    """Return the objects in the list under this key, and skip whatever else a server has put there."""
    entries = page.get(key)
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict)]
