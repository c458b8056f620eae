"""Chooses each request's options: how long the reply may be, whether it must call a tool, and how it is cached."""

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm.model_protocol import RequestOptions
from l2mac_tui.llm.prices import price_of
from l2mac_tui.machine import halts
from l2mac_tui.machine.cache_lifetime import CacheLifetime
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working

_USEFUL_REPLY = 16_000  # tokens


class OptionsChooser:
    def __init__(self, run: Run, limiter: RateLimiter, cache: CacheLifetime) -> None:
        self._run = run
        self._limiter = limiter
        self._cache = cache

    async def wait_for_options(self, agent: Agent, reply_limit: int) -> RequestOptions:
        """Return the options of the agent's next request, once it may be sent.

        Other lanes may have met a rate limit, or have requests in flight that could use up the budget.
        """
        while True:
            options = self._choose(agent, reply_limit)
            seconds = self._limiter.seconds_to_wait(agent.model.provider)
            if seconds:
                self._run.signal(Working("waiting for the server's rate limit"))
                await self._limiter.wait(seconds)
                continue
            max_tokens = self._share_of_budget(agent, options)
            if max_tokens:
                return options._replace(max_tokens=max_tokens)
            self._run.signal(Working("waiting for other lanes' replies, to keep within the limit"))
            await self._limiter.wait_for_release()

    def _choose(self, agent: Agent, reply_limit: int) -> RequestOptions:
        prompt_tokens = context_window.size(agent)
        long_cache = self._wants_long_cache(agent, prompt_tokens)
        affordable = halts.check_budget(self._run.state, agent.model, prompt_tokens, long_cache=long_cache)
        max_tokens = min(context_window.reply_room(agent), reply_limit)
        if affordable:
            max_tokens = min(max_tokens, affordable)
        must_call = _last_reply_had_no_calls(agent) and not agent.summarising
        return RequestOptions(max_tokens, must_call, long_cache)

    def _wants_long_cache(self, agent: Agent, prompt_tokens: int) -> bool:
        state = self._run.state
        model = agent.model
        price = price_of(model, state.settings.prices, prompt_tokens)
        if not price or model.api != "messages" or "ttl" in model.leave_out:
            return False
        checked = state.position.checked
        return self._cache.hour_is_cheaper(
            price,
            context_tokens=prompt_tokens,
            new_tokens=context_window.unsent(agent),
            check_seconds=checked.seconds if checked else 0,
            stepping=self._limiter.stepping,
        )

    def _share_of_budget(self, agent: Agent, options: RequestOptions) -> int:
        """Return how long this lane's reply may be, or 0 if the lane must wait.

        The other lanes are left their share of the budget, as long as a share is enough for a useful reply.
        """
        state = self._run.state
        if not state.lane:
            return options.max_tokens
        reserved = self._limiter.reserved
        prompt_tokens = context_window.size(agent)
        try:
            affordable = halts.check_budget(
                state, agent.model, prompt_tokens, long_cache=options.long_cache, reserved=reserved
            )
        except Halt:
            return 0
        if affordable is None:
            return options.max_tokens
        shortest_useful = min(options.max_tokens, _USEFUL_REPLY)
        if affordable < shortest_useful:
            return 0
        idle_lanes = max(state.settings.parallel - len(reserved), 1)
        share = max(affordable // idle_lanes, shortest_useful)
        return min(options.max_tokens, share)


def _last_reply_had_no_calls(agent: Agent) -> bool:
    for message in reversed(agent.messages):
        if isinstance(message, ev.Replied):
            return message.fingerprint == ev.NO_CALLS
    return False
