"""Puts events into words: the lines of a headless run, and the objects that `--json` prints."""

import math
from datetime import date, datetime

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import CheckResult, ModelInfo
from l2mac_tui.journal.state.run_state import UNKNOWN_WINDOW, State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.llm.prices import lacks_a_price, price_of
from l2mac_tui.machine.halts import larger_window
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.signals import Notice, Output, Signal, Waiting, with_lane
from l2mac_tui.reports import account, json_parts, models, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line

RESTARTS = {
    "overflow": "its context was full",
    "rejected": "the server would not take its context",
    "edited": "the instruction was edited",
    "settings": "the model, its effort or the window changed",
    "fallback": "a fallback model took over",
    "lost": "an ACP agent's session cannot be resumed or rolled back",
}
ACP_LIMITS = (
    "With an ACP agent the exact context is not available, and the cost limit is not checked before each of its "
    "requests: only when it reports a cost, if it does."
)
_MOST_CLOSING_LINES = 50  # of requirements, and again of faults
_HASH_LENGTH = 7
_CLOCK_TIME_FROM = 100  # seconds. The end of a longer wait is given by the clock


def spending(state: State) -> str:
    """Say what has been spent, against the limit that applies."""
    settings = state.settings
    usage = state.spending.total
    is_all_priced = usage.cost > 0 and not usage.unpriced
    is_priced = bool(price_of(state.model, settings.prices)) or is_all_priced
    parts = []
    if is_priced or usage.cost:
        parts.append(f"${usage.cost:.2f} / ${settings.max_cost:g}")
    if usage.unpriced or not is_priced:
        why = "no cost reported" if state.model.is_acp else "price unknown"
        parts.append(f"{usage.unpriced:,} / {settings.max_tokens:,} tokens ({why})")
    return " and ".join(parts)


def model_label(state: State) -> str:
    """Name the model of the agent that is due."""
    if state.start.demo:
        return "scripted model, not an AI"
    return state.model.label


def wait_at(state: State, now: float) -> str:
    """Say what the run is waiting out at that Unix time, and until when. Say nothing if it is not waiting."""
    retry = state.wait_at(now)
    if not retry:
        return ""
    return _next_try(retry, math.ceil(retry.until - now))


def death(state: State) -> str:
    """Say so if the run is paused only because its process has died."""
    if state.has_died and state.phase == "paused":
        return "Its process died, as by kill -9 or a restart. What it had finished is saved."
    return ""


def _next_try(retry: ev.Retrying, seconds_left: float) -> str:
    if seconds_left < _CLOCK_TIME_FROM:
        return f"{retry.reason} Trying again in {round(seconds_left, 1):g} s."
    moment = datetime.fromtimestamp(retry.until)
    when = f"{moment:%H:%M}"
    if moment.date() != date.today():
        when += f" on {moment:%Y-%m-%d}"
    return f"{retry.reason} Waiting until {when} to try again."


def cautions(state: State) -> list[str]:
    """Return warnings about the models and about the program."""
    lines = []
    for model in state.models.values():
        warning = _model_warning(state, model)
        if warning and warning not in lines:
            lines.append(warning)
    for choice in state.settings.fallback_model:
        fallback = state.models.get(choice)
        if fallback and lacks_a_price(fallback, state.settings.prices):
            lines.append(f"The price of the fallback {fallback.label} is unknown, so --max-tokens bounds it instead.")
    registry = state.registry
    if state.settings.parallel > 1 and len(registry.instructions) > 1 and not registry.has_waits:
        lines.append("No instruction has an `after`, so each follows the one before and none runs beside another.")
    if not state.planning and any(item.covers for item in registry.instructions):
        uncovered = state.uncovered()
        if uncovered:
            lines.append(f"No instruction covers {brief_list(uncovered)}.")
    return lines


def _model_warning(state: State, model: ModelInfo) -> str:
    wanted = state.settings.context_window
    window = state.window_of(model)
    if model.is_acp:
        return ACP_LIMITS
    if not model.window and not wanted:
        return f"No window is stated for {model.label}, so {window:,} tokens is assumed. See --context-window."
    if model.is_ollama and model.is_window_assumed:
        return (
            f"Ollama states no window for {model.name}. If it is below {window:,} tokens, the rest is dropped unseen."
        )
    if model.is_ollama and window < (wanted or UNKNOWN_WINDOW):
        return f"Ollama gives {model.name} a window of only {window:,} tokens. For more, {larger_window(model)}."
    return ""


def ending(state: State) -> str:
    """Say how the run has ended, and what it cost."""
    heading = "Done"
    concerns = concerns_of(state)
    if concerns:
        heading += f", with {count(len(concerns), 'concern')}"
    requests = count(state.spending.total.requests, "request")
    cost = report.cost_by_model(state, unless_one=True)
    return f"{heading}: {requests}, {cost}."


def outcome(state: State) -> str:
    """Return a finished run's last lines."""
    return f"{ending(state)} " + "\n".join(account.lines(state))


def closing_lines(state: State) -> list[str]:
    """Return a line for each requirement and each open fault. Of many requirements, list only those in doubt."""
    rows = requirement_status.statuses(state)
    shown = rows
    if len(rows) > _MOST_CLOSING_LINES:
        in_doubt = [row for row in rows if row.is_in_doubt]
        shown = in_doubt[:_MOST_CLOSING_LINES]
    lines = [row.line for row in shown]
    if len(shown) < len(rows):
        lines.append(f"`report` has the other {len(rows) - len(shown):,}.")

    findings = state.review.findings
    open_faults = [finding.fault for finding in findings if requirement_status.fault_status(state, finding) == "open"]
    for fault in open_faults[:_MOST_CLOSING_LINES]:
        lines.append(f"Not fixed: {one_line(fault.title)}: {one_line(fault.text, 300)}")
    return lines


def verdict(result: CheckResult) -> str:
    return f"{result.name}: {result.status.replace('_', ' ')}, {result.summary}"


def verdicts(checked: ev.Checked) -> str:
    if not checked.results:
        return "no checks"
    return "; ".join(verdict(result) for result in checked.results)


def narrate(state: State, blobs: Blobs, signal: Signal) -> Json | None:
    """Return an object with `event`, `text` and `instruction`, or None for a signal that is not worth a line."""
    lane, signal = with_lane(signal)
    state = state.in_lane(lane)
    line = None
    if lane:
        line = _lane_line(signal)
    if line is None:
        line = _run_line(state, blobs, signal)
    if line is None:
        return None
    line.setdefault("instruction", lane or _instruction_at_work(state))
    return line


def _instruction_at_work(state: State) -> str | None:
    agent = state.position.agent
    if not agent:
        return None
    return agent.started.instruction


def _lane_line(signal: Signal) -> Json | None:
    """Describe the events that mean something else in a lane."""
    match signal:
        case ev.Committed(commit):  # it gets its hash, and a `commit` line, when it lands
            return {"event": "write", "text": commit.label.subject}
        case ev.CaughtUp(conflicts=conflicts) if conflicts:
            text = f"conflict with what has landed, in {brief_list(conflicts)}; its agent resolves it"
            return {"event": "conflict", "text": text, "paths": list(conflicts)}
        case ev.Halted(kind, reason):
            verb = "asks" if kind == "question" else "halted"
            return {"event": "lane_halted", "text": one_line(f"{verb}: {reason}", 1000), "kind": kind}
    return None


def _run_line(state: State, blobs: Blobs, signal: Signal) -> Json | None:
    match signal:
        case ev.LandingBegan(commits=commits) if commits:
            text = f"landing {count(len(commits), 'commit')}, up to {commits[-1].hash[:_HASH_LENGTH]}"
            return {"event": "landing", "text": text, "instruction": signal.completed.instruction}
        case ev.Committed():
            return _commit_line(signal)
        case ev.Spent():
            return _request_line(state, signal)
        case ev.CallEnded():
            return _tool_line(state, blobs, signal)
        case ev.AgentStarted():
            return _agent_line(state, signal)
        case ev.FellBack(cause=cause):
            return {"event": "fallback", "text": models.announcement(signal), "cause": cause}
        case ev.Planned():
            return _program_line(state, signal)
        case ev.Revised(drafts):
            titles = [draft.title for draft in drafts.values()]
            return {"event": "program", "text": f"Program revised ({brief_list(titles)}): {signal.reason}"}
        case ev.Reviewed():
            return _review_line(signal)
        case ev.SetupBegan(finding) if finding:
            return {"event": "notice", "text": f"The checks cannot serve yet. {one_line(blobs.get(finding), 400)}"}
        case ev.RecipeAccepted(text):
            return {"event": "recipe", "text": _recipe_in_words(text), "recipe": text}
        case ev.Checked():
            return _checks_line(signal)
        case ev.Completed():
            return _completed_line(state, signal)
        case ev.Retrying():
            return {"event": "retry", "text": _next_try(signal, signal.seconds), "seconds": signal.seconds}
        case Notice(text):
            return {"event": "notice", "text": text}
        case Waiting(what) if what:
            return {"event": "notice", "text": f"{what.capitalize()}."}
        case Output(text):
            return {"event": "output", "text": text}
    return None


def _commit_line(event: ev.Committed) -> Json:
    commit = event.commit
    return {
        "event": "commit",
        "text": f"{commit.hash[:_HASH_LENGTH]} {commit.label.subject}",
        "hash": commit.hash,
        "origin": commit.label.origin,
        "instruction": commit.label.instruction,
    }


def _request_line(state: State, event: ev.Spent) -> Json:
    return {
        "event": "request",
        "text": spending(state),
        "instruction": event.instruction,
        "model": event.model,
        "usage": json_parts.usage(event.usage),
    }


def _tool_line(state: State, blobs: Blobs, event: ev.CallEnded) -> Json:
    call = event.call
    agent = state.position.agent
    if event.ok and agent and call.kind not in ("ask", "revise"):
        arguments = context_window.arguments_of(blobs, agent, call)
        text = f"{call.name} {one_line(context_window.subject_of(arguments), 100)}"
        if call.kind == "server":
            text = f"mcp {one_line(context_window.server_call_in_words(call.name, arguments), 120)}"
    else:
        text = f"{call.name}: {one_line(blobs.get(event.text), 160)}"
    line: Json = {"event": "tool", "text": text, "name": call.name, "kind": call.kind, "ok": event.ok}
    # After its last call the agent has gone, so it can no longer say whose call this was.
    was_last_call = call.kind == "complete" and event.ok and not agent
    if was_last_call and state.registry.completed:
        line["instruction"] = state.registry.completed[-1]
    return line


def _agent_line(state: State, event: ev.AgentStarted) -> Json:
    registry = state.registry
    if state.review.batch:
        text = f"Reviewing {brief_list(state.review.batch.requirements)}"
    elif event.instruction:
        number = registry.number_of(event.instruction)
        title = registry.by_id[event.instruction].title
        text = f"[{number}/{len(registry.instructions)}] {title}"
    elif event.role == "setup":
        text = "Setting up"
    else:
        text = "Planning"
    if state.choice != (state.settings.model or ""):
        text += f" (on {event.model.label})"
    if event.reason != "new":
        text += f": a new agent, because {RESTARTS[event.reason]}"
    return {"event": "agent", "text": text, "instruction": event.instruction, "reason": event.reason}


def _program_line(state: State, event: ev.Planned) -> Json:
    lines = ["The program:"]
    for number, item in enumerate(state.registry.instructions, 1):
        if item.is_open:
            lines.append(f"  {number}. {item.title}{report.waits_for(state, item)}")
        else:
            lines.append(f"  {number}. {item.title} ({item.status})")
    lines += [f"The planner adds the check: {command}" for command in event.checks]
    wanted = {requirement.id for requirement in state.requirements}
    for each in event.outdated:
        lines.append(f"The planner {'rewords' if each.id in wanted else 'drops'} {each.id}: {one_line(each.text)}")
    lines += cautions(state)
    return {"event": "program", "text": "\n".join(lines)}


def _recipe_in_words(text: str) -> str:
    if not text.strip():
        return "The project needs no recipe."
    return "\n    ".join(["The recipe:", *text.strip().splitlines()])


def _review_line(event: ev.Reviewed) -> Json:
    judged = "; ".join(f"{name} {given.verdict}" for name, given in event.verdicts.items())
    faults = [
        f"    {'remark' if fault.is_out_of_reach else 'fault'}: {one_line(fault.title)}" for fault in event.faults
    ]
    return {"event": "reviewed", "text": "\n".join([judged, *faults])}


def _checks_line(event: ev.Checked) -> Json:
    text = verdicts(event)
    if event.baseline:
        text = f"before the run, {text}"
    results = [{"name": result.name, "status": result.status} for result in event.results]
    return {"event": "checks", "text": text, "results": results}


def _completed_line(state: State, event: ev.Completed) -> Json:
    remarks = [report.remarks(event), *account.proof_remarks(event)]
    notes = "; ".join(remark for remark in remarks if remark)
    heading = "completed"
    if notes:
        heading += f" ({notes})"
    text = f"{heading}: {one_line(event.summary)} [{spending(state)}]"
    return {"event": "completed", "text": text, "instruction": event.instruction}
