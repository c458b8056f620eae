"""A run: its journal, the state that is folded from it, and those who listen."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from l2mac_tui.domains import prompt
from l2mac_tui.errors import StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.fold import apply, state_at
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.signals import Notice, Signal

log = logging.getLogger(__name__)


class Run(Protocol):
    """An agent's turn needs this much of a run. `MainRun` is the whole run, and a lane has a `LaneRun`."""

    journal: Journal

    @property
    def state(self) -> State: ...

    def record(self, *batch: ev.Event) -> None:
        """Fold the events and store them. If either fails, neither has happened."""

    def record_paid(self, *batch: ev.Event) -> None:
        """Record what has cost money. If that fails, it still takes effect, and is stored with the next batch."""

    def signal(self, signal: Signal) -> None:
        """Tell the front ends something that is not stored."""


def record_stop(run: Run, event: ev.Event) -> None:
    """Record why the run has stopped. The user must learn of it even when the journal cannot be written."""
    with suppress(StoreError):
        run.record_paid(event)


def _log_event(seq: int, event: ev.Event) -> None:
    if isinstance(event, ev.Halted):
        log.debug("event %d: %s", seq, event)
    else:
        log.debug("event %d: %s", seq, type(event).__name__)


class MainRun:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.events = journal.read()
        with journal.reading():
            self._state = self.state_at(len(self.events))
        self._stored_count = len(self.events)  # any later events have taken effect, and wait to be stored
        self.listeners: list[Callable[[Signal], None]] = []
        self.observers: list[Callable[[ev.Event], None]] = []  # unlike listeners, they are no front end
        self.relays: list[Callable[[Signal], None]] = []  # they pass signals on, and are no front end either
        self.pending_notices: list[Notice] = []  # sent before a front end listened, as when recovering from a crash

    @property
    def state(self) -> State:
        return self._state

    @property
    def has_unstored_events(self) -> bool:
        return self._stored_count < len(self.events)

    def view_at(self, seq: int) -> None:
        """Show the run as it was just after that event. Use this only on a run that is not written to."""
        self._state = self.state_at(seq)

    def state_at(self, seq: int) -> State:
        return state_at(self.events, seq)

    def record(self, *batch: ev.Event) -> None:
        count_before = len(self.events)
        try:
            for event in batch:
                self._fold(event)
            self.journal.append(self.events[self._stored_count :])
        except BaseException:
            del self.events[count_before:]
            self._state = self.state_at(count_before)
            raise
        self._stored_count = len(self.events)
        for seq, event in enumerate(batch, count_before + 1):
            _log_event(seq, event)
            for observer in self.observers:
                observer(event)
            self.signal(event)

    def record_later(self, event: ev.Event) -> None:
        """Let the event take effect now, and store it with the next batch."""
        self._fold(event)
        self.signal(event)

    def record_paid(self, *batch: ev.Event) -> None:
        try:
            self.record(*batch)
        except StoreError:
            for event in batch:
                self.record_later(event)
            raise

    def catch_up(self, until: int | None = None) -> None:
        """Fold and signal what another process has stored. Use this only on a run that is not written to."""
        added = self.journal.read_after(self._stored_count, until)
        if added and self.has_unstored_events:  # those were only supposed, as that a dead run has paused
            del self.events[self._stored_count :]
            self.view_at(self._stored_count)
        for event in added:
            self._fold(event)
            self._stored_count += 1
            self.signal(event)

    def read_on(self) -> None:
        """Open the journal again, now as its writer, and read only what has been added since."""
        self.journal = Journal(self.journal.path)
        self.catch_up()

    def close(self) -> None:
        if self.has_unstored_events:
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
        """Return the event that goes back to event `to`. With no `lanes`, those open then go back to their start."""
        if lanes is None:
            lanes = self._starts_of_lanes_open_at(to)
        return ev.RolledBack(to, kept, lanes)

    def _starts_of_lanes_open_at(self, seq: int) -> dict[str, int]:
        if not self.state.has_had_lanes:  # spares a fold of the journal
            return {}
        lanes = self.state_at(seq).lanes
        return {name: lane.opened for name, lane in lanes.items()}

    def answers_at(self, then: State) -> list[ev.Event]:
        """Return an answer to each call that will be waiting after a rollback to that state."""
        answers: list[ev.Event] = [*self._answers_for(then.position.agent)]
        for name, lane in then.lanes.items():
            if not lane.is_same_as(self.state.lanes.get(name)):
                answers += [ev.InLane(name, result) for result in self._answers_for(lane.position.agent)]
        return answers

    def _answers_for(self, agent: Agent | None) -> list[ev.CallEnded]:
        if agent is None:
            return []
        return not_run(self.journal, agent.pending, prompt("rolled_back"))

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, Notice) and not self.listeners:
            self.pending_notices.append(signal)
        for listener in (*self.listeners, *self.relays):
            listener(signal)
