"""Handles keys strictly in the order in which they were typed.

Textual passes a key from widget to widget while it already reads the next. So in a burst, letters overtake the enter
before them, and land in a dialog that should have closed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App

Typed = events.Key | events.Paste
_WIDGET_TIMEOUT_SECONDS = 0.25  # a widget that is closing will never answer


class Keyboard:
    """Queues keys and pastes, and gives them to `handle` one at a time."""

    def __init__(self, handle: Callable[[Typed], Awaitable[None]]) -> None:
        self._handle = handle
        self._queue: asyncio.Queue[Typed] = asyncio.Queue()
        self.waiting = 0  # how many are queued or being handled
        self.last_used = 0.0  # by the monotonic clock
        self.ignores_keys = False

    def add(self, event: Typed) -> None:
        self.last_used = time.monotonic()
        if not self.ignores_keys:
            self.waiting += 1
            self._queue.put_nowait(event)

    def discard(self) -> None:
        """Drop everything that was typed ahead."""
        while not self._queue.empty():
            self._queue.get_nowait()
            self.waiting -= 1

    async def read(self) -> None:
        """Handle what is typed, until cancelled."""
        while True:
            event = await self._queue.get()
            try:
                await self._handle(event)
            finally:
                self.waiting -= 1


async def wait_until_handled(app: App[Any]) -> None:
    """Wait until the focused widget and each of its ancestors have handled the last key."""
    screen = app.screen
    nodes = (screen.focused or screen).ancestors_with_self
    # The first pass follows the key upwards. The second follows the message that its binding may have sent.
    for node in [*nodes, *nodes]:
        caught_up = asyncio.Event()
        if app.screen is screen and node.call_later(caught_up.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(caught_up.wait(), _WIDGET_TIMEOUT_SECONDS)
