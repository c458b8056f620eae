"""An agent's messages as blocks that fold."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from textual.content import Content

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.llm.protocol import Json
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import count, one_line
from l2mac_tui.ui import styling
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, plain_lines, styled

Fold = Literal["closed", "peek", "open"]
_VERDICTS = {"passed": GOOD, "failed": BAD, "timed_out": BAD}
_PEEK_LINES = 9
_MARKDOWN = re.compile(r"`|\*\*|^(#|[-*] |\d+\. |\|)", re.MULTILINE)
_CONTROL_LABELS = {"opening": "briefing", "cycle": "control", "news": "control", "summarise": "control"}
_CALL_LABELS = {"checks": "checks", "diff": "diff", "plan": "program", "review": "verdicts"}


def label_of(tool: str, kind: ev.CallKind = "other") -> str:
    """Return one word for a call: usually the verb that its tool's name starts with."""
    return _CALL_LABELS.get(kind, one_line(tool, 20).partition("_")[0])


@dataclass(eq=False)
class Block:
    label: str
    colour: str
    text: str
    tokens: int
    message: int = 0  # its place in the agent's messages
    gist: str = ""  # shown beside the label; without one, the text's start is, while the block is closed
    fold: Fold = "closed"
    starts_turn: bool = False
    paint: Callable[[int], list[Content]] | None = None  # from the width
    call: str = ""  # the id of the call that it is, or answers
    is_result: bool = False
    _lines: dict[tuple[int, Fold], list[Content]] = field(default_factory=dict)

    def _fits_beside_label(self, width: int) -> bool:
        return not self.gist and len(self.text) <= width - 17 and "\n" not in self.text.strip() and not self.paint

    def header(self, width: int) -> Content:
        is_brief = self._fits_beside_label(width)
        gist = self.gist or (one_line(self.text[:400], width) if self.fold == "closed" or is_brief else "")
        arrow = "  " if is_brief else "▾ " if self.fold == "open" else "▸ "
        quiet = not self.gist and self.fold == "closed"
        left = styled((arrow, MUTED), (f"{self.label:9}", self.colour), (gist, MUTED if quiet else ""))
        return styling.row(left, styled((styling.thousands(self.tokens) if self.tokens else "", MUTED)), width)

    def body(self, width: int) -> list[Content]:
        if self.fold == "closed" or self._fits_beside_label(width):
            return []
        if (width, self.fold) not in self._lines:
            lines = self.paint(width - 4) if self.paint else plain_lines(self.text)
            if self.fold == "peek" and lines[:1] == [styled(self.gist)] and len(self.gist) <= width - 17:
                lines = lines[1:]
            shown = styling.wrapped(lines if self.fold == "open" else lines[: _PEEK_LINES + 2], width - 4)
            if self.fold == "peek" and len(shown) > _PEEK_LINES + 1:
                shown = [*shown[:_PEEK_LINES], styled(("… enter shows the rest", MUTED))]
            self._lines = {(width, self.fold): [styled(("  │ ", "$quiet"), line) for line in shown]}
        return self._lines[width, self.fold]


def preamble_blocks(blobs: Blobs, started: ev.AgentStarted) -> list[Block]:
    preamble = blobs.get(started.preamble)
    system = preamble["system"]
    tools = preamble["tools"]
    share = min(estimate_tokens(system) * 9 // 10, started.tokens)
    return [
        Block("tools", MUTED, json.dumps(tools, indent=2), started.tokens - share, gist=count(len(tools), "tool")),
        Block("system", MUTED, system, share, gist="the rules and your task"),
    ]


def message_blocks(blobs: Blobs, agent: Agent, place: int, *, dark: bool) -> list[Block]:
    match message := agent.messages[place]:
        case ev.ControlMessage():
            return [
                Block(_CONTROL_LABELS[message.kind], WARN, blobs.get(message.text), message.tokens, place, fold="peek")
            ]
        case ev.CallEnded():
            return [_result_block(blobs.get(message.text), message, place, agent.checks.get(message.call.id))]
    kinds = {call.id: call.kind for call in message.calls}
    blocks = [
        block
        for part in context_window.blocks_of(blobs, message)
        if (block := _reply_block(part, place, kinds, dark=dark))
    ]
    whole = sum(len(block.text) for block in blocks) or 1
    for block in blocks:  # the server counts a reply as a whole
        block.tokens = message.tokens * len(block.text) // whole
    blocks = blocks or [Block("agent", PRIMARY, "", 0, place, gist="(an empty reply)")]
    blocks[0].starts_turn = True
    return blocks


def _with_verdicts(text: str, checked: ev.Checked | None) -> list[Content]:
    """Colours the line that heads each check's part of a report."""
    colours = {result.heading: _VERDICTS.get(result.status, "") for result in checked.results} if checked else {}
    return [styled((line, colours.get(line, ""))) for line in text.split("\n")]


def _result_block(text: str, result: ev.CallEnded, place: int, checked: ev.Checked | None) -> Block:
    ran_something = result.call.kind in ("command", "checks", "complete")
    block = Block(
        *(("  ✓", GOOD) if result.ok else ("  ✗", BAD)), text, result.tokens, place, call=result.call.id, is_result=True
    )
    if ran_something or not result.ok:
        block.gist = one_line(text.partition("\n")[0])
        block.fold = "peek"
        block.paint = lambda _: _with_verdicts(text, checked)
    return block


def _reply_block(part: Json, place: int, kinds: dict[str, ev.CallKind], *, dark: bool) -> Block | None:
    if part["type"] == "text":
        paint = partial(styling.markdown_lines, part["text"], dark=dark) if _MARKDOWN.search(part["text"]) else None
        return Block("agent", PRIMARY, part["text"], 0, place, fold="open", paint=paint)
    if part["type"] != "tool_use":
        return Block("thinking", MUTED, part["thinking"], 0, place) if part.get("thinking") else None
    arguments = part["input"]
    subject = "" if "summary" in arguments else one_line(context_window.subject_of(arguments))
    has_body = arguments.keys() & {"content", "new_text", "summary", "instructions", "verdicts"}
    return Block(
        label_of(part["name"], kinds[part["id"]]), ACCENT, as_text(arguments), 0, place, gist=subject or " ",
        fold="peek" if has_body else "closed", paint=lambda _: _painted(arguments), call=part["id"],
    )  # fmt: skip


def as_text(value: object) -> str:
    if isinstance(value, dict):
        return (
            str(value["content"]) if "content" in value else "\n".join(f"{k}: {as_text(v)}" for k, v in value.items())
        )
    if isinstance(value, list):
        return (
            "\n" + "\n".join(map(as_text, value))
            if any(isinstance(v, dict) for v in value)
            else ", ".join(map(str, value))
        )
    return str(value)


def _painted(arguments: Json) -> list[Content]:
    if isinstance(content := arguments.get("content"), str):
        return styling.code_lines(content, str(arguments.get("path", "")))
    if "new_text" in arguments or "old_text" in arguments:
        sides = (("-", BAD, arguments.get("old_text")), ("+", GOOD, arguments.get("new_text")))
        return [
            styled((f"{sign} {line}", colour)) for sign, colour, text in sides for line in str(text or "").splitlines()
        ]
    if isinstance(summary := arguments.get("summary"), str):
        rest = as_text({name: value for name, value in arguments.items() if name != "summary"})
        return plain_lines(summary) + (plain_lines(rest, MUTED) if rest else [])
    return plain_lines(as_text(arguments))
