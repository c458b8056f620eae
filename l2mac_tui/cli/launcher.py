"""Both ends of --detach: the command that the user typed, and the process that it starts in the background."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.session.background import STARTED, Background

_STANDARD_INPUT = 0
_STANDARD_OUTPUTS = (1, 2)


async def launch(argv: Sequence[str]) -> int:
    """Run the command in the background. Return 0 once its run has started, or the status that it has ended with."""
    background = Background("start", argv)
    try:
        status = await background.exit_status_or_started()
    except asyncio.CancelledError:  # Ctrl-C does not reach that process
        await background.stop()
        raise
    if status is not None and status < 0:
        raise Refusal(f"The run's process was killed by signal {-status} as it started.")
    return status or 0


@dataclass(frozen=True)
class Launcher:
    """The process that has started this one, and waits to hear that the run has started."""

    channel: int
    takes_over: bool  # it is a screen that has the run

    def let_go(self, log: Path) -> None:
        """Give up the launcher's input and output, so that an ssh session can close, and print to the log."""
        try:
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise Refusal(f"Cannot write {log}: {error.strerror}.") from error
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STANDARD_INPUT)
        for number in _STANDARD_OUTPUTS:
            os.dup2(output, number)
        with suppress(OSError):  # its terminal has closed meanwhile
            os.write(self.channel, STARTED)
        os.close(self.channel)
