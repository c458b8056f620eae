"""Hands the terminal to the user's editor or shell. The run goes on meanwhile."""

import asyncio
import os
import select
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from l2mac_tui.config.credentials import without_secrets
from l2mac_tui.errors import Refusal

AWAY = "away"  # the app has this class while another program has the terminal

_STDIN = 0
_STDOUT = 1
_STDERR = 2

# These arguments open a file at a line. Most editors take the usual ones.
_USUAL_LINE_ARGUMENTS = ("+{line}", "{path}")
_LINE_ARGUMENTS = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor", "windsurf"), ("--goto", "{path}:{line}")),
    **dict.fromkeys(("subl", "hx", "helix", "zed"), ("{path}:{line}",)),
    **dict.fromkeys(("idea", "pycharm", "webstorm", "goland", "kate", "mate"), ("--line", "{line}", "{path}")),
}


def editor() -> list[str]:
    """Return the command that starts the user's editor."""
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        command = shlex.split(setting)
    except ValueError:  # a quote is not closed
        command = []

    advice = "Set it, as with `export EDITOR=nano`, and start again."
    if not command:
        raise Refusal(f"$EDITOR is not set. {advice}")
    if not shutil.which(command[0]):
        raise Refusal(f"$EDITOR is {command[0]}, which was not found. {advice}")
    return command


def editor_at(path: Path, line: int) -> list[str]:
    """Return the command that opens the file at that line."""
    command = editor()
    if line <= 1:
        return [*command, str(path)]
    program = Path(command[0]).name
    for template in _LINE_ARGUMENTS.get(program, _USUAL_LINE_ARGUMENTS):
        command.append(template.format(path=path, line=line))
    return command


def when_closed(leave: Callable[[], None]) -> None:
    """Call `leave` once the terminal has gone.

    SIGHUP is not enough: while a shell has the terminal, only the shell gets it. Textual would then read for ever.
    """
    loop = asyncio.get_running_loop()

    def watch() -> None:
        _wait_for_hang_up()
        _discard_output()
        with suppress(RuntimeError):  # the app has ended meanwhile
            loop.call_soon_threadsafe(leave)

    threading.Thread(target=watch, daemon=True).start()


def _wait_for_hang_up() -> None:
    poll = select.poll()
    poll.register(_STDIN, 0)  # a hang-up is reported even when no events are asked for
    while not any(event & select.POLLHUP for _, event in poll.poll()):
        time.sleep(1)  # macOS cannot poll a terminal, and says so at once
        if not os.isatty(_STDIN):
            return


def _discard_output() -> None:
    """Send all output to /dev/null. Textual's writer would die of the first error, and the app would wait for it."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, _STDOUT)
    os.dup2(null, _STDERR)


async def hand_over(
    app: App[Any],
    command: list[str],
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    greeting: str = "",
) -> int:
    """Run the command on the terminal, and return its exit status. That is 1 if it cannot start."""
    if app.has_class(AWAY):
        raise Refusal("Another program has the terminal.")
    status = 1
    environment = {**without_secrets(), **(variables or {})}
    app.add_class(AWAY)
    try:
        # The batch holds back all drawing. An exception that escaped from suspend() would leave the screen dead.
        with app.batch_update(), app.suspend(), suppress(OSError):
            print(greeting, end="", flush=True)
            status = await asyncio.to_thread(subprocess.call, command, cwd=folder, env=environment)
    except SuspendNotSupported as error:
        raise Refusal("This terminal cannot be handed to another program.") from error
    finally:
        app.remove_class(AWAY)
    return status
