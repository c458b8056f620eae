"""The ending of an instruction that worked in the user's work tree."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from l2mac_tui.journal import events as ev
from l2mac_tui.recording.run import Run
from l2mac_tui.workspace.protocols import Objection


class DirectEnding:
    """Every write is on the branch already, so there is nothing to wait for or to merge."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        yield

    async def objection_to_agent(self, conflicts_reason: str) -> Objection | None:
        return None

    async def objection_to_user(self) -> str | None:
        return None

    async def complete(self, results: Sequence[ev.CallEnded], completed: ev.Completed, conflicts_reason: str) -> bool:
        self._run.record(*results, completed)
        return True
