"""The plain front end: runs to the end, and prints progress."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

from l2mac_tui.cli.launcher import Launcher
from l2mac_tui.cli.options import ExitStatus
from l2mac_tui.cli.printer import EXIT_INTERRUPTED, Printer
from l2mac_tui.cli.remote_commands import follow_to_the_end
from l2mac_tui.errors import Halt
from l2mac_tui.reports import account, narration
from l2mac_tui.session.driver import Until
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.session import Session
from l2mac_tui.text import one_line


async def drive(
    open_session: Callable[[], Awaitable[Session]],
    notices: list[str],
    *,
    as_json: bool,
    until: Until = "end",
    launcher: Launcher | None = None,
) -> ExitStatus:
    """Open the session, run it until it ends, halts or is interrupted, and close it. With a launcher, detach."""
    cancel_on_signals()
    printer = Printer(as_json=as_json)
    try:
        session = await open_session()
    except asyncio.CancelledError:
        return EXIT_INTERRUPTED, "Interrupted."

    owner = Owner(session, "detached" if launcher else "headless")
    is_followed = False
    try:
        await _start(session, printer, notices, until, launcher)
        await owner.listen()
        if launcher and not session.state.done:
            _detach(session, printer, launcher)
        await owner.wait_until_over()
        is_followed = owner.has_handed_over and not launcher
        if not is_followed:
            return _ending(owner, printer, until)
    except asyncio.CancelledError:
        if launcher and session.busy:  # whoever sent the signal, it may not have been the user
            await session.interrupt()
            owner.notifier.notify()
        return EXIT_INTERRUPTED, f"Interrupted. {session.resume_hint()}"
    finally:
        await _close(owner)
        if not is_followed:
            printer.say_stopped(session.state)

    # Whoever started this process still wants the run's own exit status.
    printer.say({"event": "notice", "text": "A screen has taken the run over. This process now only follows it."})
    return await follow_to_the_end(session.stored, printer)


def cancel_on_signals() -> None:
    """Let the first signal to stop cancel the current task. A signal that is ignored, as under nohup, stays so."""
    task = asyncio.current_task()
    assert task

    def cancel_once() -> None:
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, cancel_once)


async def _start(
    session: Session, printer: Printer, notices: list[str], until: Until, launcher: Launcher | None
) -> None:
    printer.say_opening(session.stored, session.state)
    for notice in (*notices, *narration.cautions(session.state)):
        printer.say({"event": "notice", "text": notice})
    session.listen(lambda news: printer.say_signal(session.state, session.blobs, news))
    if not session.state.registry.started:
        await _print_projects(session, printer)

    state = session.state
    if launcher:
        session.detach()
    if launcher and launcher.takes_over:
        if state.phase == "paused":
            session.go_on_after_handover(until)
    elif not state.done:
        if state.phase == "halted" and state.position.halt and state.position.is_asking:
            question = one_line(state.position.halt.reason)
            printer.say({"event": "notice", "text": f"Going on without an answer to: {question}"})
        session.go(until)


async def _print_projects(session: Session, printer: Printer) -> None:
    with suppress(Halt):  # the run halts on the same problem in a moment
        lines = await session.overview()
        if lines:
            printer.say({"event": "projects", "text": "\n  ".join(["Projects and checks:", *lines])})


def _detach(session: Session, printer: Printer, launcher: Launcher) -> None:
    stored = session.stored
    state = session.state
    if not state.models and not state.spending.total.requests:  # a wrong address would be waited for all night
        text = "The model's server has not answered yet. `status` says what the run waits for."
        printer.say({"event": "notice", "text": text})
    if state.settings.checks and not state.settings.allow_network and session.history.files:
        printer.say(
            {"event": "notice", "text": "Without --allow-network, the run halts if it has to install anything."}
        )
    text = f"Its output goes to {stored.log_file}\n{stored.goes_on_hint()}"
    printer.say({"event": "detached", "text": text, "pid": stored.owners_pid})
    launcher.let_go(stored.log_file)
    printer.say_opening(stored, session.state)


def _ending(owner: Owner, printer: Printer, until: Until) -> ExitStatus:
    session = owner.session
    state = session.state
    if owner.has_handed_over:
        return EXIT_INTERRUPTED, "A screen has taken the run over."
    is_set_up = until == "instruction" and state.phase == "paused" and not owner.was_told_to_pause
    if is_set_up:  # only that was asked for
        printer.say({"event": "done", "text": " ".join([*account.about_recipe(state), session.resume_hint()])})
        return 0, ""
    return printer.say_ending(session.stored, state)


async def _close(owner: Owner) -> None:
    """Close the run. A signal that comes now has nothing left to stop, and must not cut that short."""
    closing = asyncio.create_task(owner.close())
    with suppress(asyncio.CancelledError):
        await asyncio.shield(closing)
    await closing
