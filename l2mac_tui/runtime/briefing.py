"""What the control unit tells an agent. Every part has a share of the window, and none grows with the run."""

import json
from collections import defaultdict

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Agent, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.runtime import context, halts
from l2mac_tui.runtime.pages import NOTES_PATH, TASK_PATH, all_notes, fitted, full_task, sections, share
from l2mac_tui.runtime.roles import ROLES, Role
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.store_map import every_file, folder_summary
from l2mac_tui.runtime.tokens import estimate_tokens
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.text import brief_list, clip, count, one_line, sendable

HOUSE_RULES = "AGENTS.md"


def quotations(store: FileStore, state: State) -> dict[str, str]:
    """What a new agent is given from the store, by heading."""
    domain, instruction = state.start.domain, state.current
    quoted = {HOUSE_RULES: fitted(store.text(HOUSE_RULES), share(state, 5), HOUSE_RULES)}
    quoted |= {name: fitted(store.text(name), share(state, 7, 16_000), name) for name in domain.standing_files}
    if instruction:
        quoted |= evaluator_of(domain).quotations(store.text, instruction.text, share(state, 3))
    return quoted


def start_agent(
    run: Run, role: Role, reason: ev.StartReason, tools: list[Json], paths: list[str], quoted: dict[str, str]
) -> tuple[ev.AgentStarted, ev.ControlMessage]:
    state = run.state
    instruction, earlier = state.current, state.position.agent
    task = fitted(full_task(state), share(state, role.task_share), TASK_PATH)
    background = sections({HOUSE_RULES: quoted[HOUSE_RULES], "The user's task": task})
    preamble = {"system": sendable(redact(f"{role.rules(state.start.domain)}\n\n{background}")), "tools": tools}
    progress = _progress(run, earlier) if earlier else None
    situation = {
        "Your work so far": _restart_note(run, earlier, reason, progress) if earlier else "",
        "Notes from the user": fitted(all_notes(state.notes_for(role.name)), share(state, 5), NOTES_PATH),
        **{heading: text for heading, text in quoted.items() if heading != HOUSE_RULES},
        "Tests that failed before the run": _old_failures(state),
        "Changed outside": _outside_changes(state),
        "Files": _files(state, paths),
    }
    opening = f"{role.assignment(state)}\n\n{sections(situation)}"
    started = ev.AgentStarted(
        instruction=instruction.id if instruction else None,
        reason=reason,
        wording=instruction.wording if instruction else "",
        model=state.model,
        window=state.window,
        preamble=run.journal.put(preamble),
        tokens=estimate_tokens(json.dumps(preamble, ensure_ascii=False, separators=(",", ":"))) * 9 // 10,
        progress=progress,
        role=role.name,
        effort=state.effort,
    )
    return started, ev.ControlMessage("opening", *run.put_text(opening), len(state.notes))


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
    return "\n".join(prompt(f"user_{cause}", paths=brief_list(paths)) for cause, paths in causes.items())


def between_turns(run: Run, agent: Agent) -> ev.ControlMessage | None:
    """Nothing at all after an ordinary turn, which keeps the prompt short."""
    state, last = run.state, agent.messages[-1]
    parts = [_outside_changes(state)]
    if notes := state.notes_for(agent.started.role, agent.notes):
        parts.append(prompt("message", text=fitted(all_notes(notes), share(state, 10), NOTES_PATH)))
    if isinstance(last, ev.Replied):
        reminder = ROLES[agent.started.role].reminder(state)
        cut_off = prompt("cut_off" if last.content else "cut_off_thinking")
        parts.append(cut_off if last.stop_reason == "max_tokens" else reminder)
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
