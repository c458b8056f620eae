"""Reads manifests, which may be half written: a value of the wrong type counts as absent."""

import configparser
import re
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

_LONGEST_GLOB = 500  # fnmatch takes quadratic time on unclosed brackets


class _IniParser(configparser.ConfigParser):
    # The default pattern takes quadratic time on spaces.
    OPTCRE = re.compile(r"(?P<option>[^=:]*)(?P<vi>[=:])(?P<value>.*)")


def _value_at(data: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        if not isinstance(data, dict):
            return None
        data = data.get(key)
    return data


def table(data: object, *keys: str) -> dict[str, Any]:
    """Return the table that the keys lead to, or an empty one."""
    value = _value_at(data, keys)
    if isinstance(value, dict):
        return value
    return {}


def items(data: object, *keys: str) -> list[Any]:
    """Return the list that the keys lead to, or an empty one."""
    value = _value_at(data, keys)
    if isinstance(value, list):
        return value
    return []


def strings(data: object, *keys: str) -> list[str]:
    """Return the strings in the list that the keys lead to."""
    return [item for item in items(data, *keys) if isinstance(item, str)]


def string(data: object, *keys: str) -> str:
    """Return the string that the keys lead to, or an empty one."""
    value = _value_at(data, keys)
    if isinstance(value, str):
        return value
    return ""


def matches_glob(name: str, glob: str) -> bool:
    """Tell whether the name matches the glob. A very long glob matches nothing."""
    return len(glob) <= _LONGEST_GLOB and fnmatch(name, glob)


def ini(text: str) -> dict[str, dict[str, str]]:
    """Return the sections of an INI file, as far as they can be read."""
    if not text:
        return {}  # most of the files that are asked for do not exist, and making a parser is slow
    parser = _IniParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}
