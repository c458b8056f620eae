"""Long texts that an agent is given a part of, and can read whole by name."""

from collections.abc import Callable, Mapping
from functools import partial

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import requirements
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN
from l2mac_tui.text import brief_list, clip, lines_within, sendable

TASK_PATH = ":task"
NOTES_PATH = ":notes"
SUMMARIES_PATH = ":summaries"
PLAN_PATH = ":plan"
CONFLICTS_PATH = ":conflicts"


def output_path(whole: ev.Blob) -> str:
    return f":output-{whole[:4]}"


def pages(state: State, blobs: Blobs) -> dict[str, Callable[[], str]]:
    """What read_file offers besides files: the whole of anything that a briefing or a result may have shortened."""
    agents = state.agents[state.position.agent.started.job] if state.position.agent else []
    results = (message for agent in agents for message in agent.messages if isinstance(message, ev.CallEnded))
    finished = (f"## {i.title}\n{i.completion.summary}" for i in state.registry.instructions if i.completion)
    return {
        **{output_path(result.whole): partial(blobs.get, result.whole) for result in results if result.whole},
        TASK_PATH: lambda: full_task(state),
        NOTES_PATH: lambda: all_notes(state.notes_for("planner" if state.planning else "builder")),
        **({} if state.reviewing else {SUMMARIES_PATH: lambda: "\n\n".join(finished)}),
        **({CONFLICTS_PATH: lambda: all_conflicts(state)} if state.conflicts else {}),
        **({PLAN_PATH: lambda: sections(replanning_brief(state))} if state.registry.replan else {}),
    }


def full_task(state: State) -> str:
    task, others = requirements.with_ids(state.task, state.requirements)
    return f"{task}\n\nRequirements:\n{requirements.listed(others)}" if others else task


def all_notes(notes: Mapping[int, ev.Noted]) -> str:
    def line(note: ev.Noted) -> str:
        by = f" by one of the agents ({note.asked_by})" if note.asked_by else ""
        return f"- Asked{by}: {note.question}\n  Answer: {note.text}" if note.question else f"- {note.text}"

    return "\n".join(map(line, notes.values()))


def all_conflicts(state: State) -> str:
    return "\n\n".join(f"## {path}\n{text}" for path, text in state.conflicts.items())


def replanning_brief(state: State) -> dict[str, str]:
    """What the planner needs in order to plan again, by heading."""
    registry = state.registry
    going = {item.id for item in state.registry.replaceable()}

    def entry(item: Instruction, text: str) -> str:
        covers = f" (covers {', '.join(item.covers)})" if item.covers else ""
        files = state.history.files_of(item.id) if item.is_open else ()
        return f"## {item.title}{covers}\n{text}" + (f"\nAlready begun, in {brief_list(files)}." if files else "")

    words = [asked.words or "(The user changed the task.)" for _, asked in registry.replans]
    done = (entry(item, item.completion.summary) for item in registry.instructions if item.completion)
    pending = [item for item in registry.instructions if item.is_open]
    return {
        "What the user wants now": words[-1] if words else "",
        "What the user asked for earlier": "\n\n".join(words[:-1]),
        "Done already": "\n".join(done),
        "To be replaced": "\n".join(entry(item, item.text) for item in pending if item.id in going) or "Nothing.",
        "Staying, since the user wrote them": "\n".join(entry(i, i.text) for i in pending if i.id not in going),
    }


def share(state: State, percent: float, most: int = 1_000_000) -> int:
    """A part of the window, in bytes."""
    return min(int(state.window * BYTES_PER_TOKEN * percent / 100), most)


def fitted(text: str, limit: int, path: str) -> str:
    """Its start and its end, and how to read what is between them."""
    if len((text := sendable(text)).encode()) <= limit:
        return text
    lines = text.split("\n")
    head = list(lines_within(lines, limit // 2))
    tail = list(lines_within(reversed(lines), limit // 2))[::-1]
    if sum(map(len, head + tail)) < limit // 3:  # the lines are too long to cut between
        return f'{clip(text, limit)}\n(read_file "{path}" has all of it.)'
    gap = f'[… {len(lines) - len(head) - len(tail):,} lines left out: read_file "{path}" with offset {len(head) + 1}]'
    return "\n".join([*head, gap, *tail])


def sections(parts: Mapping[str, str]) -> str:
    return "\n\n".join(f"# {heading}\n{text}" for heading, text in parts.items() if text)
