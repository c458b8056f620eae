"""What the subcommands share. Each returns its exit status and the reason for it, or None for success."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal

if TYPE_CHECKING:
    from l2mac_tui.journal.state.instructions import Instruction
    from l2mac_tui.journal.state.run_state import State

ExitStatus = tuple[int, str]
Command = Callable[[Namespace], ExitStatus | None]


def store_root(arguments: Namespace) -> Path:
    return Path(os.path.realpath(getattr(arguments, "folder", Path()).expanduser()))


def given_settings(arguments: Namespace) -> dict[str, Any]:
    """Paths are made absolute, since the run may be resumed from another folder."""
    given = {name: value for name in Settings.model_fields if (value := getattr(arguments, name, None)) is not None}
    if "env_file" in given:
        given["env_file"] = [str(Path(file).expanduser().absolute()) for file in given["env_file"]]
    if (python := given.get("python")) and (os.sep in python or Path(python).is_dir()):
        given["python"] = str(Path(python).expanduser().absolute())
    return given


def nth_instruction(state: "State", number: int) -> "Instruction":
    if not 1 <= number <= len(state.registry.instructions):
        raise Refusal(
            f"There is no instruction {number}: the program has {len(state.registry.instructions)}, counted from 1."
        )
    return state.registry.instructions[number - 1]
