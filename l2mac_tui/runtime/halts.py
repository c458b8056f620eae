"""The limits that are checked before every request, so that a run never spins and never overspends."""

from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import State
from l2mac_tui.llm.prices import price_of, priced
from l2mac_tui.llm.protocol import Usage
from l2mac_tui.runtime.roles import ROLES

REPEATS_BEFORE_WARNING = 2
_REPEATS = 4
_IDLE_INSTRUCTIONS = 3
_SHORTEST_REPLY = 200
_WAY_ON = "Send it a message or edit the instruction, then resume."
_STUCK = {
    ev.NO_CALLS: f"The model keeps answering without calling a tool. {_WAY_ON}",
    ev.CUT_OFF: "The model's replies keep being cut off at their length limit. Split the instruction, then resume.",
}


def check_progress(state: State) -> None:
    allowance, agent = state.position.allowance, state.position.agent
    if agent is None:
        if state.registry.idle_instructions >= _IDLE_INSTRUCTIONS:
            raise Halt(
                "stuck", "Agents keep adding instructions that change nothing. Delete or edit the next, then resume."
            )
        return
    if allowance.turns >= state.settings.max_turns:
        who = (
            f"Instruction {state.registry.number_of(agent.started.instruction)}"
            if agent.started.instruction
            else "Planning"
        )
        raise Halt(
            "turns", f"{who} has used its {allowance.turns} turns. Resume for as many again, or raise --max-turns."
        )
    if allowance.repeats >= _REPEATS:
        last = next(message for message in reversed(agent.messages) if isinstance(message, ev.Replied))
        repeating = f"The model keeps repeating the same calls, and no file changes. {_WAY_ON}"
        raise Halt("stuck", _STUCK.get(last.fingerprint, repeating))
    restarts, role = allowance.restarts_without_change, ROLES[agent.started.role]
    if agent.retired and restarts >= role.most_restarts:
        reason = f"The agent was restarted {restarts} times without {role.when_stuck}, or raise --context-window."
        raise Halt("stuck", reason)


def check_budget(state: State, prompt_tokens: int) -> int | None:
    """Returns how long a reply the money or the tokens left can buy, taking the prompt at its highest price."""
    settings, spent = state.settings, state.spending.total
    coming = priced(Usage(cache_write=prompt_tokens), state.model_name, settings.prices)
    price = price_of(state.model_name, settings.prices, prompt_tokens)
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
            f"price of {state.model_name} is unknown. Raise it with --max-tokens to go on.",
        )
    return tokens_left if coming.unpriced else affordable
