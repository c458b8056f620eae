"""A reply or a process's output, while it arrives. Rows are only added, so none moves under the reader."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import from_json
from textual.content import Content

from l2mac_tui.llm.model_protocol import Delta, Json
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.blocks import BODY_MARGIN, LABEL_WIDTH, as_text, label_of
from l2mac_tui.ui.styling import ACCENT, MUTED, PRIMARY, plain_lines, styled, wrapped

OUTPUT = "output"
_MUTED_KINDS = ("thinking", OUTPUT)
_MARGINS = len(BODY_MARGIN) + 1  # the last column is for the cursor


class _Display(NamedTuple):
    """How a part is shown."""

    label: str
    colour: str
    body: str
    gist: str = ""
    is_call: bool = False


@dataclass
class _Part:
    """One block of a reply, or the output of a process."""

    kind: str  # "text", "thinking", OUTPUT or the name of a tool
    pieces: list[str] = field(default_factory=list)
    header: Content = field(default_factory=Content)
    rows: list[str] = field(default_factory=list)
    width: int = 0
    # The complete lines at the start of the body are wrapped only once.
    complete_text: str = ""
    complete_rows: int = 0

    def display(self) -> _Display:
        text = "".join(self.pieces)
        if self.kind == "text":
            return _Display("agent", PRIMARY, text)
        if self.kind in _MUTED_KINDS:
            return _Display(self.kind, MUTED, text)
        arguments = _arguments_so_far(text)
        path = arguments.pop("path", "")
        body = arguments.get("new_text") or as_text(arguments)
        return _Display(label_of(self.kind), ACCENT, str(body), gist=one_line(str(path)), is_call=True)

    def lay_out(self, width: int) -> None:
        # The pieces are joined at each layout, so a single one means that nothing has arrived since.
        if width == self.width and len(self.pieces) == 1:
            return
        self.pieces = ["".join(self.pieces)]
        display = self.display()
        self.header = styled(("▾ ", MUTED), (display.label.ljust(LABEL_WIDTH), display.colour), display.gist)
        if width != self.width or not display.body.startswith(self.complete_text):
            self.width = width
            self.complete_text = ""
            self.complete_rows = 0

        del self.rows[self.complete_rows :]
        new_text = display.body[len(self.complete_text) :]
        complete, newline, incomplete = new_text.rpartition("\n")
        if newline:
            self.rows += self._wrap(complete)
            self.complete_text += complete + newline
            self.complete_rows = len(self.rows)
        if incomplete:
            self.rows += self._wrap(incomplete)

    def _wrap(self, text: str) -> list[str]:
        return [line.plain for line in wrapped(plain_lines(text), self.width - _MARGINS)]

    @property
    def height(self) -> int:
        return 1 + len(self.rows)

    def row(self, index: int) -> Content:
        if index == 0:
            return self.header
        colour = MUTED if self.kind in _MUTED_KINDS else ""
        return styled((BODY_MARGIN, "$quiet"), (self.rows[index - 1], colour))


class Stream:
    """The rows are a blank one, and then the header and the body of each part."""

    def __init__(self) -> None:
        self._parts: dict[int, _Part] = {}

    def add(self, delta: Delta) -> None:
        if delta.index not in self._parts:
            self._parts[delta.index] = _Part(delta.kind)
        self._parts[delta.index].pieces.append(delta.text)

    @property
    def reply(self) -> str:
        """Return as much of the model's reply as has arrived."""
        texts = []
        for part in self._parts.values():
            if part.kind == OUTPUT:
                continue
            display = part.display()
            if display.is_call:
                texts.append(f"{display.label} {display.gist}")
            texts.append(display.body)
        return "\n".join(texts)

    def lay_out(self, width: int) -> int:
        """Wrap what has arrived, and return the number of rows."""
        if not self._parts:
            return 0
        for part in self._parts.values():
            part.lay_out(width)
        return 1 + sum(part.height for part in self._parts.values())

    def row(self, index: int) -> Content:
        if index == 0:
            return styled()
        index -= 1
        for part in self._parts.values():
            if index < part.height:
                return part.row(index)
            index -= part.height
        return styled()


def _arguments_so_far(text: str) -> Json:
    """Parse the arguments of a tool call from JSON that may break off anywhere."""
    try:
        arguments = from_json(text.encode(errors="replace"), allow_partial="trailing-strings")
    except ValueError:
        return {}
    if not isinstance(arguments, dict):
        return {}
    return arguments
