"""Turns a model's reply into events, such that the conversation stays one that the API accepts."""

import json
import re
from collections.abc import Callable

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm.model_protocol import Json, Reply, RequestOptions, made_up_call_id
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import fingerprint

CallKinds = Callable[[str], ev.CallKind]  # by the tool's name
_NORMAL_STOP_REASONS = ("tool_use", "end_turn", "stop_sequence")
_CUT_OFF_STOP_REASONS = ("max_tokens", "model_context_window_exceeded")
_QUOTED_OR_DISCARDED = re.compile(r"""'[^']*+'|"[^"]*+"|\d?>\s?(/dev/null|&\d)""")
_PRINTS_FILES = re.compile(
    r"(cat|ls|grep|rg|head|tail|find|wc|tree|nl|cut|sort|cd|pwd|echo|sed -n|git (log|show|diff|status|grep))(\s|$)"
)


def events_of(run: Run, agent: Agent, reply: Reply, options: RequestOptions, kinds: CallKinds) -> list[ev.Event]:
    """Return the event for the reply and, if its calls must not run, a result for each that says why."""
    call_blocks = [block for block in reply.content if block["type"] == "tool_use"]
    _make_ids_unique(call_blocks, agent, run.state.seq)
    calls = [ev.Call(block["id"], block["name"], kinds(block["name"])) for block in call_blocks]

    visible_blocks = [block for block in reply.content if block["type"] in ("text", "tool_use")]
    tokens = _tokens_sent_back(reply, visible_blocks)
    content = None
    if visible_blocks:
        content = run.journal.put(reply.content)
    total = 0
    if reply.usage.prompt:
        total = reply.usage.prompt + tokens
    replied = ev.Replied(
        content=content,
        stop_reason=reply.stop_reason,
        calls=tuple(calls),
        fingerprint=_fingerprint_of(reply, call_blocks),
        tokens=tokens,
        total=total,
        max_tokens=options.max_tokens,
        must_call=options.must_call,
        long_cache=options.long_cache,
        commands_only_look=_commands_only_look(calls, call_blocks),
    )
    reason = _reason_not_to_run_calls(agent, reply, calls)
    if reason is None:
        return [replied]
    return [replied, *not_run(run.journal, calls, reason)]


def _commands_only_look(calls: list[ev.Call], call_blocks: list[Json]) -> bool:
    commands = []
    for call, block in zip(calls, call_blocks, strict=True):
        if call.kind == "command":
            commands.append(str(block["input"].get("command", "browse")))
    return bool(commands) and all(map(_only_prints_files, commands))


def _only_prints_files(command: str) -> bool:
    code = _QUOTED_OR_DISCARDED.sub("", command)
    steps = [step.strip() for step in re.split(r"[;&|\n]", code)]
    return ">" not in code and all(_PRINTS_FILES.match(step) for step in steps if step)


def _make_ids_unique(call_blocks: list[Json], agent: Agent, seq: int) -> None:
    """Give a new id to each call that needs one. Some local servers repeat ids or leave them out."""
    taken: set[str] = set()
    for message in agent.messages:
        if isinstance(message, ev.Replied):
            taken.update(call.id for call in message.calls)
    for number, block in enumerate(call_blocks):
        if not block["id"] or block["id"] in taken:
            block["id"] = made_up_call_id(f"{seq} {number}")
        taken.add(block["id"])


def _tokens_sent_back(reply: Reply, visible_blocks: list[Json]) -> int:
    """Return the tokens that the reply will take up in later requests."""
    if not visible_blocks:
        return 0
    # Unreadable arguments are dropped, so then what is sent back is not what the server counted.
    if reply.unreadable or not reply.usage.output:
        return estimate_tokens(json.dumps(visible_blocks, ensure_ascii=False))
    return reply.usage.output


def _fingerprint_of(reply: Reply, call_blocks: list[Json]) -> str:
    """Return a value that is the same for replies that do the same, so that repeats can be counted."""
    if reply.stop_reason in _CUT_OFF_STOP_REASONS:
        return ev.CUT_OFF
    if not call_blocks or reply.stop_reason not in _NORMAL_STOP_REASONS:
        return ev.NO_CALLS
    calls = [(block["name"], block["input"]) for block in call_blocks]
    return fingerprint(json.dumps(calls, sort_keys=True))


def _reason_not_to_run_calls(agent: Agent, reply: Reply, calls: list[ev.Call]) -> str | None:
    # A last reply that finishes the instruction spares a new agent. If it fails to, one takes over all the same.
    if agent.summarising and not any(call.kind == "complete" for call in calls):
        return "the context window is full."
    if reply.stop_reason in _CUT_OFF_STOP_REASONS:
        return prompt(ROLES[agent.started.role].cut_off)
    if reply.unreadable:
        return prompt("unreadable")
    if reply.stop_reason not in _NORMAL_STOP_REASONS:
        return "the reply did not end in a tool call."
    return None
