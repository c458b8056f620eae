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
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.pictures import tokens_for
from l2mac_tui.recording.tokens import estimate_tokens
from l2mac_tui.text import count, one_line
from l2mac_tui.ui import styling
from l2mac_tui.ui.panes import call_text
from l2mac_tui.ui.pictures import picture_lines
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, PRIMARY, WARN, plain_lines, styled
from l2mac_tui.ui.wrapping import Wrap, wrapped, wrapped_code

Fold = Literal["closed", "peek", "open"]  # "peek" shows only the first lines

LABEL_WIDTH = 9
BODY_MARGIN = "  │ "
_HEADER_MARGINS = 20  # the columns of a header that its arrow, label and token count take
_PEEK_LINES = 9
_LONGEST_GIST = 400
_LONGEST_TOOL_NAME = 20

_MARKDOWN = re.compile(r"`|\*\*|^(#|[-*] |\d+\. |\|)", re.MULTILINE)
_CHECK_COLOURS = {"passed": GOOD, "failed": BAD, "timed_out": BAD}
_CONTROL_LABELS = {"opening": "briefing", "cycle": "control", "news": "control", "summarise": "control"}
_CALL_LABELS = {
    "checks": "checks",
    "diff": "diff",
    "plan": "program",
    "review": "verdicts",
    "setup": "recipe",
    "web": "web",
    "skill": "skill",
    "server": "mcp",
}
_ARGUMENTS_WORTH_A_PEEK = {"content", "new_text", "summary", "instructions"}


@dataclass(eq=False)
class Block:
    label: str
    colour: str
    text: str
    tokens: int = 0
    message: int = 0  # its index in the agent's messages
    gist: str = ""  # shown beside the label; if it is empty, a closed block shows the start of its text there
    fold: Fold = "closed"
    starts_turn: bool = False
    paint: Callable[[int], list[Content]] | None = None  # draws the text in colour, given the width
    wrap: Wrap = wrapped
    call: str = ""  # the id of the tool call that this block shows or answers
    is_result: bool = False
    picture: Picture | None = None
    _cached_body: dict[tuple[int, Fold], list[Content]] = field(default_factory=dict)

    def header(self, width: int) -> Content:
        fits_beside_label = self._fits_beside_label(width)
        if fits_beside_label or (self.fold == "open" and not self.body(width)):
            arrow = "  "
        elif self.fold == "open":
            arrow = "▾ "
        else:
            arrow = "▸ "

        if self.gist:
            gist = (self.gist, "")
        elif self.fold == "closed":
            gist = (one_line(self.text[:_LONGEST_GIST], width), MUTED)
        elif fits_beside_label:
            gist = (one_line(self.text[:_LONGEST_GIST], width), "")
        else:
            gist = ("", "")

        left = styled((arrow, MUTED), (self.label.ljust(LABEL_WIDTH), self.colour), gist)
        tokens = f"{styling.thousands(self.tokens)} tok" if self.tokens else ""
        return styling.row(left, styled((tokens, MUTED)), width)

    def body(self, width: int) -> list[Content]:
        if self.fold == "closed" or self._fits_beside_label(width):
            return []
        key = (width, self.fold)
        if key not in self._cached_body:
            lines = [styled((BODY_MARGIN, "$quiet"), line) for line in self._visible_lines(width)]
            self._cached_body = {key: lines}
        return self._cached_body[key]

    def _fits_beside_label(self, width: int) -> bool:
        if self.gist or self.paint:
            return False
        return len(self.text) <= width - _HEADER_MARGINS and "\n" not in self.text.strip()

    def _visible_lines(self, width: int) -> list[Content]:
        room = width - len(BODY_MARGIN)
        lines = self.paint(room) if self.paint else plain_lines(self.text)
        if self.fold == "open":
            return self.wrap(lines, room)

        header_shows_first_line = lines[:1] == [styled(self.gist)] and len(self.gist) <= width - _HEADER_MARGINS
        if header_shows_first_line:
            lines = lines[1:]
        # The note that there is more takes a row, so it never replaces just one.
        most_rows = _PEEK_LINES + 1
        rows = self.wrap(lines[: most_rows + 1], room)
        if len(rows) <= most_rows:
            return rows
        return [*rows[:_PEEK_LINES], styled(("… enter shows the rest", MUTED))]


def preamble_blocks(blobs: Blobs, started: ev.AgentStarted) -> list[Block]:
    """Return the blocks for the tools and the system prompt. Only their total of tokens is known."""
    preamble = blobs.get(started.preamble)
    system = preamble["system"]
    tools = preamble["tools"]
    system_tokens = min(estimate_tokens(system) * 9 // 10, started.tokens)
    tool_tokens = started.tokens - system_tokens
    return [
        Block("tools", MUTED, json.dumps(tools, indent=2), tool_tokens, gist=count(len(tools), "tool")),
        Block("system", MUTED, system, system_tokens, gist="the rules, your task and what agents share"),
    ]


def message_blocks(blobs: Blobs, agent: Agent, index: int, *, dark: bool) -> list[Block]:
    """Return the blocks for one of the agent's messages."""
    message = agent.messages[index]
    match message:
        case ev.ControlMessage():
            label = _CONTROL_LABELS[message.kind]
            blocks = [Block(label, WARN, blobs.get(message.text), message.tokens, fold="peek")]
        case ev.CallEnded():
            checked = agent.checks.get(message.call.id)
            blocks = [_result_block(blobs.get(message.text), message, checked)]
        case _:
            blocks = _reply_blocks(blobs, message, dark=dark)
    if not isinstance(message, ev.Replied) and message.pictures:
        blocks += _picture_blocks(blobs, message.pictures, agent.pictures_left(index), blocks[0])
    for block in blocks:
        block.message = index
    return blocks


def _picture_blocks(blobs: Blobs, pictures: tuple[Picture, ...], most_sent: int | None, owner: Block) -> list[Block]:
    """Return a block for each of a message's pictures, and take their tokens off the `owner`, which has its text."""
    owner.tokens = estimate_tokens(owner.text)
    blocks = []
    for picture, tokens in zip(pictures, tokens_for(pictures, most_sent), strict=True):
        gist = one_line(picture.caption, _LONGEST_GIST)
        if tokens < picture.tokens:
            gist = f"not sent: {gist}"
        block = Block("picture", ACCENT, picture.caption, tokens, gist=gist, picture=picture)
        block.paint = partial(_paint_picture, blobs, picture)
        block.call = owner.call
        block.is_result = owner.is_result
        blocks.append(block)
    return blocks


def _paint_picture(blobs: Blobs, picture: Picture, width: int) -> list[Content]:
    return picture_lines(blobs.get(picture.data), width)


def _result_block(text: str, result: ev.CallEnded, checked: ev.Checked | None) -> Block:
    sign, colour = ("  ✓", GOOD) if result.ok else ("  ✗", BAD)
    block = Block(sign, colour, text, result.tokens, call=result.call.id, is_result=True)
    ran_something = result.call.kind in ("command", "checks", "complete")
    if ran_something or not result.ok:
        first_line = text.partition("\n")[0]
        block.gist = one_line(first_line)
        block.fold = "peek"
        block.paint = lambda _: _paint_report(text, checked)
    elif result.call.kind in ("read", "search", "diff"):
        block.wrap = wrapped_code
    return block


def _paint_report(text: str, checked: ev.Checked | None) -> list[Content]:
    """Colour the line that heads each check's part of a report."""
    colours = {}
    if checked:
        colours = {result.heading: _CHECK_COLOURS.get(result.status, "") for result in checked.results}
    return [styled((line, colours.get(line, ""))) for line in text.split("\n")]


def _reply_blocks(blobs: Blobs, reply: ev.Replied, *, dark: bool) -> list[Block]:
    kinds = {call.id: call.kind for call in reply.calls}
    blocks = []
    for part in context_window.blocks_of(blobs, reply):
        if part["type"] == "text":
            blocks.append(_text_block(part["text"], dark=dark))
        elif part["type"] == "tool_use":
            blocks.append(_call_block(part, kinds[part["id"]]))
        elif part.get("thinking"):
            blocks.append(Block("thinking", MUTED, part["thinking"]))

    # The server counts the tokens of a reply as a whole, so they are shared out by length.
    total_length = sum(len(block.text) for block in blocks) or 1
    for block in blocks:
        block.tokens = reply.tokens * len(block.text) // total_length

    if not blocks:
        blocks.append(Block("agent", PRIMARY, "", gist="(an empty reply)"))
    blocks[0].starts_turn = True
    return blocks


def _text_block(text: str, *, dark: bool) -> Block:
    block = Block("agent", PRIMARY, text, fold="open")
    if _MARKDOWN.search(text):
        block.paint = partial(styling.markdown_lines, text, dark=dark)
    return block


def _call_block(call: Json, kind: ev.CallKind) -> Block:
    arguments = call["input"]
    subject = ""
    if "summary" not in arguments:
        subject = one_line(context_window.subject_of(arguments))
    if kind == "server":
        subject = one_line(context_window.server_call_in_words(call["name"], arguments))
    block = Block(
        label=label_of(call["name"], kind),
        colour=ACCENT,
        text=call_text.as_text(arguments),
        gist=subject or " ",  # a space keeps the arguments out of the header
        paint=partial(call_text.paint, arguments),
        call=call["id"],
    )
    if "verdicts" in arguments:
        block.fold = "open"
    elif arguments.keys() & _ARGUMENTS_WORTH_A_PEEK:
        block.fold = "peek"
    return block


def label_of(tool: str, kind: ev.CallKind = "other") -> str:
    """Return one word for a call: usually the verb that its tool's name starts with."""
    verb = one_line(tool, _LONGEST_TOOL_NAME).removeprefix("use_").partition("_")[0]
    return _CALL_LABELS.get(kind, verb)
