"""Takes one run of a benchmark to its end, with nobody there to help it."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.settings import USER_SETTINGS
from l2mac_tui.domains import prompt
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Signal
from l2mac_tui.reports import narration
from l2mac_tui.session import launch, stored
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.session import Session

# These halts are the model's own failure, so they are part of its score. Any other stops the benchmark.
_MODELS_FAILURES = ("stuck", "turns", "window", "refusal")
_MOST_QUESTIONS = 3


class Ending(NamedTuple):
    state: State
    halt: str | None  # why the model gave up, if it did


def _has_ended(state: State, failures: Collection[str]) -> bool:
    halt = state.position.halt
    if state.phase != "halted" or not halt:
        return state.done
    answers = sum(note.question is not None for note in state.notes)
    return halt.kind in failures or (halt.kind == "question" and answers >= _MOST_QUESTIONS)


def state_so_far(root: Path, number: int) -> State | None:
    """Return the state of the folder's run with this number, or None if that has not begun."""
    if not (root / ".git").is_dir():
        return None
    runs = stored.all_runs(root)
    if len(runs) < number:
        return None
    return runs[number - 1].read().state


async def run_to_its_end(spec: launch.RunSpec, number: int, say: Callable[[str], None], *, may_install: bool) -> Ending:
    """Start the folder's run with this number, or go on with it. Raise Halt if it needs the user."""
    failures = list(_MODELS_FAILURES)
    if not may_install:
        failures.append("permission")
    earlier = state_so_far(spec.root, number)
    if earlier and earlier.done:
        return Ending(earlier, None)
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
        # If the checks still cannot run after the user has had a look, the cause is taken to be in the work.
        halted_before = session.state.position.halt
        if halted_before and halted_before.kind == "checks":
            await _go_on(session, [*failures, "checks"])
            if session.state.position.halt == halted_before:
                failures.append("checks")
        while not _has_ended(session.state, failures):
            await _go_on(session, failures)
        halt = session.state.position.halt
        await _land_what_is_left(session)
        return Ending(session.state, halt.reason if halt else None)
    finally:
        await owner.close()


async def _land_what_is_left(session: Session) -> None:
    """Take in the lanes' unfinished work, where it merges. With one instruction at a time, it would be there too."""
    for lane in session.state.live_lanes:
        if lane.commits:
            with suppress(Refusal):
                await session.accept(lane.id)


async def _go_on(session: Session, failures: Collection[str]) -> None:
    if session.state.position.awaits_answer or session.state.lane_asking():
        session.message(prompt("nobody_answers"))
    await session.go("end")
    state = session.state
    halt = state.position.halt
    # An earlier checkpoint may have left its tests broken. That is the model's to deal with.
    if halt and halt.kind == "checks" and state.waits_on_blind_suite and not state.accepts_blind_suite:
        await session.accept_blind_suite()
        await _go_on(session, failures)
    elif not _has_ended(state, failures) and not state.position.is_asking:
        raise Halt(halt.kind, halt.reason) if halt else Halt("permission", "The run was paused.")
