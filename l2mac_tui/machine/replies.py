"""Turns a model's reply into events, such that the conversation stays one that the API accepts."""

import json
from collections.abc import Mapping

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.llm.protocol import Json, Reply, Terms
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import fingerprint

CallKinds = Mapping[str, ev.CallKind]  # by the tool's name


def events_of(run: Run, agent: Agent, reply: Reply, terms: Terms, kinds: CallKinds) -> list[ev.Event]:
    uses = [block for block in reply.content if block["type"] == "tool_use"]
    _make_ids_unique(uses, agent, run.state.seq)
    calls = [ev.Call(block["id"], block["name"], kinds.get(block["name"], "other")) for block in uses]
    unreadable = {reply.content[position]["id"] for position in reply.unreadable}
    whole = reply.stop_reason in ("tool_use", "end_turn", "stop_sequence")
    cut = reply.stop_reason in ("max_tokens", "model_context_window_exceeded")
    said = [block for block in reply.content if block["type"] in ("text", "tool_use")]

    tokens = reply.usage.output
    if not said or unreadable or not tokens:  # what is sent back is not what was counted
        tokens = estimate_tokens(json.dumps(said, ensure_ascii=False)) if said else 0
    made = json.dumps([(block["name"], block["input"]) for block in uses], sort_keys=True)
    replied = ev.Replied(
        content=run.journal.put(reply.content) if said else None,
        stop_reason=reply.stop_reason,
        calls=tuple(calls),
        fingerprint=ev.CUT_OFF if cut else fingerprint(made) if calls and whole else ev.NO_CALLS,
        tokens=tokens,
        total=reply.usage.prompt + tokens if reply.usage.prompt else 0,
        max_tokens=terms.max_tokens,
        must_call=terms.must_call,
        long_cache=terms.long_cache,
    )
    if agent.summarising:
        return [replied, *not_run(run.journal, calls, "the context window is full.")]
    if not whole or unreadable:
        why = (
            prompt(ROLES[agent.started.role].cut_off)
            if cut
            else prompt("unreadable")
            if unreadable
            else "the reply did not end in a tool call."
        )
        return [replied, *not_run(run.journal, calls, why)]
    return [replied]


def _make_ids_unique(uses: list[Json], agent: Agent, seq: int) -> None:
    """Some local servers repeat ids or leave them out."""
    taken = {call.id for message in agent.messages if isinstance(message, ev.Replied) for call in message.calls}
    for number, block in enumerate(uses):
        if not block["id"] or block["id"] in taken:
            block["id"] = f"call_{seq}_{number}"
        taken.add(block["id"])
