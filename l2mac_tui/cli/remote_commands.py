"""The commands for a run that another process owns: `send`, `pause` and `wait`."""

import asyncio
from argparse import Namespace
from contextlib import closing

from l2mac_tui.cli.options import Command, ExitStatus, store_root
from l2mac_tui.cli.printer import EXIT_INTERRUPTED, Printer
from l2mac_tui.session.ownership import client, sending
from l2mac_tui.session.ownership.tail import Tail
from l2mac_tui.session.stored import StoredRun, locate_run_at_work
from l2mac_tui.text import printable


def _run_of(arguments: Namespace) -> StoredRun:
    return locate_run_at_work(store_root(arguments), arguments.run)


def send(arguments: Namespace) -> None:
    news = asyncio.run(sending.send(_run_of(arguments), arguments.text))
    print(printable(news))


def pause(arguments: Namespace) -> None:
    run = _run_of(arguments)
    asyncio.run(client.pause(run))
    state = run.read().state
    hint = run.resume_hint(state)
    if state.phase in ("paused", "halted"):
        hint = f"{state.phase.capitalize()}. {hint}"
    print(printable(hint))


def wait(arguments: Namespace) -> ExitStatus:
    return asyncio.run(follow_to_the_end(_run_of(arguments), Printer(as_json=arguments.json)))


async def follow_to_the_end(run: StoredRun, printer: Printer) -> ExitStatus:
    """Print the run's progress, whoever owns it. Return its exit status once it has stopped or has no owner."""
    with closing(await asyncio.to_thread(Tail, run)) as tail:
        followed = tail.run
        printer.say_opening(run, followed.state)
        followed.listeners.append(lambda signal: printer.say_signal(followed.state, followed.journal, signal))
        try:
            await tail.follow(until=lambda: _is_over(tail))
            return printer.say_ending(run, followed.state)
        except asyncio.CancelledError:
            return EXIT_INTERRUPTED, "Interrupted. The run itself is not."
        finally:
            printer.say_stopped(followed.state)


def _is_over(tail: Tail) -> bool:
    """An owner that is about to close the run is waited for, so that the next command finds it free."""
    if not tail.owner:
        return True
    presence = tail.presence
    return presence is not None and presence.stays and not presence.is_busy


COMMANDS: dict[str, Command] = {"send": send, "pause": pause, "wait": wait}
