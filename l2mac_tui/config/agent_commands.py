"""The COMMAND of `--model acp:COMMAND`, which starts an agent that speaks the Agent Client Protocol."""

import os
import re
import shlex
import shutil
from pathlib import Path

from l2mac_tui.config.credentials import providers_keys
from l2mac_tui.errors import Refusal

ACP = "acp"
PREFIX = f"{ACP}:"
_SECRET_IN_A_COMMAND = re.compile(r"(api.?key|token|secret|password)(=| )\S{12}", re.IGNORECASE)


def words_of(command: str) -> list[str]:
    """Split the command as a shell would, though no shell runs it."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise Refusal(f"The command after acp: cannot be read ({error}).") from error
    if not words:
        raise Refusal("Give the agent's command after acp:, as in --model acp:claude-agent-acp")
    return [os.path.expanduser(word) for word in words]  # noqa: PTH111 (unlike Path's method, it never raises)


def without_secret(choice: str) -> str:
    """Return the choice of model, unless it is a command with a key in it. It would be stored with the run."""
    if choice.strip().startswith(PREFIX):
        holds_a_key = any(key in choice for key in providers_keys())
        if holds_a_key or _SECRET_IN_A_COMMAND.search(choice):
            raise ValueError("the command is stored with the run, so export its key instead of writing it there")
    return choice


def check_command(command: str) -> None:
    program, *_ = words_of(command)
    if shutil.which(program):
        return
    if re.match(r"\w+=", program):
        raise Refusal("No shell runs an ACP agent's command. To set a variable, write: acp:env NAME=VALUE COMMAND")
    raise Refusal(f"The ACP agent {program} was not found. Install it, or give its whole path.")


def with_absolute_files(choice: str) -> str:
    """Return the choice with whole paths in its command, since the agent starts in another folder."""
    if not choice.startswith(PREFIX):
        return choice
    words = words_of(choice.removeprefix(PREFIX))
    whole = [_absolute(word, is_program=not position) for position, word in enumerate(words)]
    if whole == words:
        return choice
    return PREFIX + shlex.join(whole)


def _absolute(word: str, *, is_program: bool) -> str:
    is_a_path = os.sep in word or (not is_program and Path(word).suffix)
    if is_a_path and os.path.isfile(word):  # noqa: PTH113 (unlike Path's method, it never raises)
        return str(Path(word).absolute())
    return word
