"""An open run. Front ends send it commands, read its state and listen to its signals; they touch nothing else."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from l2mac_tui.config.credentials import redact
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs, number_of
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.protocol import Json, Models
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.program import registry
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Signal
from l2mac_tui.session import watching
from l2mac_tui.session.control_units import ControlUnits
from l2mac_tui.session.driver import Driver, Until
from l2mac_tui.session.history_commands import HistoryCommands
from l2mac_tui.session.invocation import command_in
from l2mac_tui.session.program_commands import DEMO_ONLY, ProgramCommands
from l2mac_tui.session.scheduler import Scheduler
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.records import Files
from l2mac_tui.store.worktree.lock import WriterLock
from l2mac_tui.workspace.main_workspace import MainWorkspace


class Session:
    def __init__(
        self,
        run: MainRun,
        workspace: MainWorkspace,
        lock: WriterLock,
        models: Models,
        consent: Consent,
        described: Iterable[str] = (),
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._lock = lock
        self._limiter = RateLimiter(set(described))
        self._units = ControlUnits(run, workspace, models, self._limiter, consent)
        self._scheduler = Scheduler(run, self._units)
        self._driver = Driver(run, workspace, self._units.main, self._scheduler)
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

    def request_in_flight(self, job: str) -> Json | None:
        return (unit.control if (unit := self._units.by_lane.get(job)) else self._units.main).request_in_flight

    @property
    def lanes_at_work(self) -> list[str]:
        return self._scheduler.at_work

    @property
    def landing_queue(self) -> list[str]:
        """The first is landing."""
        return self._units.branch.queue

    def files_in_lane(self, job: str) -> Files | None:
        """As of its last commit. None unless it has a checkout now."""
        unit = self._units.by_lane.get(job)
        if not unit or not unit.workspace.has_files:
            return None
        return unit.workspace.store.files if unit.workspace.is_filled or job in self.lanes_at_work else None

    def times(self) -> list[tuple[float, ev.Event]]:
        """The stored events, each with its time in seconds."""
        return list(zip(self._run.journal.times(), self._run.events, strict=False))

    def listen(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.append(listener)
        while self._run.unheard:
            listener(self._run.unheard.pop(0))

    def stop_listening(self, listener: Callable[[Signal], None]) -> None:
        self._run.listeners.remove(listener)

    async def watch_files(self) -> None:
        """Signals outside edits as they happen, until cancelled."""
        await watching.watch(self._run, self._workspace, self.history.catch_up)

    def go(self, until: Until, job: str | None = None) -> asyncio.Task[None]:
        if not self.busy:
            self._limiter.stepping = until == "turn"
            if self.state.position.halt and self.state.position.halt.kind in ("api", "window", "stuck"):
                self._units.requester.look_again()
        return self._driver.go(until, job)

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

    def message(self, text: str, job: str | None = None, *, answers: bool = True) -> None:
        """If a lane has a question, this answers it, and the lane goes on."""
        asking = self.state.lane_asking(job) if answers else None
        note = registry.note(self.state.in_lane(asking), redact(text))
        self._run.record(note, *([ev.InLane(asking, ev.Resumed())] if asking else []))

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        old = self.state.settings
        new = old.changed(changes)
        if self.state.start.demo and (new.choices, new.base_url) != (old.choices, old.base_url):
            raise Refusal(DEMO_ONLY)
        if new != old:
            self._run.record(ev.SettingsChanged(new.as_stored()))

    async def overview(self) -> list[str]:
        """The projects and the checks that will judge the work, a line each."""
        return await self._units.gate.overview()

    async def check(self, job: str | None = None) -> ev.Checked:
        """Runs every check now, with no model: in the job's lane, if it has one. `interrupt` cancels it."""
        self._checks = asyncio.create_task(self._check(job))
        return await self._checks

    async def _check(self, job: str | None) -> ev.Checked:
        async with self._driver.exclusive():
            return await (await self._control_of(job)).manual.check()

    async def shell_variables(self) -> dict[str, str]:
        return await self._units.gate.installer.environment_for_user(preparing=not (self.busy or self.checking))

    async def look_up_model(self) -> None:
        """Ahead of the first turn, so that the user learns early of a wrong name or a small window."""
        try:
            await self._units.requester.describe_model(quietly=True)
        except Halt as halt:
            if not self.busy:
                raise Refusal(str(halt)) from halt

    def accept_blind_suite(self) -> None:
        """Let building begin although the checks see too little. The baseline is taken again when the run goes on."""
        self._run.record(ev.BlindSuiteAccepted())

    async def accept(self, job: str | None = None) -> None:
        """Completes an active instruction whatever its checks say."""
        async with self._driver.exclusive():
            await (await self._control_of(self.lane_meant(job))).manual.accept()
            await self._workspace.release_lanes()

    async def accept_what_waits(self) -> None:
        """Accept the blind suite that building waits on or, if there is none, the active instruction."""
        if self.state.waits_on_blind_suite:
            self.accept_blind_suite()
        else:
            await self.accept()

    def lane_meant(self, job: str | None) -> str | None:
        """That instruction's lane or, failing that, the one that the run has halted on or would go on with."""
        state = self.state
        lanes = self.state.live_lanes
        if not (state.runs_in_lanes and lanes):
            return None
        return job if any(lane.id == job for lane in lanes) else (state.halted_lane or lanes[0]).id

    async def _control_of(self, job: str | None) -> ControlUnit:
        if not any(lane.id == job for lane in self.state.live_lanes):
            return self._units.main
        unit = self._units.of(job or "")
        await unit.landing.follow_user(after_rest=True)
        return unit.control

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
        await self._units.requester.models.close()
        await self._units.toolbox.close()
        with suppress(Halt):
            await self._workspace.release_lanes()
        self._units.retire(but=set())
        self._workspace.close()
        await asyncio.to_thread(self._units.checkouts.clear)  # also those that a crash has left
        self._run.close()
        self._lock.release()
