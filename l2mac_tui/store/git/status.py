"""Reads `git status`, and leaves out what must stay out of history."""

from collections.abc import Collection
from typing import NamedTuple

from l2mac_tui.store.git.objects import NESTED_REPOSITORY
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Entry, Files, Status
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import Ignores
from l2mac_tui.store.worktree.name_rules import original_of
from l2mac_tui.store.worktree.paths import is_git_internal

_OPTIONS = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "-uall", "--no-renames", "--ignore-submodules=all")
_CHANGED = "1"
_UNMERGED = "u"
_UNTRACKED = "?"
_FIELDS_BEFORE_PATH = {_CHANGED: 8, _UNMERGED: 10, _UNTRACKED: 1}


class GitOutput(NamedTuple):
    """What `git status` printed."""

    branch: str
    tip: str
    rows: dict[str, list[str]]  # the fields of each path's line, by its path from the top

    def after_commit(self, tip: str, paths: Collection[str]) -> "GitOutput":
        """Return what it would print once these paths have been committed."""
        rows = {path: fields for path, fields in self.rows.items() if path not in paths}
        return GitOutput(self.branch, tip, rows)


def run_status(repository: Repository) -> GitOutput:
    headers = {}
    rows: dict[str, list[str]] = {}
    for item in split_paths(repository.git("status", *_OPTIONS, "--", repository.pathspec())):
        if item.startswith("#"):
            _, key, value = item.split(" ", 2)
            headers[key] = value
        else:
            *fields, path = item.split(" ", _FIELDS_BEFORE_PATH[item[0]])
            rows.setdefault(path, fields)
    return GitOutput(headers["branch.head"], headers["branch.oid"], rows)


def read_status(output: GitOutput, prefix: str, files: Files, ignores: Ignores) -> Status:
    """Sort git's output by what we can do with each path. `files` are those of the last commit."""
    rows = {}
    passed_over = {}
    data_folders = set()
    for from_top, fields in output.rows.items():
        path = from_top.removeprefix(prefix)
        is_new = path not in files
        is_repository = from_top.endswith("/")
        if is_repository:
            ignores.release(from_top[:-1])
        if is_new and disk.is_too_deep(path):
            passed_over["/".join(path.split("/", 3)[:3]) + "/…"] = disk.TOO_DEEP
            data_folders.add(next(filter(disk.is_too_deep, (*disk.folders_above(path), path))))
        elif is_git_internal(from_top) or (is_new and ignores.is_protected(from_top)):
            continue
        elif is_repository:
            passed_over[path.rstrip("/")] = "a nested repository"
            data_folders.add(path.rstrip("/"))
        else:
            rows[path] = fields
    rows = _without_ignored(rows, prefix, files, ignores)
    return Status(
        branch=output.branch,
        tip=output.tip,
        paths=sorted(rows),
        left_alone=[],
        passed_over=passed_over,
        conflicts=[path for path, fields in rows.items() if fields[0] == _UNMERGED],
        staged=_staged_and_changed_again(rows),
        data_folders=sorted(data_folders),
    )


def _without_ignored(rows: dict[str, list[str]], prefix: str, files: Files, ignores: Ignores) -> dict[str, list[str]]:
    """Drop what git's rules do not cover: a backup of an ignored file, or a secret that `git add .` has taken."""
    suspects = []
    for path, fields in rows.items():
        if path not in files and (fields[0] != _UNTRACKED or original_of(path) != path):
            suspects.append(prefix + path)
    if not suspects:
        return rows
    ignored = ignores.ignored_among(suspects)
    ignores.protect([path for path in ignored if original_of(path) != path])
    return {path: fields for path, fields in rows.items() if prefix + path not in ignored}


def _staged_and_changed_again(rows: dict[str, list[str]]) -> Files:
    staged = {}
    for path, fields in rows.items():
        if fields[0] != _CHANGED:
            continue
        _, states, _, _, mode, _, _, blob = fields
        if states[0] in "AMT" and states[1] != "." and mode != NESTED_REPOSITORY:
            staged[path] = Entry(mode, blob)
    return staged
