"""The run's work as a branch fit for a pull request: one commit for each instruction."""

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state import State
from l2mac_tui.reports.narration import unchecked_changes
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.store import history
from l2mac_tui.text import count


def _steps(state: State) -> list[tuple[str, str]]:
    """Outside edits and restores amid an instruction's commits are part of it. The user's own commits stand alone."""
    steps: list[tuple[str | None, str, str]] = []  # owner, commit, message
    for record in state.history.commits:
        commit, label = record.commit, record.commit.label
        if record.abandoned:
            continue
        if instruction := state.registry.by_id.get(label.instruction or ""):
            summary = instruction.completion.summary if instruction.completion else "Not completed."
            owner, message = label.instruction, f"{instruction.title}\n\n{summary}\n"
        elif label.origin == "rollback" or record.is_outside_edit:
            owner, message = None, "Changes made by the user\n"
        else:
            owner, message = commit.hash, f"{label.subject}\n"
        if owner and [step[0] for step in steps[-2:]] == [owner, None]:
            steps.pop()
        if steps and steps[-1][0] == owner:
            steps.pop()
        steps.append((owner, commit.hash, message))
    return [(commit, message) for _, commit, message in steps]


async def finish(state: State, workspace: Workspace) -> str:
    start, steps = state.start, _steps(state)
    name = f"{start.branch}-final"
    branch, made = await workspace.call(lambda store: history.squash(store, start.base, steps, name))
    if not made:
        raise Refusal("The run has changed no file yet, so there is nothing to finish.")
    return (
        f"Made the branch {branch} with {count(made, 'commit')}, one for each instruction and for changes of your own. "
        f"The work tree stays on {start.branch}.{unchecked_changes(state)}"
    )
