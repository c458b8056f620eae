"""The entry point: runs a command, and turns whatever stops it into one line and an exit status."""

import gc
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from l2mac_tui import __version__
from l2mac_tui.cli.arguments import parse
from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.text import one_line, printable

if TYPE_CHECKING:
    from l2mac_tui.cli.launcher import Launcher

_EXIT_FAILED = 1
_EXIT_REFUSED = 2
_EXIT_INTERRUPTED = 130
_ERROR_SHOWN = 400  # characters
# Imports and a long journal make many objects that all stay alive, so frequent collections would only cost time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

log = logging.getLogger("l2mac_tui")


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _start_log(path: Path) -> None:
    """Send our own logger to the file. The SDKs' loggers are left out, since they would write whole requests."""
    try:
        handler = logging.FileHandler(path, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(f"Cannot write the debug log {path}: {error.strerror}.") from error
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(name)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.debug("l2mac-tui %s on Python %s", __version__, sys.version)


def _run_command(argv: Sequence[str] | None, launcher: "Launcher | None") -> tuple[int, str]:
    """Return the exit status and the reason for it. Each command imports only what it needs, to start quickly."""
    arguments = parse(argv)
    arguments.launcher = launcher
    if getattr(arguments, "detach", False) and not launcher:
        import asyncio

        from l2mac_tui.cli.launcher import launch

        return asyncio.run(launch(sys.argv[1:] if argv is None else argv)), ""
    if "debug_log" in arguments:
        _start_log(arguments.debug_log)
    if arguments.command is None:
        from l2mac_tui.cli import screen

        return screen.open_folder(arguments)
    if arguments.command in ("run", "resume", "replan", "review", "demo"):
        return _start_or_go_on(arguments)
    if arguments.command == "setup":
        from l2mac_tui.cli import setup_command

        return setup_command.setup(arguments)
    if arguments.command == "bench":
        from l2mac_tui.cli import bench_command

        return bench_command.bench(arguments)
    if arguments.command == "check":
        from l2mac_tui.cli import check_command

        return check_command.check(arguments)
    from l2mac_tui.cli import read_commands, remote_commands, write_commands

    commands = read_commands.COMMANDS | remote_commands.COMMANDS | write_commands.COMMANDS
    status = commands[arguments.command](arguments)
    sys.stdout.flush()
    return status or (0, "")


def _start_or_go_on(arguments: Namespace) -> tuple[int, str]:
    from l2mac_tui.cli import options, screen

    if not options.is_headless(arguments):
        return screen.open_run(arguments)
    from l2mac_tui.cli import run_commands

    return run_commands.run_headless(arguments)


def _run_catching_errors(argv: Sequence[str] | None, launcher: "Launcher | None") -> tuple[int, str]:
    try:
        return _run_command(argv, launcher)
    except Refusal as refusal:
        return _EXIT_REFUSED, str(refusal)
    except Halt as halt:
        return _EXIT_FAILED, str(halt)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED, "Interrupted."
    except BrokenPipeError:  # the reader has gone, as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0, ""
    except Exception as error:
        log.exception("unexpected fault")
        message = one_line(str(error), _ERROR_SHOWN)
        return _EXIT_FAILED, f"{type(error).__name__}: {message}. --debug-log FILE records where."


def main(argv: Sequence[str] | None = None, launcher: "Launcher | None" = None) -> int:
    """Run a command. A process in the background has a `launcher`."""
    log.addHandler(logging.NullHandler())
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    status, reason = _run_catching_errors(argv, launcher)
    if reason:
        print(printable(redact(reason)), file=sys.stderr)
    return status
