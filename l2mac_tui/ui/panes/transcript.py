"""The blocks of one agent's context, laid out in rows."""

from dataclasses import dataclass, field

from textual.content import Content

from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.ui.panes.blocks import Block
from l2mac_tui.ui.styling import styled

# A row is a block and the index of a line in its body. These two indexes stand for the rows above the body.
HEADER = -1
_GAP = -2  # the blank row before a turn


@dataclass
class Transcript:
    blocks: list[Block]
    agent: Agent | None = None
    message_count: int = 0  # how many of the agent's messages have been added
    width: int = 0
    rows: list[tuple[Block, int]] = field(default_factory=list)

    def draw_row(self, index: int, header_width: int) -> Content:
        block, line = self.rows[index]
        if line == _GAP:
            return styled()
        if line == HEADER:
            return block.header(header_width)
        return block.body(self.width)[line]

    def lay_out(self) -> None:
        """Build all the rows afresh, as is needed after the width or a block's fold changes."""
        self.rows = []
        self._add_rows(self.blocks)

    def add(self, blocks: list[Block]) -> None:
        """Add the blocks, and lay out only those that are new or have moved down."""
        first_changed = len(self.blocks)
        for block in blocks:
            index = self._index_for(block)
            self.blocks.insert(index, block)
            first_changed = min(first_changed, index)

        changed = self.blocks[first_changed:]
        outdated = set(changed)
        while self.rows and self.rows[-1][0] in outdated:
            self.rows.pop()
        self._add_rows(changed)

    def _index_for(self, block: Block) -> int:
        """Return where a new block goes: a result under its own call, and anything else at the end."""
        if block.is_result:
            for index in reversed(range(len(self.blocks))):
                if self.blocks[index].call == block.call:
                    return index + 1
        return len(self.blocks)

    def _add_rows(self, blocks: list[Block]) -> None:
        for block in blocks:
            first = _GAP if block.starts_turn else HEADER
            end = len(block.body(self.width))
            self.rows += [(block, line) for line in range(first, end)]
