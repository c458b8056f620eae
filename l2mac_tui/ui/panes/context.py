"""The context window: what the selected instruction's agent is sent, block by block."""

import math
from collections import defaultdict

from textual import events
from textual.cache import LRUCache
from textual.content import Content

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.llm import apis
from l2mac_tui.llm.model_protocol import Json, RequestOptions
from l2mac_tui.prompting import context_window
from l2mac_tui.reports import models
from l2mac_tui.reports.narration import RESTARTS
from l2mac_tui.text import count, one_line, shorten
from l2mac_tui.ui.panes.blocks import BODY_MARGIN, Block, message_blocks, preamble_blocks
from l2mac_tui.ui.panes.stream import Stream
from l2mac_tui.ui.panes.transcript import HEADER, Transcript
from l2mac_tui.ui.rows import Rows
from l2mac_tui.ui.styling import ACCENT, BAD, MUTED, PRIMARY, WARN, plain_lines, styled, thousands
from l2mac_tui.ui.view import SUMMARY, View
from l2mac_tui.ui.wrapping import wrapped_code

_UNFOLDED_MESSAGES = 40  # older messages start closed
_CACHED_TRANSCRIPTS = 12
_LONGEST_QUEUED_MESSAGE = 300
_LONGEST_CONFLICT = 20_000
_NEAR_THE_END = 2  # rows
_LONGEST_MODEL_NAME = 24
_GAUGE_WIDTH = 8
_GAUGE_NEEDS = 56  # columns of the pane
_GAUGE_WARNS_ABOVE = 0.7


class ContextPane(Rows):
    """The rows are those of the transcript, then the reply that is streaming, then what is still to be sent."""

    def __init__(self, view: View) -> None:
        super().__init__("context")
        self._view = view
        self.streams: defaultdict[str | None, Stream] = defaultdict(Stream)  # by lane
        self._shown_stream = Stream()
        self._stream_height = 0
        self._queued: list[Content] = []
        self._transcripts: LRUCache[object, Transcript] = LRUCache(_CACHED_TRANSCRIPTS)
        self._shown = Transcript([])
        self._picked: Agent | None = None
        self._following = True  # the cursor stays on the last row as rows arrive

    @property
    def _agents(self) -> list[Agent]:
        return self._view.state.agents.get(self._view.job, [])

    @property
    def _agent_index(self) -> int:
        """Return the index of the agent that the user picked, or else of the latest."""
        for index, agent in enumerate(self._agents):
            if agent is self._picked:
                return index
        return max(len(self._agents) - 1, 0)

    @property
    def agent(self) -> Agent | None:
        if not self._agents:
            return None
        return self._agents[self._agent_index]

    @property
    def is_live(self) -> bool:
        return self._shown.agent is self._view.live_agent

    @property
    def _selected_block(self) -> Block | None:
        if self.cursor >= len(self._shown.rows):
            return None
        block, _ = self._shown.rows[self.cursor]
        return block

    @property
    def selected_picture(self) -> Picture | None:
        block = self._selected_block
        return block.picture if block else None

    def count(self) -> int:
        return len(self._shown.rows) + self._stream_height + len(self._queued)

    def row(self, index: int) -> Content:
        if index < len(self._shown.rows):
            return self._shown.draw_row(index, self.room)
        index -= len(self._shown.rows)
        if index >= self._stream_height:
            return self._queued[index - self._stream_height]
        content = self._shown_stream.row(index)
        if index == self._stream_height - 1:
            content += styled(("▌", PRIMARY))
        return content

    def shows_cursor(self) -> bool:
        return self.has_focus

    def selected_text(self) -> str:
        block = self._selected_block
        return block.text if block else ""

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        agent = self.agent
        self._update_titles(agent)
        if not self.room:
            return
        if agent:
            transcript = self._transcript_of(agent)
        elif self._view.job == SUMMARY:
            transcript = self._summary()
        else:
            transcript = self._preview()
        if transcript.width != self.room:
            selected = self._selected_block if transcript is self._shown else None
            transcript.width = self.room
            transcript.lay_out()
            if selected and not self._following:  # the rows above it have wrapped anew
                self.changed()
                self.move_cursor(transcript.rows.index((selected, HEADER)))

        self._queued = self._untold_conflicts()
        if agent and agent is self._view.live_agent:
            for note in self._view.queued:
                self._queued.append(styled(("  queued   ", WARN), one_line(note.text, _LONGEST_QUEUED_MESSAGE)))

        if transcript is not self._shown:
            self.forget_search()
            self._shown = transcript
            self._following = agent is not None
            self.cursor = 0
            self.scroll_y = 0
        self.redraw_stream()

    def _untold_conflicts(self) -> list[Content]:
        """Show both versions of a conflict that the agent will only be given at its next turn."""
        lane = self._view.state.lanes.get(self._view.job)
        if not lane or not lane.has_new_conflicts:
            return []
        rows = []
        for path, versions in lane.conflicts.items():
            rows += [styled(), styled(("≠ conflict ", WARN), one_line(path))]
            lines = plain_lines(shorten(versions, _LONGEST_CONFLICT))
            rows += [styled((BODY_MARGIN, WARN), row) for row in wrapped_code(lines, self.room - len(BODY_MARGIN))]
        return rows

    def redraw_stream(self) -> None:
        lane = self._view.job if self._view.is_on_lane else None
        self._shown_stream = self.streams[lane]
        self._stream_height = 0
        if self.is_live and self.room:
            self._stream_height = self._shown_stream.lay_out(self.room)
        self.changed()
        if self._following:
            self.move_cursor(self.count() - 1)

    def end_stream(self, lane: str | None, *, is_recorded: bool) -> None:
        """Remove the lane's stream. A reply that was cut off stays in sight, though the agent will not see it."""
        stream = self.streams.pop(lane, None)
        if stream is self._shown_stream:
            self._stream_height = 0
        if stream is None or is_recorded:
            return
        reply = stream.reply
        agent = self._view.session.state.in_lane(lane).position.agent
        if not (reply and agent):
            return
        dropped = Block(
            label="dropped",
            colour=BAD,
            text=reply,
            message=len(agent.messages),
            gist="interrupted; the agent will not see this",
            fold="open",
            starts_turn=True,
        )
        self._transcript_of(agent).add([dropped])

    def _transcript_of(self, agent: Agent) -> Transcript:
        """Return the agent's transcript, after adding any new messages to it."""
        blobs = self._view.session.blobs
        transcript = self._transcripts.get(id(agent))
        if transcript is None:
            transcript = Transcript(preamble_blocks(blobs, agent.started), agent, width=self.room)
            transcript.lay_out()
            self._transcripts[id(agent)] = transcript

        # If the user is reading what has just streamed, it must not fold away.
        is_reading_stream = transcript is self._shown and not self._following and self.cursor >= len(transcript.rows)
        first_unfolded = len(agent.messages) - _UNFOLDED_MESSAGES
        new_blocks = []
        for index in range(transcript.message_count, len(agent.messages)):
            for block in message_blocks(blobs, agent, index, dark=self.app.current_theme.dark):
                if is_reading_stream:
                    block.fold = "open"
                elif index < first_unfolded:
                    block.fold = "closed"
                new_blocks.append(block)
        transcript.add(new_blocks)
        transcript.message_count = len(agent.messages)
        return transcript

    def _summary(self) -> Transcript:
        from l2mac_tui.ui.panes.summary import summary_blocks  # it would delay the first frame of other runs

        state = self._view.state
        key = (SUMMARY, id(state), state.seq)
        transcript = self._transcripts.get(key)
        if transcript is None:
            transcript = Transcript(summary_blocks(state))
            self._transcripts[key] = transcript
        return transcript

    def _preview(self) -> Transcript:
        """Return what an agent would be given, for an instruction that has none yet."""
        state = self._view.state
        instruction = self._view.instruction
        briefing = ""
        if instruction:
            briefing = f"{instruction.title}\n\n{instruction.text}"
        checks = ""
        if not state.registry.started:
            checks = "\n".join(self._view.overview)
        cached = self._transcripts.get((briefing, checks))
        if cached is not None:
            return cached

        blocks = [Block("task", MUTED, state.task, fold="peek")]
        if checks:
            blocks.append(Block("checks", ACCENT, checks, gist="what will judge the work", fold="open"))
        if briefing:
            blocks.append(Block("briefing", WARN, briefing, fold="open"))
        transcript = Transcript(blocks)
        self._transcripts[briefing, checks] = transcript
        return transcript

    def _update_titles(self, agent: Agent | None) -> None:
        if self._view.job == SUMMARY:
            self.set_titles(styled("Summary"), styled())
            return
        if agent is None:
            self.set_titles(styled("Context"), styled("no agent has started here yet"))
            return
        number = self._view.state.registry.number_of(agent.started.instruction)
        job = f"#{number}" if number else agent.started.role
        title = styled("Context ", (f"{job} turn {agent.turns} ", MUTED), _gauge(agent, self.room))

        notes = []
        if agent.model.is_acp:
            notes.append("not the ACP agent's exact context")
        elif models.has_several(self._view.state):
            notes.append(one_line(agent.model.label, _LONGEST_MODEL_NAME))
        if len(self._agents) > 1:
            notes.append(f"agent {self._agent_index + 1} of {len(self._agents)}")
            if agent.started.reason in RESTARTS:
                notes[-1] += f": {RESTARTS[agent.started.reason]}"
        self.set_titles(title, styled(", ".join(notes)))

    def switch_agent(self, step: int) -> None:
        agents = self._agents
        index = self._agent_index + step
        if not 0 <= index < len(agents):
            direction = "earlier" if step < 0 else "later"
            raise Refusal(f"There is no {direction} one: {count(len(agents), 'agent')} worked here.")
        if index == len(agents) - 1:
            self._picked = None  # the pane then moves on to each new agent
        else:
            self._picked = agents[index]

    def moved(self) -> None:
        self._follow(is_at_end=self.cursor == self.count() - 1)

    def scrolled(self) -> None:
        self._follow(is_at_end=self.scroll_y >= self.max_scroll_y - _NEAR_THE_END)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self._follow(is_at_end=False)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.scrolled()

    def _follow(self, *, is_at_end: bool) -> None:
        """Follow the run only from the last row. A user who reads further up stays with this instruction."""
        view = self._view
        self._following = is_at_end
        if not view.state.running:
            return
        if is_at_end and view.job == view.live_job:
            view.picked = None
        else:
            view.picked = view.job

    def action_last(self) -> None:
        super().action_last()
        if self._view.state.running:
            self._view.picked = None

    def chosen(self) -> None:
        """Open or close the block at the cursor."""
        block = self._selected_block
        if block is None:
            return
        block.fold = "closed" if block.fold == "open" else "open"
        self._shown.lay_out()
        self.changed()
        self._following = False
        header_row = self._shown.rows.index((block, HEADER))
        if block.picture:  # bring all of it into view
            self.move_cursor(header_row + len(block.body(self.room)))
        self.move_cursor(header_row)

    def matches(self, wanted: str) -> list[int]:
        """Open the blocks that have the text, and return the rows that show it."""
        holding = {block for block in self._shown.blocks if wanted in block.text.casefold()}
        self._open_blocks(holding)
        found = super().matches(wanted)

        # If wrapping has split the text over two rows, the block's header counts as the match.
        rows = self._shown.rows
        unmatched = holding - {rows[index][0] for index in found if index < len(rows)}
        for index, (block, line) in enumerate(rows):
            if line == HEADER and block in unmatched:
                found.append(index)
        return sorted(found)

    def _open_blocks(self, blocks: set[Block]) -> None:
        """Open the blocks, and keep the cursor on the row that it is on."""
        if all(block.fold == "open" for block in blocks):
            return
        cursor_row = self._shown.rows[self.cursor] if self._selected_block else None
        for block in blocks:
            block.fold = "open"
        self._shown.lay_out()
        self.changed()
        if cursor_row and cursor_row in self._shown.rows:
            self.cursor = self._shown.rows.index(cursor_row)

    def request(self) -> Json:
        """Return the request that led to the selected reply, or else the latest one, which may be in flight."""
        agent = self.agent
        session = self._view.session
        replies = _replies_of(agent)
        index = self._selected_reply(replies)
        if index is None and agent is self._view.live_agent:
            in_flight = session.request_in_flight(self._view.job)
            if in_flight:
                return in_flight
        if not (agent and replies):
            raise Refusal("No request has been made for this instruction yet.")

        if index is None:
            index = max(replies)
        reply = replies[index]
        options = RequestOptions(reply.max_tokens, reply.must_call, reply.long_cache)
        return apis.encode(context_window.request(session.blobs, agent, options, index))

    def _selected_reply(self, replies: dict[int, ev.Replied]) -> int | None:
        """Return the index of the first reply at or below the cursor. While the pane follows, there is none."""
        block = self._selected_block
        if block is None or self._following:
            return None
        return min((index for index in replies if index >= block.message), default=None)


def _replies_of(agent: Agent | None) -> dict[int, ev.Replied]:
    """Return the agent's replies, by their index in its messages."""
    if agent is None:
        return {}
    return {index: message for index, message in enumerate(agent.messages) if isinstance(message, ev.Replied)}


def _gauge(agent: Agent, room: int) -> Content:
    """Draw how full the agent's context window is."""
    used = context_window.size(agent)
    window = agent.started.window
    figures = f"{'~' if agent.model.is_acp else ''}{thousands(used)}/{thousands(window)}"
    if room < _GAUGE_NEEDS:
        return styled((figures, WARN if used > window * _GAUGE_WARNS_ABOVE else MUTED))
    filled = min(math.ceil(used * _GAUGE_WIDTH / window), _GAUGE_WIDTH)
    colour = WARN if used > window * _GAUGE_WARNS_ABOVE else PRIMARY
    return styled(
        ("█" * filled, colour),
        ("░" * (_GAUGE_WIDTH - filled), "$quiet"),
        (f" {figures} tokens", MUTED),
    )
