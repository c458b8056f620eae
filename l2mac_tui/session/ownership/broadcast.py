"""Passes a run's signals on to the processes that follow it."""

import asyncio

from l2mac_tui.journal import events as ev
from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.recording.signals import FromLane, Signal, Waiting, Working, with_lane
from l2mac_tui.session.ownership import wire

_LARGEST_BACKLOG = 8_000_000  # bytes. A follower that reads no more is dropped, and connects again when it can


class Broadcast:
    def __init__(self) -> None:
        self.followers: set[asyncio.StreamWriter] = set()
        self._under_way: dict[str | None, list[wire.Message]] = {}  # by lane: the signals of its present activity

    def add(self, follower: asyncio.StreamWriter, *first: wire.Message) -> None:
        """Begin with these messages and what is under way, so that the follower sees a reply from its start."""
        messages = list(first)
        for signals in self._under_way.values():
            messages += signals
        follower.write(b"".join(map(wire.encode, messages)))
        self.followers.add(follower)

    def pass_on(self, signal: Signal, seq: int) -> None:
        """Send the signal. For an event, send the number of the journal's last."""
        lane, content = with_lane(signal)
        if isinstance(content, ev.Event):
            if isinstance(content, ev.Replied | ev.Retrying):
                del self._under_way.get(lane, [])[1:]
            self.send(wire.Stored(seq))
            return
        if not isinstance(content, wire.Relayed):
            return
        message = FromLane(lane, content) if lane else content
        if isinstance(content, Working):
            self._under_way[lane] = []
        if isinstance(content, Working | Waiting | Delta):
            self._under_way.setdefault(lane, []).append(message)
        self.send(message)

    def send(self, message: wire.Message) -> None:
        if not self.followers:
            return
        line = wire.encode(message)
        for follower in self.followers:
            if follower.transport.get_write_buffer_size() > _LARGEST_BACKLOG:
                follower.transport.abort()
            if not follower.is_closing():
                follower.write(line)
