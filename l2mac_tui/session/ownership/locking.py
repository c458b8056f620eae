"""Becomes a work tree's only writer: when it has none, or by taking a run over from its owner."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.session.ownership import client, sockets, wire
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store import opening
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree.lock import Held, Holder, WriterLock, holder_of

_CLOSING_SECONDS = 3  # how long to wait for a writer that does not listen, since it may be about to leave
_MAKING_WAY_SECONDS = 60


class Owned(Refusal):
    def __init__(self, holder: Holder | None) -> None:
        who = "Another l2mac-tui"
        if holder and holder.pid:
            who += f" (process {holder.pid})"
        super().__init__(
            f"{who} is working in this work tree. Quit its screen or, if it has none, stop it with `pause`."
        )


def take_lock(repository: Repository) -> WriterLock:
    """Take the writer's lock, and clear away what a dead writer has left."""
    next_owner = holder_of(opening.claim_file(repository))
    if next_owner and next_owner.pid != os.getpid():
        raise Owned(next_owner)
    try:
        lock = WriterLock(opening.lock_file(repository))
    except Held as held:
        raise Owned(holder_of(opening.lock_file(repository))) from held
    if lock.dead_holder:
        sockets.remove(Path(lock.dead_holder.socket))
        try:
            repository.clear_locks()
        except BaseException:
            lock.release()
            raise
    return lock


async def make_way(repository: Repository) -> None:
    """Give the lock a chance to come free.

    A detached run that only waits for an answer gives it up, and so does a screen that only shows a finished run.
    """
    deadline = time.monotonic() + _CLOSING_SECONDS
    while time.monotonic() < deadline:
        holder = holder_of(opening.lock_file(repository))
        if not holder:
            return
        try:
            await client.ask(holder, wire.MakeWay())
            deadline = time.monotonic() + _MAKING_WAY_SECONDS
        except client.Unreachable:
            await asyncio.sleep(client.POLL_SECONDS)
        except Refusal:
            return


@asynccontextmanager
async def taken_over(
    run: StoredRun, request: wire.TakeOver, withdrawn: asyncio.Event | None = None
) -> AsyncIterator[wire.Answer | None]:
    """Have the run's owner close it, and keep others from opening it while the block does.

    The block gets the owner's answer, or None if there was no owner or it died.
    """
    try:
        claim = await asyncio.to_thread(WriterLock, opening.claim_file(run.repository))
    except Held as held:
        raise Refusal("Another process is taking the run over just now.") from held
    try:
        claim.add_line(run.name)
        yield await _until_closed(run, request, withdrawn)
    finally:
        claim.release()


async def _until_closed(run: StoredRun, request: wire.TakeOver, withdrawn: asyncio.Event | None) -> wire.Answer | None:
    answer = None
    patience = client.Patience()
    while True:
        holder = holder_of(opening.lock_file(run.repository))
        if not holder:
            return answer
        if holder.journal not in ("", run.name):
            raise Owned(holder)
        if not answer:
            if withdrawn and withdrawn.is_set():
                raise Refusal(wire.WITHDRAWN)
            with suppress(client.Unreachable):
                answer = await client.ask(holder, request, withdrawn)
        await patience.wait_a_little(holder)
