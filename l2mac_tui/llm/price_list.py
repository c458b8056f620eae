"""The price list that ships with genai-prices. It is never updated over the network, and takes a moment to import."""

import re
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, NamedTuple

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import BUILT_IN
from l2mac_tui.journal.records import Price, Tiers

_SOLD_BY_ITS_MAKER_ONLY = re.compile(r"claude-|gpt-\d|o\d(-|$)|gemini-")


class _ProviderQuery(NamedTuple):
    """One way to find a provider in the list."""

    model_name: str | None = None
    provider_id: str | None = None
    address: str | None = None


def look_up(endpoint: Endpoint, name: str) -> tuple[Tiers, int | None]:
    """Return a model's prices and its window."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    for query in _provider_queries(endpoint, name):
        with suppress(LookupError):
            provider = snapshot.find_provider(query.model_name, query.provider_id, query.address)
            _, model = snapshot.find_provider_model(name, provider, None, None)
            current_prices = model.get_prices(datetime.now(UTC))
            return _tiers_of(current_prices), model.context_window
    return (), None


def _provider_queries(endpoint: Endpoint, name: str) -> list[_ProviderQuery]:
    """Return the ways to find the model's provider, the most exact first."""
    queries = []
    if endpoint.is_own_service:
        queries.append(_ProviderQuery(provider_id=BUILT_IN[endpoint.provider].price_list_id))
    if endpoint.address:
        queries.append(_ProviderQuery(address=endpoint.address))
    # An open model's name tells neither its price nor its window, since it may run on the user's machine.
    if _SOLD_BY_ITS_MAKER_ONLY.match(name):
        queries.append(_ProviderQuery(model_name=name))
    return queries


def _tiers_of(listed: Any) -> Tiers:
    """Convert the list's prices. Each of its rates is missing, a number, or a base price with tiers of its own."""
    rates = {field.name: getattr(listed, f"{field.name}_mtok", None) for field in fields(Price)}
    if rates["input"] is None or rates["output"] is None:
        return ()
    # With no rate for the cache, its tokens cost what any others do.
    for name in ("cache_read", "cache_write"):
        if rates[name] is None:
            rates[name] = rates["input"]

    starts = {0}
    for rate in rates.values():
        starts.update(tier.start for tier in getattr(rate, "tiers", ()))
    tiers = []
    for start in sorted(starts):
        dollars = {name: _dollars_at(rate, start) for name, rate in rates.items()}
        tiers.append((start, Price(**dollars)))
    return tuple(tiers)


def _dollars_at(rate: Any, start: int) -> float:
    """Return what the rate is for prompts of more than `start` tokens."""
    dollars = getattr(rate, "base", rate)
    for tier in getattr(rate, "tiers", ()):
        if tier.start <= start:
            dollars = tier.price
    return float(dollars)
