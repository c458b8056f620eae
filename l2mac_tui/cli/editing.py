"""The commands that work on a run's history. They take the writer's lock, and never call the model."""

import asyncio
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from l2mac_tui.cli.options import Command, store_root
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.reports import report
from l2mac_tui.session import rollback
from l2mac_tui.session.points import Point
from l2mac_tui.session.stored import read_state
from l2mac_tui.text import printable

if TYPE_CHECKING:
    from l2mac_tui.session.session import Session


@asynccontextmanager
async def _session(arguments: Namespace) -> AsyncIterator["Session"]:
    from l2mac_tui.session.launch import reopen

    session = await reopen(store_root(arguments), Consent(), {}, arguments.run)
    try:
        yield session
    finally:
        await session.close()


async def _point(session: "Session", arguments: Namespace, only: str | None) -> Point:
    if arguments.replan:
        return session.history.before_last_replan()
    if arguments.undo:
        return session.history.before_last_rollback()
    if arguments.before is not None:
        return session.history.start_of(session.state.registry.numbered(arguments.before))
    return await session.history.point_named(arguments.commit, only)


async def _roll_back(arguments: Namespace) -> None:
    async with _session(arguments) as session:
        only = None if arguments.file is None else os.path.relpath(session.root / arguments.file, session.root)
        point = await _point(session, arguments, only)
        scope = rollback.Scope(arguments.files_only, only, arguments.keep_mine)
        preview = await session.history.preview(point, only)
        if only and not preview.changes:
            raise Refusal(f"There is nothing to restore: {only} is the same at {point.name}, or is not in the history.")
        print(printable("\n".join([f"Roll back to {point.name}", *preview.lines(scope)])), flush=True)
        if not arguments.yes and not sys.stdin.isatty():
            raise Refusal("Nothing was rolled back. Pass --yes to do this.")
        if not arguments.yes and not _agreed():
            raise Refusal("Nothing was rolled back.")
        await session.history.roll_back(point, scope)
        print(printable(f"Done. To undo it: {session.command('rollback', '--undo')}"))


def _agreed() -> bool:
    print("Go on? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


async def _finish(arguments: Namespace) -> None:
    async with _session(arguments) as session:
        finished = await session.history.finish(arguments.branch)
    if arguments.branch is None:
        print(printable(finished.news))
    else:  # the description alone goes to standard output, to be piped
        print(finished.description, flush=True)
        print(printable(finished.news), file=sys.stderr)


async def _notes(arguments: Namespace) -> None:
    if arguments.remove is not None:
        async with _session(arguments) as session:
            session.program.remove_note(arguments.remove)
    print(
        printable(
            "\n".join(report.standing_notes(read_state(store_root(arguments), arguments.run))) or "No standing notes."
        )
    )


COMMANDS: dict[str, Command] = {
    "rollback": lambda arguments: asyncio.run(_roll_back(arguments)),
    "finish": lambda arguments: asyncio.run(_finish(arguments)),
    "notes": lambda arguments: asyncio.run(_notes(arguments)),
}
