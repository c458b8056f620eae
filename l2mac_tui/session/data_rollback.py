"""Works out what a rollback does with all that history does not hold, and what it cannot do."""

import os
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.journal.records import DataChange, ModeChange
from l2mac_tui.journal.state.commits import DataRecord
from l2mac_tui.store.backups.copies import SQLITE_LOGS, Copies, database_of
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.backups.modes import ModeChanges
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import is_dependency, is_disposable

_OF_OTHERS = stat.S_IRWXG | stat.S_IRWXO


@dataclass
class DataPlan:
    files: dict[str, DataChange] = field(default_factory=dict)  # from how each is now, to how it was
    modes: ModeChanges = field(default_factory=dict)
    perhaps_users: list[str] = field(default_factory=list)  # files that the user may have saved while a process ran
    cleared: set[str] = field(default_factory=set)  # what a process left in the way, which is dealt with first
    # What stays as it is:
    without_copy: list[str] = field(default_factory=list)
    changed_by_user: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)

    def changes_of_modes(self, root: Path) -> dict[str, str]:
        """Return what will show, by path, in the words of a preview."""
        changes = {}
        for path, (then, _, was_empty) in self.modes.items():
            now = disk.stamp(f"{root}/{path}")
            if was_empty and not now:
                changes[f"{path}/"] = "brought back"
            elif then and now and then != now.mode and stat.S_IFMT(then) == stat.S_IFMT(now.mode):
                changes[path] = "permissions"
        return changes


def plan_data(
    store: FileStore, copies: Copies, records: Sequence[DataRecord], tracked_then: Collection[str], only: str | None
) -> DataPlan:
    """`records` are those since the moment to go back to, and `tracked_then` the files that git brings back."""
    plan = DataPlan(modes=_modes(store.root, records, only))
    plan.cleared = {path for path, change in plan.modes.items() if change.after and not _is_usable(store.root, path)}
    since, made, remade = _net_changes(records)
    last = {path: change for record in records for path, change in record.event.changes.items()}

    def is_new(path: str) -> bool:
        return disk.is_within(path, made)

    for path in sorted((made | remade) & store.files.keys()):
        is_old_data = path in since and not is_new(path)
        if only in (None, path) and not is_old_data and not store.holds(path, store.files[path]):
            _take_away(copies, plan, path)  # a process has made it too large for history, or has put a secret in it
    old = dict.fromkeys(
        path for path in since if database_of(path) == only or path == only or not (only or is_new(path))
    )
    empty_folders = [f"{path}/" for path, change in plan.modes.items() if change.was_empty]
    needed = {*old, *tracked_then, *empty_folders}
    by_processes = made | remade
    for obstacle in _obstacles(store.root, needed, tracked_then) if by_processes else ():
        if disk.is_within(obstacle, by_processes) and obstacle not in store.files:
            _take_away(copies, plan, obstacle)

    # A file that came later and that a process then removed may be the user's, so it comes back too.
    taken = needed | disk.folders_above_all(needed)
    gone = {path: change for path, change in last.items() if is_new(path) and not (only or change.after)}
    for path, change in gone.items():
        is_free = path not in taken and path not in store.files and needed.isdisjoint(disk.folders_above(path))
        if is_free and change.before and copies.is_lasting(change.before) and not os.path.lexists(store.root / path):
            plan.files[path] = DataChange(None, change.before)
    for path in old.keys() - plan.files.keys():
        _plan_file(store, copies, plan, path, since[path], is_named=bool(only))
    leaving = {*store.files, *(path for path, change in plan.files.items() if change.after is None)}
    for path, (now, then) in list(plan.files.items()):
        if then and not copies.can_replace(path, now, then, leaving):
            del plan.files[path]
            plan.blocked += [] if is_new(path) else [path]
    _keep_databases_whole(copies, plan, old, is_named=bool(only))

    in_work_tree = {path for record in records if not record.has_landed for path in record.event.changes} | made
    present = {database_of(path) for path, change in plan.files.items() if change.before and path in in_work_tree}
    plan.perhaps_users = [path for path in plan.files if database_of(path) in present]
    staying = sorted(made.difference(store.files, plan.files)) if not only else []
    plan.made = [path for path in staying if _is_worth_naming(store.root, path)]
    return plan


def _plan_file(
    store: FileStore, copies: Copies, plan: DataPlan, path: str, change: DataChange, *, is_named: bool
) -> None:
    then, left = change
    if then and not copies.has_copy(then):
        plan.without_copy.append(path)
        return
    now = copies.copy_now(path)
    is_in_history = store.holds(path, store.files.get(path))
    if now == then or (is_in_history and then is None):
        return
    if not (is_named or is_in_history or now in (left, None)):
        plan.changed_by_user.append(path)
    elif now and not copies.has_copy(now):
        plan.blocked.append(path)
    else:
        plan.files[path] = DataChange(now, then)


def _keep_databases_whole(copies: Copies, plan: DataPlan, changed: Collection[str], *, is_named: bool) -> None:
    """A SQLite database goes back together with its logs or not at all. With a log of another time it is damaged."""
    staying = set(map(database_of, (*plan.without_copy, *plan.changed_by_user, *plan.blocked)))
    for database in set(map(database_of, plan.files)):
        parts = [database, *(database + ending for ending in SQLITE_LOGS)]
        users_logs = [log for log in parts[1:] if log not in changed and (now := copies.stamp_of(log)) and now.size]
        if is_named and database not in staying:
            for log in users_logs:
                _take_away(copies, plan, log)
        elif database in staying or users_logs:
            plan.changed_by_user += [path for path in parts if plan.files.pop(path, None)]


def _take_away(copies: Copies, plan: DataPlan, path: str) -> None:
    """Its copy is kept."""
    now = copies.copy_now(path)
    if now and copies.has_copy(now):
        plan.files[path] = DataChange(now, None)
        plan.cleared.add(path)
    elif path not in plan.cleared:
        plan.blocked.append(path)


def _obstacles(root: Path, needed: Collection[str], tracked: Collection[str]) -> set[str]:
    """Return the files that stand where a folder is needed, in a folder where a file is, or where git has one."""
    folders = disk.folders_above_all(needed)
    obstacles = {
        path
        for path in (*folders, *tracked)
        if (found := disk.stamp(f"{root}/{path}")) and not stat.S_ISDIR(found.mode)
    }
    for path in needed:
        if not path.endswith("/") and (found := disk.stamp(f"{root}/{path}")) and stat.S_ISDIR(found.mode):
            obstacles.update(listing_of(root, path).files)
    return obstacles


def _is_worth_naming(root: Path, path: str) -> bool:
    return os.path.lexists(root / path) and (is_dependency(path) or not is_disposable(root, path))


def _net_changes(records: Sequence[DataRecord]) -> tuple[dict[str, DataChange], set[str], set[str]]:
    """Return each file's first and last version, what was not there at first, and what was removed and made again."""
    since: dict[str, DataChange] = {}
    made: set[str] = set()
    remade: set[str] = set()
    had_files: set[str] = set()
    for record in records:
        for path, (before, after) in record.event.changes.items():
            since[path] = DataChange(since[path].before if path in since else before, after)
            had_files.update((path, *disk.folders_above(path)))
        for path in record.event.made:
            (remade if path in had_files else made).add(path)
    return since, made, remade


def _is_usable(root: Path, path: str) -> bool:
    return os.access(root / path, os.R_OK | os.W_OK)


def _modes(root: Path, records: Sequence[DataRecord], only: str | None) -> ModeChanges:
    since: ModeChanges = {}
    for record in records:
        for path, change in record.event.modes.items():
            since[path] = since.get(path, change)._replace(after=change.after)
    if only:
        gone = (folder for folder in disk.folders_above(only) if not (root / folder).exists())
        since = {path: since[path] for path in (only, *gone) if path in since}
    modes = {}
    for path, (then, left, was_empty) in since.items():
        now = disk.stamp(f"{root}/{path}")
        is_same_kind = then and now and left and stat.S_IFMT(then) == stat.S_IFMT(now.mode) == stat.S_IFMT(left)
        if then and now and is_same_kind and now.mode != left:  # what the user has since closed to others stays so
            then &= now.mode | ~_OF_OTHERS
        modes[path] = ModeChange(then, left, was_empty)
    return modes
