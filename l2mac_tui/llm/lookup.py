"""Learns a model's name, window, reply limit and price: from the settings, else its server, else a list."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import CLOUDS, GivenPrice
from l2mac_tui.config.settings import Effort
from l2mac_tui.journal.records import ModelInfo, Tiers
from l2mac_tui.llm import price_list, prices
from l2mac_tui.llm.protocol import Json, ModelError, stated_tokens
from l2mac_tui.text import brief_list

if TYPE_CHECKING:
    from l2mac_tui.llm.connection import Connection

_WINDOWS = ("max_input_tokens", "max_model_len", "meta.n_ctx", "context_length", "context_window", "max_context_length")
_REPLY_LIMITS = ("max_output_tokens", "top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens")
_RATES = {
    "input": "prompt",
    "output": "completion",
    "cache_read": "input_cache_read",
    "cache_write": "input_cache_write",
}
_OLDER_CLAUDE = re.compile(r"claude-(3|\w+-4(-[015]|-\d{8}|@|$))")  # before adaptive thinking
_CLAUDE_WINDOW = 200_000
_OLLAMA_WINDOW = 4096
_LOADING_SECONDS = 600


def _at(entry: object, path: str) -> Any:
    for key in path.split("."):
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


def _entries(page: Json, key: str) -> list[Json]:
    return [entry for entry in page[key] if isinstance(entry, dict)] if isinstance(page.get(key), list) else []


async def describe(connection: "Connection", wanted: str) -> ModelInfo:
    endpoint = connection.endpoint
    name, entry = await _find(connection, wanted)
    window = next(filter(None, (stated_tokens(_at(entry, path)) for path in _WINDOWS)), None)
    is_ollama = endpoint.provider == "ollama" or entry.get("owned_by") == "library"
    if not window and (is_ollama or (entry and not endpoint.is_default_address)):
        with suppress(ModelError):
            window, is_ollama = await _loaded_window(connection, name, is_ollama=is_ollama)
    efforts = _at(entry, "capabilities.effort")
    info = ModelInfo(
        name,
        window or (_OLLAMA_WINDOW if is_ollama else None),
        next(filter(None, (stated_tokens(_at(entry, path)) for path in _REPLY_LIMITS)), None),
        thinking=bool(_at(entry, "capabilities.thinking.types.adaptive.supported")),
        provider=endpoint.provider,
        api=endpoint.api,
        efforts=tuple(level for level in get_args(Effort) if _at(efforts, f"{level}.supported")) if efforts else None,
        prices=_stated_prices(entry),
        leave_out=("max_tokens",) if endpoint.provider == "openai-chat" and endpoint.is_default_address else (),
        is_ollama=is_ollama,
    )
    is_anthropics = endpoint.provider in CLOUDS or (endpoint.provider == "anthropic" and endpoint.is_default_address)
    if is_anthropics and not entry:
        info = replace(info, thinking=not _OLDER_CLAUDE.search(name))
    if own := endpoint.own:
        info = replace(info, window=own.window or info.window, max_output=own.max_output or info.max_output)
        info = replace(
            info, prices=((0, prices.as_price(own.price)),) if own.price else info.prices, leave_out=own.leave_out
        )
    if not is_ollama and not (info.window and (info.prices or prices.in_own_table(info))):
        listed_prices, listed_window = await asyncio.to_thread(price_list.look_up, endpoint, name)
        info = replace(info, prices=info.prices or listed_prices, window=info.window or listed_window)
    return replace(info, window=info.window or _CLAUDE_WINDOW) if is_anthropics else info


async def _find(connection: "Connection", wanted: str) -> tuple[str, Json]:
    """The model's name, and what its server says of it."""
    endpoint = connection.endpoint
    name = wanted or "".join(endpoint.models[:1])
    listed: dict[str, Json] = {}
    if endpoint.provider not in (*CLOUDS, "azure"):  # they list nothing, or not their deployments
        found = (
            await connection.look_up(f"models/{quote(name, safe=':')}") if name and endpoint.api == "messages" else {}
        )
        if found.get("id"):
            return name, found
        entries = _entries(await connection.look_up("models"), "data")
        listed = {entry["id"]: entry for entry in entries if isinstance(entry.get("id"), str)}
    if not wanted and len(listed) == 1:
        name = next(iter(listed))
    forms = (
        name,
        f"{name}:latest",
        f"models/{name}",
        name.rpartition(":")[0] if endpoint.provider == "openrouter" else "",
    )
    if known := next((form for form in forms if form in listed), None):
        return name, listed[known]
    if not name or (listed and not (endpoint.own and name in endpoint.models)):
        raise ModelError("unknown_model", _no_such_model(endpoint, name, listed))
    return name, {}


def _no_such_model(endpoint: Endpoint, name: str, listed: dict[str, Json]) -> str:
    from difflib import get_close_matches

    prefix = "" if endpoint.provider == "anthropic" else f"{endpoint.provider}:"
    nearest = get_close_matches(name[:100], listed, 8, 0) if name else list(listed)
    choices = brief_list([prefix + each for each in nearest]) or f"{prefix}NAME"
    return f"{f'The server has no model {name}' if name else 'No model is named'}. Choose with --model: {choices}."


async def _loaded_window(connection: "Connection", name: str, *, is_ollama: bool) -> tuple[int | None, bool]:
    """Ollama and LM Studio state only the window of a model that is loaded. Also says whether this is Ollama."""
    if is_ollama or "models" in await connection.look_up("/api/ps"):
        # No prompt loads it as our requests will, whatever window another program has asked for.
        await connection.look_up("/api/generate", {"model": name}, _LOADING_SECONDS)
        running = _entries(await connection.look_up("/api/ps"), "models")
        windows = [entry.get("context_length") for entry in running if entry.get("name") in (name, f"{name}:latest")]
        return stated_tokens(windows[0]) if windows else None, True
    models = _entries(await connection.look_up("/api/v1/models"), "models")
    instances = (each for model in models for each in _entries(model, "loaded_instances") if each.get("id") == name)
    return stated_tokens(_at(next(instances, None), "config.context_length")), False


def _stated_prices(entry: Json) -> Tiers:
    """OpenRouter's are dollars a token, as text."""
    try:
        stated = {ours: _at(entry, f"pricing.{theirs}") for ours, theirs in _RATES.items()}
        rates = {name: float(rate) * 1e6 for name, rate in stated.items() if rate is not None}
        given = GivenPrice.model_validate({"cache_read": rates.get("input"), **rates})
        return ((0, prices.as_price(given)),)
    except (ValueError, TypeError):
        return ()
