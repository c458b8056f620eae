"""Chooses the instructions that run in lanes. Each starts as soon as those that it waits for have landed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.machine.halts import halted_by
from l2mac_tui.recording.run import MainRun, record_stop
from l2mac_tui.recording.signals import Signal, Working
from l2mac_tui.session.control_units import ControlUnits


@dataclass
class Orders:
    """What the user has asked for."""

    is_pausing: Callable[[], bool]
    only: str | None = None  # this instruction alone
    one_turn: bool = False
    stops_at: Callable[[Instruction], bool] = lambda _: False
    started: set[str] = field(default_factory=set)


class Scheduler:
    def __init__(self, run: MainRun, units: ControlUnits) -> None:
        self._run = run
        self._units = units
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._held: list[str] = []
        self._changed = asyncio.Event()

    @property
    def at_work(self) -> list[str]:
        return [name for name, task in self._tasks.items() if not task.done()]

    async def run(self, orders: Orders) -> None:
        """Until no lane can go on."""

        def wake(signal: Signal) -> None:
            if isinstance(signal, ev.Event):
                self._changed.set()

        self._run.listeners.append(wake)
        try:
            while True:
                self._changed.clear()
                self._start_those_due(orders)
                if not self._tasks and not self._held:
                    return
                await self._changed.wait()
        finally:
            self._run.listeners.remove(wake)
            await self._stop(*self._tasks)
            self._clear_away()

    def _clear_away(self) -> None:
        self._tasks = {name: self._tasks[name] for name in self.at_work}
        self._units.retire(but={*self._tasks, *(lane.id for lane in self._run.state.live_lanes)})

    def _start_those_due(self, orders: Orders) -> None:
        self._clear_away()
        state = self._run.state
        # A halted lane keeps its place, so that one cause cannot halt the whole program an instruction at a time.
        halted = sum(lane.position.halt is not None for lane in state.live_lanes)
        due = self._due(orders)
        while len(self._tasks) < state.settings.parallel and not orders.is_pausing() and (item := next(due, None)):
            if item.id not in state.lanes:
                if state.settings.parallel == 1 or len(self._tasks) + halted >= state.settings.parallel:
                    return
                self._run.record(ev.InLane(item.id, ev.LaneOpened()))
            orders.started.add(item.id)
            task = self._tasks[item.id] = asyncio.create_task(self._work(item.id, orders))
            task.add_done_callback(lambda _: self._changed.set())

    def _due(self, orders: Orders) -> Iterator[Instruction]:
        state = self._run.state
        for item in state.ready():
            position = state.lanes[item.id].position if item.id in state.lanes else None
            if item.id in self._tasks or item.id in self._held or orders.only not in (None, item.id):
                continue
            if (position and position.halt) or (orders.one_turn and item.id in orders.started):
                continue
            if (position and position.agent) or not orders.stops_at(item):
                yield item

    async def _work(self, name: str, orders: Orders) -> None:
        unit = self._units.of(name)
        halt = None
        try:
            for turn in count():
                unit.run.signal(Working("getting the files ready"))
                await unit.landing.follow_user(after_rest=not turn)
                await unit.control.step()
                if orders.one_turn or orders.is_pausing() or not self._may_go_on(name):
                    break
        except Exception as error:  # a run never dies
            halt = halted_by(error)
        finally:
            await unit.landing.settle()
            unit.run.signal(Working(""))
        if halt and name in self._run.state.lanes:
            record_stop(unit.run, halt)

    def _may_go_on(self, name: str) -> bool:
        state = self._run.state
        is_live = any(lane.id == name and not lane.position.halt for lane in state.live_lanes)
        return is_live and self.at_work.index(name) < state.settings.parallel

    async def _stop(self, *names: str) -> None:
        if tasks := [self._tasks[name] for name in names if name in self._tasks]:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    @asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        """Interrupts one lane, so that the block may change its instruction. The others go on."""
        self._held.append(name)
        try:
            await self._stop(name)
            yield
        finally:
            self._held.remove(name)
            self._changed.set()
