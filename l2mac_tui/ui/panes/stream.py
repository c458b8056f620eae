"""A reply or a process's output, while it arrives. Rows are only added, so none moves under the reader."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import from_json
from textual.content import Content

from l2mac_tui.llm.model_protocol import Delta, Json
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.blocks import BODY_MARGIN, LABEL_WIDTH, label_of
from l2mac_tui.ui.panes.call_text import as_text
from l2mac_tui.ui.styling import ACCENT, MUTED, PRIMARY, code_lines, is_prose, plain_lines, styled
from l2mac_tui.ui.wrapping import wrapped, wrapped_code

OUTPUT = "output"
_MUTED_KINDS = ("thinking", OUTPUT)
_MARGINS = len(BODY_MARGIN) + 1  # the last column is for the cursor
_MOST_UNSETTLED_LINES = 40
_BEFORE_A_DEFINITION = re.compile(r"\n\n(?=\S)")
_LONG_QUOTES = ('"""', "'''", "`")


class _Display(NamedTuple):
    """How a part is shown."""

    label: str
    colour: str
    body: str
    gist: str = ""
    is_call: bool = False
    code_path: str = ""  # set if the body is code


@dataclass
class _Part:
    """One block of a reply, or the output of a process."""

    kind: str  # "text", "thinking", OUTPUT or the name of a tool
    pieces: list[str] = field(default_factory=list)
    header: Content = field(default_factory=Content)
    rows: list[Content] = field(default_factory=list)
    width: int = 0
    code_path: str = ""
    # The start of the body is coloured and wrapped only once.
    settled_text: str = ""
    settled_rows: int = 0

    def display(self) -> _Display:
        text = "".join(self.pieces)
        if self.kind == "text":
            return _Display("agent", PRIMARY, text)
        if self.kind in _MUTED_KINDS:
            return _Display(self.kind, MUTED, text)
        arguments = _arguments_so_far(text)
        path = str(arguments.pop("path", ""))
        body = arguments.get("new_text") or as_text(arguments)
        is_code = ("content" in arguments or "new_text" in arguments) and not is_prose(path)
        return _Display(label_of(self.kind), ACCENT, str(body), one_line(path), True, path if is_code else "")

    def lay_out(self, width: int) -> None:
        # The pieces are joined at each layout, so a single one means that nothing has arrived since.
        if width == self.width and len(self.pieces) == 1:
            return
        self.pieces = ["".join(self.pieces)]
        display = self.display()
        self.header = styled(("▾ ", MUTED), (display.label.ljust(LABEL_WIDTH), display.colour), display.gist)
        looks_the_same = width == self.width and display.code_path == self.code_path
        if not looks_the_same or not display.body.startswith(self.settled_text):
            self.width = width
            self.code_path = display.code_path
            self.settled_text = ""
            self.settled_rows = 0

        del self.rows[self.settled_rows :]
        new_text = display.body[len(self.settled_text) :]
        end = _end_of_settled_code(new_text) if self.code_path else new_text.rfind("\n") + 1
        if end:
            self.rows += self._rows_of(new_text[:end])
            self.settled_text += new_text[:end]
            self.settled_rows = len(self.rows)
        if new_text[end:]:
            self.rows += self._rows_of(new_text[end:])

    def _rows_of(self, text: str) -> list[Content]:
        width = self.width - _MARGINS
        if self.code_path:
            return wrapped_code(code_lines(text, self.code_path), width)
        colour = MUTED if self.kind in _MUTED_KINDS else ""
        return wrapped(plain_lines(text.removesuffix("\n"), colour), width)

    @property
    def height(self) -> int:
        return 1 + len(self.rows)

    def row(self, index: int) -> Content:
        if index == 0:
            return self.header
        return styled((BODY_MARGIN, "$quiet"), self.rows[index - 1])


def _end_of_settled_code(code: str) -> int:
    """Return how much of the code can keep its colours whatever follows, so that a frame need not colour all of it."""
    if code.count("\n") > _MOST_UNSETTLED_LINES:
        return code.rfind("\n") + 1
    for start in reversed([found.end() for found in _BEFORE_A_DEFINITION.finditer(code)]):
        is_in_a_string = any(code.count(quote, 0, start) % 2 for quote in _LONG_QUOTES)
        if not is_in_a_string:
            return start
    return 0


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
