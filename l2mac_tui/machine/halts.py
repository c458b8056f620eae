"""The limits that are checked before every request, so that a run never spins and never overspends."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import APP, Settings, config_file
from l2mac_tui.errors import Halt, KeyNeeded, ModelFailed
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.prices import MILLION, lacks_a_price, price_of, priced
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import clip, one_line

_MOST_REPEATS = 4
_MOST_IDLE_INSTRUCTIONS = 3
_SHORTEST_REPLY = 200  # tokens
# How much of the model's words a halt quotes.
_CALL_QUOTE_LENGTH = 120
_ANSWER_QUOTE_BYTES = 600
_ANSWER_QUOTE_LENGTH = 700  # leaves room for the note that `clip` adds
_STUCK_ADVICE = "Send it a message or edit the instruction, then resume."
_ACP_ADVICE = "`doctor --live` shows whether it can. If so, send it a message, then resume."
_CALL_AS_TEXT = re.compile(r"<tool_call|<function|<invoke|\[TOOL_CALLS|\"(arguments|parameters)\" ?:")
log = logging.getLogger(__name__)


def halted_by(error: Exception) -> ev.Halted:
    """Return the event that records why an error has stopped the run."""
    if isinstance(error, KeyNeeded):
        return ev.Halted(error.kind, redact(str(error)), key_for=error.choice)
    if isinstance(error, Halt):
        return ev.Halted(error.kind, redact(str(error)))
    if isinstance(error, OSError) and error.errno in disk.NO_ROOM:
        path = Path(error.filename or platformdirs.user_cache_path(APP))
        return halted_by(disk.full(path))
    log.error("unexpected fault", exc_info=error)
    fault = one_line(redact(f"{type(error).__name__}: {error}"))
    return ev.Halted("fault", f"l2mac-tui has a fault ({fault}). The run is saved; --debug-log has more.")


def larger_window(model: ModelInfo) -> str:
    """Return advice on how to give this model a larger context window."""
    if model.is_ollama:
        return "restart Ollama with a larger OLLAMA_CONTEXT_LENGTH"
    return "raise --context-window"


def check_progress(state: State, blobs: Blobs) -> None:
    """Halt if the agent has used up its turns, or the run is getting nowhere."""
    agent = state.position.agent
    if agent is None:
        if state.registry.idle_instructions >= _MOST_IDLE_INSTRUCTIONS:
            reason = "Agents keep adding instructions that change nothing. Delete or edit the next, then resume."
            raise Halt("stuck", reason)
        return

    if agent.model.label != state.model.label:  # a new agent is about to take over, with a new allowance
        return

    allowance = state.position.allowance
    if allowance.turns >= state.settings.max_turns:
        who = _name_of_work(state, agent)
        reason = f"{who} has used its {allowance.turns} turns. Resume for as many again, or raise --max-turns."
        raise ModelFailed("turns", reason, "turns")
    if allowance.repeats >= _MOST_REPEATS:
        what, advice = _why_stuck(agent, blobs)
        raise ModelFailed("stuck", f"{what} {advice}", "stuck", what)
    restarts = allowance.restarts_without_change
    role = ROLES[agent.started.role]
    if agent.retired and restarts >= role.most_restarts:
        reason = f"The agent was restarted {restarts} times without {role.when_stuck}, or {larger_window(agent.model)}."
        raise ModelFailed("stuck", reason, "stuck", f"The agent was restarted {restarts} times in vain.")


def _name_of_work(state: State, agent: Agent) -> str:
    number = state.registry.number_of(agent.started.instruction)
    if number:
        return f"Instruction {number}"
    if state.planning:
        return "Planning"
    if state.setting_up:
        return "The setup agent"
    return "The reviewer"


def _why_stuck(agent: Agent, blobs: Blobs) -> tuple[str, str]:
    """Return what has happened, and what the user can do."""
    replies = [message for message in agent.messages if isinstance(message, ev.Replied)]
    last = replies[-1]
    if last.fingerprint == ev.CUT_OFF:
        if not last.content:
            return "The model keeps thinking until its reply is cut off.", "Lower --effort or split the instruction."
        return "The model's replies keep being cut off at their length limit.", "Split the instruction, then resume."
    if last.fingerprint != ev.NO_CALLS:
        return "The model keeps repeating the same calls, and no file changes.", _STUCK_ADVICE
    text = _latest_text(replies[-_MOST_REPEATS:], blobs)
    if agent.model.is_acp:
        return f"The ACP agent calls none of our tools. {_last_words(text)}", _ACP_ADVICE
    return _why_no_calls(text)


def _latest_text(replies: list[ev.Replied], blobs: Blobs) -> str:
    for reply in reversed(replies):
        for block in context_window.blocks_of(blobs, reply):
            if block["type"] == "text":
                return str(block["text"])
    return ""


def _why_no_calls(text: str) -> tuple[str, str]:
    if _CALL_AS_TEXT.search(text):
        quote = one_line(text, _CALL_QUOTE_LENGTH)
        return (
            f"The model writes its calls as text (“{quote}”), so none can be run.",
            "Its server may lack a chat template for tools (llama.cpp needs --jinja). Try `doctor --live`, or another "
            "model.",
        )
    return f"The model keeps answering without calling a tool. {_last_words(text)}", _STUCK_ADVICE


def _last_words(text: str) -> str:
    if not text:
        return "Its replies are empty."
    quote = one_line(clip(text, _ANSWER_QUOTE_BYTES), _ANSWER_QUOTE_LENGTH)
    return f"It last said: “{quote}”"


def cost_limit_problem(model: ModelInfo, settings: Settings) -> str | None:
    """Say why the cost limit that the user gave would not hold, or return None if there is nothing to say."""
    # A user who has also given a token limit knows that the price may be unknown.
    if settings.limits_given != ("max_cost",):
        return None
    if not lacks_a_price(model, settings.prices):
        return None
    return (
        f"The cost limit of ${settings.max_cost:g} cannot be kept, since the price of {model.label} is unknown. Give "
        f"its price under [prices] in {config_file()}, or bound it with --max-tokens too."
    )


def worst_case_usage(
    state: State, model: ModelInfo, prompt_tokens: int, reply_tokens: int, *, long_cache: bool
) -> Usage:
    """Return the usage of a request whose whole prompt is charged at the highest rate."""
    prices = state.settings.prices
    uncached = priced(Usage(fresh=prompt_tokens, output=reply_tokens), model, prices, long_cache=long_cache)
    cached = priced(Usage(cache_write=prompt_tokens, output=reply_tokens), model, prices, long_cache=long_cache)
    if cached.cost > uncached.cost:
        return cached
    return uncached


def check_budget(
    state: State, model: ModelInfo, prompt_tokens: int, *, long_cache: bool, reserved: Sequence[Usage] = ()
) -> int | None:
    """Return how many tokens of reply the budget can still buy, or None for any number. Halt if that is too few."""
    settings = state.settings
    reason = cost_limit_problem(model, settings)
    if reason:
        raise Halt("cost", reason)
    spent = sum(reserved, state.spending.total)
    prompt = worst_case_usage(state, model, prompt_tokens, 0, long_cache=long_cache)
    price = price_of(model, settings.prices, prompt_tokens)

    dollars_left = settings.max_cost - spent.cost - prompt.cost
    if (prompt.cost or model.is_acp) and dollars_left < 0:
        raise _cost_halt(settings, spent)
    if price and price.output:
        affordable = int(dollars_left * MILLION / price.output)
        if affordable < _SHORTEST_REPLY:
            raise _cost_halt(settings, spent)
        return affordable
    if prompt.unpriced:
        tokens_left = settings.max_tokens - spent.unpriced - prompt.unpriced
        if tokens_left < _SHORTEST_REPLY:
            raise _tokens_halt(settings, model)
        return tokens_left
    return None


def _cost_halt(settings: Settings, spent: Usage) -> Halt:
    return Halt(
        "cost",
        f"The next request could pass the cost limit of ${settings.max_cost:g} (${spent.cost:.2f} is spent). "
        "Raise it with --max-cost to go on.",
    )


def _tokens_halt(settings: Settings, model: ModelInfo) -> Halt:
    return Halt(
        "tokens",
        f"The next request could pass the limit of {settings.max_tokens:,} tokens, which applies because the "
        f"price of {model.label} is unknown. Raise it with --max-tokens to go on.",
    )
