"""An open run. Front ends send it commands, read its state and listen to its signals; they touch nothing else."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs, number_of
from l2mac_tui.journal.state import State
from l2mac_tui.llm.protocol import Json, Models
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.requester import Requester
from l2mac_tui.program import registry
from l2mac_tui.runtime.checkouts import Checkouts
from l2mac_tui.runtime.gate import Gate
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Signal, Working
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.session import watching
from l2mac_tui.session.driver import Driver, Until
from l2mac_tui.session.history_commands import HistoryCommands
from l2mac_tui.session.invocation import command_in
from l2mac_tui.session.program_commands import DEMO_ONLY, ProgramCommands
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.lock import WriterLock


class Session:
    def __init__(
        self,
        run: Run,
        workspace: Workspace,
        lock: WriterLock,
        models: Models,
        consent: Consent,
        described: Iterable[str] = (),
    ) -> None:
        self._run, self._workspace, self._lock = run, workspace, lock
        self._requester = Requester(run, models, set(described))
        self._gate = Gate(run, workspace, consent)
        self._checkouts = Checkouts(run, workspace)
        control = ControlUnit(run, workspace, self._requester, self._gate, self._checkouts)
        self._driver = Driver(run, workspace, control)
        self.stored = StoredRun(workspace.store.repository, number_of(run.journal.path), run.journal.path)
        self.is_latest = self.stored.is_latest
        self.history = HistoryCommands(run, workspace, self._driver, self.stored)
        self.program = ProgramCommands(run, self._driver, self.history)
        self._checks: asyncio.Task[ev.Checked] | None = None
        self.root = workspace.store.root
        self.blobs: Blobs = run.journal

    @property
    def state(self) -> State:
        return self._run.state

    @property
    def busy(self) -> bool:
        return self._driver.busy

    @property
    def pausing(self) -> bool:
        return self._driver.pausing

    @property
    def request_in_flight(self) -> Json | None:
        return self._requester.in_flight

    def listen(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.append(listener)
        while self._run.unheard:
            listener(self._run.unheard.pop(0))

    def stop_listening(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.remove(listener)

    async def watch_files(self) -> None:
        """Signals outside edits as they happen, until cancelled."""
        await watching.watch(self._run, self._workspace, self.history.catch_up)

    def go(self, until: Until) -> asyncio.Task[None]:
        if not self.busy:
            self._requester.stepping = until == "turn"
            if self.state.position.halt and self.state.position.halt.kind in ("api", "window", "stuck"):
                self._requester.look_again()
        return self._driver.go(until)

    def toggle_pause(self) -> None:
        """Stops when this turn ends or, if that was asked already, does not."""
        self._driver.pausing = not self._driver.pausing

    @property
    def checking(self) -> bool:
        """Whether the checks are running because the user asked."""
        return bool(self._checks and not self._checks.done())

    async def interrupt(self) -> None:
        if self._checks and self._checks.cancel():
            await asyncio.wait([self._checks])
        await self._driver.interrupt()

    def message(self, text: str) -> None:
        self._run.record(registry.note(self.state, redact(text)))

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        old = self.state.settings
        new = old.changed(changes)
        if self.state.start.demo and (new.choices, new.base_url) != (old.choices, old.base_url):
            raise Refusal(DEMO_ONLY)
        if new != old:
            self._run.record(ev.SettingsChanged(new))

    async def overview(self) -> list[str]:
        """The projects and the checks that will judge the work, a line each."""
        return await self._gate.overview()

    async def check(self) -> ev.Checked:
        """Runs every check now, with no model. `interrupt` cancels it."""
        self._checks = asyncio.create_task(self._check())
        return await self._checks

    async def _check(self) -> ev.Checked:
        async with self._driver.exclusive():
            try:
                return await self._gate.check_for_user()
            finally:
                with suppress(Halt):
                    await self._workspace.settle()
                self._run.signal(Working(""))

    async def shell_variables(self) -> dict[str, str]:
        return await self._gate.environment_for_user(preparing=not (self.busy or self.checking))

    async def look_up_model(self) -> None:
        """Ahead of the first turn, so that the user learns early of a wrong name or a small window."""
        try:
            await self._requester.describe_model(quietly=True)
        except Halt as halt:
            if not self.busy:
                raise Refusal(str(halt)) from halt

    async def accept(self) -> None:
        """Completes the active instruction whatever its checks say."""
        async with self._driver.exclusive():
            instruction, agent = self.state.current, self.state.position.agent
            if not (instruction and agent and instruction.status == "active"):
                raise Refusal("No instruction is in progress, so there is nothing to accept.")
            try:
                checked = None
                with suppress(Halt):  # checks that cannot even run are one reason to accept
                    checked = await self._gate.check(instruction, completing=True, reuse_any=True)
                await self._workspace.settle()
                await self._gate.deliver(instruction)
                is_unchanged = await self._gate.leaves_no_change()
            finally:
                self._run.signal(Working(""))
            if self.state.position.agent is not agent:
                raise Refusal("That instruction has ended meanwhile.")
            failing = [result for result in checked.results if result.blocks] if checked else []
            over = " over failing checks: " + "; ".join(f"{r.name}: {r.summary}" for r in failing) if failing else ""
            # While a check fails, a test that did not report may only have been cut short.
            lost = tuple(checked.lost) if checked and not failing else ()
            summary = f"The user accepted this instruction as it stood{over}."
            marks: tuple[ev.Mark, ...] = ("accepted", *self._gate.marks(instruction, checked))
            reason = "Accepted by the user." if lost else ""
            completed = ev.Completed(instruction.id, summary, marks, {}, lost, reason, leaves_no_change=is_unchanged)
            self._run.record(*self._run.not_run(agent.pending, "the user accepted the instruction."), completed)

    def command(self, *words: str) -> str:
        """For the user to paste."""
        return command_in(self.root, *words, *(() if self.is_latest else ("--run", str(self.stored.number))))

    def resume_hint(self) -> str:
        if self.state.done:
            again = self.command() if self.is_latest else self.command("resume")
            return f"The run is done. To see it again: {again}"
        return f"The run is saved. To go on: {self.command('resume')}"

    async def close(self) -> None:
        await self.interrupt()
        await self._requester.models.close()
        self._workspace.close()
        await asyncio.to_thread(self._checkouts.clear)  # also those that a crash has left
        self._run.close()
        self._lock.release()
