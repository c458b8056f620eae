"""Finds the hooks that git would run. Nothing here runs one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.store.git.config_listing import list_settings
from l2mac_tui.store.git.repository import Repository

COMMIT_EVENTS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_FIRST_GIT_WITH_HOOK_COMMANDS = (2, 54)
_FALSE = ("false", "no", "off", "0", "")


@dataclass(frozen=True)
class Hooks:
    folder: Path  # where git looks for a program with the event's name
    is_in_work_tree: bool  # so each commit may have its own version of that folder
    commands: dict[str, list[str]]  # from `hook.NAME.command`, by event. They run before the folder's program

    @property
    def is_husky(self) -> bool:
        """Tell whether the folder is husky's. It has a program for every event, which runs one in the folder above."""
        return self.folder.name == "_" and (self.folder / "h").is_file()

    def has_program(self, event: str) -> bool:
        program = self.folder / event
        return os.access(program, os.X_OK) and program.is_file()

    def has(self, event: str) -> bool:
        if self.commands.get(event):
            return True
        if self.is_husky:
            return self.has_program(event) and (self.folder.parent / event).exists()
        return self.has_program(event)

    def is_tracked(self, repository: Repository, commit: str, event: str) -> bool:
        """Tell whether the commit holds the event's program."""
        if not self.is_in_work_tree:
            return False
        path = (self.folder / event).relative_to(repository.top)
        return repository.succeeds("cat-file", "-e", f"{commit}:{path}")

    def may_run_on(self, repository: Repository, commit: str) -> bool:
        """Tell whether there is any commit hook, on disk or in the commit. The user may be on another branch."""
        return any(self.has(event) or self.is_tracked(repository, commit, event) for event in COMMIT_EVENTS)


def find_hooks(repository: Repository) -> Hooks:
    folder = repository.common_dir / "hooks"
    hooks_path = repository.config.get("core.hookspath")
    if hooks_path is not None:
        # No link is followed, since one in the work tree may be an agent's.
        folder = Path(os.path.normpath(repository.top / Path(hooks_path or os.devnull).expanduser()))
    is_in_work_tree = folder.is_relative_to(repository.top) and not folder.is_relative_to(repository.common_dir)
    return Hooks(folder, is_in_work_tree, _commands_by_event(repository))


def _commands_by_event(repository: Repository) -> dict[str, list[str]]:
    config = repository.config
    if not any(key.startswith("hook.") for key in config) or _version(repository) < _FIRST_GIT_WITH_HOOK_COMMANDS:
        return {}

    def is_enabled(name: str) -> bool:
        return config.get(f"hook.{name}.enabled", "true").lower() not in _FALSE

    commands: dict[str, list[str]] = {}
    for name, event in _names_and_events(repository):
        command = config.get(f"hook.{name}.command")
        if command and is_enabled(name) and is_enabled(event):
            commands.setdefault(event, []).append(command)
    return commands


def _names_and_events(repository: Repository) -> list[tuple[str, str]]:
    """Return each hook's name with an event of its own, in the order in which git runs them."""
    pairs: list[tuple[str, str]] = []
    for setting in list_settings(repository):
        found = re.fullmatch(r"hook\.(.+)\.event", setting.key)
        if not found:
            continue
        name = found[1]
        if setting.value:
            pairs = [pair for pair in pairs if pair != (name, setting.value)]
            pairs.append((name, setting.value))
        else:  # an empty value takes back the hook's earlier events
            pairs = [(other, event) for other, event in pairs if other != name]
    return pairs


def _version(repository: Repository) -> tuple[int, ...]:
    major, minor = re.findall(r"\d+", repository.line("version"))[:2]
    return int(major), int(minor)
