"""The list that ships with genai-prices. It is never updated over the network, and takes a moment to import."""

import re
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import BUILT_IN, CLOUDS
from l2mac_tui.journal.records import Price, Tiers

_SOLD_BY_ITS_MAKER_ONLY = re.compile(r"claude-|gpt-\d|o\d(-|$)|gemini-")


def look_up(endpoint: Endpoint, name: str) -> tuple[Tiers, int | None]:
    """Its prices and its window. An open model's name tells neither, since it may run on the user's machine."""
    from genai_prices.data_snapshot import get_snapshot

    ways: list[tuple[str | None, str | None]] = [(None, endpoint.address)] if endpoint.address else []
    if not endpoint.own and (endpoint.is_default_address or endpoint.provider in (*CLOUDS, "azure", "openrouter")):
        ways.insert(0, (BUILT_IN[endpoint.provider].price_list, None))
    if _SOLD_BY_ITS_MAKER_ONLY.match(name):
        ways.append((None, None))
    snapshot = get_snapshot()
    for provider_id, address in ways:
        with suppress(LookupError):
            provider = snapshot.find_provider(None if provider_id or address else name, provider_id, address)
            _, model = snapshot.find_provider_model(name, provider, None, None)
            return _tiers(model.get_prices(datetime.now(UTC))), model.context_window
    return (), None


def _tiers(listed: Any) -> Tiers:
    rates = {field.name: getattr(listed, f"{field.name}_mtok", None) for field in fields(Price)}
    if rates["input"] is None or rates["output"] is None:
        return ()
    starts = sorted({0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})

    def at(rate: Any, start: int) -> float:
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
        return float(reached[-1] if reached else getattr(rate, "base", rate))

    # With no rate for the cache, its tokens cost what any others do.
    known = {name: rates["input"] if rate is None else rate for name, rate in rates.items()}
    return tuple((start, Price(**{name: at(rate, start) for name, rate in known.items()})) for start in starts)
