"""What the control unit tells an agent. Every part has a share of the window, and none grows with the run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting import context_window, house_rules, pictures, situation, surroundings
from l2mac_tui.prompting.pages import NOTES_PATH, TASK_PATH, all_notes, fitted, full_task, sections, share, share_of
from l2mac_tui.prompting.roles import BUILDER, ROLES, SETUP, Role
from l2mac_tui.prompting.sources import WHOLE_FILES_BYTES, Sources
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.pictures import Loaded, with_pictures
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN, TOKENS_PER_LINE, estimate_tokens, rounded
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list, sendable

Tools = Mapping[ev.RoleName, list[Json]]  # the definitions for each role
_REPEATS_BEFORE_WARNING = 2
_QUOTED_PERCENT = 40  # of the room that an agent would otherwise start with
_PICTURES_PERCENT = 50  # of that same room
_WORK_PERCENT = 35  # of the window: signatures give way before an agent has less
_LEAST_ROOM_PERCENT = 25  # of the window
_USUAL_OPENING_PERCENT = 12  # of the window: an instruction, summaries and the list of files
_MOST_USUAL_OPENING_TOKENS = 2500
_WINDOW_PERCENTS_TO_TRY = (100, 70, 45)


class Briefing(NamedTuple):
    preamble: Json  # the system prompt and the tools
    opening: str  # the first message
    seen: dict[str, ev.FileSeen]  # the files that the first message has whole
    pictures: list[Loaded]
    rules: tuple[str, ...]  # as in ControlMessage


def prepare(
    store: FileStore, state: State, role: Role, tools: Tools, told: dict[str, str], attached: list[Loaded]
) -> Briefing:
    """Write what a new agent starts with.

    This runs on the store's thread, so `told` brings the sections that need the journal or the gate, and `attached`
    the user's pictures.
    """
    window = state.window
    team = Team(store)
    subject = role.subject(state)
    if role is SETUP:
        subject = surroundings.files_to_start_with(store.files)
    # Where many parts fill their shares at once, all are cut as for a smaller window.
    for percent in _WINDOW_PERCENTS_TO_TRY:
        settings = state.settings.model_copy(update={"context_window": window * percent // 100})
        scaled = replace(state, settings=settings)
        preamble = _preamble(team, scaled, role, tools)
        sources = Sources(store, scaled, subject)
        concerned = [*sources.paths_concerned(), *house_rules.files_written(state)]
        local = house_rules.for_paths(team, scaled.window, concerned)
        opening = _opening(
            store, scaled, role, sources, told, local.sections | house_rules.skills_asked_for(team, scaled)
        )
        free_tokens = context_window.usable(window) - _tokens_of(preamble) - estimate_tokens(opening)
        if role.sees_whole_store or free_tokens >= window * _LEAST_ROOM_PERCENT // 100:
            break

    chosen = pictures.choose(store, state, role, attached, free_tokens * _PICTURES_PERCENT // 100)
    free_tokens -= chosen.tokens
    limit = int(max(free_tokens, 0) * BYTES_PER_TOKEN * _QUOTED_PERCENT / 100)
    spare = int(free_tokens * BYTES_PER_TOKEN) - share_of(window, _WORK_PERCENT)
    if role is SETUP:
        quoted = sections(sources.wanted_files(limit))
    else:
        quoted = sections(sources.files_and_signatures(limit, spare, whole_store=role.sees_whole_store))
    free_tokens -= estimate_tokens(quoted)

    room = prompt("room", tokens=rounded(free_tokens), size=_size_of_work(state, free_tokens))
    if state.planning:
        room += f"\n{_builders_room(team, state, tools)}"
    message = _paragraphs([opening, quoted, sections({"Pictures": chosen.section, "Room": room})])
    return Briefing(preamble, message, sources.seen, chosen.shown, local.paths)


def _paragraphs(texts: list[str]) -> str:
    return "\n\n".join(text for text in texts if text)


def _tokens_of(preamble: Json) -> int:
    compact = json.dumps(preamble, ensure_ascii=False, separators=(",", ":"))
    return estimate_tokens(compact) * 9 // 10


def _preamble(team: Team, state: State, role: Role, tools: Tools) -> Json:
    """Return what all agents of a role share, so that the prompt cache serves it."""
    window = state.window
    parts = house_rules.for_every_agent(team, state)
    parts["The user's task"] = fitted(full_task(state), share_of(window, role.task_share), TASK_PATH)
    system = f"{role.rules(state)}\n\n{sections(parts)}"
    return {"system": sendable(redact(system)), "tools": tools[role.name]}


def _opening(
    store: FileStore, state: State, role: Role, sources: Sources, told: dict[str, str], rules: dict[str, str]
) -> str:
    instruction = state.current
    window = state.window
    notes = all_notes(state.notes_for(role.name))
    parts = {
        "Notes from the user": fitted(notes, share_of(window, 5), NOTES_PATH),
        **told,
        "Tests that failed before the run": situation.old_failures(state),
        "Changed outside": situation.outside_changes(state),
        "Conflicts": situation.conflicts(state),
        "Files": situation.files(state, instruction, store.files, share_of(window, 4, most=2600)),
        **rules,
        **sources.standing_files(),
        **sources.manifests(),
    }
    if instruction:
        evaluator = evaluator_of(state.start.domain)
        parts.update(evaluator.quotations(store.text, instruction.text, share_of(window, 3)))
    return f"{role.assignment(state)}\n\n{sections(parts)}"


def _size_of_work(state: State, tokens: int) -> str:
    if state.start.domain.measure == "words":
        return f"{rounded(tokens * 2 // 3)} words"
    return f"{rounded(tokens // TOKENS_PER_LINE)} lines"


def _builders_room(team: Team, state: State, tools: Tools) -> str:
    """Tell the planner how much a builder can read and write. Its own model and window may be different."""
    window = state.window_of(state.run_model)
    as_builder = replace(state, settings=state.settings.model_copy(update={"planner_model": None}))
    preamble_tokens = _tokens_of(_preamble(team, as_builder, BUILDER, tools))
    opening_tokens = min(window * _USUAL_OPENING_PERCENT // 100, _MOST_USUAL_OPENING_TOKENS)
    free = max(context_window.usable(window) - preamble_tokens - opening_tokens, 0)
    quoted = min(free * _QUOTED_PERCENT // 100, int(WHOLE_FILES_BYTES / BYTES_PER_TOKEN))
    # A third of the rest goes on tool results and on fixes.
    written = (free - quoted) * 2 // 3
    return prompt("builders_room", quoted=_size_of_work(state, quoted), written=_size_of_work(state, written))


def start_agent(
    run: Run, role: Role, reason: ev.StartReason, briefing: Briefing, progress: ev.Blob | None
) -> tuple[ev.AgentStarted, ev.ControlMessage]:
    """Return the events that start an agent with this briefing."""
    state = run.state
    instruction = state.current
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
    blob, tokens = put_text(run.journal, briefing.opening)
    opening = ev.ControlMessage(
        "opening", blob, tokens, notes=len(state.notes), seen=briefing.seen, rules=briefing.rules
    )
    return started, with_pictures(run.journal, opening, briefing.pictures, state.model.most_pictures)


def between_turns(run: Run, agent: Agent, local: house_rules.Local) -> ev.ControlMessage | None:
    """Return news and reminders for the agent. After an ordinary turn there are none, which keeps the prompt short."""
    state = run.state
    last = agent.messages[-1]
    parts = [situation.arrivals(state), situation.outside_changes(state)]
    if state.lane and state.lane.has_new_conflicts:
        parts.append(situation.conflicts(state))
    if local.sections:
        parts += [prompt("local_rules"), sections(local.sections)]
    new_notes = state.notes_for(agent.started.role, agent.notes)
    if new_notes:
        parts.append(prompt("message", text=fitted(all_notes(new_notes), share(state, 10), NOTES_PATH)))
    if isinstance(last, ev.Replied):
        parts.append(_after_reply_with_no_call(state, ROLES[agent.started.role], last))
    elif isinstance(last, ev.CallEnded) and state.position.allowance.repeats == _REPEATS_BEFORE_WARNING:
        parts.append(prompt("repeating"))

    shown, others = _pictures_that_fit(run, agent, all_notes(new_notes))
    if others:
        parts.append(prompt("more_pictures", names=brief_list(others)))

    text = _paragraphs(parts)
    if not text:
        return None
    blob, tokens = put_text(run.journal, text)
    message = ev.ControlMessage("news", blob, tokens, notes=len(state.notes), rules=local.paths)
    if isinstance(last, ev.Replied):
        message = replace(message, kind="cycle")
    return with_pictures(run.journal, message, shown, agent.pictures_left())


def _pictures_that_fit(run: Run, agent: Agent, notes: str) -> tuple[list[Loaded], list[str]]:
    """Return the pictures of the user's notes that the agent has room for, and the names of the others."""
    shown: list[Loaded] = []
    others = []
    for loaded in pictures.stored(run.journal, pictures.named_in(notes, run.state.pictures)):
        scaled = pictures.scaled_for(agent.started.window, loaded)
        if context_window.has_room_for(agent, [each.picture for each in (*shown, scaled)]):
            shown.append(scaled)
        else:
            others.append(loaded.picture.name)
    return shown, others


def _after_reply_with_no_call(state: State, role: Role, reply: ev.Replied) -> str:
    if reply.stop_reason != "max_tokens":
        return role.reminder(state)
    if reply.content:
        return prompt(role.cut_off)
    return prompt("cut_off_thinking")
