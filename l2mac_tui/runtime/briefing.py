"""What the control unit tells an agent. Every part has a share of the window, and none grows with the run."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator import book
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Agent, Instruction, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.program import requirements
from l2mac_tui.runtime import context, halts
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.store_map import every_file, folder_summary
from l2mac_tui.runtime.tokens import BYTES_PER_TOKEN, estimate_tokens
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import brief_list, clip, count, one_line, sendable, shorten

TASK_PATH, NOTES_PATH, SUMMARIES_PATH = ":task", ":notes", ":summaries"
_DIGESTED = 8
HOUSE_RULES = "AGENTS.md"


def share(state: State, percent: float, most: int = 1_000_000) -> int:
    """A part of the window, in bytes."""
    return min(int(state.window * BYTES_PER_TOKEN * percent / 100), most)


def quotations(store: FileStore, state: State) -> dict[str, str]:
    """What a new agent is given from the store, by heading."""
    domain, instruction = state.start.domain, state.current
    quoted = {HOUSE_RULES: _fitted(store.text(HOUSE_RULES), share(state, 5), HOUSE_RULES)}
    quoted |= {name: _fitted(store.text(name), share(state, 7, 16_000), name) for name in domain.standing_files}
    chapters = book.chapters_of(store.text(book.OUTLINE)) if domain.evaluator == "book" else []
    named = [n for n, chapter in enumerate(chapters) if instruction and chapter.path in instruction.text]
    if len(named) == 1:
        quoted[f"From {book.OUTLINE}"] = clip(chapters[named[0]].notes, share(state, 3, 4000))
        written = [
            (chapter.path, store.text(chapter.path)) for chapter in chapters[max(named[0] - 1, 0) : named[0] + 1]
        ]
        for path, text in [pair for pair in written if pair[1]][-1:]:
            quoted[f"How {path} ends ({count(len(text.split()), 'word')})"] = "…" + text[-share(state, 3, 3000) :]
    return quoted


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


def _fitted(text: str, limit: int, path: str) -> str:
    is_cut = len(sendable(text).encode()) > limit
    return f'{clip(text, limit)}\n(read_file "{path}" has all of it.)' if is_cut else sendable(text)


def _sections(**parts: str) -> str:
    return "\n\n".join(
        f"# {name.replace('_', ' ') if name.isidentifier() else name}\n{text}" for name, text in parts.items() if text
    )


def start_agent(
    run: Run, reason: ev.StartReason, tools: list[Json], paths: list[str], quoted: dict[str, str]
) -> tuple[ev.AgentStarted, ev.ControlMessage]:
    state, domain = run.state, run.state.start.domain
    instruction = None if state.planning else state.current
    assert state.model
    rules = domain.agent if instruction else domain.planner
    task = _fitted(full_task(state), share(state, 12 if instruction else 30), TASK_PATH)
    system = "\n\n".join([
        prompt("agent" if instruction else "planner"),
        rules.strip(),
        _sections(**{HOUSE_RULES: quoted[HOUSE_RULES], "The user's task": task}),
    ])  # fmt: skip
    preamble = {"system": sendable(redact(system)), "tools": tools}
    progress = _progress(run, state.position.agent) if state.position.agent else None
    opening = "\n\n".join(filter(None, [
        _assignment(state, instruction) if instruction else prompt("plan", window=f"{state.window:,}"),
        _sections(
            Your_work_so_far=_restart_note(run, state.position.agent, reason, progress) if state.position.agent else "",
            Notes_from_the_user=_fitted(all_notes(state.notes), share(state, 5), NOTES_PATH),
            **{heading: text for heading, text in quoted.items() if heading != HOUSE_RULES},
            Tests_that_failed_before_the_run=_old_failures(state),
            Changed_outside=_outside_changes(state),
            Files=_files(state, paths),
        ),
    ]))  # fmt: skip
    started = ev.AgentStarted(
        instruction=instruction.id if instruction else None,
        reason=reason,
        wording=instruction.wording if instruction else "",
        model=replace(state.model, window=None),
        window=state.window,
        preamble=run.journal.put(preamble),
        tokens=estimate_tokens(json.dumps(preamble, ensure_ascii=False, separators=(",", ":"))) * 9 // 10,
        progress=progress,
    )
    return started, ev.ControlMessage("opening", *run.put_text(opening), len(state.notes))


def _assignment(state: State, instruction: Instruction) -> str:
    number = state.registry.number_of(instruction.id) or 0
    covered = [requirement for requirement in state.requirements if requirement.id in instruction.covers]
    earlier = [
        (item.title, item.completion.summary) for item in state.registry.instructions[: number - 1] if item.completion
    ]
    is_own_start = instruction.text.startswith(instruction.title.removesuffix("…"))  # a cut-off title misleads
    wording = instruction.text if is_own_start else f"{instruction.title}\n\n{instruction.text}"
    later = [item for item in state.registry.instructions[number:] if item.is_open]
    coming = [f"{item.id} {one_line(item.title, 60)}" for item in later[:6]]
    if len(later) > 6:
        coming.append("…")
    again = (
        f"You ran this instruction before, and said: {instruction.completion.summary}" if instruction.completion else ""
    )
    return _sections(**{
        f"Your instruction ({number} of {len(state.registry.instructions)})": wording,
        "Requirements it covers": _fitted(requirements.listed(covered), share(state, 6), TASK_PATH),
        "The user wants it run again": clip(again, share(state, 3, 2000)),
        "Last summary": _fitted(earlier[-1][1], share(state, 6, 6000), SUMMARIES_PATH) if earlier else "",
        "Earlier summaries": _digest(earlier[:-1], share(state, 7, 4000)),
        "Later instructions (for other agents)": "; ".join(coming),
    })  # fmt: skip


def _digest(summaries: list[tuple[str, str]], limit: int) -> str:
    """The first, which lays the ground, and the latest. The short ones leave their room to the long."""
    chosen = summaries if len(summaries) <= _DIGESTED else [summaries[0], *summaries[1 - _DIGESTED :]]
    lines = [" ".join(f"- {shorten(title, 50)}: {summary}".split()) for title, summary in chosen]
    each = limit
    for left, length in zip(range(len(lines), 0, -1), sorted(map(len, lines)), strict=True):
        each = limit // left
        if length > each:
            break
        limit -= length
    is_whole = len(chosen) == len(summaries) and all(len(line) <= each for line in lines)
    pointer = [] if is_whole else [f'(read_file "{SUMMARIES_PATH}" has them all, in full.)']
    return "\n".join([*(textwrap.shorten(line[: each * 2], each, placeholder=" …") for line in lines), *pointer])


def _old_failures(state: State) -> str:
    if not state.tests.excused:
        return ""
    return prompt("old_failures", tests=one_line(brief_list(sorted(state.tests.excused), 4), 500))


def _files(state: State, paths: list[str]) -> str:
    if not paths:
        return "The store is empty."
    limit = share(state, 4, 1600)
    if listing := every_file(paths, limit):
        return listing
    changes = (
        c for record in reversed(state.history.commits[-30:]) if not record.abandoned for c in record.commit.changes[:8]
    )
    recent = list(dict.fromkeys(change.path for change in changes if change.mark != "D"))[:8]
    lines = [count(len(paths), "file"), folder_summary(paths, limit)]
    if recent:
        lines.append(f"Changed last: {one_line(', '.join(recent), 400)}")
    return "\n".join(lines)


def _progress(run: Run, agent: Agent) -> ev.Blob | None:
    """The summary that the agent gave or, failing that, the one that it was given."""
    last = next((message for message in reversed(agent.messages) if not isinstance(message, ev.CallEnded)), None)
    if agent.summarising and isinstance(last, ev.Replied):
        words = "\n".join(block["text"] for block in context.blocks_of(run.journal, last) if block["type"] == "text")
        if words:
            return run.put_text(words)[0]
    return agent.started.progress


def _restart_note(run: Run, agent: Agent, reason: ev.StartReason, progress: ev.Blob | None) -> str:
    state, owner = run.state, agent.started.instruction
    lines = [prompt("edited" if reason == "edited" else "restarted")]
    if progress:
        lines.append(clip(run.journal.get(progress), share(state, 7, 12_000)))
    if files := state.history.files_of(owner) if owner else []:
        lines.append(f"Files changed for this instruction, latest first: {brief_list(files[::-1], 12)}")
    results = [message for message in agent.messages if isinstance(message, ev.CallEnded)]
    if results and (progress is None or progress == agent.started.progress):
        made = [(r.call.name, context.arguments_of(run.journal, agent, r.call)) for r in results[-6:]]
        calls = [f"{name} {one_line(context.subject_of(arguments), 60)}" for name, arguments in made]
        lines.append(f"Last calls: {'; '.join(calls)}")
    if results and not results[-1].ok and reason != "edited":
        lines.append(f"The last call failed: {clip(run.journal.get(results[-1].text), share(state, 3, 3000))}")
    return "\n".join(lines)


def _outside_changes(state: State) -> str:
    causes: defaultdict[str, list[str]] = defaultdict(list)
    for path, cause in state.position.changed_outside.items():
        causes[cause].append(path)
    return "\n".join(prompt("outside", cause=cause, paths=brief_list(paths)) for cause, paths in causes.items())


def between_turns(run: Run, agent: Agent) -> ev.ControlMessage | None:
    """Nothing at all after an ordinary turn, which keeps the prompt short."""
    state, last = run.state, agent.messages[-1]
    parts = [_outside_changes(state)]
    if notes := state.notes[agent.notes :]:
        parts.append(prompt("message", text=_fitted(all_notes(notes), share(state, 10), NOTES_PATH)))
    if isinstance(last, ev.Replied):
        instruction = state.current if agent.started.instruction else None
        cycle = prompt("cycle", title=instruction.title) if instruction else prompt("planner_cycle")
        parts.append(prompt("cut_off") if last.stop_reason == "max_tokens" else cycle)
    elif isinstance(last, ev.CallEnded) and state.position.allowance.repeats == halts.REPEATS_BEFORE_WARNING:
        parts.append(prompt("repeating"))
    text = "\n\n".join(filter(None, parts))
    return (
        ev.ControlMessage("cycle" if isinstance(last, ev.Replied) else "news", *run.put_text(text), len(state.notes))
        if text
        else None
    )


def ask_for_summary(run: Run, agent: Agent) -> ev.ControlMessage:
    words = min(share(run.state, 7, 12_000) // 8, context.room(agent) // 3)
    return ev.ControlMessage("summarise", *run.put_text(prompt("summarise", words=str(words))), agent.notes)
