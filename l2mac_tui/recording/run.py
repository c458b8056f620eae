"""A run: its journal, the state that is folded from it, and those who listen."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from l2mac_tui.domains import prompt
from l2mac_tui.errors import StoreError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Journal
from l2mac_tui.journal.state.fold import apply, state_at
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.signals import Notice, Signal

log = logging.getLogger(__name__)


class Run(Protocol):
    """What an agent's turn needs of a run. `MainRun` is the whole run, and a lane has a `LaneRun`."""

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
    """The user must learn why the run has stopped, also if that is because the journal cannot be written."""
    with suppress(StoreError):
        run.record_paid(event)


class MainRun:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.events = journal.read()
        with journal.reading():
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

    def answers_at(self, then: State) -> list[ev.Event]:
        """Return an answer to each call that will be waiting after a rollback to that state."""
        answers: list[ev.Event] = [*self._answers_for(then.position.agent)]
        for name, lane in then.lanes.items():
            if not lane.stands_as(self.state.lanes.get(name)):
                answers += [ev.InLane(name, result) for result in self._answers_for(lane.position.agent)]
        return answers

    def _answers_for(self, agent: Agent | None) -> list[ev.CallEnded]:
        if agent is None:
            return []
        return not_run(self.journal, agent.pending, prompt("rolled_back"))

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, Notice) and not self.listeners:
            self.unheard.append(signal)
        for listener in self.listeners:
            listener(signal)
