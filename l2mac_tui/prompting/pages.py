"""Long texts that an agent is given a part of, and can read whole by name."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import wishes
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN
from l2mac_tui.text import brief_list, clip, lines_within, sendable

TASK_PATH = ":task"
NOTES_PATH = ":notes"
SUMMARIES_PATH = ":summaries"
PLAN_PATH = ":plan"
CONFLICTS_PATH = ":conflicts"
WEB_PAGE_PREFIX = ":page-"
WISH = "What the user wants now"
TASK_CHANGES = "How the task has changed"
_LARGEST_SHARE_BYTES = 1_000_000


def output_path(whole: ev.Blob) -> str:
    return f":output-{whole[:4]}"


def web_page_path(whole: ev.Blob) -> str:
    return f"{WEB_PAGE_PREFIX}{whole[:8]}"


def pages(state: State, blobs: Blobs) -> dict[str, Callable[[], str]]:
    """Return what read_file offers besides files: all of any text that a briefing or a result may have shortened."""
    offered: dict[str, Callable[[], str]] = {}
    for kind, whole in _whole_outputs(state):
        path = web_page_path(whole) if kind == "web" else output_path(whole)
        offered[path] = partial(blobs.get, whole)
    offered[TASK_PATH] = lambda: full_task(state)
    offered[NOTES_PATH] = lambda: all_notes(state.notes_for("planner" if state.planning else "builder"))
    if not state.reviewing:
        offered[SUMMARIES_PATH] = lambda: _all_summaries(state)
    if state.conflicts:
        offered[CONFLICTS_PATH] = lambda: all_conflicts(state)
    if state.registry.replan:
        offered[PLAN_PATH] = lambda: sections(replanning_brief(state))
    return offered


def _whole_outputs(state: State) -> Iterator[tuple[ev.CallKind, ev.Blob]]:
    """Yield the outputs that were shortened for the current agent, or for those before it on the same job."""
    if not state.position.agent:
        return
    for agent in state.agents[state.position.agent.started.job]:
        for message in agent.messages:
            if isinstance(message, ev.CallEnded) and message.whole:
                yield message.call.kind, message.whole


def full_task(state: State) -> str:
    task, others = wishes.task_with_ids(state)
    later = {
        "Requirements": others,
        "What the user has said since": "\n\n".join(wishes.follow_ups(state)),
        TASK_CHANGES: wishes.task_changes(state),
    }
    return "\n\n".join(filter(None, [task, sections(later)]))


def all_notes(notes: Mapping[int, ev.Noted]) -> str:
    return "\n".join(_note_as_item(note) for note in notes.values())


def _note_as_item(note: ev.Noted) -> str:
    if not note.question:
        return f"- {note.text}"
    asked = "Asked"
    if note.asked_by:
        asked += f" by one of the agents ({note.asked_by})"
    return f"- {asked}: {note.question}\n  Answer: {note.text}"


def _all_summaries(state: State) -> str:
    instructions = state.registry.instructions
    return "\n\n".join(f"## {item.title}\n{item.completion.summary}" for item in instructions if item.completion)


def all_conflicts(state: State) -> str:
    return "\n\n".join(f"## {path}\n{text}" for path, text in state.conflicts.items())


def replanning_brief(state: State) -> dict[str, str]:
    """Return what the planner needs in order to plan again, by heading."""
    registry = state.registry
    replaceable = {item.id for item in registry.replaceable()}
    done = []
    to_replace = []
    staying = []
    for item in registry.instructions:
        if item.completion:
            done.append(_plan_entry(state, item, item.completion.summary))
        if item.id in replaceable:
            to_replace.append(_plan_entry(state, item, item.text))
        elif item.is_open:
            staying.append(_plan_entry(state, item, item.text))
    wish = registry.replan.words if registry.replan else ""
    return {
        WISH: wish,
        TASK_CHANGES: wishes.task_changes(state),
        "What is built for your own requirements": wishes.planners_requirements(state),
        "What the user asked for earlier": "\n\n".join(said for said in wishes.follow_ups(state) if said != wish),
        "Done already": "\n".join(done),
        "To be replaced": "\n".join(to_replace) or "Nothing.",
        "Staying, since the user wrote them": "\n".join(staying),
    }


def _plan_entry(state: State, instruction: Instruction, text: str) -> str:
    heading = f"## {instruction.title}"
    if instruction.covers:
        heading += f" (covers {', '.join(instruction.covers)})"
    lines = [heading, text]
    if instruction.is_open:
        files = state.history.files_of(instruction.id)
        if files:
            lines.append(f"Already begun, in {brief_list(files)}.")
    return "\n".join(lines)


def share(state: State, percent: float, most: int = _LARGEST_SHARE_BYTES) -> int:
    """Return a part of the current window, in bytes.

    `state.window` searches the program for the current instruction. For several shares, read it once for `share_of`.
    """
    return share_of(state.window, percent, most)


def share_of(window: int, percent: float, most: int = _LARGEST_SHARE_BYTES) -> int:
    """Return a part of a window of this many tokens, in bytes."""
    return min(int(window * BYTES_PER_TOKEN * percent / 100), most)


def fitted(text: str, limit: int, path: str) -> str:
    """Cut a text of over `limit` bytes to its start and its end, and say how to read the rest at `path`."""
    text = sendable(text)
    if len(text.encode()) <= limit:
        return text
    lines = text.split("\n")
    head = list(lines_within(lines, limit // 2))
    tail = list(lines_within(reversed(lines), limit // 2))
    tail.reverse()
    if sum(map(len, head + tail)) < limit // 3:  # the lines are too long to cut between
        return f'{clip(text, limit)}\n(read_file "{path}" has all of it.)'
    left_out = len(lines) - len(head) - len(tail)
    gap = f'[… {left_out:,} lines left out: read_file "{path}" with offset {len(head) + 1}]'
    return "\n".join([*head, gap, *tail])


def sections(parts: Mapping[str, str]) -> str:
    """Put each text under its heading. Empty ones are left out."""
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in parts.items() if text)
