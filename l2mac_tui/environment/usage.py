"""Finds the command to stop when an environment uses too much memory, or has too many processes.

We measure, because the kernel's limit on address space breaks Node and Chromium, which reserve far more than they use.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from l2mac_tui import limits
from l2mac_tui.environment.process import Process

_MEGABYTE = 1_000_000


class Excess(NamedTuple):
    process: Process  # the one that has the largest share
    why: str


def memory_limit(setting: int | None) -> int:
    """Return the limit in MB."""
    return setting or psutil.virtual_memory().total // 2 // _MEGABYTE


def find_excess(processes: Sequence[Process], megabytes: int) -> Excess | None:
    """Measure these processes together. Call it in a thread."""
    members = {process: process.members() for process in processes}
    if sum(map(len, members.values())) > limits.PROCESSES:
        largest = max(processes, key=lambda process: len(members[process]))
        return Excess(largest, f"stopped: over {limits.PROCESSES:,} processes were running")

    # The quick measure counts shared pages once for each process, so only the slow one can stop anything.
    for measure in (_resident_bytes, _own_share_of_bytes):
        used = {process: _total(measure, members[process]) for process in processes}
        if sum(used.values()) <= megabytes * _MEGABYTE:
            return None
    largest = max(processes, key=used.__getitem__)
    own = used[largest] // _MEGABYTE
    return Excess(largest, f"stopped: it used {own:,} MB, and the limit on memory is {megabytes:,} MB (--max-memory)")


def _total(measure: Callable[[psutil.Process], int], members: Iterable[psutil.Process]) -> int:
    total = 0
    for member in members:
        with suppress(psutil.Error):
            total += measure(member)
    return total


def _resident_bytes(member: psutil.Process) -> int:
    return member.memory_info().rss


def _own_share_of_bytes(member: psutil.Process) -> int:
    try:
        memory = member.memory_full_info()
    except psutil.AccessDenied:
        return _resident_bytes(member)
    return getattr(memory, "pss", memory.uss)  # only Linux has the first
