"""Decides how long to wait before a failed request is sent again, and when to give up."""

import time

from l2mac_tui.errors import Halt, ModelFailed
from l2mac_tui.llm.model_protocol import ModelError

WAITS = (0.5, 1, 2, 4, 8, 16, 30, 30)  # seconds before each of the first retries
LOOKUP_RETRIES = 3
_LONGEST_WAIT = 300  # seconds, where the user has set no limit
_WAIT_IN_AN_OUTAGE = 60  # seconds


class Retries:
    """Counts the failures of one request."""

    def __init__(self, quick_retries: int | None = None) -> None:
        self.failures = 0
        self._waits = WAITS[:quick_retries]
        self._first_failed_at = 0.0
        self._paid_in_the_outage = 0

    def seconds_after(self, error: ModelError, max_wait: float | None) -> float:
        """Return how long to wait after this failure. Halt if there should be no other try.

        `max_wait` is in minutes, and counts from the first failure. With None, only the quick retries are made.
        """
        if error.kind != "transient":
            raise halt_for(error) from error
        if not self.failures:
            self._first_failed_at = time.time()
        self.failures += 1
        if max_wait is None or error.is_models_fault:
            return self._quick_wait(error)
        return self._wait_within(max_wait, error)

    def _quick_wait(self, error: ModelError) -> float:
        if self.failures > len(self._waits):
            raise _stays_down(error, f"Gave up after {self.failures} tries; resume to try again.") from error
        seconds = max(error.retry_after or 0, self._waits[self.failures - 1])
        if seconds > _LONGEST_WAIT:
            raise _asks_too_much(error, seconds, "give --max-wait") from error
        return seconds

    def _wait_within(self, max_wait: float, error: ModelError) -> float:
        seconds_left = self._first_failed_at + max_wait * 60 - time.time()
        named = error.retry_after or 0
        if named > max(seconds_left, 0):
            raise _asks_too_much(error, named, "raise --max-wait") from error
        if seconds_left <= 0:
            limit = f"the {max_wait:g} minutes of --max-wait"
            raise _stays_down(error, f"Gave up after {limit}; resume to try again.") from error
        return max(named, min(self._own_wait(error), seconds_left))

    def _own_wait(self, error: ModelError) -> float:
        if self.failures <= len(self._waits):
            return self._waits[self.failures - 1]
        if error.was_paid_for:  # each such try costs money, so a whole night holds only ten or so
            self._paid_in_the_outage += 1
            return float(_WAIT_IN_AN_OUTAGE * 2**self._paid_in_the_outage)
        return _WAIT_IN_AN_OUTAGE


def _asks_too_much(error: ModelError, seconds: float, advice: str) -> Halt:
    return _stays_down(error, f"It asks for a wait of {seconds / 60:.0f} minutes; resume then, or {advice}.")


def _stays_down(error: ModelError, advice: str) -> Halt:
    return ModelFailed("api", f"{error} {advice}", "stuck" if error.is_models_fault else "down", str(error))


def halt_for(error: ModelError) -> Halt:
    """Return the halt for a failure that is not tried again."""
    if error.kind == "down":
        return _stays_down(error, error.advice)
    return Halt("api", f"{error} {error.advice}".strip())
