"""Watches a streaming reply: says when the server is silent, and gives up on a reply that has stopped."""

import asyncio
import time
from collections.abc import Awaitable

from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm.model_protocol import ModelError, Reply
from l2mac_tui.llm.prices import price_of
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Waiting

QUIET_SECONDS = 45  # of silence, before the user is told
STALL_SECONDS = 120  # of silence in a reply that has begun, before it is asked for again
_POLLS_PER_QUIET_PERIOD = 20
# Behind OpenAI's APIs models reason in silence, and local ones hold a call back until it is whole.
_SLOW_MODEL_FACTOR = 5


class SilenceWatcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._stalls = 0

    async def watch(self, streaming: Awaitable[None], reply: Reply, model: ModelInfo) -> None:
        """Wait for `streaming` to fill in the reply. Raise a transient error if the reply stalls."""
        timeout = self._stall_timeout(model)
        was_quiet = False
        task = asyncio.ensure_future(streaming)
        try:
            while True:
                done, _ = await asyncio.wait([task], timeout=QUIET_SECONDS / _POLLS_PER_QUIET_PERIOD)
                if done:
                    break
                silence = time.monotonic() - reply.heard_at
                if reply.has_begun and silence > timeout:
                    self._stalls += 1
                    raise ModelError("transient", f"The reply stopped for {silence:.0f} seconds.")
                is_quiet = silence > QUIET_SECONDS
                if is_quiet and not was_quiet:
                    self._run.signal(Waiting(_silence_message(reply, timeout)))
                elif was_quiet and not is_quiet:
                    self._run.signal(Waiting(""))
                was_quiet = is_quiet
            task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

    def _stall_timeout(self, model: ModelInfo) -> float:
        """Return how many seconds a reply may be silent. That doubles with each stall."""
        seconds: float = STALL_SECONDS * 2**self._stalls
        may_be_local = not price_of(model, {})
        if model.api != "messages" or may_be_local:
            return seconds * _SLOW_MODEL_FACTOR
        return seconds


def _silence_message(reply: Reply, timeout: float) -> str:
    message = f"the server has been silent for {QUIET_SECONDS:g} seconds"
    if reply.has_begun:
        return f"{message}; a retry follows at {timeout:g}"
    return f"{message}; still waiting"
