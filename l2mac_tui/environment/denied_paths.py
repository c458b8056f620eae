"""Turns a team's deny rules into the paths that the sandbox hides, or makes read-only."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.store.deny_rules import DenyRules, PathRules
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import split_paths
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_lock_file, is_needed_by_programs

_MOST_READ_ONLY = 100  # each is a mount. Changes to any others are put back afterwards


@dataclass(frozen=True)
class DeniedPaths:
    """Each path is where a process sees it. Denied files that git ignores are among the store's secrets instead."""

    rules: DenyRules = field(default_factory=DenyRules)  # as they were before the process, which may have changed them
    hidden: tuple[Path, ...] = ()
    rule_files: tuple[Path, ...] = ()  # no process may change these
    read_only: tuple[Path, ...] = ()  # for an agent's commands only, since an install or a build may remake them


def denied_paths(store: FileStore, ignored: Iterable[str], writable: Collection[str]) -> DeniedPaths:
    """`ignored` starts at the repository's top. For the `writable` paths, the user has lifted the rules."""
    rules = store.deny_rules
    if not rules.used:
        return DeniedPaths()
    top = store.home.repository.top
    lifted = {store.from_top(path) for path in writable}
    tracked = _tracked(store) if rules.unreadable or rules.read_only else []
    unreadable = _outermost(rules.unreadable, tracked, lifted)
    hidden = [path for path in unreadable if not is_needed_by_programs(top, path)]

    # A tracked folder is guarded even if it is named like a build's, but a package manager must be able to work.
    guarded = [path for path in _outermost(rules.read_only, tracked, lifted) if not is_lock_file(path)]
    untracked = _outermost(rules.read_only, [*ignored, *rules.named_paths], lifted)
    guarded += [path for path in untracked if not is_needed_by_programs(top, path)]
    read_only = list(dict.fromkeys(guarded))[:_MOST_READ_ONLY]
    return DeniedPaths(
        rules=rules,
        hidden=tuple(top / path for path in hidden),
        rule_files=tuple(top / path for path in rules.sources if not path.startswith("../")),
        read_only=tuple(top / path for path in read_only if os.path.lexists(top / path)),
    )


def _tracked(store: FileStore) -> list[str]:
    if not store.repository.prefix:
        return list(store.files)
    return split_paths(store.repository.git("ls-files", "-z", "--full-name", "--", ":/"))


def _outermost(rules: PathRules, paths: Iterable[str], lifted: set[str]) -> list[str]:
    """Return the denied ones among the paths. A folder stands for its files, unless a part of it has been lifted."""
    opened_folders = disk.folders_above_all(lifted)
    found = set()
    for path in paths:
        denial = rules.denial_of(path)
        if denial and not disk.is_within(path, lifted):
            found.add(path if denial.path in opened_folders else denial.path)
    return sorted(found, key=lambda path: (path.count("/"), path))
