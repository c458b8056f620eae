"""What the lanes' requests share: the money that is left, and a server's patience."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from l2mac_tui.journal.records import Usage


class RateLimiter:
    def __init__(self, described: set[str]) -> None:
        self.described = described  # the choices of model that were looked up since the run was opened
        self.stepping = False  # so that the user comes between any two requests
        self.reserved: list[Usage] = []  # the most that each request on its way can cost
        self._released = asyncio.Event()
        self._calm_at: dict[str, float] = {}  # by provider

    @contextmanager
    def reserving(self, most: Usage) -> Iterator[None]:
        self.reserved.append(most)
        try:
            yield
        finally:
            self.reserved.remove(most)
            self._released.set()

    async def until_released(self) -> None:
        self._released.clear()
        await self._released.wait()

    def hold_back(self, provider: str, seconds: float) -> None:
        self._calm_at[provider] = max(self._calm_at.get(provider, 0), time.monotonic() + seconds)

    def seconds_to_wait(self, provider: str) -> float:
        return max(self._calm_at.get(provider, 0) - time.monotonic(), 0)
