"""The context window: what the selected instruction's agent is sent, block by block."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field

from textual import events
from textual.cache import LRUCache
from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.llm import apis
from l2mac_tui.llm.protocol import Json, Terms
from l2mac_tui.prompting import context_window
from l2mac_tui.reports.narration import RESTARTS
from l2mac_tui.text import count, one_line
from l2mac_tui.ui.panes.blocks import Block, message_blocks, preamble_blocks
from l2mac_tui.ui.panes.stream import Stream
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, MUTED, PRIMARY, WARN, styled, thousands
from l2mac_tui.ui.view import View

_UNFOLDED_MESSAGES = 40
_GAUGE = 8


@dataclass
class _Transcript:
    blocks: list[Block]
    agent: Agent | None = None
    messages: int = 0
    width: int = 0
    rows: list[tuple[Block, int]] = field(
        default_factory=list
    )  # a block, and a line of its body (-1: its header; -2: a gap)

    def lay_out(self, blocks: list[Block]) -> None:
        self.rows += [
            (block, line) for block in blocks for line in range(-1 - block.starts_turn, len(block.body(self.width)))
        ]

    def add(self, blocks: list[Block]) -> None:
        """A result goes under its own call."""
        first = len(self.blocks)
        for block in blocks:
            earlier = range(len(self.blocks) - 1, -1, -1) if block.is_result else ()
            at = next((at + 1 for at in earlier if self.blocks[at].call == block.call), len(self.blocks))
            self.blocks.insert(at, block)
            first = min(first, at)
        moved = set(self.blocks[first:])
        while self.rows and self.rows[-1][0] in moved:
            self.rows.pop()
        self.lay_out(self.blocks[first:])

    def lay_out_again(self) -> None:
        self.rows = []
        self.lay_out(self.blocks)


class ContextPane(Rows):
    def __init__(self, view: View) -> None:
        super().__init__("context")
        self._view = view
        self.streams: defaultdict[str | None, Stream] = defaultdict(Stream)  # by lane
        self._stream = Stream()  # the one that is shown
        self._streaming = 0  # rows
        self._queued: list[Content] = []
        self._transcripts: LRUCache[object, _Transcript] = LRUCache(12)
        self._shown = _Transcript([])
        self._picked: Agent | None = None
        self._following = True

    @property
    def _agents(self) -> list[Agent]:
        return self._view.state.agents.get(self._view.job, [])

    @property
    def agent(self) -> Agent | None:
        agents = self._agents
        return next((agent for agent in agents if agent is self._picked), agents[-1] if agents else None)

    def count(self) -> int:
        return len(self._shown.rows) + self._streaming + len(self._queued)

    def row(self, index: int) -> Content:
        shown = self._shown
        if (beyond := index - len(shown.rows)) >= self._streaming:
            return self._queued[beyond - self._streaming]
        if beyond >= 0:
            return self._stream.row(beyond) + styled(("▌" if beyond == self._streaming - 1 else "", PRIMARY))
        block, line = shown.rows[index]
        return block.body(shown.width)[line] if line >= 0 else block.header(self.room) if line == -1 else styled()

    def shows_cursor(self) -> bool:
        return self.has_focus

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        agent = self.agent
        self.set_titles(*self._heading(agent))
        if not self.room:
            return
        shown = self._transcript(agent) if agent else self._preview()
        if shown.width != self.room:
            shown.width = self.room
            shown.lay_out_again()
        self._queued = [
            styled(("  queued   ", WARN), one_line(note.text, 300))
            for note in self._view.queued
            if agent and shown.agent is self._view.live_agent
        ]
        if shown is not self._shown:
            self.forget_search()
            self._shown = shown
            self._following = agent is not None
            self.cursor = 0
            self.scroll_y = 0
        self.redraw_stream()

    @property
    def is_live(self) -> bool:
        return self._shown.agent is self._view.live_agent

    def redraw_stream(self) -> None:
        self._stream = self.streams[self._view.job if self._view.is_on_lane else None]
        self._streaming = self._stream.lay_out(self.room) if self.is_live and self.room else 0
        self.changed()
        if self._following:
            self.place(self.count() - 1)

    def end_stream(self, lane: str | None, *, is_recorded: bool) -> None:
        """A reply that was cut off stays in sight, marked, though the agent's context does not have it."""
        stream = self.streams.pop(lane, None)
        reply = stream.reply if stream and not is_recorded else ""
        if stream is self._stream:
            self._streaming = 0
        if reply and (agent := self._view.session.state.in_lane(lane).position.agent):
            shown = self._transcript(agent)
            gist = "interrupted; the agent will not see this"
            shown.add([Block("dropped", BAD, reply, 0, len(agent.messages), gist, "open", starts_turn=True)])

    def _transcript(self, agent: Agent) -> _Transcript:
        blobs = self._view.session.blobs
        shown = self._transcripts.get(id(agent))
        if shown is None:
            shown = self._transcripts[id(agent)] = _Transcript(
                preamble_blocks(blobs, agent.started), agent, width=self.room
            )
            shown.lay_out_again()
        new: list[Block] = []
        for place in range(shown.messages, len(agent.messages)):
            blocks = message_blocks(blobs, agent, place, dark=self.app.current_theme.dark)
            for block in blocks if place < len(agent.messages) - _UNFOLDED_MESSAGES else ():
                block.fold = "closed"
            new += blocks
        if shown is self._shown and not self._following and self.cursor >= len(shown.rows):
            for block in new:  # the reader is in what has just streamed, and it must not fold away
                block.fold = "open"
        shown.add(new)
        shown.messages = len(agent.messages)
        return shown

    def _preview(self) -> _Transcript:
        """For an instruction that has no agent yet: what one would be given."""
        instruction = self._view.instruction
        task = self._view.state.task
        text = f"{instruction.title}\n\n{instruction.text}" if instruction else ""
        checks = "" if self._view.state.registry.started else "\n".join(self._view.overview)
        if (shown := self._transcripts.get((text, checks))) is None:
            blocks = [Block("task", MUTED, task, 0, fold="peek")]
            if checks:
                blocks.append(Block("checks", ACCENT, checks, 0, gist="what will judge the work", fold="open"))
            if text:
                blocks.append(Block("briefing", WARN, text, 0, fold="open"))
            shown = self._transcripts[text, checks] = _Transcript(blocks)
        return shown

    def _heading(self, agent: Agent | None) -> tuple[Content, Content]:
        if agent is None:
            return styled("Context"), styled("no agent has started here yet")
        used = context_window.size(agent)
        window = agent.started.window
        agents = self._agents
        filled = min(-(-used * _GAUGE // window), _GAUGE)
        number = self._view.state.registry.number_of(agent.started.instruction)
        title = styled(
            "Context ",
            (f"{f'#{number}' if number else agent.started.role} turn {agent.turns} ", MUTED),
            ("█" * filled, WARN if used > window * 0.7 else PRIMARY),
            ("░" * (_GAUGE - filled), "$quiet"),
            (f" {thousands(used)}/{thousands(window)}", MUTED),
        )
        place = next(n for n, other in enumerate(agents, 1) if other is agent)
        why = f": {RESTARTS[agent.started.reason]}" if agent.started.reason in RESTARTS else ""
        return title, styled(f"agent {place} of {len(agents)}{why}" if len(agents) > 1 else "tokens ↑")

    def switch_agent(self, step: int) -> None:
        agents = self._agents
        place = next((n for n, agent in enumerate(agents) if agent is self.agent), 0) + step
        if not 0 <= place < len(agents):
            raise Refusal(
                f"There is no {'earlier' if step < 0 else 'later'} one: {count(len(agents), 'agent')} worked here."
            )
        self._picked = agents[place] if place < len(agents) - 1 else None

    @property
    def _block(self) -> Block | None:
        return self._shown.rows[self.cursor][0] if self.cursor < len(self._shown.rows) else None

    def moved(self) -> None:
        self._follow(self.cursor == self.count() - 1)

    def _follow(self, is_at_end: bool) -> None:
        """A reader stays with this instruction when the run goes on to the next."""
        view = self._view
        self._following = is_at_end
        if view.state.running:
            view.picked = None if is_at_end and view.job == view.live_job else view.job

    def action_last(self) -> None:
        super().action_last()
        if self._view.state.running:
            self._view.picked = None

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self._follow(False)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.scrolled()

    def scrolled(self) -> None:
        self._follow(self.scroll_y >= self.max_scroll_y - 2)

    def chosen(self) -> None:
        if block := self._block:
            block.fold = "closed" if block.fold == "open" else "open"
            self._refold(block, -1)

    def _refold(self, block: Block, line: int) -> None:
        self._shown.lay_out_again()
        self.changed()
        self._following = False
        self.place(self._shown.rows.index((block, line)))

    def matches(self, wanted: str) -> list[int]:
        """Opens the blocks that have the text. Where wrapping has split it, the block's first row stands for it."""
        shown = self._shown
        here = self._shown.rows[self.cursor] if self._block else None
        holding = {block for block in shown.blocks if wanted in block.text.casefold()}
        if closed := [block for block in holding if block.fold != "open"]:
            for block in closed:
                block.fold = "open"
            shown.lay_out_again()
            self.changed()
            self.cursor = shown.rows.index(here) if here and here in shown.rows else self.cursor
        rows = super().matches(wanted)
        holding -= {shown.rows[index][0] for index in rows if index < len(shown.rows)}
        return sorted([*rows, *(n for n, (block, line) in enumerate(shown.rows) if line == -1 and block in holding)])

    def selected_text(self) -> str:
        return self._block.text if self._block else ""

    def request(self) -> Json:
        """The request that led to the selected reply; or the latest one, sent or on its way."""
        agent = self.agent
        session = self._view.session
        replies = [(n, m) for n, m in enumerate(agent.messages if agent else ()) if isinstance(m, ev.Replied)]
        place = self._block.message if self._block and not self._following else sys.maxsize
        later = [(n, reply) for n, reply in replies if n >= place]
        if not later and agent is self._view.live_agent and (on_its_way := session.request_in_flight(self._view.job)):
            return on_its_way
        if not (agent and replies):
            raise Refusal("No request has been made for this instruction yet.")
        upto, reply = later[0] if later else replies[-1]
        terms = Terms(reply.max_tokens, reply.must_call, reply.long_cache)
        return apis.encode(context_window.request(session.blobs, agent, terms, upto))
