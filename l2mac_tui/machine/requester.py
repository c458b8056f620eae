"""Requests to the model: within the budget, retried where that can help, and always accounted for."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from l2mac_tui.config.endpoints import remembering_addresses
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.llm import apis
from l2mac_tui.llm.prices import price_of, priced
from l2mac_tui.llm.protocol import Json, ModelError, Models, Reply, Terms, avoiding
from l2mac_tui.machine import halts, replies
from l2mac_tui.machine.cache_lifetime import CacheLifetime
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Retrying, Waiting, Working

WAITS = (0.5, 1, 2, 4, 8, 16, 30, 30)
_LONGEST_WAIT = 300
_USEFUL_REPLY = 16_000  # tokens
QUIET_SECONDS = 45  # of silence, before the user is told
STALL_SECONDS = 120  # of silence in a reply that has begun, before it is asked for again
# Times as long: behind OpenAI's APIs models reason in silence, and local ones hold a call back until it is whole.
_SLOW_STARTERS = 5
_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class Requester:
    def __init__(self, run: Run, models: Models, limiter: RateLimiter) -> None:
        self._run = run
        self.models = models
        self._limiter = limiter
        self._described = limiter.described
        self.in_flight: Json | None = None
        self._cache = CacheLifetime()
        self._stalls = 0

    def look_again(self) -> None:
        """After a halt, the user may have changed the server."""
        self._described.clear()

    async def describe_model(self, *, quietly: bool = False) -> None:
        """Of the agent that is due. Once each time that the run is opened, since windows and prices change."""
        run = self._run
        choice = self._run.state.choice
        known = run.state.models.get(choice)
        if known and choice in self._described:
            return
        choices = [] if run.state.start.demo else [choice]
        if (settings := remembering_addresses(run.state.settings, choices)) != run.state.settings:
            run.record(ev.SettingsChanged(settings.as_stored()))
        if not quietly:
            run.signal(Working("looking up the model"))
        info = await self._retried(
            lambda: self.models.describe(choice, run.state.settings), () if quietly else WAITS[:3]
        )
        if known and known.label == info.label:  # what refusals have taught still holds
            leave_out = tuple(dict.fromkeys((*known.leave_out, *info.leave_out)))
            info = replace(info, leave_out=leave_out, max_output=info.max_output or known.max_output)
            info = replace(info, efforts=known.efforts if info.efforts is None else info.efforts)
        self._described.add(choice)
        if info != known:
            run.record(ev.ModelDescribed(info, choice))

    async def take_turn(self, agent: Agent, kinds: replies.CallKinds) -> None:
        """Records the agent's next reply or, if the server will not take its context, retires it."""
        most = sys.maxsize
        self._cache.note_request()

        async def attempt() -> None:
            nonlocal most
            while True:
                terms = await self._wait_for_terms(agent, most)
                size = context_window.size(agent)
                state = self._run.state
                cost = halts.at_most(state, agent.model, size, terms.max_tokens, long_cache=terms.long_cache)
                try:
                    with self._limiter.reserving(cost):
                        return await self._attempt(agent, terms, kinds)
                except ModelError as error:
                    if error.kind == "overflow" and (room := _room_for_reply(agent, error, terms)):
                        most = room
                    elif error.kind in ("overflow", "stale"):
                        return self._run.record(*_retirement(agent, error))
                    elif not self._learn(agent.model, error):
                        raise
                    elif error.kind == "effort":  # an agent keeps its effort, so a new one takes over
                        return None

        await self._retried(attempt, WAITS)

    async def _wait_for_terms(self, agent: Agent, most: int) -> Terms:
        """Other lanes may have met a rate limit, or have requests on their way that could use up the budget."""
        while True:
            terms = self._terms(agent, most)
            if seconds := self._limiter.seconds_to_wait(agent.model.provider):
                self._run.signal(Working("waiting for the server's rate limit"))
                await asyncio.sleep(seconds)
            elif room := self._share_of_budget(agent, terms):
                return terms._replace(max_tokens=room)
            else:
                self._run.signal(Working("waiting for other lanes' replies, to keep within the limit"))
                await self._limiter.until_released()

    def _share_of_budget(self, agent: Agent, terms: Terms) -> int:
        """The reply's length. It leaves the other lanes their share, as long as that is a useful one."""
        state = self._run.state
        reserved = self._limiter.reserved
        if not state.lane:
            return terms.max_tokens
        try:
            left = halts.check_budget(
                state, agent.model, context_window.size(agent), long_cache=terms.long_cache, reserved=reserved
            )
        except Halt:
            return 0
        least = min(terms.max_tokens, _USEFUL_REPLY)
        if left is not None and left < least:
            return 0
        idle = max(state.settings.parallel - len(reserved), 1)
        return terms.max_tokens if left is None else min(terms.max_tokens, max(left // idle, least))

    def _terms(self, agent: Agent, most: int) -> Terms:
        state = self._run.state
        size = context_window.size(agent)
        price = price_of(agent.model, state.settings.prices, size)
        checked = state.position.checked
        long_cache = bool(price and agent.model.api == "messages" and "ttl" not in agent.model.leave_out)
        if price and long_cache:
            seconds = checked.seconds if checked else 0
            new = context_window.unsent(agent)
            long_cache = self._cache.hour_is_cheaper(
                price, size, new, check_seconds=seconds, stepping=self._limiter.stepping
            )
        affordable = halts.check_budget(state, agent.model, size, long_cache=long_cache)
        last = next((message for message in reversed(agent.messages) if isinstance(message, ev.Replied)), None)
        must_call = bool(last and last.fingerprint == ev.NO_CALLS and not agent.summarising)
        return Terms(min(context_window.reply_room(agent), affordable or most, most), must_call, long_cache)

    def _learn(self, model: ModelInfo, error: ModelError) -> bool:
        """Whether later requests will avoid what the server has refused."""
        choice = self._run.state.choice_of(model)
        if not (wiser := avoiding(self._run.state.models.get(choice, model), error)):
            return False
        if error.kind == "reply_limit":
            self._run.signal(Notice(f"Replies of {model.label} are limited to {error.window:,} tokens: {error}."))
        elif error.kind == "effort":
            self._run.signal(Notice(f"{model.label} gets the nearest effort that it has: {error}."))
        elif error.field != "max_tokens":  # which only goes by another name
            self._run.signal(Notice(f"Requests to {model.label} leave out {error.field}, which it refuses: {error}."))
        self._run.record(ev.ModelDescribed(wiser, choice))
        return True

    async def _attempt(self, agent: Agent, terms: Terms, kinds: replies.CallKinds) -> None:
        run = self._run
        reply = Reply()
        model = agent.model
        run.journal.reserve_space()
        self.in_flight = body = apis.encode(context_window.request(run.journal, agent, terms))
        run.signal(Working("summarising" if agent.summarising else "waiting for the model"))
        outcome: list[ev.Event] = []
        try:
            await self._listening(self.models.stream(model, run.state.settings, body, reply, run.signal), reply, model)
            if reply.stop_reason == "refusal":
                why = reply.detail or "no reason given"
                raise Halt("refusal", f"The model refused to go on ({why}). Edit the instruction, then resume.")
            if reply.stop_reason == "schema_enforcement_failed":
                raise ModelError("transient", "The model could not make a valid call.")
            outcome = replies.events_of(run, agent, reply, terms, kinds)
        finally:
            self.in_flight = None
            if reply.has_begun:  # where the server gave no count, ours stands in, so that the limits hold
                usage = replace(
                    reply.usage,
                    requests=1,
                    fresh=reply.usage.fresh if reply.usage.prompt else context_window.size(agent),
                )
                usage = priced(usage, model, run.state.settings.prices, long_cache=terms.long_cache)
                outcome.insert(0, ev.Spent(agent.started.instruction, usage, agent.started.role, model.label))
            if outcome:
                run.record_paid(*outcome)

    async def _listening(self, streaming: Awaitable[None], reply: Reply, model: ModelInfo) -> None:
        """Says when the server is silent, and gives up on a reply that has stopped. Each time it waits longer."""
        is_slow = model.api != "messages" or not price_of(model, {})
        patience = STALL_SECONDS * (_SLOW_STARTERS if is_slow else 1) * 2**self._stalls
        told = False
        task = asyncio.ensure_future(streaming)
        try:
            while not (await asyncio.wait([task], timeout=QUIET_SECONDS / 20))[0]:
                silence = time.monotonic() - reply.heard_at
                if reply.has_begun and silence > patience:
                    self._stalls += 1
                    raise ModelError("transient", f"The reply stopped for {silence:.0f} seconds.")
                if told != (silence > QUIET_SECONDS):
                    told = not told
                    then = f"; a retry follows at {patience:g}" if reply.has_begun else "; still waiting"
                    self._run.signal(
                        Waiting(f"the server has been silent for {QUIET_SECONDS:g} seconds{then}" if told else "")
                    )
            task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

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
                if error.is_crowded and self._run.state.lane:
                    self._limiter.hold_back(self._run.state.model.provider, seconds)
                self._run.signal(Retrying(str(error), seconds, failures))
            await asyncio.sleep(seconds)


def _room_for_reply(agent: Agent, error: ModelError, terms: Terms) -> int | None:
    """Some servers count the reply's limit against the window. Then a lower limit is all that is needed."""
    if not (error.window and error.prompt) or error.window < agent.started.window:
        return None
    room = error.window - error.prompt - context_window.MARGIN
    return room if context_window.SUMMARY_TOKENS <= room < terms.max_tokens else None


def _retirement(agent: Agent, error: ModelError) -> list[ev.Event]:
    if error.kind == "stale":
        return [ev.AgentRetired("rejected")]
    retired = ev.AgentRetired("overflow")
    if error.window and error.window < agent.started.window:
        return [retired, ev.WindowLearned(error.window, agent.model.label)]
    if error.window and agent.turns:
        return [retired]
    # No limit was named, or even a first message is larger than we count it: all must get smaller.
    smaller = min(agent.started.window, max(context_window.size(agent), 4096)) * 9 // 10
    return [retired, ev.WindowLearned(smaller, agent.model.label)]
