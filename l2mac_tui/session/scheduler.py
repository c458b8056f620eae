"""Chooses the instructions that run in lanes. Each starts as soon as those that it waits for have landed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.machine.halts import halted_by
from l2mac_tui.machine.rate_limiter import PausedInAWait
from l2mac_tui.recording.run import MainRun, record_stop
from l2mac_tui.recording.signals import Signal, Working
from l2mac_tui.session.control_units import ControlUnits


@dataclass
class Orders:
    """How far the user has asked the lanes to go."""

    is_pausing: Callable[[], bool]
    only: str | None = None  # run this instruction alone
    one_turn: bool = False
    uses_breakpoints: bool = False
    resumed_at: Instruction | None = None  # the run goes on from here, so this one's breakpoint does not stop it
    started: set[str] = field(default_factory=set)  # the scheduler adds each instruction that it starts

    def stops_at(self, instruction: Instruction) -> bool:
        return self.uses_breakpoints and instruction.breakpoint and instruction is not self.resumed_at


class Scheduler:
    def __init__(self, run: MainRun, units: ControlUnits) -> None:
        self._run = run
        self._units = units
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._held: list[str] = []  # instructions that the user is changing
        self._changed = asyncio.Event()

    @property
    def at_work(self) -> list[str]:
        return [name for name, task in self._tasks.items() if not task.done()]

    async def run(self, orders: Orders) -> None:
        """Run lanes until none can go on."""
        self._run.listeners.append(self._wake_on_event)
        try:
            while True:
                self._changed.clear()
                self._drop_finished_lanes()
                self._start_lanes(orders)
                if not self._tasks and not self._held:
                    return
                await self._changed.wait()
        finally:
            self._run.listeners.remove(self._wake_on_event)
            await self._stop(*self._tasks)
            self._drop_finished_lanes()

    @asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        """Interrupt one lane, so that the block may change its instruction. The other lanes go on."""
        self._held.append(name)
        try:
            await self._stop(name)
            yield
        finally:
            self._held.remove(name)
            self._changed.set()

    def _wake_on_event(self, signal: Signal) -> None:
        if isinstance(signal, ev.Event):
            self._changed.set()

    def _drop_finished_lanes(self) -> None:
        self._tasks = {name: self._tasks[name] for name in self.at_work}
        live = {lane.id for lane in self._run.state.live_lanes}
        self._units.retire(but=live.union(self._tasks))

    def _start_lanes(self, orders: Orders) -> None:
        state = self._run.state
        # A halted lane keeps its slot, so that one cause cannot halt the whole program an instruction at a time.
        halted = sum(lane.position.halt is not None for lane in state.live_lanes)
        due = self._due_instructions(orders)
        while len(self._tasks) < state.settings.parallel and not orders.is_pausing():
            item = next(due, None)
            if item is None:
                return
            if item.id not in state.lanes:
                slots = state.settings.parallel
                if slots == 1 or len(self._tasks) + halted >= slots:
                    return
                self._run.record(ev.InLane(item.id, ev.LaneOpened()))
            self._start(item.id, orders)

    def _due_instructions(self, orders: Orders) -> Iterator[Instruction]:
        state = self._run.state
        for item in state.ready():
            if item.id in self._tasks or item.id in self._held:
                continue
            if orders.only not in (None, item.id):
                continue
            if orders.one_turn and item.id in orders.started:
                continue
            lane = state.lanes.get(item.id)
            if lane and lane.position.halt:
                continue
            has_agent = lane is not None and lane.position.agent is not None
            if has_agent or not orders.stops_at(item):
                yield item

    def _start(self, name: str, orders: Orders) -> None:
        orders.started.add(name)
        task = asyncio.create_task(self._work(name, orders))
        task.add_done_callback(lambda _: self._changed.set())
        self._tasks[name] = task

    async def _work(self, name: str, orders: Orders) -> None:
        unit = self._units.of(name)
        halt = None
        try:
            for turn in count():
                unit.run.signal(Working("getting the files ready"))
                await unit.landing.follow_user(after_rest=turn == 0)
                await unit.control.step()
                if orders.one_turn or orders.is_pausing() or not self._may_go_on(name):
                    break
        except PausedInAWait:
            pass
        except Exception as error:  # any error halts the lane, so that it can be resumed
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
        tasks = [self._tasks[name] for name in names if name in self._tasks]
        if not tasks:
            return
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.wait(tasks)
