"""What passes from an agent that has run out of room to the one that goes on with its work."""

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import share
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.text import brief_list, clip, one_line


def ask_for_summary(run: Run, agent: Agent) -> ev.ControlMessage:
    words = min(share(run.state, 7, 12_000) // 8, context_window.room(agent) // 3)
    text = prompt(ROLES[agent.started.role].summarise, words=str(words))
    return ev.ControlMessage("summarise", *put_text(run.journal, text), agent.notes)


def progress_of(run: Run, agent: Agent) -> ev.Blob | None:
    """The summary that the agent gave or, failing that, the one that it was given."""
    last = next((message for message in reversed(agent.messages) if not isinstance(message, ev.CallEnded)), None)
    if agent.summarising and isinstance(last, ev.Replied):
        words = "\n".join(
            block["text"] for block in context_window.blocks_of(run.journal, last) if block["type"] == "text"
        )
        if words:
            return put_text(run.journal, words)[0]
    return agent.started.progress


def restart_note(run: Run, agent: Agent, reason: ev.StartReason, progress: ev.Blob | None) -> str:
    state = run.state
    owner = agent.started.instruction
    lines = [prompt("edited" if reason == "edited" else ROLES[agent.started.role].restarted)]
    if progress:
        lines.append(prompt("handed_over", note=clip(run.journal.get(progress), share(state, 7, 12_000))))
    if files := state.history.files_of(owner) if owner else []:
        lines.append(f"Files changed for this instruction, latest first: {brief_list(files[::-1], 12)}")
    results = [message for message in agent.messages if isinstance(message, ev.CallEnded)]
    if results and (progress is None or progress == agent.started.progress):
        made = [(r.call.name, context_window.arguments_of(run.journal, agent, r.call)) for r in results[-6:]]
        calls = [f"{name} {one_line(context_window.subject_of(arguments), 60)}" for name, arguments in made]
        lines.append(f"Last calls: {'; '.join(calls)}")
    if results and not results[-1].ok and reason != "edited":
        lines.append(f"The last call failed: {clip(run.journal.get(results[-1].text), share(state, 3, 3000))}")
    return "\n".join(lines)
