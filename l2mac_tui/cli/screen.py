"""Opens the screen. The machine is not imported here, so that the first frame comes soon."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l2mac_tui.cli.options import STANDARD_INPUT, ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import Config, Settings, load_config
from l2mac_tui.errors import Refusal
from l2mac_tui.text import printable

if TYPE_CHECKING:
    from l2mac_tui.session.launch import Reopening, RunSpec
    from l2mac_tui.ui.app import Target


def config_or_defaults() -> tuple[Config, list[str]]:
    """Return the user's configuration or, if its file is broken, the defaults and a notice.

    A headless run refuses a broken file instead, since nobody is watching it.
    """
    try:
        return load_config(), []
    except Refusal as refusal:
        return Config(), [f"{refusal} The defaults apply."]


def take_keyboard_from_terminal() -> None:
    """Make the terminal standard input again, after a pipe has brought the task. Editors and shells inherit it too."""
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return  # `show` says that there is no terminal
    os.dup2(terminal, sys.stdin.fileno())
    os.close(terminal)


def show(root: Path, target: "Target", flags: Mapping[str, Any] | None = None) -> ExitStatus:
    """Run the app until the user quits. `L2macApp` explains the arguments."""
    if not _has_terminal():
        raise Refusal("The screen needs a terminal. Add --headless to run, resume, replan, review or demo.")
    os.environ.setdefault("TEXTUAL_FPS", "240")  # at 60, a key can wait two ticks to be painted
    gc.set_threshold(1_000_000)  # puts off garbage collection; the app lowers this once the panes are drawn
    from l2mac_tui.ui.app import L2macApp

    config, notices = config_or_defaults()
    app = L2macApp(root, target, config, notices, flags)
    with _keeping_the_title():
        exit_status = app.run()
    for draft in app.drafts.unsaved:
        print("This draft could not be saved:", *map(printable, draft.values()), sep="\n", file=sys.stderr)
    if exit_status:
        return exit_status
    return app.return_code or 0, ""


@contextmanager
def _keeping_the_title() -> Iterator[None]:
    """Have the terminal save its title, and bring that back afterwards."""
    print("\x1b[22;2t", end="", flush=True)
    try:
        yield
    finally:
        with suppress(OSError):  # the terminal has closed
            print("\x1b[23;2t", end="", flush=True)


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def open_run(arguments: Namespace) -> ExitStatus:
    """Carry out `run`, `resume`, `replan`, `review` or `demo` on the screen."""

    def prepare() -> "RunSpec | Reopening":
        from l2mac_tui.cli import run_commands

        return run_commands.target_for_screen(arguments)

    root = store_root(arguments)
    if getattr(arguments, "task_file", None) == STANDARD_INPUT or not _has_terminal():
        return show(root, prepare())  # a pipe must be read before the screen takes the keyboard
    return show(root, prepare)


def open_folder(arguments: Namespace) -> ExitStatus:
    flags = given_settings(arguments)
    Settings().changed(flags)  # refuses a bad value before the screen opens
    return show(store_root(arguments), None, flags)
