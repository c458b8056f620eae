"""Finds git, and starts it without the user's secrets and without a way to the network."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from l2mac_tui.config.credentials import secret_variables
from l2mac_tui.errors import Refusal
from l2mac_tui.text import one_line

if TYPE_CHECKING:
    from git import Git

_OLDEST_GIT = (2, 31)  # older ones ignore settings that are given in variables, and say nothing


class GitResult(NamedTuple):
    status: int
    output: bytes
    errors: str


@cache
def _executable() -> str:
    """Return git's path. It is found once, so that a program named git that appears in the store later is never run."""
    found = shutil.which("git")
    if not found:
        raise Refusal("git is not installed, or not on PATH. Install git and try again.")
    program = str(Path(found).absolute())
    said = subprocess.run([program, "version"], capture_output=True, text=True, errors="replace", cwd="/", check=False)
    version = re.search(r"(\d+)\.(\d+)", said.stdout)
    if not version or (int(version[1]), int(version[2])) < _OLDEST_GIT:
        major, minor = _OLDEST_GIT
        raise Refusal(
            f"{program} ({one_line(said.stdout or said.stderr)}) is too old: it would run the repository's hooks and "
            f"filters. Install git {major}.{minor} or later."
        )
    return program


def git_in(folder: Path) -> "Git":
    program = _executable()
    from l2mac_tui.store.git.command import GitCommand

    git = GitCommand(folder, program)
    blanked_secrets = dict.fromkeys(secret_variables() & os.environ.keys(), "")
    git.update_environment(**blanked_secrets)
    git.update_environment(GIT_OPTIONAL_LOCKS="0", GIT_NO_REPLACE_OBJECTS="1")
    # A partial clone would fetch what it lacks, through whatever programs its settings name.
    git.update_environment(GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="none")
    return git


def start_git(git: "Git", args: Sequence[str], source: Any = subprocess.PIPE) -> Any:
    return git.execute(["git", *args], istream=source, as_process=True)


def run_git(git: "Git", args: Sequence[str], data: bytes = b"") -> GitResult:
    process = start_git(git, args)
    output, errors = process.communicate(data)
    return GitResult(process.returncode, output, errors.decode(errors="replace"))
