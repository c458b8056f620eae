"""Instructions as they were written, made fit to store."""

from dataclasses import dataclass

from l2mac_tui.journal.events import Draft
from l2mac_tui.text import one_line, sendable, unix_lines

_TITLE_WORDS = 8


@dataclass(frozen=True)
class Program:
    instructions: tuple[Draft, ...]
    preface: str = ""  # what stands around the instructions; it joins the task
    notices: tuple[str, ...] = ()  # what was not made an instruction, and why


def draft_of(
    text: str, title: str = "", covers: tuple[str, ...] = (), model: str | None = None, reads: tuple[str, ...] = ()
) -> Draft:
    """Without a title, the first words serve as one."""
    text = sendable(unix_lines(text)).strip()
    words = text.partition("\n")[0].split()
    opening = " ".join(words[:_TITLE_WORDS]).rstrip(".:")
    if len(words) > _TITLE_WORDS:
        opening += "…"
    title = one_line(title, 120) or one_line(opening, 60)
    paths = tuple(one_line(path, 1000) for path in reads)
    return Draft(title, text, covers, one_line(model or "", 500) or None, paths)
