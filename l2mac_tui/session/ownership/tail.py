"""Keeps up with a run that other processes write.

Events come from the journal. The owner's socket says when there are new ones, and brings the signals that are not
stored. So a follower costs nothing while nothing happens, and misses no event while the run changes hands.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.events import Paused
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import DriveChanged, FromLane, Working
from l2mac_tui.session.ownership import client, wire
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.worktree.lock import Holder

_POLL_SECONDS = 0.12  # while no owner can be reached


class Tail:
    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored
        self.owner = stored.owner()
        self.presence: wire.Presence | None = None  # known only while the owner is reached
        self.run = MainRun(Journal(stored.path))
        self._lanes_heard: set[str] = set()

    async def follow(self, until: Callable[[], bool] = lambda: False) -> None:
        """Signal all that happens in the run, until the condition holds."""
        while True:
            self._look()
            if until():
                return
            if self.owner:
                with suppress(client.Unreachable, client.Foreign):
                    await self._hear(self.owner, until)
                    if until():
                        return
                self._forget_presence()
            await asyncio.sleep(_POLL_SECONDS)

    def _look(self) -> None:
        owner = self._stored.owner()  # first, so that what is read next is all that a last owner wrote
        self.run.catch_up()
        if not owner and self.run.state.running and not self._stored.owner():
            self.run.record_later(Paused(has_died=True))  # a killed run never recorded that it stopped
        if owner != self.owner:
            self.owner = owner
            self.run.signal(DriveChanged())

    async def _hear(self, owner: Holder, until: Callable[[], bool]) -> None:
        async with client.connect(owner, wire.Follow(), patience=None) as connection:
            while not until():
                message = await wire.receive(connection.reader)
                if message is None:
                    return
                self._take(message)

    def _take(self, message: wire.Message) -> None:
        if isinstance(message, wire.Stored):
            self.run.catch_up(message.seq)
        elif isinstance(message, wire.Presence):
            self.presence = message
            self.run.signal(DriveChanged())
        elif isinstance(message, wire.Relayed | FromLane):
            if isinstance(message, FromLane):
                self._lanes_heard.add(message.lane)
            self.run.signal(message)

    def _forget_presence(self) -> None:
        """End whatever the owner had said that it was doing."""
        if self.presence:
            self.presence = None
            self.run.signal(Working(""))
            while self._lanes_heard:
                self.run.signal(FromLane(self._lanes_heard.pop(), Working("")))

    def close(self) -> None:
        self.run.journal.close()
