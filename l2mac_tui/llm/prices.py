"""Estimated cost. The API reports no prices, so these can go out of date; settings override them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from l2mac_tui.config.settings import Price
from l2mac_tui.llm.protocol import Usage

SCRIPTED_MODEL = "scripted-demo"
_PRICES = {
    "claude-sonnet-5-6": (2, 10),
    "claude-sonnet-5-5": (2, 10),
    "claude-opus-5-6": (4, 20),
    "claude-opus-5-5": (4, 20),
    "claude-fable-5-2": (8, 40),
    "claude-haiku-5-5": (0.1, 0.5),
    "claude-haiku-4-5": (1, 5),
    SCRIPTED_MODEL: (0, 0),
}
_LONG_PROMPT = {"claude-haiku-5-5": (100_000, 5)}  # above this many prompt tokens, this many times the price
_CACHE_WRITE, _CACHE_READ = 1.25, 0.1


def price_of(model: str, overrides: Mapping[str, Price], prompt: int = 0) -> Price | None:
    name = re.sub(r"-(\d{8}|latest)$", "", model)
    if own := overrides.get(model) or overrides.get(name):
        return own
    if name not in _PRICES:
        return None
    threshold, factor = _LONG_PROMPT.get(name, (0, 1))
    scale = factor if prompt > threshold else 1
    return Price(input=_PRICES[name][0] * scale, output=_PRICES[name][1] * scale)


def priced(usage: Usage, model: str, overrides: Mapping[str, Price]) -> Usage:
    price = price_of(model, overrides, usage.prompt)
    if price is None:
        return replace(usage, unpriced=usage.prompt + usage.output)
    prompt = usage.fresh + usage.cache_write * _CACHE_WRITE + usage.cache_read * _CACHE_READ
    return replace(usage, cost=(prompt * price.input + usage.output * price.output) / 1e6)
