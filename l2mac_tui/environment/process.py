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

_KEPT_BYTES = 1_000_000  # at each end
_TAG = "L2MAC_PROCESS"
# The command gets no input. Our end of that pipe closes if we die, even by kill -9, and takes the group with it.
_SUPERVISOR = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'


@dataclass(frozen=True)
class Finished:
    code: int | None  # none: we stopped it
    output: str
    ending: str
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
        self.flooded = self._loop.create_future()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, 65536)
        except BlockingIOError:
            return False
        self._total += len(data)
        if not data or self._total > limits.OUTPUT_BYTES:
            self._loop.remove_reader(self._pipe)
            if data and not self.flooded.done():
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
        while self._read():
            pass
        self._loop.remove_reader(self._pipe)
        os.close(self._pipe)
        skipped = self._total - len(self._head) - len(self._tail)
        gap = b"\n[%d bytes left out]\n" % skipped if skipped else b""
        return printable(unix_lines((self._head + gap + self._tail).decode(errors="replace")))


def _kill_strays(tag: str) -> None:
    """Children that left the process group, as daemons do."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # macOS raises the last two for a process that it protects
            if process.environ().get(_TAG) == tag:
                process.kill()


async def run_process(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float, on_output: Callable[[str], None]
) -> Finished:
    (output, its_output) = os.pipe()
    (its_lifeline, lifeline) = os.pipe()
    tag = uuid.uuid4().hex
    capture = _Capture(output, on_output)
    process = None
    try:
        process = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _SUPERVISOR, "sh", *argv,
            cwd=cwd, env={**env, _TAG: tag}, start_new_session=True,
            stdin=its_lifeline, stdout=its_output, stderr=its_output,
        )  # fmt: skip
        exited = asyncio.ensure_future(process.wait())
        await asyncio.wait([exited, capture.flooded], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        code = process.returncode
    finally:
        for descriptor in (its_output, its_lifeline, lifeline):
            os.close(descriptor)
        if process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        text = capture.close()
        if process:
            await process.wait()
            await asyncio.to_thread(_kill_strays, tag)
    if capture.flooded.done():
        return Finished(None, text, f"stopped: it printed over {limits.OUTPUT_BYTES // 10**6} MB")
    if code is None:
        return Finished(None, text, f"timed out after {seconds:g} s", timed_out=True)
    return Finished(code, text, f"exit {code}" if code >= 0 else f"killed by signal {-code}")
