"""GitPython's way of starting git, without the variables that would point git elsewhere.

Importing GitPython raises an error where git is missing, so this module is imported only once git has been found.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from git import Git

_HARMLESS = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class GitCommand(Git):
    def __init__(self, folder: Path, program: str) -> None:
        super().__init__(folder)
        self._program = program

    def execute(self, command: Sequence[Any], **options: Any) -> Any:  # type: ignore[override]
        """Run the command with our own git in place of its first word."""
        # GitPython can add to a child's environment but not take from it, and os.environ is not ours to change.
        unset = []
        for name in os.environ:
            if name.startswith("GIT_") and name not in _HARMLESS and name not in self.environment():
                unset += ["-u", name]
        argv = [self._program, *command[1:]]
        if unset:
            argv = ["/usr/bin/env", *unset, *argv]
        return super().execute(argv, **options)
