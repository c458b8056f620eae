"""Finds what the sandbox must show for hooks to work, besides the project's own tools. All of it is read-only."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.toolchains import installation_of
from l2mac_tui.session.finishing.hook_script import with_users_home
from l2mac_tui.store.git.hooks import COMMIT_EVENTS, Hooks
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded

_HOOK_MANAGERS = ("pre-commit", "prek", "lefthook", "gitlint", "cz")  # on the PATH, these are often only links
_PYTHON_OF_PRE_COMMIT = re.compile(r"^INSTALL_PYTHON=(.+)$", re.MULTILINE)
_PRE_COMMIT_INSTALLS = re.compile(
    r"(Initializing|Installing) environment for|Failed to write to log at|pre-commit\.log"
)


def resources_for(hooks: Hooks, top: Path) -> Resources:
    """Only the user's own settings are read here. What is in the work tree may be an agent's, and widens nothing."""
    readable = []
    for program in _installed_programs(hooks, top):
        if not program.is_relative_to(top):
            readable += _installation_with_python(program)
    for event in COMMIT_EVENTS:
        for command in hooks.commands.get(event, []):
            readable += [path for path in _first_word(with_users_home(command)) if path.is_file()]

    # pre-commit keeps each hook's environment here, and works with a folder that it cannot write to.
    variables = {}
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    environments = Path(os.environ.get("PRE_COMMIT_HOME") or cache / "pre-commit").absolute()
    if (environments / "db.db").is_file():
        readable.append(environments)
        variables["PRE_COMMIT_HOME"] = str(environments)
    return Resources(variables=variables, readable=tuple(readable))


def hints_about_tools(output: str) -> list[str]:
    if not _PRE_COMMIT_INSTALLS.search(output):
        return []
    return ["pre-commit cannot install a hook in the sandbox. Do that first, with: pre-commit install-hooks"]


def _installed_programs(hooks: Hooks, top: Path) -> Iterator[Path]:
    for name in _HOOK_MANAGERS:
        found = shutil.which(name)
        if found and not Path(found).absolute().is_relative_to(top):
            yield Path(found).resolve()
    if hooks.is_in_work_tree:
        return
    for event in COMMIT_EVENTS:
        named = _PYTHON_OF_PRE_COMMIT.search(decoded(disk.bytes_at(hooks.folder, event)))
        if named:
            yield from _first_word(named[1])


def _first_word(command: str) -> list[Path]:
    """Return the command's first word, if that is an absolute path."""
    with suppress(ValueError):  # a quote is not closed
        return [Path(word) for word in shlex.split(command)[:1] if word.startswith("/")]
    return []


def _installation_with_python(program: Path) -> list[Path]:
    """Return a program's folders. In a virtual environment, as pipx makes, Python itself is a link to elsewhere."""
    if not (program.parent.parent / "pyvenv.cfg").is_file():
        return [program]
    python = program.with_name("python").resolve()
    return [*installation_of(program), *installation_of(python)]
