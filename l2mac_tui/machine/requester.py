"""Requests to the model: within the budget, retried where that can help, and always accounted for."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Agent
from l2mac_tui.llm.prices import priced
from l2mac_tui.llm.protocol import Json, Model, ModelError, Reply
from l2mac_tui.machine import replies
from l2mac_tui.runtime import context, halts
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.signals import Retrying, Working

WAITS = (0.5, 1, 2, 4, 8, 16, 30, 30)
_LONGEST_WAIT = 300
_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class Requester:
    def __init__(self, run: Run, model: Model) -> None:
        self._run, self.model = run, model
        self.in_flight: Json | None = None

    async def describe_model(self) -> None:
        self._run.signal(Working("looking up the model"))
        info = await self._retried(lambda: self.model.describe(self._run.state.settings.model), WAITS[:3])
        self._run.record(ev.ModelDescribed(info))

    async def take_turn(self, agent: Agent) -> None:
        """Records the agent's next reply or, if the server will not take its context, retires it."""
        await self._retried(lambda: self._attempt(agent), WAITS)

    async def _attempt(self, agent: Agent) -> None:
        run, reply = self._run, Reply()
        affordable = halts.check_budget(run.state, context.size(agent))
        max_tokens = min(context.reply_room(agent), affordable or sys.maxsize)
        run.journal.reserve_space()
        self.in_flight = context.request_body(run.journal, agent, max_tokens)
        run.signal(Working("summarising" if agent.summarising else "waiting for the model"))
        outcome: list[ev.Event] = []
        try:
            await self.model.stream(self.in_flight, reply, run.signal)
            if reply.stop_reason == "refusal":
                why = reply.detail or "no reason given"
                raise Halt("refusal", f"The model refused to go on ({why}). Edit the instruction, then resume.")
            if reply.stop_reason == "schema_enforcement_failed":
                raise ModelError("transient", "The model could not make a valid call.")
            outcome = replies.events_of(run, agent, reply, max_tokens)
        except ModelError as error:
            if error.kind not in ("overflow", "stale"):
                raise
            outcome = [ev.AgentRetired("overflow" if error.kind == "overflow" else "rejected")]
            if error.kind == "overflow" and error.window and error.window < agent.started.window:
                outcome.append(ev.WindowLearned(error.window))
            elif error.kind == "overflow" and not (error.window and agent.turns):
                # No limit was named, or even a first message is larger than we count it: all must get smaller.
                outcome.append(ev.WindowLearned(min(agent.started.window, max(context.size(agent), 4096)) * 9 // 10))
        finally:
            self.in_flight = None
            if reply.usage.requests:
                usage = priced(reply.usage, agent.started.model.name, run.state.settings.prices)
                outcome.insert(0, ev.Spent(agent.started.instruction, usage, agent.started.role))
            if outcome:
                run.record_paid(*outcome)

    async def _retried(self, attempt: Callable[[], Awaitable[_Result]], waits: tuple[float, ...]) -> _Result:
        failures = 0
        while True:
            try:
                return await attempt()
            except ModelError as error:
                log.debug("request failed (%s): %s", error.kind, error)
                if error.kind != "transient":
                    raise Halt("api", str(error)) from error
                if failures == len(waits):
                    raise Halt("api", f"{error} Gave up after {failures + 1} tries; resume to try again.") from error
                seconds = max(error.retry_after or 0, waits[failures])
                if seconds > _LONGEST_WAIT:
                    raise Halt(
                        "api", f"{error} It asks for a wait of {seconds / 60:.0f} minutes; resume then."
                    ) from error
                failures += 1
                self._run.signal(Retrying(str(error), seconds, failures))
            await asyncio.sleep(seconds)
