"""Runs one process with a time limit and bounded output, and leaves nothing of it behind."""

import asyncio
import codecs
import os
import signal
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from l2mac_tui import limits
from l2mac_tui.text import printable, unix_lines

_KEPT_BYTES = 1_000_000  # at each end of the output
_READ_BYTES = 65536
_TAG_VARIABLE = "L2MAC_PROCESS"  # a process and all its children inherit it, so they can be found later
# The command gets no input. Instead, a watcher waits on that pipe. Our end of it closes if we die, even by kill -9,
# and the watcher then kills the process group.
_SUPERVISOR = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'


@dataclass(frozen=True)
class Finished:
    code: int | None  # None if we stopped the process
    output: str
    ending: str  # how it ended, in words
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0


class _Capture:
    """Reads a pipe by hand, because asyncio's own waits for every background child to close it."""

    def __init__(self, pipe: int, on_output: Callable[[str], None]) -> None:
        self._pipe = pipe
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._loop = asyncio.get_running_loop()
        self.flooded = self._loop.create_future()  # is done once the output is over its limit
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def _read(self) -> bool:
        """Read one chunk, and tell whether there may be more to read now."""
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._pipe)
            return False
        self._total += len(data)
        if self._total > limits.OUTPUT_BYTES:
            self._loop.remove_reader(self._pipe)
            if not self.flooded.done():
                self.flooded.set_result(None)
            return False
        if len(self._head) < _KEPT_BYTES:
            self._head += data
            self._on_output(self._decoder.decode(data))
        else:
            self._tail += data
            del self._tail[:-_KEPT_BYTES]
        return True

    def close(self) -> str:
        """Read what is left, close the pipe, and return the start and the end of the output."""
        while self._read():
            pass
        self._loop.remove_reader(self._pipe)
        os.close(self._pipe)
        skipped = self._total - len(self._head) - len(self._tail)
        gap = b""
        if skipped:
            gap = b"\n[%d bytes left out]\n" % skipped
        text = (self._head + gap + self._tail).decode(errors="replace")
        return printable(unix_lines(text))


def _kill_tagged(tag: str) -> None:
    """Kill the children that left the process group, as daemons do."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # macOS raises the last two for a process that it protects
            if process.environ().get(_TAG_VARIABLE) == tag:
                process.kill()


async def run_process(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float, on_output: Callable[[str], None]
) -> Finished:
    our_output, child_output = os.pipe()
    child_lifeline, our_lifeline = os.pipe()
    tag = uuid.uuid4().hex
    capture = _Capture(our_output, on_output)
    supervised = ["/bin/sh", "-c", _SUPERVISOR, "sh", *argv]
    process = None
    try:
        process = await asyncio.create_subprocess_exec(
            *supervised,
            cwd=cwd,
            env={**env, _TAG_VARIABLE: tag},
            start_new_session=True,
            stdin=child_lifeline,
            stdout=child_output,
            stderr=child_output,
        )
        exited = asyncio.ensure_future(process.wait())
        await asyncio.wait([exited, capture.flooded], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        code = process.returncode
    finally:
        for descriptor in (child_output, child_lifeline, our_lifeline):
            os.close(descriptor)
        if process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        output = capture.close()
        if process:
            await process.wait()
            await asyncio.to_thread(_kill_tagged, tag)

    if capture.flooded.done():
        return Finished(None, output, f"stopped: it printed over {limits.OUTPUT_BYTES // 10**6} MB")
    if code is None:
        return Finished(None, output, f"timed out after {seconds:g} s", timed_out=True)
    if code < 0:
        return Finished(code, output, f"killed by signal {-code}")
    return Finished(code, output, f"exit {code}")
