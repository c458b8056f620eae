"""Takes one run of a benchmark to its end, with nobody there to help it."""

from collections.abc import Callable
from pathlib import Path

from l2mac_tui.config.settings import USER_SETTINGS
from l2mac_tui.domains import prompt
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Signal
from l2mac_tui.reports import narration
from l2mac_tui.session import launch, stored
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.session import Session

# These halts are the model's own failure, so they are part of its score. Any other stops the benchmark.
_MODELS_FAILURES = ("stuck", "turns", "window", "refusal")
_MOST_QUESTIONS = 3


def has_ended(state: State) -> bool:
    halt = state.position.halt
    if state.phase != "halted" or not halt:
        return state.done
    answers = sum(note.question is not None for note in state.notes)
    return halt.kind in _MODELS_FAILURES or (halt.kind == "question" and answers >= _MOST_QUESTIONS)


def state_so_far(root: Path, number: int) -> State | None:
    """Return the state of the folder's run with this number, or None if that has not begun."""
    if not (root / ".git").is_dir():
        return None
    runs = stored.all_runs(root)
    if len(runs) < number:
        return None
    return runs[number - 1].read().state


async def run_to_its_end(spec: launch.RunSpec, number: int, say: Callable[[str], None]) -> State:
    """Start the folder's run with this number, or go on with it. Raise Halt if it needs the user."""
    earlier = state_so_far(spec.root, number)
    if earlier and has_ended(earlier):
        return earlier
    if earlier:
        settings = spec.settings.model_dump(include=set(USER_SETTINGS))
        session = await launch.reopen(spec.root, Consent(), settings, number)
    else:
        session = await launch.start(spec, Consent())

    def tell(signal: Signal) -> None:
        line = narration.narrate(session.state, session.blobs, signal)
        if line and line["event"] in ("agent", "retry", "fallback"):
            say(line["text"])

    owner = Owner(session, "program")  # so that the screen can follow it
    try:
        session.listen(tell)
        await owner.listen()
        while not has_ended(session.state):
            await _go_on(session)
        return session.state
    finally:
        await owner.close()


async def _go_on(session: Session) -> None:
    if session.state.position.awaits_answer or session.state.lane_asking():
        session.message(prompt("nobody_answers"))
    await session.go("end")
    state = session.state
    halt = state.position.halt
    if has_ended(state) or state.position.is_asking:
        return
    if not halt:
        raise Halt("permission", "The run was paused.")
    # An earlier checkpoint may have left its tests broken. That is the model's to deal with.
    if halt.kind == "checks" and state.waits_on_blind_suite and not state.accepts_blind_suite:
        await session.accept_blind_suite()
        return
    raise Halt(halt.kind, halt.reason)
