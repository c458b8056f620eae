"""Opens the screen. The machine is not imported here, so that the first frame comes soon."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l2mac_tui.cli.options import ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import Config, Settings, load_config
from l2mac_tui.errors import Refusal

if TYPE_CHECKING:
    from l2mac_tui.session.launch import Opener, RunSpec


def config_or_defaults() -> tuple[Config, list[str]]:
    """The screen opens with a notice about a broken file, where a run that nobody watches is refused."""
    try:
        return load_config(), []
    except Refusal as refusal:
        return Config(), [f"{refusal} The defaults apply."]


def show(root: Path, target: "RunSpec | Opener | None", flags: Mapping[str, Any] | None = None) -> ExitStatus:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal("The screen needs a terminal. Add --headless to run, resume, replan, review or demo.")
    os.environ.setdefault("TEXTUAL_FPS", "240")  # at 60, a key can wait two ticks for its paint
    gc.set_threshold(1_000_000)  # until the panes are drawn
    from l2mac_tui.ui.app import L2macApp

    app = L2macApp(root, target, *config_or_defaults(), flags)
    return app.run() or (app.return_code or 0, "")


def open_folder(arguments: Namespace) -> ExitStatus:
    Settings().changed(flags := given_settings(arguments))  # a bad value is refused before the screen opens
    return show(store_root(arguments), None, flags)
