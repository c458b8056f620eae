"""Commands that a user can paste, also where the product's environment is not active."""

import shlex
import shutil
import sys
from pathlib import Path

from l2mac_tui.config.settings import APP


def command_in(folder: Path, *words: str) -> str:
    script = Path(sys.executable).with_name(APP)
    program = [APP] if shutil.which(APP) else [str(script)] if script.exists() else [sys.executable, "-m", "l2mac_tui"]
    return shlex.join([*program, *words, "-C", str(folder)])
