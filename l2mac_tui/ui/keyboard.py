"""Handles keys strictly in the order in which they were typed.

Textual passes a key from widget to widget while it already reads the next. So in a burst, letters overtake the enter
before them, and land in a dialog that should have closed.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App
from textual.screen import Screen

Typed = events.Key | events.Paste
_WIDGET_TIMEOUT_SECONDS = 0.25  # a widget that is closing will never answer


class Keyboard:
    """Queues keys and pastes, and gives them to `handle` one at a time."""

    def __init__(self, handle: Callable[[Typed], Awaitable[None]]) -> None:
        self._handle = handle
        self._queue: deque[Typed] = deque()
        self._has_keys = asyncio.Event()
        self.waiting = 0  # how many are queued or being handled
        self.last_used = 0.0  # by the monotonic clock
        self.ignores_keys = False

    def add(self, event: Typed) -> None:
        self.last_used = time.monotonic()
        if not self.ignores_keys:
            self.waiting += 1
            self._queue.append(event)
            self._has_keys.set()

    def holds_any(self, keys: Collection[str]) -> bool:
        return any(isinstance(event, events.Key) and event.key in keys for event in self._queue)

    def discard(self) -> None:
        """Drop everything that was typed ahead."""
        self.waiting -= len(self._queue)
        self._queue.clear()

    async def read(self) -> None:
        """Handle what is typed, until cancelled."""
        while True:
            await self._has_keys.wait()
            while self._queue:
                try:
                    await self._handle(self._queue.popleft())
                finally:
                    self.waiting -= 1
            self._has_keys.clear()


def is_ready_for_keys(screen: Screen[Any]) -> bool:
    needs_no_focus = screen.AUTO_FOCUS == ""
    return screen.is_mounted and (needs_no_focus or screen.focused is not None)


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
