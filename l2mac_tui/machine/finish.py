"""The run's work as a branch fit for a pull request: one commit for each instruction."""

from itertools import groupby

from l2mac_tui.errors import Refusal
from l2mac_tui.machine.session import Session
from l2mac_tui.machine.state import Logged, State
from l2mac_tui.store import history
from l2mac_tui.text import count


def _steps(state: State) -> list[tuple[str, str]]:
    """Edits and restores made between two of an instruction's commits are part of it; others stand alone."""
    live: list[Logged] = [logged for logged in state.commits if not logged.abandoned]
    owners = [logged.commit.label.instruction for logged in live]
    latest = None
    for index, owner in enumerate(list(owners)):
        if owner:
            if latest is not None and owners[latest] == owner:
                owners[latest:index] = [owner] * (index - latest)
            latest = index
    steps = []
    for owner, group in groupby(zip(owners, live, strict=True), lambda pair: pair[0]):
        instruction = state.by_id.get(owner or "")
        summary = instruction.completion.summary if instruction and instruction.completion else "Not completed."
        message = f"{instruction.title}\n\n{summary}\n" if instruction else "Changes made by the user\n"
        steps.append((list(group)[-1][1].commit.hash, message))
    return steps


async def finish(session: Session) -> str:
    async with session.held():
        start, steps = session.state.start, _steps(session.state)
        name = f"{start.branch}-final"
        branch, made = await session.workspace.call(
            lambda store: history.squash(store, start.origin, start.base, steps, name)
        )
    if not made:
        raise Refusal("The run has changed no file yet, so there is nothing to finish.")
    return f"Made the branch {branch} with {count(made, 'commit')}. The work tree stays on {start.branch}."
