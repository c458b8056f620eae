"""Ends the session of each ACP agent whose work is over, and records what agents report between their calls."""

import asyncio

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm.model_protocol import Models
from l2mac_tui.recording.run import Run


class AcpSessions:
    def __init__(self, run: Run, models: Models) -> None:
        """`run` is the whole run, and not a lane."""
        self._run = run
        self._models = models
        self._open: dict[str, ev.AgentStarted] = {}  # by the agent's key
        self._endings: set[asyncio.Task[None]] = set()

    def note(self, agent: Agent) -> None:
        if agent.model.is_acp:
            self._open[agent.key] = agent.started

    async def settle(self) -> None:
        """End the sessions that are over. The others may have reported a cost since their last call."""
        if not self._open:
            return
        agents = [position.agent for position in self._run.state.positions]
        await self._end(self._open.keys() - {agent.key for agent in agents if agent and not agent.retired})
        for key, started in list(self._open.items()):
            await self._record_usage(key, started, ending=False)

    async def end_all(self) -> None:
        await self._end(set(self._open))
        await asyncio.gather(*self._endings, return_exceptions=True)

    async def _end(self, keys: set[str]) -> None:
        endings = [asyncio.create_task(self._record_usage(key, self._open.pop(key), ending=True)) for key in keys]
        self._endings.update(endings)
        for ending in endings:
            await asyncio.shield(ending)  # an interrupt must not lose what was spent
            self._endings.discard(ending)

    async def _record_usage(self, key: str, started: ev.AgentStarted, *, ending: bool) -> None:
        usage = await self._models.settle_agent(key, ending=ending)
        if usage != Usage():
            self._run.record_paid(ev.Spent(started.instruction, usage, started.role, started.model.label))
