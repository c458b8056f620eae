"""Reads `git status`, and leaves out what must stay out of history."""

from l2mac_tui.store.git.objects import NESTED_REPOSITORY
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Entry, Files, Status
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import Ignores, original_of
from l2mac_tui.store.worktree.paths import is_git_internal

_OPTIONS = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "-uall", "--no-renames", "--ignore-submodules=all")
_CHANGED = "1"
_UNMERGED = "u"
_UNTRACKED = "?"
_FIELDS_BEFORE_PATH = {_CHANGED: 8, _UNMERGED: 10, _UNTRACKED: 1}


def _staged_and_changed_again(fields: list[str]) -> Entry | None:
    if fields[0] != _CHANGED:
        return None
    _, states, _, _, mode, _, _, blob = fields
    return Entry(mode, blob) if states[0] in "AMT" and states[1] != "." and mode != NESTED_REPOSITORY else None


def read_status(repository: Repository, files: Files, ignores: Ignores) -> Status:
    """`files` are those of the last commit."""
    prefix = repository.prefix
    headers = {}
    passed_over = {}
    rows: dict[str, list[str]] = {}
    data_folders: set[str] = set()
    for item in split_paths(repository.git("status", *_OPTIONS, "--", repository.pathspec())):
        if item[0] == "#":
            _, key, value = item.split(" ", 2)
            headers[key] = value
            continue
        *fields, from_top = item.split(" ", _FIELDS_BEFORE_PATH[item[0]])
        path = from_top.removeprefix(prefix)
        if from_top.endswith("/"):
            ignores.release(from_top[:-1])
        if path not in files and disk.is_too_deep(path):
            passed_over["/".join(path.split("/", 3)[:3]) + "/…"] = disk.TOO_DEEP
            data_folders.add(next(filter(disk.is_too_deep, (*disk.folders_above(path), path))))
        elif is_git_internal(from_top) or (path not in files and ignores.is_protected(from_top)):
            continue
        elif from_top.endswith("/"):
            passed_over[path.rstrip("/")] = "a nested repository"
            data_folders.add(path.rstrip("/"))
        else:
            rows.setdefault(path, fields)
    # Git's rules do not cover a backup of an ignored file, or a secret that `git add .` has taken.
    doubtful = [prefix + p for p in rows if p not in files and (rows[p][0] != _UNTRACKED or original_of(p) != p)]
    if ignored := ignores.ignored_among(doubtful) if doubtful else ():
        ignores.protect([path for path in ignored if original_of(path) != path])
        rows = {path: fields for path, fields in rows.items() if prefix + path not in ignored}
    conflicts = [path for path, fields in rows.items() if fields[0] == _UNMERGED]
    staged = {path: entry for path, fields in rows.items() if (entry := _staged_and_changed_again(fields))}
    branch = headers["branch.head"]
    tip = headers["branch.oid"]
    return Status(branch, tip, sorted(rows), [], passed_over, conflicts, staged, sorted(data_folders))
