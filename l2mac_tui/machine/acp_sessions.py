"""Ends the session of each ACP agent whose work is over, and records what it reports then."""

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

    async def end_finished(self) -> None:
        if self._open:
            agents = [position.agent for position in self._run.state.positions]
            await self._end(self._open.keys() - {agent.key for agent in agents if agent and not agent.retired})

    async def end_all(self) -> None:
        await self._end(set(self._open))
        await asyncio.gather(*self._endings, return_exceptions=True)

    async def _end(self, keys: set[str]) -> None:
        endings = [asyncio.create_task(self._end_one(key, self._open.pop(key))) for key in keys]
        self._endings.update(endings)
        for ending in endings:
            await asyncio.shield(ending)  # an interrupt must not lose what was spent
            self._endings.discard(ending)

    async def _end_one(self, key: str, started: ev.AgentStarted) -> None:
        usage = await self._models.end_agent(key)
        if usage != Usage():
            self._run.record_paid(ev.Spent(started.instruction, usage, started.role, started.model.label))
