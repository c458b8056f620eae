"""Collects what a command prints, within a bound, and says how the command ended."""

import asyncio
import codecs
import os
from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui import limits
from l2mac_tui.environment.process import Process
from l2mac_tui.text import printable, unix_lines

_KEPT_BYTES = 1_000_000  # at each end of the output
_READ_BYTES = 65536


@dataclass(frozen=True)
class Finished:
    code: int | None  # None if we stopped the process
    output: str
    ending: str  # how it ended, in words
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0


def flood_ending() -> str:
    return f"stopped: it printed over {limits.OUTPUT_BYTES // 10**6} MB"


def as_text(output: bytes | bytearray) -> str:
    return printable(unix_lines(output.decode(errors="replace")))


async def outcome_of(process: Process, capture: "Capture", seconds: float) -> Finished:
    """Wait for a process that has started, up to its time limit, and then leave nothing of it."""
    exited = asyncio.ensure_future(process.wait())
    try:
        await asyncio.wait([exited, capture.flooded], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        is_late = process.is_alive
    finally:
        await process.stop()
    output = capture.finish()
    if capture.flooded.done():
        return Finished(None, output, flood_ending())
    if is_late:
        return Finished(None, output, f"timed out after {seconds:g} s", timed_out=True)
    return Finished(process.code, output, process.ending)


class Capture:
    """Reads a pipe by hand, because asyncio's own waits for every background child to close it."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._pipe, self.for_child = os.pipe()
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._loop = asyncio.get_running_loop()
        self.flooded = self._loop.create_future()  # is done once the output is over its limit
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self._read)

    def _read(self) -> bool:
        """Read one chunk, and tell whether there may be more to read now."""
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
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

    def finish(self) -> str:
        """Read what is left, and return the start and the end of the output."""
        while self._read():
            pass
        skipped = self._total - len(self._head) - len(self._tail)
        gap = b""
        if skipped:
            gap = b"\n[%d bytes left out]\n" % skipped
        return as_text(self._head + gap + self._tail)

    def close(self) -> None:
        self._loop.remove_reader(self._pipe)
        os.close(self._pipe)
        os.close(self.for_child)
