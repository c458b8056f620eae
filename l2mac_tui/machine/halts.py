"""The limits that are checked before every request, so that a run never spins and never overspends."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import APP, Settings, config_file
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import ModelInfo, Usage
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.llm.prices import price_of, priced
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import clip, one_line

_REPEATS = 4
_IDLE_INSTRUCTIONS = 3
_SHORTEST_REPLY = 200
_WAY_ON = "Send it a message or edit the instruction, then resume."
_CALL_AS_TEXT = re.compile(r"<tool_call|<function|<invoke|\[TOOL_CALLS|\"(arguments|parameters)\" ?:")
log = logging.getLogger(__name__)


def halted_by(error: Exception) -> ev.Halted:
    if isinstance(error, Halt):
        return ev.Halted(error.kind, redact(str(error)))
    if isinstance(error, OSError) and error.errno in disk.NO_ROOM:
        return halted_by(disk.full(Path(error.filename or platformdirs.user_cache_path(APP))))
    log.error("unexpected fault", exc_info=error)
    fault = one_line(redact(f"{type(error).__name__}: {error}"))
    return ev.Halted("fault", f"l2mac-tui has a fault ({fault}). The run is saved; --debug-log has more.")


def larger_window(model: ModelInfo) -> str:
    return "restart Ollama with a larger OLLAMA_CONTEXT_LENGTH" if model.is_ollama else "raise --context-window"


def _why_stuck(agent: Agent, blobs: Blobs) -> str:
    replies = [message for message in reversed(agent.messages) if isinstance(message, ev.Replied)][:_REPEATS]
    if replies[0].fingerprint == ev.CUT_OFF:
        if not replies[0].content:
            return "The model keeps thinking until its reply is cut off. Lower --effort or split the instruction."
        return "The model's replies keep being cut off at their length limit. Split the instruction, then resume."
    if replies[0].fingerprint != ev.NO_CALLS:
        return f"The model keeps repeating the same calls, and no file changes. {_WAY_ON}"
    blocks = (block for reply in replies for block in context_window.blocks_of(blobs, reply))
    words = next((block["text"] for block in blocks if block["type"] == "text"), "")
    if _CALL_AS_TEXT.search(words):
        return (
            f"The model writes its calls as text (“{one_line(words, 120)}”), so none can be run. Its server may lack "
            "a chat template for tools (llama.cpp needs --jinja). Try `doctor --live`, or another model."
        )
    said = f"It last said: “{one_line(clip(words, 600), 700)}”" if words else "Its replies are empty."
    return f"The model keeps answering without calling a tool. {said} {_WAY_ON}"


def check_progress(state: State, blobs: Blobs) -> None:
    allowance = state.position.allowance
    agent = state.position.agent
    if agent is None:
        if state.registry.idle_instructions >= _IDLE_INSTRUCTIONS:
            raise Halt(
                "stuck", "Agents keep adding instructions that change nothing. Delete or edit the next, then resume."
            )
        return
    if allowance.turns >= state.settings.max_turns:
        number = state.registry.number_of(agent.started.instruction)
        who = f"Instruction {number}" if number else "Planning" if state.planning else "The reviewer"
        raise Halt(
            "turns", f"{who} has used its {allowance.turns} turns. Resume for as many again, or raise --max-turns."
        )
    if allowance.repeats >= _REPEATS:
        raise Halt("stuck", _why_stuck(agent, blobs))
    restarts = allowance.restarts_without_change
    role = ROLES[agent.started.role]
    if agent.retired and restarts >= role.most_restarts:
        reason = f"The agent was restarted {restarts} times without {role.when_stuck}, or {larger_window(agent.model)}."
        raise Halt("stuck", reason)


def unkeepable_limit(model: ModelInfo, settings: Settings) -> str | None:
    """Why the cost limit that the user gave would not hold. With a token limit of theirs beside it, they know."""
    if settings.limits_given != ("max_cost",) or model.is_ollama or price_of(model, settings.prices):
        return None
    return (
        f"The cost limit of ${settings.max_cost:g} cannot be kept, since the price of {model.label} is unknown. Give "
        f"its price under [prices] in {config_file()}, or bound it with --max-tokens too."
    )


def at_most(state: State, model: ModelInfo, prompt_tokens: int, reply_tokens: int, *, long_cache: bool) -> Usage:
    """A request with its prompt at the highest price."""
    ways = (Usage(fresh=prompt_tokens, output=reply_tokens), Usage(cache_write=prompt_tokens, output=reply_tokens))
    return max((priced(w, model, state.settings.prices, long_cache=long_cache) for w in ways), key=lambda way: way.cost)


def check_budget(
    state: State, model: ModelInfo, prompt_tokens: int, *, long_cache: bool, reserved: Sequence[Usage] = ()
) -> int | None:
    """Returns how long a reply the money or the tokens left can buy."""
    settings = state.settings
    spent = sum(reserved, state.spending.total)
    if reason := unkeepable_limit(model, settings):
        raise Halt("cost", reason)
    coming = at_most(state, model, prompt_tokens, 0, long_cache=long_cache)
    price = price_of(model, settings.prices, prompt_tokens)
    left = settings.max_cost - spent.cost - coming.cost
    affordable = int(left * 1e6 / price.output) if price and price.output else None
    if (coming.cost and left < 0) or (affordable is not None and affordable < _SHORTEST_REPLY):
        raise Halt(
            "cost",
            f"The next request could pass the cost limit of ${settings.max_cost:g} (${spent.cost:.2f} is spent). "
            "Raise it with --max-cost to go on.",
        )
    tokens_left = settings.max_tokens - spent.unpriced - coming.unpriced
    if coming.unpriced and tokens_left < _SHORTEST_REPLY:
        raise Halt(
            "tokens",
            f"The next request could pass the limit of {settings.max_tokens:,} tokens, which applies because the "
            f"price of {model.label} is unknown. Raise it with --max-tokens to go on.",
        )
    return tokens_left if coming.unpriced else affordable
