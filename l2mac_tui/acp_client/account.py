"""What an ACP agent has used. It is estimated call by call, and corrected when the agent reports it."""

from dataclasses import astuple, replace

from acp import schema

from l2mac_tui.journal.records import Usage
from l2mac_tui.llm.model_protocol import BYTES_PER_TOKEN, Json, whole_number

_MOST_TOKENS_UNREPORTED = 500_000


class Account:
    def __init__(self) -> None:
        self._of_ended_turns = Usage()
        self._of_this_turn = Usage()  # an estimate
        self._reported: Usage | None = None  # for this turn
        self._handed_on = Usage()
        self._cost: float | None = None  # of the whole session
        self._context_bytes = 0  # of all that has passed between us
        self._context_tokens = 0  # as the agent last reported them

    @property
    def is_report_due(self) -> bool:
        """Tell whether to stop its turn so as to hear its cost. Agents report only then, if they do at all."""
        may_report = self._cost is not None or self._of_ended_turns == Usage()
        return may_report and self._of_this_turn.unpriced > _MOST_TOKENS_UNREPORTED

    def add_to_context(self, size: int) -> None:
        self._context_bytes += size

    def estimate_request(self, reply_bytes: int) -> None:
        prompt = max(self._context_tokens, self._context_bytes // BYTES_PER_TOKEN)
        output = reply_bytes // BYTES_PER_TOKEN
        self._of_this_turn += Usage(fresh=prompt, output=output, unpriced=prompt + output)
        self._context_bytes += reply_bytes

    def take_update(self, update: schema.UsageUpdate) -> None:
        self._context_tokens = whole_number(update.used)
        if update.cost and update.cost.currency == "USD" and 0 <= update.cost.amount < float("inf"):
            self._cost = max(update.cost.amount, self._cost or 0)
            self._of_this_turn = replace(self._of_this_turn, unpriced=0)

    def take_report(self, reported: Json) -> None:
        """Take the tokens of the turn that is ending."""
        total = whole_number(reported.get("totalTokens"))
        output = whole_number(reported.get("outputTokens"))
        read = whole_number(reported.get("cachedReadTokens"))
        written = whole_number(reported.get("cachedWriteTokens"))
        # Agents disagree on whether the input includes what was cached, so it is worked out from the total.
        fresh = whole_number(total - output - read - written)
        if total:
            self._reported = Usage(fresh=fresh, cache_write=written, cache_read=read, output=output)

    def end_turn(self) -> None:
        used = self._reported or self._of_this_turn
        self._of_ended_turns += replace(used, unpriced=used.prompt + used.output)
        self._of_this_turn = Usage()
        self._reported = None

    def take_news(self) -> Usage:
        """Return how the total has changed since this was last called."""
        ended = self._of_ended_turns
        if self._cost is not None:
            ended = replace(ended, cost=self._cost, unpriced=0)
        total = ended + self._of_this_turn
        news = Usage(*(now - before for now, before in zip(astuple(total), astuple(self._handed_on), strict=True)))
        self._handed_on = total
        return news
