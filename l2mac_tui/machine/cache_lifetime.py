"""Chooses between the prompt cache's five minutes and its hour, which costs more to write."""

import time
from collections import deque

from l2mac_tui.journal.records import Price
from l2mac_tui.llm.prices import cache_rates

_SHORT_SECONDS = 300
_LONG_SECONDS = 3600
_REMEMBERED = 20
_IF_EXPECTED = 0.25


class CacheLifetime:
    def __init__(self) -> None:
        self._last_request: float | None = None
        self._outlasted: deque[bool] = deque(maxlen=_REMEMBERED)  # gaps that only the hour would have bridged

    def note_request(self) -> None:
        now = time.monotonic()
        if self._last_request is not None:
            self._outlasted.append(_SHORT_SECONDS < now - self._last_request < _LONG_SECONDS)
        self._last_request = now

    def hour_is_cheaper(self, price: Price, context: int, new: int, *, check_seconds: float, stepping: bool) -> bool:
        """The hour costs more on the `new` tokens. A lapse costs the whole `context` again."""
        chance = sum(self._outlasted) / len(self._outlasted) if self._outlasted else 0.0
        if stepping or check_seconds > _SHORT_SECONDS * 0.8:  # the reply takes time too
            chance = max(chance, _IF_EXPECTED)
        read, write = cache_rates(price, long_cache=False)
        return chance * context * (write - read) > new * (cache_rates(price, long_cache=True)[1] - write)
