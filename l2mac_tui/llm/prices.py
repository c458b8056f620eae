"""Estimated cost: the user's prices, over what was looked up, over our own table. Any of them can go out of date."""

import re
from collections.abc import Mapping
from dataclasses import replace

from l2mac_tui.config.providers import GivenPrice
from l2mac_tui.journal.records import ModelInfo, Price, Usage

SCRIPTED_MODEL = "scripted-demo"
# Input, output and cache reads, for models that genai-prices lacks. Each is taken from its nearest listed sibling.
_OWN_TABLE = {
    "claude-sonnet-5-6": (2, 10, 0.1),
    "claude-opus-5-6": (4, 20, 0.2),
    "claude-mythos-5": (10, 50, 1),
    "claude-mythos-5-1": (10, 50, 0.25),
    SCRIPTED_MODEL: (0, 0, 0),
}
_DECORATIONS = re.compile(r"^([\w-]+\.)?anthropic[./]|([-@]\d{8}|-latest)?(-v\d+(:\d+)?)?$")
_CACHE_WRITE, _LONG_CACHE_WRITE, _CACHE_READ = 1.25, 2, 0.1  # times the input price, where no rate is given
_REGIONAL = 1.1


def as_price(given: GivenPrice) -> Price:
    return Price(**given.model_dump())


def in_own_table(model: ModelInfo) -> Price | None:
    if not (rates := _OWN_TABLE.get(_DECORATIONS.sub("", model.name))) or model.is_ollama:
        return None
    scale = _REGIONAL if model.provider == "bedrock" and not model.name.startswith("global.") else 1
    return Price(input=rates[0] * scale, output=rates[1] * scale, cache_read=rates[2] * scale)


def price_of(model: ModelInfo, overrides: Mapping[str, GivenPrice], prompt: int = 0) -> Price | None:
    names = (model.label, model.name, _DECORATIONS.sub("", model.name))
    if own := next((overrides[name] for name in names if name in overrides), None):
        return as_price(own)
    return next((price for start, price in reversed(model.prices) if prompt > start or not start), in_own_table(model))


def cache_rates(price: Price, *, long_cache: bool) -> tuple[float, float]:
    """For reading and for writing."""
    read = price.input * _CACHE_READ if price.cache_read is None else price.cache_read
    write = price.input * _CACHE_WRITE if price.cache_write is None else price.cache_write
    return read, price.input * _LONG_CACHE_WRITE if long_cache else write


def priced(usage: Usage, model: ModelInfo, overrides: Mapping[str, GivenPrice], *, long_cache: bool = False) -> Usage:
    price = price_of(model, overrides, usage.prompt)
    if price is None:
        return replace(usage, unpriced=usage.prompt + usage.output)
    read, write = cache_rates(price, long_cache=long_cache)
    prompt = usage.fresh * price.input + usage.cache_write * write + usage.cache_read * read
    return replace(usage, cost=(prompt + usage.output * price.output) / 1e6)
