"""The commands that work on a run's history. They take the writer's lock, and never call the model."""

import asyncio
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from l2mac_tui.cli.options import Command, given_settings, store_root
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import as_flags, load_config
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.reports import report
from l2mac_tui.session.points import Point
from l2mac_tui.session.rollback import Scope
from l2mac_tui.session.stored import locate_run, read_state
from l2mac_tui.text import printable

if TYPE_CHECKING:
    from l2mac_tui.session.session import Session


@asynccontextmanager
async def _open_session(arguments: Namespace) -> AsyncIterator["Session"]:
    from l2mac_tui.session.launch import reopen

    run = locate_run(store_root(arguments), arguments.run)
    was_awaiting_answer = run.owner() and run.read().state.position.awaits_answer
    session = await reopen(store_root(arguments), Consent(), changes={}, number=arguments.run)
    if was_awaiting_answer:
        again = session.command("resume", "--detach", "--message", "ANSWER")
        _print_aside(f"The process that waited for your answer has made way. To go on later: {again}")
    try:
        yield session
    finally:
        await session.close()


async def _roll_back(arguments: Namespace) -> None:
    async with _open_session(arguments) as session:
        only = None
        if arguments.file is not None:
            only = os.path.relpath(session.root / arguments.file, session.root)
        point = await _rollback_target(session, arguments, only)
        scope = Scope(files_only=arguments.files_only, only=only, keep_mine=arguments.keep_mine)

        preview = await session.history.preview(point, only)
        if only and not preview.changes:
            raise Refusal(f"There is nothing to restore: {only} is the same at {point.name}, or is not in the history.")
        lines = [f"Roll back to {point.name}", *preview.lines(scope)]
        print(printable("\n".join(lines)), flush=True)
        if not arguments.yes:
            _confirm_rollback()

        await session.history.roll_back(point, scope)
        undo = session.command("rollback", "--undo")
        print(printable(f"Done. To undo it: {undo}"))


async def _rollback_target(session: "Session", arguments: Namespace, only: str | None) -> Point:
    if arguments.replan:
        return session.history.before_last_replan()
    if arguments.undo:
        return session.history.before_last_rollback()
    if arguments.before is not None:
        instruction = session.state.registry.numbered(arguments.before)
        return session.history.start_of(instruction)
    return await session.history.point_named(arguments.commit, only)


def _confirm_rollback() -> None:
    """Ask the user, and refuse unless they agree."""
    if not sys.stdin.isatty():
        raise Refusal("Nothing was rolled back. Pass --yes to do this.")
    print("Go on? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline().strip().lower()
    if answer not in ("y", "yes"):
        raise Refusal("Nothing was rolled back.")


async def _finish(arguments: Namespace) -> None:
    from l2mac_tui.session.finish import Extras

    if arguments.pr and arguments.branch is None:
        raise Refusal("--pr needs a name for the branch that it pushes. Add --branch NAME.")
    # Programs rely on a plain `finish` to run nothing, but a team expects a pull request to have passed its hooks.
    wants_hooks = arguments.pr if arguments.hooks is None else arguments.hooks
    settings = given_settings(arguments)
    async with _open_session(arguments) as session:
        again = session.command("finish", *_finish_flags(arguments), *shlex.split(as_flags(settings)))
        extras = Extras(wants_hooks, arguments.pr, settings, again, _print_aside)
        finished = await session.history.finish(arguments.branch, extras)
    if arguments.branch is None:
        print(printable(finished.news_with_account))
        return
    # Only the address or the description goes to standard output, so that it can be piped.
    if arguments.pr:
        _print_aside(finished.news)
        print(finished.address)
    else:
        print(finished.description, flush=True)
        _print_aside(f"\n{finished.news}\nTo push it and open the pull request, add --pr.")


def _finish_flags(arguments: Namespace) -> list[str]:
    flags = []
    if arguments.branch is not None:
        flags += ["--branch", arguments.branch]
    if arguments.pr:
        flags.append("--pr")
    if arguments.hooks is not None:
        flags.append("--hooks" if arguments.hooks else "--no-hooks")
    return flags


def _print_aside(text: str) -> None:
    print(printable(redact(text)), file=sys.stderr)


async def _notes(arguments: Namespace) -> None:
    if arguments.remove is not None:
        async with _open_session(arguments) as session:
            session.program.remove_note(arguments.remove)
    state = read_state(store_root(arguments), arguments.run)
    notes = "\n".join(report.standing_notes(state))
    print(printable(notes or "No standing notes."))


def _import(arguments: Namespace) -> None:
    from l2mac_tui.session.transfer.importing import import_run

    news = import_run(arguments.file, store_root(arguments), load_config())
    print(printable("\n".join(news)))


COMMANDS: dict[str, Command] = {
    "import": _import,
    "rollback": lambda arguments: asyncio.run(_roll_back(arguments)),
    "finish": lambda arguments: asyncio.run(_finish(arguments)),
    "notes": lambda arguments: asyncio.run(_notes(arguments)),
}
