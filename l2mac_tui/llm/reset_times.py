"""Reads how long a busy server asks us to wait. Each service has its own way to say that."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from l2mac_tui.llm.model_protocol import Json

_SECONDS_BY_UNIT = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|milli|[smhd])[a-z]{0,7}"  # as in 7m, 1.5s or 20 seconds
_DURATION = re.compile(rf"(?:{_PART} ?){{1,4}}", re.IGNORECASE)
_IN_WORDS = re.compile(r"""(?:try again in|retry (?:in|after)|resets? (?:in|after)|"retryDelay":) "?""", re.IGNORECASE)
_LONGEST_ERROR = 20_000  # characters
_LONGEST_WAIT = 366 * 86_400  # seconds. A longer one is taken for a mistake
# From these sizes on, a number is a moment and not a length of time.
_UNIX_SECONDS = 1e9
_UNIX_MILLISECONDS = 1e12


def seconds_to_wait(headers: Mapping[str, str], error: Json) -> float | None:
    """Return the wait that the server names, or None if it names none that makes sense."""
    for seconds in _named_waits(headers, error):
        if seconds is not None and 0 <= seconds <= _LONGEST_WAIT:
            return seconds
    return None


def _named_waits(headers: Mapping[str, str], error: Json) -> Iterator[float | None]:
    """Yield what each place says, with the most exact first."""
    if isinstance(error.get("headers"), dict):  # inside a stream, Azure puts them in the error
        headers = {name.lower(): str(value) for name, value in error["headers"].items()}
    with suppress(KeyError, ValueError):
        yield float(headers["retry-after-ms"]) / 1000
    yield _seconds_until(headers.get("retry-after", ""))

    text = json.dumps(error)[:_LONGEST_ERROR]
    for words in _IN_WORDS.finditer(text):
        yield _duration_at_start(text[words.end() :])

    yield _until_limits_reset(headers)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and isinstance(metadata.get("headers"), dict):  # OpenRouter puts them in the body
        yield _until_limits_reset(metadata["headers"])


def _until_limits_reset(headers: Mapping[str, object]) -> float | None:
    """Return the time until each limit that is used up has reset. The headers tell of the other limits too."""
    by_name = {name.lower(): str(value) for name, value in headers.items()}
    waits = []
    for name, value in by_name.items():
        if "ratelimit" in name and "remaining" in name and value == "0":
            waits.append(_seconds_until(by_name.get(name.replace("remaining", "reset"), "")))
    return max(filter(None, waits), default=None)


def _seconds_until(text: str) -> float | None:
    """Read a number of seconds, a Unix time, a date, or a duration such as 6m0s."""
    with suppress(ValueError):
        number = float(text)
        if number >= _UNIX_MILLISECONDS:
            return number / 1000 - time.time()
        if number >= _UNIX_SECONDS:
            return number - time.time()
        return number
    for parse_date in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return parse_date(text).timestamp() - time.time()
    return _duration_at_start(text)


def _duration_at_start(text: str) -> float | None:
    duration = _DURATION.match(text)
    if not duration:
        return None
    parts = re.findall(_PART, duration[0].lower())
    return sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in parts)
