"""Instructions as they were written, cleaned up so that they can be stored."""

from dataclasses import dataclass

from l2mac_tui.journal.events import Draft
from l2mac_tui.text import one_line, sendable, unix_lines

_TITLE_WORDS = 8
_LONGEST_TITLE = 120
_LONGEST_DEFAULT_TITLE = 60
_LONGEST_MODEL = 500
_LONGEST_PATH = 1000


@dataclass(frozen=True)
class Program:
    instructions: tuple[Draft, ...]
    preface: str = ""  # the text around the instructions, which is added to the task
    notices: tuple[str, ...] = ()  # what was not made an instruction, and why


def draft_of(
    text: str, title: str = "", covers: tuple[str, ...] = (), model: str | None = None, reads: tuple[str, ...] = ()
) -> Draft:
    """Clean up an instruction. If it has no title, its first words become the title."""
    text = sendable(unix_lines(text)).strip()
    return Draft(
        title=one_line(title, _LONGEST_TITLE) or _default_title(text),
        text=text,
        covers=covers,
        model=one_line(model or "", _LONGEST_MODEL) or None,
        reads=tuple(one_line(path, _LONGEST_PATH) for path in reads),
    )


def _default_title(text: str) -> str:
    words = text.partition("\n")[0].split()
    title = " ".join(words[:_TITLE_WORDS]).rstrip(".:")
    if len(words) > _TITLE_WORDS:
        title += "…"
    return one_line(title, _LONGEST_DEFAULT_TITLE)
