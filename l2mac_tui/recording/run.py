"""A run: its journal, the state folded from it, and those who listen."""

import logging
from collections.abc import Callable
from contextlib import suppress

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.errors import StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.fold import apply, state_at
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.recording.signals import Notice, Signal
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import sendable

log = logging.getLogger(__name__)


class Run:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.events = journal.read()
        self._state = self.state_at(len(self.events))
        self._stored = len(self.events)
        self.listeners: list[Callable[[Signal], None]] = []
        self.unheard: list[Notice] = []  # from finishing what a crash left open, before a front end listened

    @property
    def state(self) -> State:
        return self._state

    def stand_at(self, seq: int) -> None:
        """For a run that is only read."""
        self._state = self.state_at(seq)

    def state_at(self, seq: int) -> State:
        return state_at(self.events, seq)

    def record(self, *batch: ev.Event) -> None:
        """Folds the events and stores them, as one. If either fails, neither has happened."""
        known = len(self.events)
        try:
            for event in batch:
                self._fold(event)
            self.journal.append(self.events[self._stored :])
        except BaseException:
            del self.events[known:]
            self._state = self.state_at(known)
            raise
        self._stored = len(self.events)
        for seq, event in enumerate(batch, known + 1):
            log.debug("event %d: %s", seq, event if isinstance(event, ev.Halted) else type(event).__name__)
            self.signal(event)

    def record_later(self, event: ev.Event) -> None:
        """For when the journal cannot be written now. The event takes effect, and is stored with the next batch."""
        self._fold(event)
        self.signal(event)

    def record_stop(self, event: ev.Event) -> None:
        """The user must learn why the run has stopped, also if that is because the journal cannot be written."""
        with suppress(StoreError):
            self.record_paid(event)

    def record_paid(self, *batch: ev.Event) -> None:
        """What has cost money takes effect even if it cannot be stored now."""
        try:
            self.record(*batch)
        except StoreError:
            for event in batch:
                self.record_later(event)
            raise

    def close(self) -> None:
        if self._stored < len(self.events):
            with suppress(StoreError):
                self.record()
        self.journal.close()

    def _fold(self, event: ev.Event) -> None:
        self.events.append(event)
        if isinstance(event, ev.RolledBack):
            self._state = self.state_at(len(self.events))
        else:
            apply(self.state, event)

    def rollback_to(self, to: int, lanes: dict[str, int] | None, kept: tuple[str, ...] = ()) -> ev.RolledBack:
        if lanes is None:
            open_then = self.state_at(to).lanes if self.state.has_had_lanes else {}
            lanes = {name: lane.opened for name, lane in open_then.items()}
        return ev.RolledBack(to, kept, lanes)

    def going_back(self, to: int, kept: tuple[str, ...], lanes: dict[str, int] | None = None) -> list[ev.Event]:
        """The events that return to event `to`, with an answer to each call that will be waiting there."""
        rolled_back = self.rollback_to(to, lanes, kept)
        events = [*self.events, rolled_back]  # what the user did since then still holds, and may have ended the agent
        then = state_at(events, len(events))

        def answers(agent: Agent | None) -> list[ev.CallEnded]:
            return self.not_run(agent.pending if agent else [], prompt("rolled_back"))

        moved = {name: lane for name, lane in then.lanes.items() if not lane.stands_as(self.state.lanes.get(name))}
        in_lanes = (ev.InLane(name, result) for name, lane in moved.items() for result in answers(lane.position.agent))
        return [rolled_back, *answers(then.position.agent), *in_lanes]

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, Notice) and not self.listeners:
            self.unheard.append(signal)
        for listener in self.listeners:
            listener(signal)

    def put_text(self, text: str) -> tuple[ev.Blob, int]:
        """Text that a model will read, as a blob and its size in tokens."""
        clean = sendable(redact(text))
        return self.journal.put(clean), estimate_tokens(clean)

    def result(self, call: ev.Call, text: str, *, ok: bool, seen: dict[str, ev.FileSeen] | None = None) -> ev.CallEnded:
        shown = (
            text.rstrip("\n") if text.strip() else f"[Only white space: {text[:80]!r}]"
        )  # the API refuses blank text
        return ev.CallEnded(call, ok, *self.put_text(shown), seen or {})

    def not_run(self, calls: list[ev.Call], why: str) -> list[ev.CallEnded]:
        return [self.result(call, f"Not run: {why}", ok=False) for call in calls]
