"""A run and a workspace as one lane has them, so that all which works on those works in a lane too."""

import asyncio
from collections.abc import Awaitable, Collection, Iterable
from functools import partial
from typing import TypeVar

from l2mac_tui.environment import sandbox
from l2mac_tui.environment.store_paths import lendable, paths_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import FromLane, Notice, Signal
from l2mac_tui.store.backups.copies import Taken
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.checkouts.lane_data import LaneCopies
from l2mac_tui.store.checkouts.lane_store import LaneCheckout, LaneStore, Loan
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import DataChange, Survey
from l2mac_tui.text import brief_list
from l2mac_tui.verification.gate import settings_for_processes
from l2mac_tui.workspace.backups import Safekeeping
from l2mac_tui.workspace.workspace import Workspace

_Result = TypeVar("_Result")


class LaneRun(Run):
    """What it records and signals names the lane."""

    def __init__(self, whole: Run, name: str) -> None:
        self.whole, self.name, self.journal, self.events = whole, name, whole.journal, whole.events

    @property
    def state(self) -> State:
        return self.whole.state.in_lane(self.name)

    def record(self, *batch: ev.Event) -> None:
        self.whole.record(*(ev.InLane(self.name, event) for event in batch))

    def record_later(self, event: ev.Event) -> None:
        self.whole.record_later(ev.InLane(self.name, event))

    def signal(self, signal: Signal) -> None:
        self.whole.signal(FromLane(self.name, signal))


class _LaneSafekeeping(Safekeeping):
    """Nothing of the user's is at risk in a checkout. But data that a command makes there must land too."""

    copies: LaneCopies

    def _own_places(self, store: FileStore, ignored: list[str], survey: Survey) -> set[str]:
        assert isinstance(store, LaneStore)
        # The sandbox leaves an empty file where it has mounted or hidden one.
        at_home = {path.removeprefix(store.repository.prefix) for path in store.ignored_at_home}
        places = store.data_places(ignored, survey.never_committed)
        return places - at_home.difference(store.lent) - set(store.mounted)

    async def copy_data(
        self, ignored: list[str], survey: Survey, hidden: Collection[str], *, guards_git: bool
    ) -> Taken:
        await self._call(lambda store: self.copies.note(self._own_places(store, ignored, survey)))
        return Taken([], [])

    async def settle(self, exposed: list[str], read_only: list[str]) -> None:
        """The user's own are elsewhere."""

    async def note_modes(self, paths: Iterable[str]) -> None:
        """A landing keeps those of the user's files."""

    async def note_users_change(self, paths: list[str]) -> None:
        """The user makes none here."""

    async def watching(self, work: Awaitable[_Result], by: str | None) -> _Result:
        return await work

    async def after_process(
        self, survey: Survey, by: str | None
    ) -> tuple[ev.DataChanged | None, dict[str, DataChange]]:
        """What the checks leave behind stays behind."""
        if not by:
            return None, {}
        changes, lost = await self._call(
            lambda store: self.copies.made(self._own_places(store, store.ignores.ignored_now(), survey))
        )
        if news := self.news("lost", lost):
            self._run.signal(Notice(f"Out of history and too large to copy, so it will not land: {brief_list(news)}"))
        return ev.DataChanged(changes, by) if changes else None, {}


class LaneWorkspace(Workspace):
    """`fill` comes before any other use."""

    def __init__(self, run: LaneRun, home: Workspace, checkout: LaneCheckout) -> None:
        self._run, self.store, self.thread, self.waits_for_user = run, home.store, home.thread, False
        self._name, self._home, self.checkout = run.name, home, checkout
        self._filled_for: object = None
        self._as_lent: object = None

    def _loan(self, home: FileStore, *, is_sandboxed: bool) -> tuple[Loan, object]:
        """With how those files stand now."""
        ignored, state = home.ignores.ignored_now(), self._run.state
        paths = paths_of(home, ignored, state.settings)
        places = lendable(home, ignored, tuple(state.history.left_out), paths, with_secrets=not is_sandboxed)
        listings = {place: listing_of(home.root, place) for place in places}
        return Loan(ignored, places, is_sandboxed), {
            place: each.files for place, each in listings.items() if each.files
        }

    async def _is_sandboxed(self) -> bool:
        return settings_for_processes(self._run.state).sandbox and not await asyncio.to_thread(sandbox.why_unavailable)

    async def follow_data(self) -> None:
        """Has it filled again if the user's files out of history have changed, as when an agent has asked for one."""
        if self.is_filled:
            _, now = await self._home.call(partial(self._loan, is_sandboxed=await self._is_sandboxed()))
            self._filled_for = self._filled_for if now == self._as_lent else None

    @property
    def is_filled(self) -> bool:
        """A lane gets a new history whenever it is moved, as by catching up or by a rollback."""
        return self._filled_for is self._run.state.history

    async def fill(self) -> None:
        if self.is_filled:
            return
        state, self._filled_for = self._run.state, None
        head, data = state.position.head, dict(state.lane.data if state.lane else {})
        is_sandboxed = await self._is_sandboxed()

        def make(home: FileStore) -> None:
            self.let_go()
            loan, self._as_lent = self._loan(home, is_sandboxed=is_sandboxed)
            self.store = store = LaneStore(home, self.checkout, self._name, head, loan)
            self.safekeeping = _LaneSafekeeping(self._run, store, self.call)
            self.safekeeping.copies = copies = LaneCopies(store.root, home.folder, self._home.safekeeping.copies)
            copies.fill(store.lent, data)
            store.ignores.protect([store.repository.prefix + path for path in data if path not in store.files])
            copies.note({*store.lent, *data}.difference(store.mounted))

        await self._home.call(make)
        self._filled_for = state.history

    def let_go(self) -> None:
        """On the store's thread."""
        if self.store is not self._home.store:
            self.store.repository.close()
