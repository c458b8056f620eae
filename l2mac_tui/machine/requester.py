"""Makes requests to the model: within the budget, retried where that can help, and always accounted for."""

import logging
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt, KeyNeeded
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm import apis
from l2mac_tui.llm.model_protocol import Json, ModelError, Models, Reply, RequestOptions, adapt_to_refusal
from l2mac_tui.llm.prices import priced
from l2mac_tui.machine import halts, replies
from l2mac_tui.machine.acp_sessions import AcpSessions
from l2mac_tui.machine.cache_lifetime import CacheLifetime
from l2mac_tui.machine.model_lookup import ModelLookup
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.machine.request_options import OptionsChooser
from l2mac_tui.machine.retries import LOOKUP_RETRIES, Retries, halt_for
from l2mac_tui.machine.silence import SilenceWatcher
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working
from l2mac_tui.text import count

_SMALL_WINDOW = 4096  # tokens
_SHRUNK_WINDOW_PERCENT = 90
_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


@dataclass
class _Turn:
    """What stays the same, or is remembered, across the requests for one reply."""

    agent: Agent
    kinds: replies.CallKinds
    reply_limit: int = sys.maxsize  # lowered if the server says that a longer reply does not fit


class Requester:
    def __init__(self, run: Run, models: Models, limiter: RateLimiter, sessions: AcpSessions) -> None:
        self.models = models
        self.sessions = sessions
        self.in_flight: Json | None = None
        self.lookup = ModelLookup(run, models, limiter)
        self._run = run
        self._limiter = limiter
        self._cache = CacheLifetime()
        self._options = OptionsChooser(run, limiter, self._cache)
        self._silence = SilenceWatcher(run)

    async def describe_model(self, *, quietly: bool = False) -> None:
        """Look up the model of the agent that is due.

        This is done once each time that the run is opened, since windows and prices change.
        """
        choice = self._run.state.choice
        if self.lookup.is_described(choice):
            return
        retries = None
        if not quietly:
            self._run.signal(Working("looking up the model"))
            retries = Retries(LOOKUP_RETRIES)
        await self._with_retries(lambda: self.lookup.describe(choice), retries)

    async def take_turn(self, agent: Agent, kinds: replies.CallKinds) -> None:
        """Record the agent's next reply or, if the server will not take its context, retire the agent."""
        self._cache.note_request()
        self.sessions.note(agent)
        turn = _Turn(agent, kinds)
        await self._with_retries(lambda: self._request_and_adapt(turn), Retries())

    async def _request_and_adapt(self, turn: _Turn) -> None:
        """Send the request, and send it again in another form for as long as that avoids a refusal."""
        agent = turn.agent
        while True:
            options = await self._options.wait_for_options(agent, turn.reply_limit)
            worst_case = halts.worst_case_usage(
                self._run.state,
                agent.model,
                context_window.size(agent),
                options.max_tokens,
                long_cache=options.long_cache,
            )
            model = agent.model
            try:
                with self._limiter.reserving(worst_case):
                    await self._request(agent, options, turn.kinds)
                return
            except ModelError as error:
                lower_limit = _reply_limit_that_fits(agent, error, options)
                if lower_limit:
                    turn.reply_limit = lower_limit
                    continue
                if error.kind in ("overflow", "stale"):
                    self._run.record(*_retirement_events(agent, error))
                    return
                if error.kind == "last_picture":
                    self._run.signal(Notice(f"This agent gets a sentence in place of further pictures: {error}."))
                    self._run.record(ev.PicturesRefused(error.most_pictures))
                    continue
                has_another_lane_learned = agent.model != model
                if not self._learn_from_refusal(agent.model, error) and not has_another_lane_learned:
                    raise
                if error.kind == "effort":  # an agent keeps its effort, so a new one takes over
                    return

    def _learn_from_refusal(self, model: ModelInfo, error: ModelError) -> bool:
        """Have later requests avoid what the server has refused. Return False if they cannot."""
        run = self._run
        choice = run.state.choice_of(model)
        adapted = adapt_to_refusal(run.state.models.get(choice, model), error)
        if adapted is None:
            return False
        if error.kind == "reply_limit":
            run.signal(Notice(f"Replies of {model.label} are limited to {error.window:,} tokens: {error}."))
        elif error.kind == "effort":
            run.signal(Notice(f"{model.label} gets the nearest effort that it has: {error}."))
        elif error.kind == "pictures" and error.most_pictures:
            most = count(error.most_pictures, "picture")
            run.signal(Notice(f"Each agent on {model.label} is shown at most {most}: {error}."))
        elif error.kind == "pictures":
            run.signal(Notice(f"{model.label} cannot see, so it gets a sentence in place of each picture: {error}."))
        elif error.kind == "field" and error.field != "max_tokens":  # that one only goes by another name
            run.signal(Notice(f"Requests to {model.label} leave out {error.field}, which it refuses: {error}."))
        run.record(ev.ModelDescribed(adapted, choice))
        return True

    async def _request(self, agent: Agent, options: RequestOptions, kinds: replies.CallKinds) -> None:
        """Send one request and record its reply. What it has cost is recorded even if it fails."""
        run = self._run
        reply = Reply()
        model = agent.model
        run.journal.reserve_space()
        body = apis.encode(context_window.request(run.journal, agent, options))
        self.in_flight = body
        run.signal(Working("summarising" if agent.summarising else "waiting for the model"))
        events: list[ev.Event] = []
        try:
            streaming = self.models.stream(model, run.state.settings, body, reply, run.signal)
            await self._silence.watch(streaming, reply, model)
            _check_stop_reason(reply)
            events = replies.events_of(run, agent, reply, options, kinds)
        except ModelError as error:
            error.was_paid_for = reply.has_begun
            raise
        finally:
            self.in_flight = None
            if reply.has_begun:
                events.insert(0, self._spent_event(agent, model, reply, options))
            if events:
                run.record_paid(*events)

    def _spent_event(self, agent: Agent, model: ModelInfo, reply: Reply, options: RequestOptions) -> ev.Spent:
        usage = reply.billed
        if usage is None:
            usage = reply.usage
            if not usage.prompt:  # the server gave no count, so ours is used and the limits still hold
                usage = replace(usage, fresh=context_window.size(agent))
            usage = priced(usage, model, self._run.state.settings.prices, long_cache=options.long_cache)
        return ev.Spent(agent.started.instruction, replace(usage, requests=1), agent.started.role, model.label)

    async def _finish_inherited_wait(self) -> None:
        wait = self._limiter.inherited_wait
        self._limiter.inherited_wait = None
        is_same_server = bool(self._run.state.models)  # a change of the model or its address empties that
        if wait and is_same_server:
            seconds = max(wait.until - time.time(), 0)
            self._run.record(replace(wait, seconds=seconds))
            await self._limiter.wait(seconds)

    async def _with_retries(self, attempt: Callable[[], Awaitable[_Result]], retries: Retries | None) -> _Result:
        """Return what `attempt` returns, trying it again for as long as `retries` allows. Halt if it cannot succeed."""
        run = self._run
        choice = run.state.choice
        if retries:
            await self._finish_inherited_wait()
        while True:
            try:
                return await attempt()
            except ModelError as error:
                log.debug("request failed (%s): %s", error.kind, error)
                if error.kind == "key":
                    raise KeyNeeded(str(error), choice) from error
                if retries is None:
                    raise halt_for(error) from error
                seconds = retries.seconds_after(error, self._limiter.max_wait(run.state))
                if error.is_overloaded and run.state.lane:
                    self._limiter.hold_back(run.state.model.provider, seconds)
                run.record(ev.Retrying(redact(str(error)), seconds, retries.failures, time.time() + seconds))
            await self._limiter.wait(seconds)


def _check_stop_reason(reply: Reply) -> None:
    if reply.stop_reason == "refusal":
        reason = reply.detail or "no reason given"
        raise Halt("refusal", f"The model refused to go on ({reason}). Edit the instruction, then resume.")
    if reply.stop_reason == "schema_enforcement_failed":
        raise ModelError("transient", "The model could not make a valid call.", is_models_fault=True)


def _reply_limit_that_fits(agent: Agent, error: ModelError, options: RequestOptions) -> int | None:
    """Return a lower reply limit, if that is all that an overflow needs. Some servers count it against the window."""
    if error.kind != "overflow" or not error.window or not error.prompt:
        return None
    if error.window < agent.started.window:
        return None
    room = error.window - error.prompt - context_window.MARGIN
    if context_window.SUMMARY_TOKENS <= room < options.max_tokens:
        return room
    return None


def _retirement_events(agent: Agent, error: ModelError) -> list[ev.Event]:
    """Return the events that retire an agent whose context the server refused, and note what the window must be."""
    if error.kind == "stale":
        return [ev.AgentRetired("lost" if agent.model.is_acp else "rejected")]
    retired = ev.AgentRetired("overflow")
    if error.window and error.window < agent.started.window:
        return [retired, ev.WindowLearned(error.window, agent.model.label)]
    if error.window and agent.turns:
        return [retired]
    # The server named no limit, or even a first message is larger than we count it. So the window must shrink.
    refused_size = max(context_window.size(agent), _SMALL_WINDOW)
    smaller = min(agent.started.window, refused_size) * _SHRUNK_WINDOW_PERCENT // 100
    return [retired, ev.WindowLearned(smaller, agent.model.label)]
