"""Counts the requests that got work done, as opposed to those in which an agent only looked around."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State

_LOOKING = ("read", "search", "diff", "web", "skill", "other")  # the last is a tool that does not exist


def replies_of(state: State) -> list[ev.Replied]:
    """Return every reply, apart from those that a rollback has undone."""
    messages = (message for agents in state.agents.values() for agent in agents for message in agent.messages)
    return [message for message in messages if isinstance(message, ev.Replied)]


def does_more_than_look(reply: ev.Replied) -> bool:
    """Tell whether it writes, runs, submits or asks anything. A handover or a cut-off reply does not."""
    if reply.fingerprint == ev.CUT_OFF:
        return False
    kinds = {call.kind for call in reply.calls}.difference(_LOOKING)
    if reply.commands_only_look:
        kinds.discard("command")
    return bool(kinds)
