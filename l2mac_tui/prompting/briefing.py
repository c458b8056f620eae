"""What the control unit tells an agent. Every part has a share of the window, and none grows with the run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.prompting import context_window, house_rules, pictures, preamble, situation, surroundings, wishes
from l2mac_tui.prompting.pages import NOTES_PATH, TASK_PATH, all_notes, fitted, sections, share, share_of
from l2mac_tui.prompting.roles import BUILDER, PLANNER, REVIEWER, ROLES, SETUP, Role
from l2mac_tui.prompting.sources import Room, Sources
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.pictures import Loaded, with_pictures
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import BYTES_PER_TOKEN, TOKENS_PER_LINE, estimate_tokens, rounded
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list

Tools = Mapping[ev.RoleName, list[Json]]  # the definitions for each role
_REPEATS_BEFORE_WARNING = 2
_GUESSES_PERCENT = 40  # of the room that an agent would otherwise start with
_PICTURES_PERCENT = 50  # of that same room
_WORK_PERCENT = 12  # of the window: what the files that an agent needs must leave it, before a handover is due
_REST_OF_TASK_PERCENT = 10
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


class Told(NamedTuple):
    """These sections need the journal or the gate, which the store's thread must not touch."""

    of_project: dict[str, str]  # the same for one agent after another
    of_job: dict[str, str]
    note: str  # of the agent that began the job, if it left one


def prepare(store: FileStore, state: State, role: Role, tools: Tools, told: Told, attached: list[Loaded]) -> Briefing:
    """Write what a new agent starts with. This runs on the store's thread. `attached` has the user's pictures."""
    window = state.window
    team = Team(store)
    subject = role.subject(state)
    if role is SETUP:
        subject = surroundings.files_to_start_with(store.files)
    task = preamble.task_for(state, role)
    # Where many parts fill their shares at once, all are cut as for a smaller window.
    for percent in _WINDOW_PERCENTS_TO_TRY:
        settings = state.settings.model_copy(update={"context_window": window * percent // 100})
        scaled = replace(state, settings=settings)
        if percent == _WINDOW_PERCENTS_TO_TRY[-1]:  # the user's words are the last to give way
            task = preamble.task_for(scaled, role)
        sources = Sources(store, scaled, subject, told.note)
        project = told.of_project | sources.standing_files() | sources.manifests(shared=True)
        shared = preamble.write(team, scaled, role, tools[role.name], task, project)
        concerned = [*sources.paths_concerned(), *house_rules.files_written(state)]
        local = house_rules.for_paths(team, scaled.window, concerned)
        rules = local.sections | house_rules.skills_asked_for(team, scaled)
        own = told.of_job | _rest_of_task(scaled, role, shared["system"])
        opening = _opening(store, scaled, role, sources, own, rules)
        free_tokens = context_window.usable(window) - preamble.tokens_of(shared) - estimate_tokens(opening)
        if role.sees_whole_store or free_tokens >= window * _LEAST_ROOM_PERCENT // 100:
            break

    chosen = pictures.choose(store, state, role, attached, free_tokens * _PICTURES_PERCENT // 100)
    free_tokens -= chosen.tokens
    quoted = sections(_files_for(role, sources, _bytes_to_quote(window, free_tokens)))
    free_tokens -= estimate_tokens(quoted)

    if state.planning:
        room = f"{prompt('planners_room', tokens=rounded(free_tokens))}\n{_builders_room(team, state, tools)}"
    else:
        more = rounded(window - context_window.usable(window) - context_window.MARGIN)
        room = prompt("room", tokens=rounded(free_tokens), size=_size_of_work(state, free_tokens), more=more)
    message = _paragraphs([opening, quoted, sections({"Pictures": chosen.section, "Room": room})])
    return Briefing(shared, message, sources.seen, chosen.shown, local.paths)


def _bytes_to_quote(window: int, free_tokens: int) -> Room:
    """A file that an agent needs takes the same room if it is read later, and a request besides. So those get more."""
    for_guesses = max(free_tokens, 0) * _GUESSES_PERCENT // 100
    for_needs = max(free_tokens - window * _WORK_PERCENT // 100, for_guesses)
    return Room(int(for_needs * BYTES_PER_TOKEN), int(for_guesses * BYTES_PER_TOKEN))


def _files_for(role: Role, sources: Sources, room: Room) -> dict[str, str]:
    if role is SETUP:
        return sources.wanted_files(room.guesses)
    if role is PLANNER:
        return sources.for_planner(room)
    if role is REVIEWER:
        return sources.for_reviewer(room)
    return sources.for_builder(room)


def _rest_of_task(state: State, role: Role, system: str) -> dict[str, str]:
    """Quote what the system prompt has had to leave out of a long task, as far as it bears on this agent's work."""
    if role not in (BUILDER, REVIEWER) or f'read_file "{TASK_PATH}"' not in system:
        return {}
    task, _ = wishes.task_with_ids(state)
    whole = "\n\n".join([task, *wishes.follow_ups(state)])
    limit = share_of(state.window, _REST_OF_TASK_PERCENT)
    return {"More of the task": wishes.passages_left_out(whole, system, role.subject(state), limit)}


def _paragraphs(texts: list[str]) -> str:
    return "\n\n".join(text for text in texts if text)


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
        **sources.manifests(shared=False),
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
    """Give the planner one limit on an instruction's size. Its own model and window may be different."""
    window = state.window_of(state.run_model)
    as_builder = replace(state, settings=state.settings.model_copy(update={"planner_model": None}))
    task = preamble.task_for(as_builder, BUILDER)
    preamble_tokens = preamble.tokens_of(preamble.write(team, as_builder, BUILDER, tools["builder"], task, {}))
    opening_tokens = min(window * _USUAL_OPENING_PERCENT // 100, _MOST_USUAL_OPENING_TOKENS)
    # A reply may fill the window past the point of a handover, and that leaves enough for one round of fixes.
    free = max(context_window.usable(window) - preamble_tokens - opening_tokens, 0)
    return prompt("builders_room", size=_size_of_work(state, free))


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
        tokens=preamble.tokens_of(briefing.preamble),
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
