"""Makes requests to the process that owns a run."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.session.ownership import sockets, wire
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.worktree.lock import Holder

POLL_SECONDS = 0.05
GREETING_SECONDS = 10
_OPENING_SECONDS = 60  # how long an owner may take to open the run and begin to listen, or to close it


class Unreachable(Exception):
    """The owner does not listen yet, or has stopped listening. It may have died."""


class Foreign(Refusal):
    """The owner is another user's process, or another version of l2mac-tui. Its journal can still be read."""


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


@asynccontextmanager
async def connect(owner: Holder, request: wire.Request, patience: float | None) -> AsyncIterator[Connection]:
    """Make the request. It is sent only once the owner has spoken, so a suspended one cannot act on it much later."""
    reader, writer = await _open_socket(owner)
    try:
        try:
            presence = await asyncio.wait_for(wire.receive(reader), patience)
        except TimeoutError as error:
            raise Refusal(f"Process {owner.pid} has the run, and does not answer. It may be suspended.") from error
        if not isinstance(presence, wire.Presence):
            raise Unreachable
        writer.write(wire.encode(request))
        yield Connection(reader, writer)
    except wire.Unreadable as error:
        raise Foreign(f"Process {owner.pid} has the run, and is another version of l2mac-tui.") from error
    finally:
        writer.close()


async def _open_socket(owner: Holder) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if not owner.socket:
        raise Unreachable
    try:
        if not sockets.is_private(Path(owner.socket)):
            raise Foreign(f"Process {owner.pid} has the run, and is another user's. Only they can reach it.")
        return await asyncio.open_unix_connection(owner.socket, limit=wire.LONGEST_LINE)
    except OSError as error:
        raise Unreachable from error


async def ask(owner: Holder, request: wire.Request, withdrawn: asyncio.Event | None = None) -> wire.Answer:
    """Return the owner's answer, or raise its refusal. Setting `withdrawn` takes the request back, if there is time."""
    async with connect(owner, request, GREETING_SECONDS) as connection:
        withdrawing = asyncio.create_task(_hang_up_after(withdrawn or asyncio.Event(), connection.writer))
        try:
            answer = await wire.receive(connection.reader)
        finally:
            withdrawing.cancel()
    if not isinstance(answer, wire.Answer):
        raise Unreachable
    if answer.refusal:
        raise Refusal(answer.refusal)
    return answer


async def _hang_up_after(event: asyncio.Event, writer: asyncio.StreamWriter) -> None:
    await event.wait()
    with suppress(OSError):
        writer.write_eof()


async def ask_whoever_owns(run: StoredRun, request: wire.Request) -> wire.Answer | None:
    """Ask until some owner answers, however often the run changes hands. Return None if nobody owns it."""
    patience = Patience()
    while True:
        owner = run.owner()
        if not owner:
            return None
        with suppress(Unreachable):
            return await ask(owner, request)
        await patience.wait_a_little(owner)


class Patience:
    """Paces the tries to reach an owner, and ends them if the same one stays out of reach."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._since = time.monotonic()

    async def wait_a_little(self, owner: Holder) -> None:
        if owner.pid != self._pid:
            self._pid = owner.pid
            self._since = time.monotonic()
        if time.monotonic() > self._since + _OPENING_SECONDS:
            raise Refusal(f"Process {owner.pid} has the run, and takes no requests. Try again when it has ended.")
        await asyncio.sleep(POLL_SECONDS)


async def pause(run: StoredRun) -> None:
    """Return once the run has paused, and an owner that has no more use for it has closed it."""
    patience = Patience()
    while True:
        answer = await ask_whoever_owns(run, wire.Pause())
        owner = run.owner()
        if not owner or (answer and answer.stays):
            return
        await patience.wait_a_little(owner)
