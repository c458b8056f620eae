"""The entry point: runs a command, and turns whatever stops it into one line and an exit status."""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from l2mac_tui import __version__
from l2mac_tui.cli.arguments import parse
from l2mac_tui.config.credentials import redact
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.text import one_line, printable

log = logging.getLogger("l2mac_tui")


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _start_log(path: Path) -> None:
    """Only our own logger: the SDK's would write whole requests."""
    try:
        handler = logging.FileHandler(path, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Refusal(f"Cannot write the debug log {path}: {error.strerror}.") from error
    handler.setFormatter(_Redacting("%(asctime)s %(name)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.debug("l2mac-tui %s on Python %s", __version__, sys.version)


def _run(argv: Sequence[str] | None) -> tuple[int, str]:
    arguments = parse(argv)
    if "debug_log" in arguments:
        _start_log(arguments.debug_log)
    if arguments.command is None:
        from l2mac_tui.cli import screen

        return screen.open_folder(arguments)
    if arguments.command in ("run", "resume", "replan", "review", "demo"):
        from l2mac_tui.cli import running

        return running.COMMANDS[arguments.command](arguments)
    if arguments.command == "check":
        from l2mac_tui.cli import checking

        return checking.check(arguments)
    from l2mac_tui.cli import editing, reading

    status = {**reading.COMMANDS, **editing.COMMANDS}[arguments.command](arguments)
    sys.stdout.flush()
    return status or (0, "")


def main(argv: Sequence[str] | None = None) -> int:
    log.addHandler(logging.NullHandler())
    gc.set_threshold(50_000)  # imports and a long journal make many objects that all stay alive
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status, reason = _run(argv)
    except Refusal as refusal:
        status = 2
        reason = str(refusal)
    except Halt as halt:
        status = 1
        reason = str(halt)
    except KeyboardInterrupt:
        status = 130
        reason = "Interrupted."
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
        reason = ""
    except Exception as error:
        log.exception("unexpected fault")
        status = 1
        reason = f"{type(error).__name__}: {one_line(str(error), 400)}. --debug-log FILE records where."
    if reason:
        print(printable(redact(reason)), file=sys.stderr)
    return status
