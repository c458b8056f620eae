"""Prepares to run git and gh with the user's logins, outside the sandbox, without running what an agent wrote."""

import os
import re
from pathlib import Path

from l2mac_tui.config.credentials import without_secrets
from l2mac_tui.store.git.config_listing import list_settings
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk

_LEADING_ELSEWHERE = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE",
    "GIT_CONFIG_PARAMETERS",  # this one would win over our settings
)  # fmt: skip
_NAMES_A_PROGRAM = re.compile(r"core\.(sshcommand|askpass|gitproxy)|credential\.(.+\.)?helper|remote\..+\.receivepack")
_VARIABLES_WITH_A_PROGRAM = ("GIT_SSH_COMMAND", "GIT_SSH", "GIT_ASKPASS", "SSH_ASKPASS", "GIT_PROXY_COMMAND")
_WORD = re.compile(r"""[^\s"'!;&|=]+""")


def users_variables(repository: Repository) -> dict[str, str]:
    """Return the user's environment variables, with git's hooks, filters and file monitor turned off."""
    variables = {name: value for name, value in without_secrets().items() if name not in _LEADING_ELSEWHERE}
    folders = [folder for folder in os.get_exec_path() if not _may_be_in_work_tree(repository, Path(folder))]
    variables["PATH"] = os.pathsep.join(folders)

    # Ours go after any settings that the user gives in the same way, such as a login in CI.
    given = variables.get("GIT_CONFIG_COUNT", "")
    number = int(given) if given.isdecimal() else 0
    for setting in list_settings(repository):
        if not setting.file:
            variables[f"GIT_CONFIG_KEY_{number}"] = setting.key
            variables[f"GIT_CONFIG_VALUE_{number}"] = setting.value
            number += 1
    variables["GIT_CONFIG_COUNT"] = str(number)
    return variables


def _may_be_in_work_tree(repository: Repository, folder: Path) -> bool:
    if not folder.is_absolute():
        return True
    return folder.is_relative_to(repository.root) or folder.resolve().is_relative_to(repository.root)


def used_by_settings(repository: Repository, changed: set[str]) -> list[str]:
    """Return the files that git reads settings from or runs for a login, as far as they have changed.

    `changed` has files and whole folders, by their path from the top.
    """
    names = set()
    commands = [os.environ.get(name, "") for name in _VARIABLES_WITH_A_PROGRAM]
    for setting in list_settings(repository):
        if setting.file:
            names.add(setting.file)
        if _NAMES_A_PROGRAM.fullmatch(setting.key):
            commands.append(setting.value)
    for command in commands:
        for position, word in enumerate(_WORD.findall(os.path.expandvars(command))):
            if position or "/" in word:  # a bare first word is found on the PATH
                names.add(f"{Path.home()}{word[1:]}" if word.startswith("~/") else word)
    paths = set()
    for name in names:
        path = repository.top / name
        paths.add(os.path.relpath(path, repository.top))
        paths.add(os.path.relpath(os.path.realpath(path), repository.top))
    return sorted(path for path in paths if disk.is_within(path, changed))
