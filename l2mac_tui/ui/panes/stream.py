"""A reply or a process's output, while it arrives. Rows are only added, so none moves under the reader."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json
from textual.content import Content

from l2mac_tui.llm.protocol import Delta
from l2mac_tui.text import one_line
from l2mac_tui.ui.panes.blocks import as_text, label_of
from l2mac_tui.ui.styling import ACCENT, MUTED, PRIMARY, plain_lines, styled, wrapped

OUTPUT = "output"


def _shown(kind: str, text: str) -> tuple[str, str, str, str]:
    """Its label, colour, gist and body."""
    if kind in ("text", "thinking", OUTPUT):
        return ("agent", PRIMARY, "", text) if kind == "text" else (kind, MUTED, "", text)
    arguments: object = {}
    with suppress(ValueError):
        arguments = from_json(text.encode(errors="replace"), allow_partial="trailing-strings")
    known = arguments if isinstance(arguments, dict) else {}
    body = known.get("new_text") or as_text({key: value for key, value in known.items() if key != "path"})
    return label_of(kind), ACCENT, one_line(str(known.get("path", ""))), str(body)


@dataclass
class _Part:
    kind: str
    pieces: list[str] = field(default_factory=list)
    header: Content = field(default_factory=Content)
    rows: list[str] = field(default_factory=list)
    width: int = 0
    settled: str = ""  # the whole lines of its body that are laid out
    settled_rows: int = 0

    def lay_out(self, width: int) -> None:
        if width == self.width and len(self.pieces) == 1:
            return
        self.pieces = ["".join(self.pieces)]
        label, colour, gist, body = _shown(self.kind, self.pieces[0])
        self.header = styled(("▾ ", MUTED), (f"{label:9}", colour), gist)
        if width != self.width or not body.startswith(self.settled):
            self.width = width
            self.settled = ""
            self.settled_rows = 0
        whole, end, unfinished = body[len(self.settled) :].rpartition("\n")
        self.rows[self.settled_rows :] = self._wrapped(whole) if end else []
        self.settled, self.settled_rows = self.settled + whole + end, len(self.rows)
        self.rows += self._wrapped(unfinished) if unfinished else []

    def _wrapped(self, text: str) -> list[str]:
        return [line.plain for line in wrapped(plain_lines(text), self.width - 5)]


class Stream:
    def __init__(self) -> None:
        self._parts: dict[int, _Part] = {}

    def add(self, delta: Delta) -> None:
        self._parts.setdefault(delta.index, _Part(delta.kind)).pieces.append(delta.text)

    @property
    def reply(self) -> str:
        """As far as it has come."""
        shown = (_shown(part.kind, "".join(part.pieces)) for part in self._parts.values() if part.kind != OUTPUT)
        return "\n".join(f"{label} {gist}\n{body}" if colour == ACCENT else body for label, colour, gist, body in shown)

    def lay_out(self, width: int) -> int:
        """Returns the number of rows."""
        for part in self._parts.values():
            part.lay_out(width)
        return sum(1 + len(part.rows) for part in self._parts.values()) + bool(self._parts)

    def row(self, index: int) -> Content:
        index -= 1  # a gap comes first
        for part in self._parts.values() if index >= 0 else ():
            if index <= len(part.rows):
                colour = MUTED if part.kind in ("thinking", OUTPUT) else ""
                return styled(("  │ ", "$quiet"), (part.rows[index - 1], colour)) if index else part.header
            index -= 1 + len(part.rows)
        return styled()
