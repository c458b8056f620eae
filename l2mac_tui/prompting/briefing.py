"""What the control unit tells an agent. Every part has a share of the window, and none grows with the run."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.assignment import digest
from l2mac_tui.prompting.pages import (
    CONFLICTS_PATH,
    NOTES_PATH,
    TASK_PATH,
    all_conflicts,
    all_notes,
    fitted,
    full_task,
    sections,
    share,
)
from l2mac_tui.prompting.roles import BUILDER, ROLES, Role
from l2mac_tui.prompting.sources import WHOLE_FILES_BYTES, Sources, house_rules, recently_changed, store_and_above
from l2mac_tui.prompting.store_map import every_file, folder_summary
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN, TOKENS_PER_LINE, estimate_tokens, rounded
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import brief_list, count, one_line, sendable

Tools = Mapping[ev.RoleName, list[Json]]  # the definitions for each role
_REPEATS_BEFORE_WARNING = 2
_QUOTED_PERCENT = 40  # of the room that an agent would otherwise start with
_WORK_PERCENT = 35  # of the window: signatures give way before an agent has less
_LEAST_ROOM_PERCENT = 25
_USUAL_OPENING_PERCENT = 12  # of the window: an instruction, summaries and the list of files


class Briefing(NamedTuple):
    preamble: Json
    opening: str
    seen: dict[str, ev.FileSeen]


def _tokens_of(preamble: Json) -> int:
    return estimate_tokens(json.dumps(preamble, ensure_ascii=False, separators=(",", ":"))) * 9 // 10


def _preamble(store: FileStore, state: State, role: Role, tools: Tools) -> Json:
    """What all agents of a role share, so that the prompt cache serves it."""
    task = fitted(full_task(state), share(state, role.task_share), TASK_PATH)
    background = sections({**house_rules(store, store_and_above(store), share(state, 6)), "The user's task": task})
    return {"system": sendable(redact(f"{role.rules(state.start.domain)}\n\n{background}")), "tools": tools[role.name]}


def _opening(store: FileStore, state: State, role: Role, sources: Sources, told: dict[str, str]) -> str:
    instruction = state.current
    evaluator = evaluator_of(state.start.domain)
    situation = {
        "Notes from the user": fitted(all_notes(state.notes_for(role.name)), share(state, 5), NOTES_PATH),
        **told,
        "Tests that failed before the run": _old_failures(state),
        "Changed outside": _outside_changes(state),
        "Conflicts": _conflicts(state),
        "Files": _files(state, list(store.files)),
        **sources.folder_rules(),
        **sources.standing(),
        **sources.manifests(),
        **(evaluator.quotations(store.text, instruction.text, share(state, 3)) if instruction else {}),
    }
    return f"{role.assignment(state)}\n\n{sections(situation)}"


def prepare(store: FileStore, state: State, role: Role, tools: Tools, told: dict[str, str]) -> Briefing:
    """Runs on the store's thread. `told` has the sections that need the journal or the gate."""
    # Where many parts fill their shares at once, all are cut as for a smaller window.
    for percent in (100,) if role.sees_whole_store else (100, 70, 45):
        smaller = state.settings.model_copy(update={"context_window": state.window * percent // 100})
        sized = replace(state, settings=smaller)
        preamble = _preamble(store, sized, role, tools)
        sources = Sources(store, sized, role.subject(state))
        opening = _opening(store, sized, role, sources, told)
        free = context_window.usable(state.window) - _tokens_of(preamble) - estimate_tokens(opening)
        if free >= state.window * _LEAST_ROOM_PERCENT // 100:
            break
    limit = int(max(free, 0) * BYTES_PER_TOKEN * _QUOTED_PERCENT / 100)
    spare = int(free * BYTES_PER_TOKEN) - share(state, _WORK_PERCENT)
    quoted = sections(sources.files_and_signatures(limit, spare, widely=role.sees_whole_store))
    free -= estimate_tokens(quoted)
    room = prompt("room", tokens=rounded(free), size=_size_of_work(state, free))
    if state.planning:
        room += f"\n{_builders_room(store, state, tools)}"
    return Briefing(preamble, "\n\n".join(filter(None, [opening, quoted, sections({"Room": room})])), sources.seen)


def _size_of_work(state: State, tokens: int) -> str:
    is_prose = state.start.domain.measure == "words"
    return f"{rounded(tokens * 2 // 3)} words" if is_prose else f"{rounded(tokens // TOKENS_PER_LINE)} lines"


def _builders_room(store: FileStore, state: State, tools: Tools) -> str:
    """The planner's own model and window may be others."""
    window = state.window_of(state.run_model)
    as_builder = replace(state, settings=state.settings.model_copy(update={"planner_model": None}))
    fixed = _tokens_of(_preamble(store, as_builder, BUILDER, tools)) + min(window * _USUAL_OPENING_PERCENT // 100, 2500)
    free = max(context_window.usable(window) - fixed, 0)
    quoted = min(free * _QUOTED_PERCENT // 100, int(WHOLE_FILES_BYTES / BYTES_PER_TOKEN))
    # A third of the rest goes on results and on mending.
    written = (free - quoted) * 2 // 3
    return prompt("builders_room", quoted=_size_of_work(state, quoted), written=_size_of_work(state, written))


def start_agent(
    run: Run, role: Role, reason: ev.StartReason, briefing: Briefing, progress: ev.Blob | None
) -> tuple[ev.AgentStarted, ev.ControlMessage]:
    state = run.state
    instruction = run.state.current
    started = ev.AgentStarted(
        instruction=instruction.id if instruction else None,
        reason=reason,
        wording=instruction.wording if instruction else "",
        model=state.model,
        window=state.window,
        preamble=run.journal.put(briefing.preamble),
        tokens=_tokens_of(briefing.preamble),
        progress=progress,
        role=role.name,
        effort=state.effort,
    )
    return started, ev.ControlMessage(
        "opening", *put_text(run.journal, briefing.opening), len(state.notes), briefing.seen
    )


def _old_failures(state: State) -> str:
    if not state.tests.known_failures or state.reviewing:
        return ""
    return prompt("old_failures", tests=one_line(brief_list(sorted(state.tests.known_failures), 4), 500))


def _files(state: State, paths: list[str]) -> str:
    if not paths:
        return "The store is empty."
    span = state.history.span_of(state.current.id) if state.current else None
    start = span.old if span else state.position.head
    lines = [f"Your work starts from commit {state.history.rebased.get(start, start)[:8]}."] if state.current else []
    if span and state.current and not state.position.agent and not state.current.completion:
        lines.append(f"Part of it is done already, in {brief_list(span.paths, 12)}.")
    limit = share(state, 4, 2600)
    if listing := every_file(paths, limit):
        return "\n".join([*lines, listing])
    lines += [count(len(paths), "file"), folder_summary(paths, min(limit, 1600))]
    if recent := recently_changed(state)[:8]:
        lines.append(f"Changed last: {one_line(', '.join(recent), 400)}")
    return "\n".join(lines)


def _outside_changes(state: State) -> str:
    causes: defaultdict[str, list[str]] = defaultdict(list)
    for path, cause in state.position.changed_outside.items():
        causes[cause].append(path)
    return "\n".join(prompt(f"user_{cause}", paths=brief_list(paths)) for cause, paths in causes.items())


def _arrivals(state: State) -> str:
    """What a lane's files have taken in from other instructions."""
    items = (state.registry.by_id[name] for name in dict.fromkeys(state.lane.arrived if state.lane else ()))
    summaries = [(item.title, item.completion.summary) for item in items if item.completion]
    return prompt("arrived", summaries=digest(summaries, share(state, 6, 6000))) if summaries else ""


def _conflicts(state: State) -> str:
    shown = fitted(all_conflicts(state), share(state, 12, 16_000), CONFLICTS_PATH)
    return prompt("conflicts", conflicts=shown) if state.conflicts else ""


def between_turns(run: Run, agent: Agent) -> ev.ControlMessage | None:
    """Nothing at all after an ordinary turn, which keeps the prompt short."""
    state = run.state
    last = agent.messages[-1]
    parts = [_arrivals(state), _outside_changes(state)]
    parts += [_conflicts(state)] if state.lane and state.lane.has_new_conflicts else []
    if notes := state.notes_for(agent.started.role, agent.notes):
        parts.append(prompt("message", text=fitted(all_notes(notes), share(state, 10), NOTES_PATH)))
    if isinstance(last, ev.Replied):
        reminder = ROLES[agent.started.role].reminder(state)
        cut_off = prompt(ROLES[agent.started.role].cut_off if last.content else "cut_off_thinking")
        parts.append(cut_off if last.stop_reason == "max_tokens" else reminder)
    elif isinstance(last, ev.CallEnded) and state.position.allowance.repeats == _REPEATS_BEFORE_WARNING:
        parts.append(prompt("repeating"))
    text = "\n\n".join(filter(None, parts))
    return (
        ev.ControlMessage(
            "cycle" if isinstance(last, ev.Replied) else "news", *put_text(run.journal, text), len(state.notes)
        )
        if text
        else None
    )
