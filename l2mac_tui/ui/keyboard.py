"""Keys, strictly in the order that they were typed.

Textual passes a key from widget to widget while it reads the next. So in a burst, letters overtake the enter before
them, and land in a dialog that should have closed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App

Typed = events.Key | events.Paste
_LONGEST_WAIT = 0.25  # seconds, for a widget that is closing and will never answer


class Keyboard:
    def __init__(self, take: Callable[[Typed], Awaitable[None]]) -> None:
        self._take = take
        self._typed: asyncio.Queue[Typed] = asyncio.Queue()
        self.waiting = 0
        self.last_used = 0.0  # by the monotonic clock
        self.is_deaf = False

    def add(self, event: Typed) -> None:
        self.last_used = time.monotonic()
        if not self.is_deaf:
            self.waiting += 1
            self._typed.put_nowait(event)

    def discard(self) -> None:
        while not self._typed.empty():
            self._typed.get_nowait()
            self.waiting -= 1

    async def read(self) -> None:
        while True:
            event = await self._typed.get()
            try:
                await self._take(event)
            finally:
                self.waiting -= 1


async def come_to_rest(app: App[Any]) -> None:
    """Follows a key up from the focused widget, and then the message that its binding may have sent."""
    screen = app.screen
    for node in (screen.focused or screen).ancestors_with_self * 2:
        reached = asyncio.Event()
        if app.screen is screen and node.call_later(reached.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(reached.wait(), _LONGEST_WAIT)
