"""What the subcommands share. Each returns its exit status and the reason for it, or None for success."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from l2mac_tui.config.settings import Settings, with_absolute_paths

ExitStatus = tuple[int, str]
Command = Callable[[Namespace], ExitStatus | None]


def store_root(arguments: Namespace) -> Path:
    return Path(os.path.realpath(getattr(arguments, "folder", Path()).expanduser()))


def given_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings that were given as flags."""
    values = {name: getattr(arguments, name, None) for name in Settings.model_fields}
    return with_absolute_paths({name: value for name, value in values.items() if value is not None})
