"""Reads manifests, which may be half written: what has the wrong shape counts as absent."""

import configparser
import re
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

_LONGEST_GLOB = 500  # fnmatch is quadratic in unclosed brackets


class _Ini(configparser.ConfigParser):
    OPTCRE = re.compile(r"(?P<option>[^=:]*)(?P<vi>[=:])(?P<value>.*)")  # the default is quadratic in spaces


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


def fits(name: str, glob: str) -> bool:
    return len(glob) <= _LONGEST_GLOB and fnmatch(name, glob)


def ini(text: str) -> dict[str, dict[str, str]]:
    parser = _Ini(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}
