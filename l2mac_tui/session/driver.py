"""Drives the control unit: starts it, stops it, and keeps others from changing the store meanwhile."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.halts import halted_by
from l2mac_tui.machine.rate_limiter import PausedInAWait
from l2mac_tui.recording.run import MainRun, record_stop
from l2mac_tui.recording.signals import DriveChanged, Notice, Working
from l2mac_tui.session.scheduler import Orders, Scheduler
from l2mac_tui.workspace.main_workspace import MainWorkspace

Until = Literal["turn", "instruction", "breakpoint", "end"]


class Driver:
    def __init__(
        self, run: MainRun, workspace: MainWorkspace, control: ControlUnit, scheduler: Scheduler, pausing: asyncio.Event
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._control = control
        self._scheduler = scheduler
        self._task: asyncio.Task[None] | None = None
        self._driving = asyncio.Lock()  # held by whoever may change the store or the position
        self._pausing = pausing
        self.is_stopping = False  # it has taken its last step, and has yet to record why
        self.until: Until = "end"  # how far it was last asked to go

    @property
    def pausing(self) -> bool:
        return self._pausing.is_set()

    def set_pausing(self, *, on: bool) -> None:
        """Ask the run to stop when this turn ends, or take that request back."""
        if on:
            self._pausing.set()
        else:
            self._pausing.clear()
        self._run.signal(DriveChanged())

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def has_further_to_go(self) -> bool:
        """Tell whether the run has paused short of where it was last asked to go."""
        state = self._run.state
        if state.phase != "paused" or self.until == "turn":
            return False
        if self.until == "end":
            return True
        if self.until == "instruction":
            return state.position.agent is not None
        return not state.is_at_breakpoint and not state.faults_are_new

    def go(self, until: Until, job: str | None = None, after: asyncio.Event | None = None) -> asyncio.Task[None]:
        """Start the run, unless it is at work already.

        If several instructions could take the turn or run to their end, `job` says which one does.
        With `after`, the run counts as at work, but takes its first step only once that is set.
        """
        if self._task is None or self._task.done():
            self._pausing.clear()
            self.until = until
            self._task = asyncio.create_task(self._drive(until, job, after))
            self._task.add_done_callback(lambda _: self._run.signal(DriveChanged()))
        return self._task

    async def interrupt(self) -> None:
        """Stop the run at once."""
        if self._task is None or self._task.done():
            return
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    @asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        """Interrupt whatever is at work on an instruction, so that the block may change it."""
        state = self._run.state
        if self.busy and not state.runs_in_lanes and state.current is state.registry.by_id.get(name):
            await self.interrupt()
        async with self._scheduler.holding(name):
            yield

    @asynccontextmanager
    async def exclusive(self, *, saving: bool = True) -> AsyncIterator[None]:
        """Interrupt the run and save outside edits, so that the block may change the store or the position."""
        await self.interrupt()
        async with self._driving:
            if saving:
                await self._workspace.sync()
            yield

    async def _drive(self, until: Until, job: str | None, after: asyncio.Event | None) -> None:
        async with self._driving:
            ending: ev.Event = ev.Paused()
            try:
                if not self._run.state.done:
                    self._run.record(ev.Resumed())
                if after:
                    await self._wait_for(after)
                self._workspace.waits_for_user = True
                await self._workspace.sync()
                await self._take_steps(until, job)
            except PausedInAWait:
                pass
            except Exception as error:  # any error halts the run, so that it can be resumed
                ending = halted_by(error)
            finally:
                self._workspace.waits_for_user = False
                await self._stop(ending)

    async def _wait_for(self, event: asyncio.Event) -> None:
        waits = [asyncio.create_task(each.wait()) for each in (event, self._pausing)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if self.pausing:
            raise PausedInAWait

    async def _take_steps(self, until: Until, job: str | None) -> None:
        state = self._run.state
        is_first = True
        while not state.done and state.running:
            if not state.agent_is_due:
                self._control.extend_program()
                if state.faults_are_new and until != "end":  # the user may want to drop or edit them
                    return
                continue

            if state.runs_in_lanes:
                has_moved = await self._run_lanes(until, job, is_first=is_first)
                if not has_moved:
                    return
                state = self._run.state
            else:
                if not is_first and self._stops_before_step(state, until):
                    return
                await self._control.step()
            is_first = False

    def _stops_before_step(self, state: State, until: Until) -> bool:
        """Tell whether the run has gone as far as the user asked. If a breakpoint stops it, tell the user too."""
        if not state.position.agent and not state.planning and not state.setting_up:
            if until == "instruction":
                return True
            entering = state.current
            if until == "breakpoint" and entering and entering.breakpoint:
                self._announce_breakpoint(entering)
                return True
        return self.pausing or until == "turn"

    async def _run_lanes(self, until: Until, job: str | None, *, is_first: bool) -> bool:
        """Run the lanes as far as they can go, and tell whether any of them could move."""
        is_for_one_lane = until in ("turn", "instruction")
        if not is_first and (self.pausing or is_for_one_lane):
            return False

        ready = self._ready_for_lanes(job)
        orders = Orders(is_pausing=lambda: self.pausing, one_turn=until == "turn")
        if is_for_one_lane and ready:
            orders.only = ready[0].id
        if until == "breakpoint":
            orders.uses_breakpoints = True
            if is_first:
                orders.resumed_at = self._run.state.current

        if any(not orders.stops_at(item) for item in ready):
            await self._control.prepare_for_lanes()
            if self._run.state.setting_up:
                await self._control.step()
                return True
        await self._scheduler.run(orders)

        if orders.started:
            if not self._run.state.current:
                await self._control.finish_lanes()
            return True
        at_breakpoints = [item for item in ready if orders.stops_at(item)]
        if at_breakpoints:
            self._announce_breakpoint(at_breakpoints[0])
        return False

    def _ready_for_lanes(self, job: str | None) -> list[Instruction]:
        """Return the instructions that could take a turn in a lane, with `job` first."""
        state = self._run.state
        ready = []
        for item in state.ready():
            is_halted = state.in_lane(item.id).position.halt
            can_have_lane = item.id in state.lanes or state.settings.parallel > 1
            if can_have_lane and not is_halted:
                ready.append(item)
        return sorted(ready, key=lambda item: item.id != job)

    def _announce_breakpoint(self, instruction: Instruction) -> None:
        self._run.signal(Notice(f"Stopped at the breakpoint on {instruction.title}."))

    async def _stop(self, ending: ev.Event) -> None:
        self.is_stopping = True
        # A change that cannot be finished stays open, and is tried again before anything else is done.
        # An interrupt now has nothing left to stop.
        with suppress(Halt, asyncio.CancelledError):
            await self._workspace.settle()
            await self._workspace.release_lanes()
        self.is_stopping = False
        if isinstance(ending, ev.Paused):
            ending = self._run.state.lanes_halt or ending
        if self._run.state.running or isinstance(ending, ev.Halted):
            record_stop(self._run, ending)
        self._run.signal(Working(""))
