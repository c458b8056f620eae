"""Starts one command's process, finds all that it has started, and leaves nothing of it behind."""

import asyncio
import os
import signal
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from l2mac_tui.environment.leftovers import TAG_VARIABLE, kill_tagged, tagged

NOBODY = 65534  # the user and the group that a program runs as if it refuses to run as root
# The command gets no input. Instead, a watcher waits on that pipe. Our end of it closes if we die, even by kill -9,
# and the watcher then kills the process group.
_WATCHER = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'
_POLITE_SECONDS = 3


class Outputs(NamedTuple):
    """The file descriptors that a process prints to."""

    standard: int
    errors: int


class Process:
    """A process with all of its descendants."""

    def __init__(self, environment_tag: str, *, is_confined: bool) -> None:
        """No descendant of a confined process can leave its tree, or outlive it."""
        self.at_end = ExitStack()
        self._tag = f"{environment_tag}-{uuid.uuid4().hex}"
        self._is_confined = is_confined
        self._child: asyncio.subprocess.Process | None = None
        self._why_killed = ""
        self._last_frozen: set[psutil.Process] = set()
        self._is_frozen = False

    async def start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], outputs: Outputs, user: int | None = None
    ) -> None:
        """Start it. Unless this fails, `stop` must follow."""
        child_lifeline, our_lifeline = os.pipe()
        self.at_end.callback(os.close, our_lifeline)
        watched = ["/bin/sh", "-c", _WATCHER, "sh", *argv]
        try:
            self._child = await asyncio.create_subprocess_exec(
                *watched,
                cwd=cwd,
                env={**env, TAG_VARIABLE: self._tag},
                start_new_session=True,
                stdin=child_lifeline,
                stdout=outputs.standard,
                stderr=outputs.errors,
                user=user,
                group=user,
                extra_groups=None if user is None else [],
            )
        except BaseException:
            self.at_end.close()
            raise
        finally:
            os.close(child_lifeline)

    @property
    def is_alive(self) -> bool:
        return self._child is not None and self._child.returncode is None

    @property
    def code(self) -> int | None:
        """Return its exit status, or None if it has not ended by itself."""
        if not self._child or self._why_killed:
            return None
        return self._child.returncode

    @property
    def ending(self) -> str:
        """Say how it has ended."""
        if self.code is None:
            return self._why_killed
        if self.code < 0:
            return f"killed by signal {-self.code}"
        return f"exit {self.code}"

    async def wait(self) -> None:
        assert self._child
        await self._child.wait()

    def members(self) -> set[psutil.Process]:
        """Return the processes that are alive. This reads the table of all processes, so call it in a thread."""
        if self._is_frozen:
            return set(self._last_frozen)
        members: set[psutil.Process] = set()
        if self._child and self.is_alive:
            with suppress(psutil.Error):
                top = psutil.Process(self._child.pid)
                members = {top, *top.children(recursive=True)}
        if not self._is_confined:
            members.update(tagged(self._tag))
        return members

    def freeze(self) -> None:
        """Stop every member until `thaw`. One may start another meanwhile, so look until there is no new one."""
        seen = self._last_frozen  # most are still there, so one look is usually enough
        _suspend(seen)
        while not (members := self.members()) <= seen:
            _suspend(members - seen)
            seen = seen | members
        self._last_frozen = members
        self._is_frozen = True

    def thaw(self) -> None:
        self._is_frozen = False
        for member in self._last_frozen:
            with suppress(psutil.Error):
                member.resume()

    async def interrupt(self) -> None:
        """Give the process a moment to end by itself."""
        if self._child and self.is_alive:
            with suppress(ProcessLookupError, TimeoutError):
                self._child.send_signal(signal.SIGINT)
                await asyncio.wait_for(self._child.wait(), _POLITE_SECONDS)

    def kill(self, why: str) -> None:
        """Kill it now, and have `ending` give this reason. `stop` must still follow."""
        if self._child and self.is_alive:
            self._why_killed = self._why_killed or why
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    async def stop(self) -> None:
        """Kill whatever is left of it."""
        with self.at_end:
            if not self._child:
                return
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            await self._child.wait()
            if not self._is_confined:
                await asyncio.to_thread(kill_tagged, self._tag)


def _suspend(members: set[psutil.Process]) -> None:
    """Stop all but the watcher, which must stay awake to notice that we have died."""
    for member in members:
        with suppress(psutil.Error):
            if _WATCHER not in member.cmdline():
                member.suspend()
