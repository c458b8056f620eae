"""An open run, and the commands that front ends send it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.consent import Consent
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Instruction, State
from l2mac_tui.llm.protocol import Json, Model
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.requester import Requester
from l2mac_tui.program import registry
from l2mac_tui.runtime.gate import Gate
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Notice, Working
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.session import rollback
from l2mac_tui.session.invocation import command_in
from l2mac_tui.store.lock import WriterLock
from l2mac_tui.text import one_line

Until = Literal["turn", "instruction", "breakpoint", "end"]
log = logging.getLogger(__name__)


class Session:
    def __init__(self, run: Run, workspace: Workspace, lock: WriterLock, model: Model, consent: Consent) -> None:
        self.run, self.workspace, self._lock = run, workspace, lock
        self._requester = Requester(run, model)
        self._gate = Gate(run, workspace, consent)
        self._control = ControlUnit(run, workspace, self._requester, self._gate)
        self._task: asyncio.Task[None] | None = None
        self._driving = asyncio.Lock()  # held by whoever may change the store or the position
        self.pausing = False  # set it to stop when this turn ends

    @property
    def state(self) -> State:
        return self.run.state

    @property
    def busy(self) -> bool:
        return bool(self._task and not self._task.done())

    @property
    def request_in_flight(self) -> Json | None:
        return self._requester.in_flight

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
                if not self.state.done:
                    self.run.record(ev.Resumed())
                await self.workspace.sync()
                await self._steps(until)
            except Halt as halt:
                ending = ev.Halted(halt.kind, redact(str(halt)))
            except Exception as error:  # a run never dies
                log.exception("unexpected fault")
                fault = one_line(redact(f"{type(error).__name__}: {error}"))
                ending = ev.Halted("fault", f"l2mac-tui has a fault ({fault}). The run is saved; --debug-log has more.")
            finally:
                await self._stop(ending)

    async def _steps(self, until: Until) -> None:
        state, first = self.state, True
        while not state.done and state.running:
            if not state.planning and state.current is None:
                self._control.close_program()
            entering = None if state.position.agent or state.planning else state.current
            stops_here = entering and (until == "instruction" or (until == "breakpoint" and entering.breakpoint))
            if not first and (self.pausing or until == "turn" or stops_here):
                if entering and entering.breakpoint and until == "breakpoint":
                    self.run.signal(Notice(f"Stopped at the breakpoint on {entering.title}."))
                return
            await self._control.step()
            first = False

    async def _stop(self, ending: ev.Event) -> None:
        with suppress(Halt):  # it stays open, and is tried again before anything else is done
            await self.workspace.settle()
        try:
            if self.state.running or isinstance(ending, ev.Halted):
                self.run.record(ending)
        except Halt:  # the journal cannot be written, and the user must still learn why the run stopped
            self.run.record_later(ending)
        self.run.signal(Working(""))

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Interrupts the run and saves outside edits, so that the block may change the store or the position."""
        await self.interrupt()
        async with self._driving:
            await self.workspace.sync()
            yield

    async def change_program(self, change: Callable[[], ev.Event], about: Instruction | None = None) -> None:
        """Records one of `registry`'s changes. One about the instruction in hand interrupts the run first."""
        event = change()
        if about is not None and about is self.state.current and self.busy:
            await self.interrupt()
            event = change()
        self.run.record(event)

    async def edit(self, name: str, title: str, text: str, *, drop_writes: bool = False) -> None:
        if (instruction := self.state.registry.by_id.get(name)) is None:
            raise Refusal("That instruction is no longer in the program.")
        await self.change_program(lambda: registry.edit(instruction, title, text), instruction)
        if drop_writes and instruction.starts:
            await self.roll_back(rollback.start_of(self.run, instruction, -1), rollback.Scope(keep_mine=True))

    def message(self, text: str) -> None:
        self.run.record(registry.note(self.state, redact(text)))

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        old = self.state.settings
        new = old.changed(changes)
        if self.state.start.demo and (new.model, new.base_url) != (old.model, old.base_url):
            raise Refusal("The demo runs its scripted model only. Start a run of your own to use another.")
        if new != old:
            self.run.record(ev.SettingsChanged(new))

    async def accept(self) -> None:
        """Completes the active instruction whatever its checks say."""
        async with self.exclusive():
            state, instruction = self.state, self.state.current
            if not (instruction and state.position.agent and instruction.status == "active"):
                raise Refusal("No instruction is in progress, so there is nothing to accept.")
            checked = None
            with suppress(Halt):  # checks that cannot even run are one reason to accept
                checked = await self._gate.check(instruction, completing=True, reuse_any=True)
            await self.workspace.settle()
            await self._gate.deliver(instruction)
            failing = [result for result in checked.results if result.blocks] if checked else []
            over = " over failing checks: " + "; ".join(f"{r.name}: {r.summary}" for r in failing) if failing else ""
            # While a check fails, a test that did not report may only have been cut short.
            lost = tuple(checked.lost) if checked and not failing else ()
            summary = f"The user accepted this instruction as it stood{over}."
            marks: tuple[ev.Mark, ...] = ("accepted", *self._gate.marks(instruction, checked))
            completed = ev.Completed(instruction.id, summary, marks, {}, lost, "Accepted by the user." if lost else "")
            self.run.record(
                *self.run.not_run(state.position.agent.pending, "the user accepted the instruction."), completed
            )
            self.run.signal(Working(""))

    async def preview(self, point: rollback.Point, only: str | None = None) -> rollback.Preview:
        async with self.exclusive():
            return await rollback.preview(self.run, self.workspace, point, only)

    async def roll_back(self, point: rollback.Point, scope: rollback.Scope) -> None:
        async with self.exclusive():
            await self.workspace.roll_back(rollback.intent_of(self.state, point, scope))

    def resume_hint(self) -> str:
        folder = self.workspace.store.root
        if self.state.done:
            return f"The run is done. To see it again: {command_in(folder)}"
        return f"The run is saved. To go on: {command_in(folder, 'resume')}"

    async def close(self) -> None:
        await self.interrupt()
        await self._requester.model.close()
        self.workspace.close()
        self.run.journal.close()
        self._lock.release()
