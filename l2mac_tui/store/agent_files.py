"""Checks the paths that agents name, and reads those files. A refusal is a `CallError`, worded for the agent."""

import os
from dataclasses import replace
from pathlib import Path

from l2mac_tui.errors import CallError
from l2mac_tui.store.deny_rules import PathRules
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import LIBRARY_FOLDERS, SITE_PACKAGES
from l2mac_tui.store.worktree.paths import confine
from l2mac_tui.text import unescape_bytes


def locate(store: FileStore, name: str, *, writing: bool = False, follow: bool = True, is_set_up: bool = False) -> str:
    """Return the path, relative to the store, that an agent may use for `name`. `is_set_up` is as below."""
    name = store.spelled(name)
    path = confine(store.repository, name, writing=writing, follow=follow)
    if path not in store.files:
        unescaped = unescape_bytes(path)
        if unescaped in store.files:
            path = confine(store.repository, unescaped, writing=writing, follow=follow)

    real_spelling = store.letter_case.on_disk(path)
    if real_spelling != path:
        raise CallError(f"On this disk, which ignores letter case, {name} is {real_spelling}. Use that spelling.")
    check_not_denied(store, path, writing=writing, is_set_up=is_set_up)
    if name != path and not name.startswith("/"):  # it may be a link
        check_not_denied(store, name, writing=writing, is_set_up=is_set_up)
    if path not in store.files:
        _check_untracked(store, name, path)
    if writing and path not in store.files:
        _check_not_in_library(store, name, path)
    if store.conversions.left_alone([path]):
        raise CallError(f"{name} is off limits: git filters or encrypts it, or is told to overlook its changes.")
    return path


def check_not_denied(store: FileStore, path: str, *, writing: bool = False, is_set_up: bool = False) -> None:
    """`is_set_up` is for a rule or a skill, which teams often list in one tool's ignore file since it is another's."""
    rules = store.deny_rules
    if is_set_up:
        rules = replace(rules, ignored=PathRules())
    rule = rules.against_reading(store.from_top(path))
    if rule:
        raise CallError(f"{path} is off limits, by {rule}. Work without it, or call ask_user.")
    if not writing:
        return
    rule = rules.against_editing(store.from_top(path))
    if rule:
        raise CallError(f"{path} may only be read, by {rule}. Work without changing it, or call ask_user.")


def _check_untracked(store: FileStore, name: str, path: str) -> None:
    from_top = store.from_top(path)
    if from_top == ".":
        return
    if store.ignores.is_ignored(from_top):
        if not set(LIBRARY_FOLDERS).isdisjoint(path.split("/")):
            raise _only_for_reading(name)
        raise CallError(f"{name} is ignored by git (a secret, a cache or a build product), so it is off limits.")
    if any(f"{from_top}/".startswith(f"{submodule}/") for submodule in store.submodules):
        raise CallError(f"{name} is inside a nested repository, which is left alone.")


def _check_not_in_library(store: FileStore, name: str, path: str) -> None:
    """Refuse a write that is meant for a Python library, and would only make a new folder in the project."""
    folder, found, _ = f"/{path}".partition(f"/{SITE_PACKAGES}/")
    if found and not os.path.lexists(store.root / folder.lstrip("/") / SITE_PACKAGES):
        raise _only_for_reading(name)


def _only_for_reading(name: str) -> CallError:
    return CallError(f"{name} is among the installed libraries, which are ignored by git and can only be read.")


def read(store: FileStore, path: str) -> bytes | None:
    """Return the bytes at a path that `locate` gave, or None where there is no file."""
    return read_at(Path(os.path.normpath(store.root / path)), path)


def read_at(full_path: Path, path: str) -> bytes | None:
    """Return a file's bytes, or None where there is no file. Errors call it `path`."""
    try:
        if full_path.is_dir() and not full_path.is_symlink():
            raise CallError(f"{path} is a folder. Name a file; list_files shows them.")
        found = disk.load(full_path.parent, full_path.name)
    except disk.CannotCommit as error:
        raise CallError(f"{path} is {error}, so the file tools cannot open it. Use a command.") from error
    except OSError as error:
        raise CallError(f"Cannot read {path}: {error.strerror}.") from error
    if found:
        _mode, data = found
        return data
    if os.path.lexists(full_path):
        raise CallError(f"{path} is not a regular file.")
    return None
