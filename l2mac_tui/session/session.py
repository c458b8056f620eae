"""An open run. Front ends send it commands, read its state and listen to its signals; they touch nothing else."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from l2mac_tui.config.credentials import redact
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.llm.model_protocol import Json, Models
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.program import registry
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Signal
from l2mac_tui.session import watching
from l2mac_tui.session.attachments import Attachments, find_attachments
from l2mac_tui.session.control_units import ControlUnits
from l2mac_tui.session.driver import Driver, Until
from l2mac_tui.session.environment_commands import EnvironmentCommands, Running
from l2mac_tui.session.history_commands import HistoryCommands
from l2mac_tui.session.program_commands import DEMO_ONLY, ProgramCommands
from l2mac_tui.session.scheduler import Scheduler
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.session.watched import Annotation, Watched
from l2mac_tui.store.records import Files
from l2mac_tui.store.worktree.lock import WriterLock
from l2mac_tui.text import sendable
from l2mac_tui.workspace.main_workspace import MainWorkspace

# After these halts the model is looked up again, since the user may have changed its server.
_HALTS_ABOUT_THE_MODEL = ("api", "window", "stuck")


class Session(Watched):
    history: HistoryCommands

    def __init__(
        self,
        run: MainRun,
        workspace: MainWorkspace,
        lock: WriterLock,
        models: Models,
        consent: Consent,
        described: Iterable[str] = (),
    ) -> None:
        super().__init__(run, StoredRun.at(workspace.store.repository, run.journal.path))
        self._workspace = workspace
        self.lock = lock
        self._limiter = RateLimiter(set(described))
        self._units = ControlUnits(run, workspace, models, self._limiter, consent)
        self._scheduler = Scheduler(run, self._units)
        self._driver = Driver(run, workspace, self._units.main, self._scheduler, self._limiter.pausing)
        self.history = HistoryCommands(run, workspace, self._driver, self.stored)
        self.program = ProgramCommands(run, self._driver, self.history, workspace.store.root)
        self.environment = EnvironmentCommands(run, workspace, self._driver, self._units.runners)
        self._checks: asyncio.Task[ev.Checked] | None = None

    @property
    def busy(self) -> bool:
        return self._driver.busy

    @property
    def pausing(self) -> bool:
        return self._driver.pausing

    def request_in_flight(self, job: str) -> Json | None:
        unit = self._units.by_lane.get(job)
        if unit:
            return unit.control.request_in_flight
        return self._units.main.request_in_flight

    @property
    def lanes_at_work(self) -> list[str]:
        return self._scheduler.at_work

    @property
    def landing_queue(self) -> list[str]:
        return self._units.branch.queue

    @property
    def refused_hosts(self) -> list[str]:
        return self.environment.refused_hosts

    @property
    def processes(self) -> list[Running]:
        return self.environment.running

    def files_in_lane(self, job: str) -> Files | None:
        unit = self._units.by_lane.get(job)
        if not unit or not unit.workspace.has_files:
            return None
        if unit.workspace.is_filled or job in self.lanes_at_work:
            return unit.workspace.store.files
        return None

    async def annotate(self, event: Annotation) -> None:
        self._run.record(event)

    async def watch(self) -> None:
        await watching.watch(self._run, self._workspace, self.history.catch_up)

    def go(self, until: Until, job: str | None = None, *, after: asyncio.Event | None = None) -> asyncio.Task[None]:
        if not self.busy:
            self._limiter.stepping = until == "turn"
            self._limiter.inherited_wait = None
            halt = self.state.position.halt
            if halt and halt.kind in _HALTS_ABOUT_THE_MODEL:
                self._units.requester.lookup.forget_models()
        return self._driver.go(until, job, after)

    def go_on_after_handover(self, until: Until, after: asyncio.Event | None = None) -> None:
        """Go on where the last owner was. If that was waiting out a failure, the wait goes on too."""
        if self.busy:
            return
        wait = self.state.last_retry
        self.go(until, after=after)
        if wait and wait.until > time.time():
            self._limiter.inherited_wait = wait

    @property
    def is_detached(self) -> bool:
        return self._limiter.is_detached

    @property
    def unreached_goal(self) -> Until | None:
        """Return how far the run was asked to go, if it has paused short of that."""
        if self._driver.has_further_to_go:
            return self._driver.until
        return None

    def detach(self) -> None:
        """Take note that nobody will be watching, so that the run waits out more by default."""
        self._limiter.is_detached = True

    @property
    def can_take_a_message(self) -> bool:
        """Tell whether a message is sure to be read or answered. For a moment before the run stops, it is not."""
        is_landing = isinstance(self.state.position.intent, ev.LandingBegan)
        return not self.busy or not (is_landing or self._driver.is_stopping)

    def observe(self, relay: Callable[[Signal], None]) -> None:
        """Hear every signal, without taking the notices that wait for a front end."""
        self._run.relays.append(relay)

    def signal(self, signal: Signal) -> None:
        """Tell all who listen something that is not stored."""
        self._run.signal(signal)

    def set_pausing(self, *, on: bool) -> None:
        """Ask the run to stop when this turn ends, or take that request back."""
        self._driver.set_pausing(on=on)

    @property
    def checking(self) -> bool:
        return self._checks is not None and not self._checks.done()

    async def interrupt(self) -> None:
        if self._checks and self._checks.cancel():
            await asyncio.wait([self._checks])
        await self._driver.interrupt()

    def message(
        self,
        text: str,
        job: str | None = None,
        *,
        answers: bool = True,
        attachments: Attachments | None = None,
        key: str = "",
    ) -> None:
        """Send the agent a message. If a lane has asked a question, this answers it, and the lane goes on."""
        attachments = attachments or find_attachments(text, self.root)
        asking = None
        if answers:
            asking = self.state.lane_asking(job)
        note = registry.note(self.state.in_lane(asking), sendable(redact(text)), key)
        if asking:
            attachments.record_with(self._run, note, ev.InLane(asking, ev.Resumed()))
        else:
            attachments.record_with(self._run, note)

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        old = self.state.settings
        new = old.changed(changes)
        changes_model = new.choices != old.choices or new.base_url != old.base_url
        if self.state.start.demo and changes_model:
            raise Refusal(DEMO_ONLY)
        if new != old:
            self._run.record(ev.SettingsChanged(new.as_stored()))

    async def overview(self) -> list[str]:
        """Return a line for each of the projects and checks that will judge the work."""
        return await self._units.gate.overview()

    async def check(self, job: str | None = None) -> ev.Checked:
        """Run every check now, with no model, and in the job's lane if it has one. `interrupt` cancels this."""
        self._checks = asyncio.create_task(self._check(job))
        return await self._checks

    async def _check(self, job: str | None) -> ev.Checked:
        async with self._driver.exclusive():
            control = await self._control_of(job)
            return await control.manual.check()

    async def shell_variables(self) -> dict[str, str]:
        is_idle = not self.busy and not self.checking
        return await self._units.gate.installer.environment_for_user(preparing=is_idle)

    async def look_up_model(self) -> None:
        """Look up the model before the first turn, so that the user learns early of a wrong name or a small window."""
        try:
            await self._units.requester.describe_model(quietly=True)
        except Halt as halt:
            if not self.busy:
                raise Refusal(str(halt)) from halt

    async def accept_blind_suite(self) -> None:
        """Let building begin although the checks see too little. The baseline is taken again when the run goes on."""
        async with self._driver.exclusive(saving=False):  # the setup agent may be at work
            self._run.record(ev.BlindSuiteAccepted())

    async def accept(self, job: str | None = None) -> None:
        """Complete an active instruction whatever its checks say."""
        async with self._driver.exclusive():
            control = await self._control_of(self.target_lane(job))
            await control.manual.accept()
            await self._workspace.release_lanes()

    async def accept_what_waits(self) -> None:
        """Go on without the set-up that building waits on or, if there is none, accept the active instruction."""
        if self.state.waits_on_blind_suite:
            await self.accept_blind_suite()
        elif self.state.setting_up:
            await self.environment.call_off_setup()
        else:
            await self.accept()

    def target_lane(self, job: str | None) -> str | None:
        """Return the job's lane or, if it has none, the lane that the run has halted on or would go on with."""
        state = self.state
        lanes = state.live_lanes
        if not state.runs_in_lanes or not lanes:
            return None
        if self._has_live_lane(job):
            return job
        lane = state.halted_lane or lanes[0]
        return lane.id

    def _has_live_lane(self, job: str | None) -> bool:
        return any(lane.id == job for lane in self.state.live_lanes)

    async def _control_of(self, job: str | None) -> ControlUnit:
        """Return the control unit of the job's lane, with its files ready, or else the main one."""
        if job is None or not self._has_live_lane(job):
            return self._units.main
        unit = self._units.of(job)
        await unit.landing.follow_user(after_rest=True)
        return unit.control

    async def close(self) -> None:
        await self.interrupt()
        self.environment.close()
        await self._units.runners.close()
        await self._units.sessions.end_all()
        await self._units.requester.models.close()
        await self._units.toolbox.close()
        with suppress(Halt):
            await self._workspace.release_lanes()
        self._units.retire(but=set())
        self._workspace.close()
        await asyncio.to_thread(self._units.checkouts.clear)  # this also removes those that a crash has left
        self._run.close()
        self.lock.release()
