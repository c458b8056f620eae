"""Starts l2mac-tui again as a process of its own, which no terminal's closing reaches."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import IO, Literal

from l2mac_tui.config.credentials import variables_with_entered_keys

Purpose = Literal["start", "take-over"]
STARTED = b"!"


class Background:
    """Until its run has started, the process has our input and output, or else prints its errors to `errors`."""

    def __init__(self, purpose: Purpose, arguments: Sequence[str], errors: IO[bytes] | None = None) -> None:
        self._channel, their_end = socket.socketpair()
        self._channel.setblocking(False)
        nothing = subprocess.DEVNULL if errors else None
        with their_end:
            their_end.set_inheritable(True)
            # -P keeps Python from importing what is in the current folder, which may be the store.
            program = [sys.executable, "-P", "-m", "l2mac_tui.cli.detached", str(their_end.fileno()), purpose]
            self._process = subprocess.Popen(
                [*program, *arguments],
                env=variables_with_entered_keys(),
                stdin=nothing,
                stdout=nothing,
                stderr=errors,
                close_fds=False,  # the shell may have given a file as /dev/fd/63
                start_new_session=True,
            )

    async def exit_status_or_started(self) -> int | None:
        """Return None once the run has started, or the status with which the process has ended before that."""
        with self._channel:
            if await asyncio.get_running_loop().sock_recv(self._channel, 1) == STARTED:
                return None
        return await asyncio.to_thread(self._process.wait)

    async def stop(self) -> None:
        self._process.terminate()
        await asyncio.to_thread(self._process.wait)
