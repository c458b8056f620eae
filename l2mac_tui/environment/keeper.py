"""A small process that lives as long as an environment, and cleans up after it if we die."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from l2mac_tui.environment import leftovers

_PREFIX = "l2mac-environment-"
# Its input closes only if we die, since `close` kills it first.
_SCRIPT = 'python=$1 leftovers=$2 tag=$3 folder=$4; shift 4; "$@"; exec "$python" -P "$leftovers" "$tag" "$folder"'


def variables_for_own_python() -> dict[str, str]:
    """Return the few variables that our own Python may need in order to start and to find its packages."""
    names = ("HOME", "LD_LIBRARY_PATH", "PYTHONPATH")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in names if name in os.environ}


class Keeper:
    def __init__(self, parent_folder: Path) -> None:
        self.tag = uuid.uuid4().hex
        self.folder = parent_folder / f"{_PREFIX}{os.getpid()}-{self.tag[:8]}"
        self.channel, self._their_end = socket.socketpair()  # to the input and the output of its program
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, program: Sequence[str] = ("cat",)) -> None:
        """Start the keeper, and make the folder. `program` must run until its input closes."""
        arguments = [sys.executable, leftovers.__file__, self.tag, str(self.folder), *program]
        with self._their_end:
            their_end = self._their_end.fileno()
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "sh", *arguments],
                cwd="/",
                env=variables_for_own_python(),
                start_new_session=True,  # so that it outlives a signal to our own group
                stdin=their_end,
                stdout=their_end,
                stderr=their_end,
            )
        self.folder.mkdir(0o700, parents=True)

    async def close(self) -> None:
        await asyncio.shield(asyncio.to_thread(self._close))

    def _close(self) -> None:
        leftovers.remove_folder(self.folder)
        if self._child:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        self.channel.close()
        self._their_end.close()


def remove_abandoned(parent_folder: Path) -> None:
    """Remove the folders whose keeper has died together with us, as in a power cut."""
    for folder in parent_folder.glob(f"{_PREFIX}*"):
        owner = folder.name.removeprefix(_PREFIX).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            leftovers.remove_folder(folder)
