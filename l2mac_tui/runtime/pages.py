"""Long texts that an agent is given a part of, and can read whole by name."""

from collections.abc import Callable, Mapping

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import State
from l2mac_tui.program import requirements
from l2mac_tui.runtime.tokens import BYTES_PER_TOKEN
from l2mac_tui.text import clip, sendable

TASK_PATH, NOTES_PATH, SUMMARIES_PATH = ":task", ":notes", ":summaries"


def pages(state: State) -> dict[str, Callable[[], str]]:
    """What read_file offers besides files: the whole of anything that a briefing may have shortened."""
    finished = ((item.title, item.completion.summary) for item in state.registry.instructions if item.completion)
    return {
        TASK_PATH: lambda: full_task(state),
        NOTES_PATH: lambda: all_notes(state.notes),
        SUMMARIES_PATH: lambda: "\n\n".join(f"## {title}\n{summary}" for title, summary in finished),
    }


def full_task(state: State) -> str:
    own = not state.start.requirements and state.requirements
    extra = f"\n\nRequirements:\n{requirements.listed(state.requirements)}" if own else ""
    return requirements.with_ids(state.start.task) + extra


def all_notes(notes: list[ev.Noted]) -> str:
    return "\n".join(f"- Asked: {n.question}\n  Answer: {n.text}" if n.question else f"- {n.text}" for n in notes)


def share(state: State, percent: float, most: int = 1_000_000) -> int:
    """A part of the window, in bytes."""
    return min(int(state.window * BYTES_PER_TOKEN * percent / 100), most)


def fitted(text: str, limit: int, path: str) -> str:
    is_cut = len(sendable(text).encode()) > limit
    return f'{clip(text, limit)}\n(read_file "{path}" has all of it.)' if is_cut else sendable(text)


def sections(parts: Mapping[str, str]) -> str:
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in parts.items() if text)
