"""What passes from an agent that has run out of room to the one that goes on with its work."""

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import share
from l2mac_tui.prompting.roles import ROLES
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import rounded
from l2mac_tui.text import brief_list, clip, one_line, whole_sentences

_BYTES_PER_WORD = 8
_TOKENS_OF_ROOM_PER_WORD = 3
_OVERRUN = 2  # models count words badly, and what is left to do is usually at the end of a note
_MOST_CALLS_SHOWN = 6
_MOST_FILES_SHOWN = 12


def _summary_bytes(state: State) -> int:
    return share(state, 7, most=12_000)


def ask_for_summary(run: Run, agent: Agent) -> ev.ControlMessage:
    words_passed_on = _summary_bytes(run.state) // _BYTES_PER_WORD
    words_that_fit = context_window.room(agent) // _TOKENS_OF_ROOM_PER_WORD
    words = str(min(words_passed_on, words_that_fit))
    text = prompt(
        ROLES[agent.started.role].summarise, words=words, tokens=rounded(context_window.reply_room(agent) * 2 // 3)
    )
    blob, tokens = put_text(run.journal, text)
    return ev.ControlMessage("summarise", blob, tokens, notes=agent.notes)


def progress_of(run: Run, agent: Agent) -> ev.Blob | None:
    """Return the summary that the agent gave or, failing that, the one that it was given."""
    messages = [message for message in agent.messages if not isinstance(message, ev.CallEnded)]
    if agent.summarising and messages and isinstance(messages[-1], ev.Replied):
        blocks = context_window.blocks_of(run.journal, messages[-1])
        summary = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        if summary:
            blob, _ = put_text(run.journal, summary)
            return blob
    return agent.started.progress


def restart_note(run: Run, agent: Agent, reason: ev.StartReason, progress: ev.Blob | None) -> str:
    """Tell the next agent how far this one came."""
    state = run.state
    prompt_name = "edited" if reason == "edited" else ROLES[agent.started.role].restarted
    lines = [prompt(prompt_name)]
    was_failing = reason == "fallback" and any(each.cause != "down" for each in state.position.fallbacks)
    if was_failing:
        lines.append(prompt("fell_back"))
    if progress:
        summary = whole_sentences(run.journal.get(progress), _summary_bytes(state) * _OVERRUN)
        lines.append(prompt("handed_over", note=summary))
    if agent.started.instruction:
        files = state.history.files_of(agent.started.instruction)[::-1]
        if files:
            lines.append(f"Files changed for this instruction, latest first: {brief_list(files, _MOST_FILES_SHOWN)}")
        else:
            lines.append("No file has been changed for this instruction yet.")

    results = [message for message in agent.messages if isinstance(message, ev.CallEnded)]
    gave_summary = progress is not None and progress != agent.started.progress
    if results and not gave_summary:
        calls = [_describe_call(run, agent, result) for result in results[-_MOST_CALLS_SHOWN:]]
        lines.append(f"Last calls: {'; '.join(calls)}")
    if results and not results[-1].ok and reason != "edited":
        error = clip(run.journal.get(results[-1].text), share(state, 3, most=3000))
        lines.append(f"The last call failed: {error}")
    elif was_failing and (failed := [result for result in results if not result.ok]):
        error = clip(run.journal.get(failed[-1].text), share(state, 3, most=3000))
        lines.append(f"Its last failure, in {failed[-1].call.name}: {error}")
    return "\n".join(lines)


def _describe_call(run: Run, agent: Agent, result: ev.CallEnded) -> str:
    arguments = context_window.arguments_of(run.journal, agent, result.call)
    described = f"{result.call.name} {one_line(context_window.subject_of(arguments), 60)}".strip()
    return described if result.ok else f"{described} (failed)"
