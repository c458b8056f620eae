"""Writes commands that a user can paste, also where l2mac-tui's virtual environment is not active."""

import shlex
import shutil
import sys
from pathlib import Path

from l2mac_tui.config.settings import APP


def command_in(folder: Path, *words: str) -> str:
    return shlex.join([*_program(), *words, "-C", str(folder)])


def _program() -> list[str]:
    """Return the shortest words that start l2mac-tui."""
    if shutil.which(APP):
        return [APP]
    script = Path(sys.executable).with_name(APP)
    if script.exists():
        return [str(script)]
    return [sys.executable, "-m", "l2mac_tui"]
