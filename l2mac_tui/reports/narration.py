"""Events in words: the lines of a headless run, and the objects that `--json` prints."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import Blobs
from l2mac_tui.journal.records import CheckResult, ModelInfo
from l2mac_tui.journal.state.run_state import UNKNOWN_WINDOW, State
from l2mac_tui.llm.prices import price_of
from l2mac_tui.llm.protocol import Json
from l2mac_tui.machine.halts import larger_window
from l2mac_tui.prompting import context_window
from l2mac_tui.recording.signals import Notice, Output, Retrying, Signal, Waiting, with_lane
from l2mac_tui.reports import account, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line

RESTARTS = {
    "overflow": "its context was full",
    "rejected": "the server would not take its context",
    "edited": "the instruction was edited",
    "settings": "the model, its effort or the window changed",
}
_LISTED = 50


def spending(state: State) -> str:
    """What is spent, against the limit that applies."""
    settings = state.settings
    usage = state.spending.total
    is_priced = bool(price_of(state.model, settings.prices) or (usage.cost and not usage.unpriced))
    dollars = f"${usage.cost:.2f} / ${settings.max_cost:g}" if is_priced or usage.cost else ""
    tokens = (
        f"{usage.unpriced:,} / {settings.max_tokens:,} tokens (price unknown)"
        if usage.unpriced or not is_priced
        else ""
    )
    return " and ".join(filter(None, (dollars, tokens)))


def model_label(state: State) -> str:
    """Of the agent that is due."""
    return "scripted model, not an AI" if state.start.demo else state.model.label


def _about_window(state: State, model: ModelInfo) -> str:
    wanted = state.settings.context_window
    window = state.window_of(model)
    if not model.window and not wanted:
        return f"No window is stated for {model.label}, so {window:,} tokens is assumed. See --context-window."
    if model.is_ollama and window < (wanted or UNKNOWN_WINDOW):
        return f"Ollama gives {model.name} a window of only {window:,} tokens. For more, {larger_window(model)}."
    return ""


def cautions(state: State) -> list[str]:
    lines = list(dict.fromkeys(filter(None, (_about_window(state, model) for model in state.models.values()))))
    if state.settings.parallel > 1 and len(state.registry.instructions) > 1 and not state.registry.has_waits:
        lines.append("No instruction has an `after`, so each follows the one before and none runs beside another.")
    if (
        not state.planning
        and any(item.covers for item in state.registry.instructions)
        and (uncovered := state.uncovered())
    ):
        lines.append(f"No instruction covers {brief_list(uncovered)}.")
    return lines


def ending(state: State) -> str:
    """Say how the run has ended, and what it cost."""
    number = len(concerns_of(state))
    word = f"Done, with {count(number, 'concern')}" if number else "Done"
    requests = count(state.spending.total.requests, "request")
    return f"{word}: {requests}, {report.cost_by_model(state, unless_one=True)}."


def outcome(state: State) -> str:
    """Give a finished run's last lines."""
    return f"{ending(state)} " + "\n".join(account.lines(state))


def closing_lines(state: State) -> list[str]:
    """A line for each requirement, and for each fault that is left. Of a long list, those in doubt."""
    rows = requirement_status.statuses(state)
    shown = rows if len(rows) <= _LISTED else [row for row in rows if row.is_in_doubt][:_LISTED]
    more = [f"`report` has the other {len(rows) - len(shown):,}."] if len(shown) < len(rows) else []
    left = (finding.fault for finding in state.review.findings if requirement_status.fate_of(state, finding) == "open")
    faults = [f"Not mended: {one_line(fault.title)}: {one_line(fault.text, 300)}" for fault in left]
    return [*(row.line for row in shown), *more, *faults[:_LISTED]]


def verdict(result: CheckResult) -> str:
    return f"{result.name}: {result.status.replace('_', ' ')}, {result.summary}"


def verdicts(checked: ev.Checked) -> str:
    return "; ".join(map(verdict, checked.results)) or "no checks"


def narrate(state: State, blobs: Blobs, signal: Signal) -> Json | None:
    """An object with `event`, `text` and `instruction`, or None for what is not worth a line."""
    lane, signal = with_lane(signal)
    state = state.in_lane(lane)
    line = (_about_a_lane(state, signal) if lane else None) or _about_the_run(state, blobs, signal)
    agent = state.position.agent
    return line and line | {"instruction": line.get("instruction", lane or (agent and agent.started.instruction))}


def _about_a_lane(state: State, signal: Signal) -> Json | None:
    match signal:
        case ev.Committed(commit):  # it gets its hash, and a `commit` line, when it lands
            return {"event": "write", "text": commit.label.subject}
        case ev.CaughtUp(conflicts=conflicts) if conflicts:
            text = f"conflict with what has landed, in {brief_list(conflicts)}; its agent resolves it"
            return {"event": "conflict", "text": text, "paths": list(conflicts)}
        case ev.Halted(kind, reason):
            text = f"asks: {reason}" if kind == "question" else f"halted: {reason}"
            return {"event": "lane_halted", "text": one_line(text, 1000), "kind": kind}
    return None


def _about_the_run(state: State, blobs: Blobs, signal: Signal) -> Json | None:
    match signal:
        case ev.LandingBegan(commits=commits) if commits:
            text = f"landing {count(len(commits), 'commit')}, up to {commits[-1].hash[:7]}"
            return {"event": "landing", "text": text, "instruction": signal.completed.instruction}
        case ev.Committed(commit):
            label = commit.label
            text = f"{commit.hash[:7]} {label.subject}"
            return {
                "event": "commit",
                "text": text,
                "hash": commit.hash,
                "origin": label.origin,
                "instruction": label.instruction,
            }
        case ev.Spent(instruction, usage):
            return {
                "event": "request",
                "text": spending(state),
                "instruction": instruction,
                "model": signal.model,
                "usage": report.usage_of(usage),
            }
        case ev.CallEnded(call, ok):
            text = f"{call.name}: {one_line(blobs.get(signal.text), 160)}"
            is_last = call.kind == "complete" and ok and not state.position.agent  # its agent has gone
            own = {"instruction": state.registry.completed[-1]} if is_last and state.registry.completed else {}
            if ok and state.position.agent and call.kind not in ("ask", "revise"):
                arguments = context_window.arguments_of(blobs, state.position.agent, call)
                text = f"{call.name} {one_line(context_window.subject_of(arguments), 100)}"
            return {"event": "tool", "text": text, "name": call.name, "kind": call.kind, "ok": ok, **own}
        case ev.AgentStarted(instruction, reason):
            what = "Planning"
            registry = state.registry
            if state.review.batch:
                what = f"Reviewing {brief_list(state.review.batch.requirements)}"
            elif instruction:
                place = f"{registry.number_of(instruction)}/{len(registry.instructions)}"
                what = f"[{place}] {registry.by_id[instruction].title}"
            what += "" if state.choice == (state.settings.model or "") else f" (on {signal.model.label})"
            text = what if reason == "new" else f"{what}: a new agent, because {RESTARTS[reason]}"
            return {"event": "agent", "text": text, "instruction": instruction, "reason": reason}
        case ev.Planned():
            titles = [
                f"  {number}. {item.title}" + (report.waits(state, item) if item.is_open else f" ({item.status})")
                for number, item in enumerate(state.registry.instructions, 1)
            ]
            proposed = [f"The planner adds the check: {command}" for command in signal.checks]
            return {"event": "program", "text": "\n".join(["The program:", *titles, *proposed, *cautions(state)])}
        case ev.Revised(drafts):
            return {
                "event": "program",
                "text": f"Program revised ({brief_list([d.title for d in drafts.values()])}): {signal.reason}",
            }
        case ev.Reviewed():
            judged = "; ".join(f"{name} {given.verdict}" for name, given in signal.verdicts.items())
            faults = [f"    fault: {one_line(fault.title)}" for fault in signal.faults]
            return {"event": "reviewed", "text": "\n".join([judged, *faults])}
        case ev.Checked(results=results):
            text = f"before the run, {verdicts(signal)}" if signal.baseline else verdicts(signal)
            statuses = [{"name": result.name, "status": result.status} for result in results]
            return {"event": "checks", "text": text, "results": statuses}
        case ev.Completed(instruction):
            notes = report.remarks(signal)
            notes = "; ".join(filter(None, [notes, *account.proof_remarks(signal)]))
            heading = f"completed ({notes})" if notes else "completed"
            text = f"{heading}: {one_line(signal.summary)} [{spending(state)}]"
            return {"event": "completed", "text": text, "instruction": instruction}
        case Retrying(reason, seconds):
            return {"event": "retry", "text": f"{reason} Trying again in {seconds:g} s.", "seconds": seconds}
        case Notice(text):
            return {"event": "notice", "text": text}
        case Waiting(what) if what:
            return {"event": "notice", "text": f"{what.capitalize()}."}
        case Output(text):
            return {"event": "output", "text": text}
    return None
