"""Drives the control unit: starts it, stops it, and keeps others from changing the store meanwhile."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Notice, Working
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.text import one_line

Until = Literal["turn", "instruction", "breakpoint", "end"]
log = logging.getLogger(__name__)


class Driver:
    def __init__(self, run: Run, workspace: Workspace, control: ControlUnit) -> None:
        self._run, self._workspace, self._control = run, workspace, control
        self._task: asyncio.Task[None] | None = None
        self._driving = asyncio.Lock()  # held by whoever may change the store or the position
        self.pausing = False  # set it to stop when this turn ends

    @property
    def busy(self) -> bool:
        return bool(self._task and not self._task.done())

    def go(self, until: Until) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self.pausing = False
            self._task = asyncio.create_task(self._drive(until))
        return self._task

    async def interrupt(self) -> None:
        """Stops at once."""
        if self._task and not self._task.done():
            if not self._task.cancelling():
                self._task.cancel()
            await asyncio.wait([self._task])

    async def _drive(self, until: Until) -> None:
        async with self._driving:
            ending: ev.Event = ev.Paused()
            try:
                if not self._run.state.done:
                    self._run.record(ev.Resumed())
                self._workspace.waits_for_user = True
                await self._workspace.sync()
                await self._steps(until)
            except Halt as halt:
                ending = ev.Halted(halt.kind, redact(str(halt)))
            except Exception as error:  # a run never dies
                log.exception("unexpected fault")
                fault = one_line(redact(f"{type(error).__name__}: {error}"))
                ending = ev.Halted("fault", f"l2mac-tui has a fault ({fault}). The run is saved; --debug-log has more.")
            finally:
                self._workspace.waits_for_user = False
                await self._stop(ending)

    async def _steps(self, until: Until) -> None:
        state, first = self._run.state, True
        while not state.done and state.running:
            if not state.agent_is_due:
                self._control.extend_program()
                if state.faults_are_new and until != "end":  # the user may drop or edit them
                    return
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

    async def _stop(self, ending: ev.Event) -> None:
        with suppress(Halt):  # it stays open, and is tried again before anything else is done
            await self._workspace.settle()
        try:
            if self._run.state.running or isinstance(ending, ev.Halted):
                self._run.record(ending)
        except Halt:  # the journal cannot be written, and the user must still learn why the run stopped
            self._run.record_later(ending)
        self._run.signal(Working(""))

    @asynccontextmanager
    async def exclusive(self, *, saving: bool = True) -> AsyncIterator[None]:
        """Interrupts the run and saves outside edits, so that the block may change the store or the position."""
        await self.interrupt()
        async with self._driving:
            if saving:
                await self._workspace.sync()
            yield
