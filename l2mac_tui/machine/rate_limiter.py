"""What the requests of all lanes share: the budget that is left, and each provider's rate limit."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from l2mac_tui.journal.records import Usage


class RateLimiter:
    def __init__(self, described: set[str]) -> None:
        self.described = described  # the choices of model that were looked up since the run was opened
        self.stepping = False  # true while the run pauses for the user between any two requests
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
        resume_at = time.monotonic() + seconds
        self._resume_at[provider] = max(self._resume_at.get(provider, 0), resume_at)

    def seconds_to_wait(self, provider: str) -> float:
        resume_at = self._resume_at.get(provider, 0)
        return max(resume_at - time.monotonic(), 0)
