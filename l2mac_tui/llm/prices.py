"""Estimates cost from the user's prices, else those that were looked up, else our own. Any can go out of date."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from l2mac_tui.config.providers import GivenPrice
from l2mac_tui.journal.records import ModelInfo, Price, Tiers, Usage

SCRIPTED_MODEL = "scripted-demo"
MILLION = 1e6  # prices are in dollars per million tokens


class _Rates(NamedTuple):
    input: float
    output: float
    cache_read: float


# These are for models that genai-prices lacks. Each is taken from its nearest listed sibling.
_FALLBACK_RATES = {
    "claude-sonnet-5-6": _Rates(input=2, output=10, cache_read=0.1),
    "claude-opus-5-6": _Rates(input=4, output=20, cache_read=0.2),
    "claude-mythos-5": _Rates(input=10, output=50, cache_read=1),
    "claude-mythos-5-1": _Rates(input=10, output=50, cache_read=0.25),
    SCRIPTED_MODEL: _Rates(input=0, output=0, cache_read=0),
}
_REGION_VENDOR_AND_VERSION = re.compile(r"^([\w-]+\.)?anthropic[./]|([-@]\d{8}|-latest)?(-v\d+(:\d+)?)?$")
_BEDROCK_REGIONAL_FACTOR = 1.1
# Where no rate is given for the cache, it is this many times the input price.
_CACHE_READ_FACTOR = 0.1
_CACHE_WRITE_FACTOR = 1.25
_LONG_CACHE_WRITE_FACTOR = 2


def single_tier(given: GivenPrice) -> Tiers:
    """Return tiers in which one price applies to prompts of every size."""
    return ((0, _as_price(given)),)


def _as_price(given: GivenPrice) -> Price:
    return Price(**given.model_dump())


def _base_name(model: ModelInfo) -> str:
    return _REGION_VENDOR_AND_VERSION.sub("", model.name)


def fallback_price(model: ModelInfo) -> Price | None:
    rates = _FALLBACK_RATES.get(_base_name(model))
    if rates is None or model.is_ollama:
        return None
    factor: float = 1
    if model.provider == "bedrock" and not model.name.startswith("global."):
        factor = _BEDROCK_REGIONAL_FACTOR
    return Price(input=rates.input * factor, output=rates.output * factor, cache_read=rates.cache_read * factor)


def price_of(model: ModelInfo, overrides: Mapping[str, GivenPrice], prompt: int = 0) -> Price | None:
    """Return the model's price for a prompt of so many tokens, or None if it is unknown."""
    if model.is_acp:  # it reports its cost itself, or not at all
        return None
    for name in (model.label, model.name, _base_name(model)):
        if name in overrides:
            return _as_price(overrides[name])
    for start, price in reversed(model.prices):
        if prompt > start or start == 0:
            return price
    return fallback_price(model)


def lacks_a_price(model: ModelInfo, overrides: Mapping[str, GivenPrice]) -> bool:
    """Tell whether the user should give this model a price. Ollama charges none, and an ACP agent keeps its own."""
    return not (model.is_ollama or model.is_acp or price_of(model, overrides))


def cache_read_rate(price: Price) -> float:
    if price.cache_read is None:
        return price.input * _CACHE_READ_FACTOR
    return price.cache_read


def cache_write_rate(price: Price, *, long_cache: bool) -> float:
    if long_cache:
        return price.input * _LONG_CACHE_WRITE_FACTOR
    if price.cache_write is None:
        return price.input * _CACHE_WRITE_FACTOR
    return price.cache_write


def priced(usage: Usage, model: ModelInfo, overrides: Mapping[str, GivenPrice], *, long_cache: bool = False) -> Usage:
    """Return the usage with its cost or, if the price is unknown, with its tokens counted as unpriced."""
    price = price_of(model, overrides, usage.prompt)
    if price is None:
        return replace(usage, unpriced=usage.prompt + usage.output)
    microdollars = (
        usage.fresh * price.input
        + usage.cache_write * cache_write_rate(price, long_cache=long_cache)
        + usage.cache_read * cache_read_rate(price)
        + usage.output * price.output
    )
    return replace(usage, cost=microdollars / MILLION)
