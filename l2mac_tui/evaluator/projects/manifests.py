"""Reads manifests, which may be half written: what has the wrong shape counts as absent."""

import configparser
from contextlib import suppress
from typing import Any


def _at(data: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: object, *keys: str) -> dict[str, Any]:
    found = _at(data, keys)
    return found if isinstance(found, dict) else {}


def items(data: object, *keys: str) -> list[Any]:
    found = _at(data, keys)
    return found if isinstance(found, list) else []


def strings(data: object, *keys: str) -> list[str]:
    return [item for item in items(data, *keys) if isinstance(item, str)]


def string(data: object, *keys: str) -> str:
    found = _at(data, keys)
    return found if isinstance(found, str) else ""


def ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}
