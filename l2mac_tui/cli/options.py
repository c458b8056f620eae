"""Types and options that the subcommands share."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from l2mac_tui.config.settings import Settings, real_folder, with_absolute_paths

ExitStatus = tuple[int, str]  # the status, and the reason for it
Command = Callable[[Namespace], ExitStatus | None]  # None means success

STANDARD_INPUT = Path("-")


def is_headless(arguments: Namespace) -> bool:
    return any(getattr(arguments, flag, False) for flag in ("headless", "json", "detach"))


def store_root(arguments: Namespace) -> Path:
    """Return the folder that -C names, or else the current one."""
    return real_folder(getattr(arguments, "folder", Path()))


def given_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings that were given as flags."""
    given = {}
    for name in Settings.model_fields:
        value = getattr(arguments, name, None)
        if value is not None:
            given[name] = value
    return with_absolute_paths(given)
