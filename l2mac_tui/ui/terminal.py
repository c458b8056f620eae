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
# How editors are told a line, where that is not `+LINE FILE`.
_AT_LINE = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor", "windsurf"), ("--goto", "{path}:{line}")),
    **dict.fromkeys(("subl", "hx", "helix", "zed"), ("{path}:{line}",)),
    **dict.fromkeys(("idea", "pycharm", "webstorm", "goland", "kate", "mate"), ("--line", "{line}", "{path}")),
}


def editor() -> list[str]:
    command: list[str] = []
    with suppress(ValueError):
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "")
    if not command or not shutil.which(command[0]):
        problem = f"{command[0]}, which was not found" if command else "not set"
        raise Refusal(f"$EDITOR is {problem}. Set it, as with `export EDITOR=nano`, and start again.")
    return command


def editor_at(path: Path, line: int) -> list[str]:
    command = editor()
    words = _AT_LINE.get(Path(command[0]).name, ("+{line}", "{path}")) if line > 1 else ("{path}",)
    return [*command, *(word.format(path=path, line=line) for word in words)]


def when_closed(leave: Callable[[], None]) -> None:
    """Call `leave` once the terminal has gone.

    No SIGHUP may come: while a shell has the terminal, only the shell gets it. Textual would then read for ever.
    """
    loop = asyncio.get_running_loop()

    def wait() -> None:
        poll = select.poll()
        poll.register(0, 0)  # a hang-up is reported whatever is asked for
        while not any(event & select.POLLHUP for _, event in poll.poll()):
            time.sleep(1)  # macOS cannot poll a terminal, and says so at once
            if not os.isatty(0):
                break
        _write_nowhere()
        with suppress(RuntimeError):  # the app has ended meanwhile
            loop.call_soon_threadsafe(leave)

    threading.Thread(target=wait, daemon=True).start()


def _write_nowhere() -> None:
    """Textual's writer would die of the first error, and the app would wait for it."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)


async def hand_over(
    app: App[Any],
    command: list[str],
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    greeting: str = "",
) -> int:
    """Returns the command's exit status."""
    if app.has_class(AWAY):
        raise Refusal("Another program has the terminal.")
    status = 1
    environment = {**without_secrets(), **(variables or {})}
    app.add_class(AWAY)
    try:
        # The batch holds back all drawing. An exception that left suspend() would leave the screen dead.
        with app.batch_update(), app.suspend(), suppress(OSError):
            print(greeting, end="", flush=True)
            status = await asyncio.to_thread(subprocess.call, command, cwd=folder, env=environment)
    except SuspendNotSupported as error:
        raise Refusal("This terminal cannot be handed to another program.") from error
    finally:
        app.remove_class(AWAY)
    return status
