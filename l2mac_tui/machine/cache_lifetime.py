"""Chooses between the prompt cache's five minutes and its hour, which costs more to write."""

import time
from collections import deque

from l2mac_tui.journal.records import Price
from l2mac_tui.llm.prices import cache_read_rate, cache_write_rate

_SHORT_SECONDS = 300
_LONG_SECONDS = 3600
_GAPS_REMEMBERED = 20
_SLOW_CHECK_SHARE = 0.8  # of the short lifetime; less than all of it, since the reply takes time too
_CHANCE_IF_EXPECTED = 0.25  # the least chance of a long gap, when there is a reason to expect one


class CacheLifetime:
    def __init__(self) -> None:
        self._last_request: float | None = None
        # For each recent gap between requests: would only the hour have bridged it?
        self._long_gaps: deque[bool] = deque(maxlen=_GAPS_REMEMBERED)

    def note_request(self) -> None:
        now = time.monotonic()
        if self._last_request is not None:
            gap = now - self._last_request
            self._long_gaps.append(_SHORT_SECONDS < gap < _LONG_SECONDS)
        self._last_request = now

    def hour_is_cheaper(
        self, price: Price, context_tokens: int, new_tokens: int, *, check_seconds: float, stepping: bool
    ) -> bool:
        """Weigh the hour's higher price on the new tokens against the risk of writing the whole context again."""
        short_write = cache_write_rate(price, long_cache=False)
        long_write = cache_write_rate(price, long_cache=True)
        chance = self._chance_of_long_gap(check_seconds, stepping=stepping)
        expected_saving = chance * context_tokens * (short_write - cache_read_rate(price))
        extra_cost = new_tokens * (long_write - short_write)
        return expected_saving > extra_cost

    def _chance_of_long_gap(self, check_seconds: float, *, stepping: bool) -> float:
        chance = 0.0
        if self._long_gaps:
            chance = sum(self._long_gaps) / len(self._long_gaps)
        checks_are_slow = check_seconds > _SHORT_SECONDS * _SLOW_CHECK_SHARE
        if stepping or checks_are_slow:
            return max(chance, _CHANCE_IF_EXPECTED)
        return chance
