"""The run that a screen shows. This process owns it or follows it, and that changes when either side asks."""

import asyncio
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l2mac_tui.config.settings import Config
from l2mac_tui.config.variables import load_variables
from l2mac_tui.environment.consent import Ask, Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import DriveChanged, Waiting
from l2mac_tui.session import launch
from l2mac_tui.session.background import Background
from l2mac_tui.session.follower import Follower
from l2mac_tui.session.ownership import locking, wire
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import locate_run
from l2mac_tui.session.watched import Watched


@dataclass(frozen=True)
class Command:
    """What a run is taken over for."""

    stops_the_run: bool = False
    at_once: bool = False  # the turn in flight is not waited for
    reopening: launch.Reopening | None = None  # if the command came with the command line

    @property
    def changes(self) -> Mapping[str, Any]:
        return self.reopening.changes if self.reopening else {}


def _check_can_go_on(state: State, changes: Mapping[str, Any], root: Path) -> None:
    """Refuse to stop a run that works where it is, if this shell lacks its key or its variables."""
    state.settings = state.settings.changed(changes)
    try:
        load_variables(state.settings, root)
        if not state.start.demo:
            launch.check_models(state.choices_left, state.settings)
    except Refusal as refusal:
        raise Refusal(f"The run was not taken over, since it could not go on here. {refusal}") from refusal


def _go_on_as_before(session: Session, answer: wire.Answer, command_ended: asyncio.Event) -> None:
    if answer.was_detached:
        session.detach()
    if answer.goal and session.state.phase == "paused":
        session.go_on_after_handover("breakpoint" if answer.goal == "end" else answer.goal, command_ended)


class ShownRun:
    def __init__(self, session: Watched, config: Config, ask: Ask) -> None:
        self.session = session  # for looking. Commands go to `owned`
        self.on_switch: Callable[[Watched], None] = lambda _: None  # it gets the session that was shown until now
        self.is_in_use: Callable[[], bool] = lambda: False
        self._config = config
        self._ask = ask
        self._owner: Owner | None = None
        self._moving = asyncio.Lock()
        self._handing_over: asyncio.Task[None] | None = None
        self._background: Background | None = None

    @classmethod
    async def owning(cls, session: Session, config: Config, ask: Ask) -> "ShownRun":
        shown = cls(session, config, ask)
        await shown._own(session).listen()
        return shown

    @classmethod
    async def open(cls, root: Path, reopening: launch.Reopening, config: Config, ask: Ask) -> "ShownRun":
        """Open a stored run or, if another process owns it, follow it."""
        stored = await asyncio.to_thread(locate_run, root, reopening.number)
        if not stored.owner():
            try:
                return await cls.owning(await reopening.opener(Consent(ask)), config, ask)
            except locking.Owned:
                if not stored.owner():  # the other process works on another run
                    raise
        return cls(await asyncio.to_thread(Follower, root, stored.number), config, ask)

    @property
    def owned(self) -> Session | None:
        if self._owner and not self._owner.has_handed_over:
            return self._owner.session
        return None

    @property
    def is_moving(self) -> bool:
        return self._moving.locked()

    @property
    def is_leaving(self) -> bool:
        """Tell whether a process in the background is waiting to take the run."""
        return self._background is not None

    def announce_question(self, awaited: str) -> None:
        """Tell those who are away that this screen has a question or, with no words, that it is answered."""
        if not self._owner:
            return
        self._owner.session.signal(Waiting(awaited))
        if awaited:
            self._owner.notifier.notify(awaited)

    def go_as_asked(self) -> None:
        """Start an agent that was asked for when the run was opened, as with `replan`."""
        session = self.owned
        if not session:
            return
        has_asked = session.program.has_asked_for_agent
        if session.environment.has_asked_for_setup or (has_asked and session.state.planning):
            session.go("instruction")
        elif has_asked and session.state.program_has_ended:
            session.go("breakpoint")

    def _own(self, session: Session) -> Owner:
        self._owner = Owner(session, "screen", lambda: self.is_in_use(), self._begin_to_hand_over)
        return self._owner

    def _show(self, session: Watched) -> None:
        previous = self.session
        self.session = session
        self.on_switch(previous)

    # From following to owning

    async def take_over(self, command: Command, command_ended: asyncio.Event, withdrawn: asyncio.Event) -> None:
        """Become the owner.

        A run that was going on does so again, but only after the user's command, which might have cut a request off.
        """
        if self._handing_over:
            await self._handing_over
        async with self._moving:
            if self.owned:
                return
            follower = self.session
            refused_hosts = follower.refused_hosts  # the user's command may be to allow one
            if follower.busy and not command.stops_the_run:
                await asyncio.to_thread(_check_can_go_on, follower.state.snapshot(), command.changes, follower.root)
            request = wire.TakeOver(at_once=command.at_once)
            async with locking.taken_over(follower.stored, request, withdrawn) as answer:
                session, refusal = await self._open_for(command)
            session.environment.note_refused(refused_hosts)
            owner = self._own(session)
            self._show(session)
            self.go_as_asked()
            if answer:
                _go_on_as_before(session, answer, command_ended)
            await owner.listen()
            await follower.close()
        if refusal:
            raise refusal

    async def _open_for(self, command: Command) -> tuple[Session, Refusal | None]:
        """Open the run. If the command line is refused, the run has been stopped all the same, and must go on."""
        refusal = None
        if command.reopening:
            try:
                return await command.reopening.opener(Consent(self._ask)), None
            except Refusal as error:
                refusal = error
        return await self._reopen(Consent(self._ask)), refusal

    async def _reopen(self, consent: Consent) -> Session:
        return await launch.reopen(self.session.root, consent, {}, self.session.stored.number, self._config)

    # From owning to following

    def _begin_to_hand_over(self) -> None:
        self._handing_over = asyncio.create_task(self._hand_over())

    async def _hand_over(self) -> None:
        async with self._moving:
            owner = self._owner
            assert owner
            try:
                self._show(await asyncio.to_thread(Follower, self.session.root, self.session.stored.number))
            finally:
                await owner.close()

    async def leave_running(self) -> bool:
        """Have a process in the background take the run when this turn ends. Tell whether it has."""
        session = self.owned
        if not session or self._background:
            return False
        session.set_pausing(on=False)
        arguments = ["resume", "--detach", "-C", str(session.root), "--run", str(session.stored.number)]
        with tempfile.TemporaryFile() as errors:
            background = Background("take-over", arguments, errors)
            self._background = background
            try:
                status = await background.exit_status_or_started()
            finally:
                was_stopped = self._background is None
                self._background = None
                session.signal(DriveChanged())
            if status is None or was_stopped:
                return status is None
            errors.seek(0)
            raise Refusal(f"Not left running. {errors.read().decode(errors='replace').strip()}")

    async def stay(self) -> None:
        """Call off `leave_running`."""
        background = self._background
        self._background = None
        if background:
            await background.stop()

    async def close(self) -> None:
        if self._handing_over:
            await self._handing_over
        if self._owner and not self._owner.has_handed_over:
            await self._owner.close()
        else:
            await self.session.close()
