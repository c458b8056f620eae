"""Drives the control unit: starts it, stops it, and keeps others from changing the store meanwhile."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.halts import halted_by
from l2mac_tui.recording.run import MainRun, record_stop
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.session.scheduler import Orders, Scheduler
from l2mac_tui.workspace.main_workspace import MainWorkspace

Until = Literal["turn", "instruction", "breakpoint", "end"]


class Driver:
    def __init__(self, run: MainRun, workspace: MainWorkspace, control: ControlUnit, scheduler: Scheduler) -> None:
        self._run = run
        self._workspace = workspace
        self._control = control
        self._scheduler = scheduler
        self._task: asyncio.Task[None] | None = None
        self._driving = asyncio.Lock()  # held by whoever may change the store or the position
        self.pausing = False  # set it to stop when this turn ends

    @property
    def busy(self) -> bool:
        return bool(self._task and not self._task.done())

    def go(self, until: Until, job: str | None = None) -> asyncio.Task[None]:
        """Of several instructions that could take a turn or run to their end, `job` is the one."""
        if self._task is None or self._task.done():
            self.pausing = False
            self._task = asyncio.create_task(self._drive(until, job))
        return self._task

    async def interrupt(self) -> None:
        """Stops at once."""
        if self._task and not self._task.done():
            if not self._task.cancelling():
                self._task.cancel()
            await asyncio.wait([self._task])

    async def _drive(self, until: Until, job: str | None) -> None:
        async with self._driving:
            ending: ev.Event = ev.Paused()
            try:
                if not self._run.state.done:
                    self._run.record(ev.Resumed())
                self._workspace.waits_for_user = True
                await self._workspace.sync()
                await self._steps(until, job)
            except Exception as error:  # a run never dies
                ending = halted_by(error)
            finally:
                self._workspace.waits_for_user = False
                await self._stop(ending)

    async def _steps(self, until: Until, job: str | None) -> None:
        state = self._run.state
        first = True
        while not state.done and state.running:
            if not state.agent_is_due:
                self._control.extend_program()
                if state.faults_are_new and until != "end":  # the user may drop or edit them
                    return
                continue
            if state.runs_in_lanes:
                if not await self._in_lanes(until, job, is_first=first):
                    return
                state = self._run.state
                first = False
                continue
            entering = None if state.position.agent or state.planning else state.current
            at_breakpoint = until == "breakpoint" and entering and entering.breakpoint
            stops_here = at_breakpoint or (until == "instruction" and not state.position.agent and not state.planning)
            if not first and (self.pausing or until == "turn" or stops_here):
                if entering and at_breakpoint:
                    self._run.signal(Notice(f"Stopped at the breakpoint on {entering.title}."))
                return
            await self._control.step()
            first = False

    async def _in_lanes(self, until: Until, job: str | None, *, is_first: bool) -> bool:
        """Whether any lane could move."""
        state = self._run.state
        orders = Orders(lambda: self.pausing, one_turn=until == "turn")
        is_for_one = until in ("turn", "instruction")
        if not is_first and (self.pausing or is_for_one):
            return False
        ready = [item for item in state.ready() if not state.in_lane(item.id).position.halt]
        ready.sort(key=lambda item: item.id != job)
        ready = [item for item in ready if item.id in state.lanes or state.settings.parallel > 1]
        if is_for_one and ready:
            orders.only = ready[0].id
        if until == "breakpoint":
            stopped_at = state.current if is_first else None
            orders.stops_at = lambda item: item.breakpoint and item is not stopped_at
        if ready and not all(map(orders.stops_at, ready)):
            await self._control.get_ready()
        await self._scheduler.run(orders)
        if orders.started and not self._run.state.current:
            await self._control.wind_up()
        if not orders.started and (waiting := next(filter(orders.stops_at, ready), None)):
            self._run.signal(Notice(f"Stopped at the breakpoint on {waiting.title}."))
        return bool(orders.started)

    async def _stop(self, ending: ev.Event) -> None:
        # It stays open, and is tried again before anything else is done. An interrupt now has nothing left to stop.
        with suppress(Halt, asyncio.CancelledError):
            await self._workspace.settle()
            await self._workspace.release_lanes()
        if isinstance(ending, ev.Paused):
            ending = self._run.state.lanes_halt or ending
        if self._run.state.running or isinstance(ending, ev.Halted):
            record_stop(self._run, ending)
        self._run.signal(Working(""))

    @asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        """Interrupts whatever is at work on an instruction, so that the block may change it."""
        state = self._run.state
        if self.busy and not state.runs_in_lanes and state.current is state.registry.by_id.get(name):
            await self.interrupt()
        async with self._scheduler.holding(name):
            yield

    @asynccontextmanager
    async def exclusive(self, *, saving: bool = True) -> AsyncIterator[None]:
        """Interrupts the run and saves outside edits, so that the block may change the store or the position."""
        await self.interrupt()
        async with self._driving:
            if saving:
                await self._workspace.sync()
            yield
