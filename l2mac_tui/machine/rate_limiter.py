"""What the requests of all lanes share: the budget that is left, and each provider's rate limit."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from l2mac_tui.journal.events import Retrying
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.run_state import State

_MINUTES_WHEN_DETACHED = 12 * 60
_LONGEST_SLEEP = 30  # seconds. The loop's clock stands still while the machine is asleep, so the real one is read again


class PausedInAWait(Exception):
    """The user has asked for a pause, and no request is in flight that would have to end first."""


class RateLimiter:
    def __init__(self, described: set[str]) -> None:
        self.described = described  # the choices of model that were looked up since the run was opened
        self.silent_fallbacks: set[str] = set()  # those whose server did not answer when they were looked up
        self.stepping = False  # true while the run pauses for the user between any two requests
        self.pausing = asyncio.Event()  # set while the run is to stop when this turn ends
        self.is_detached = False  # or it was, before this process took it over
        self.inherited_wait: Retrying | None = None  # the last owner's, which is not over yet
        self.reserved: list[Usage] = []  # the most that each request in flight can cost
        self._released = asyncio.Event()
        self._resume_at: dict[str, float] = {}  # when each provider may be asked again

    @contextmanager
    def reserving(self, usage: Usage) -> Iterator[None]:
        """Set this much of the budget aside while a request is in flight."""
        self.reserved.append(usage)
        try:
            yield
        finally:
            self.reserved.remove(usage)
            self._released.set()

    async def wait_for_release(self) -> None:
        """Wait until some request ends and gives back what it had reserved."""
        self._released.clear()
        await self._released.wait()

    def hold_back(self, provider: str, seconds: float) -> None:
        """Keep all lanes from asking this provider for at least so long."""
        resume_at = time.time() + seconds
        self._resume_at[provider] = max(self._resume_at.get(provider, 0), resume_at)

    def seconds_to_wait(self, provider: str) -> float:
        resume_at = self._resume_at.get(provider, 0)
        return max(resume_at - time.time(), 0)

    def max_wait(self, state: State) -> float | None:
        """Return for how many minutes a failing server is waited for, or None if it gets only quick retries."""
        if state.settings.max_wait is None and self.is_detached and not state.has_fallback:
            return _MINUTES_WHEN_DETACHED
        return state.settings.max_wait

    async def wait(self, seconds: float) -> None:
        """Let so much time pass. Raise PausedInAWait as soon as the user asks for a pause."""
        end = time.time() + seconds
        while time.time() < end:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.pausing.wait(), min(end - time.time(), _LONGEST_SLEEP))
            if self.pausing.is_set():
                raise PausedInAWait
