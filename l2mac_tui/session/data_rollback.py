"""Plans a rollback of what git does not hold: ignored data, permissions and empty folders."""

import os
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.journal.records import DataChange, ModeChange
from l2mac_tui.journal.state.commits import DataRecord
from l2mac_tui.store.backups.copies import Copies
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.backups.modes import ModeChanges
from l2mac_tui.store.backups.sqlite_files import SQLITE_LOGS, database_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_dependency, is_disposable

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


@dataclass
class DataPlan:
    files: dict[str, DataChange] = field(default_factory=dict)  # from how each file is now to how it was
    modes: ModeChanges = field(default_factory=dict)
    perhaps_users: list[str] = field(default_factory=list)  # files that the user may have saved while a process ran
    cleared: set[str] = field(default_factory=set)  # what a process left in the way, which is dealt with first
    # These stay as they are:
    without_copy: list[str] = field(default_factory=list)
    changed_by_user: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)

    def changes_of_modes(self, root: Path) -> dict[str, str]:
        """Return the changes that the user will notice, by path, in the words of a preview."""
        changes = {}
        for path, change in self.modes.items():
            now = disk.stamp(f"{root}/{path}")
            if not now:
                if change.was_empty:
                    changes[f"{path}/"] = "brought back"
            elif change.before and change.before != now.mode and _is_same_kind(change.before, now.mode):
                changes[path] = "permissions"
        return changes


def plan_data(
    store: FileStore, copies: Copies, records: Sequence[DataRecord], tracked_then: Collection[str], only: str | None
) -> DataPlan:
    """Plan how to undo `records`, which are the changes since the moment to go back to.

    `tracked_then` has the files that git brings back. `only` is the one file to restore, if the user named one.
    """
    return _Planner(store, copies, records, only).plan(tracked_then)


class _NetChanges(NamedTuple):
    files: dict[str, DataChange]  # from each file's first version to its last
    latest: dict[str, DataChange]  # each file's last change alone
    made: set[str]  # paths that were not there at first
    remade: set[str]  # paths that were removed and made again


def _net_changes(records: Sequence[DataRecord]) -> _NetChanges:
    net = _NetChanges(files={}, latest={}, made=set(), remade=set())
    existed: set[str] = set()
    for record in records:
        for path, change in record.event.changes.items():
            first = net.files.get(path, change)
            net.files[path] = DataChange(first.before, change.after)
            net.latest[path] = change
            existed.add(path)
            existed.update(disk.folders_above(path))
        for path in record.event.made:
            if path in existed:
                net.remade.add(path)
            else:
                net.made.add(path)
    return net


class _Planner:
    def __init__(self, store: FileStore, copies: Copies, records: Sequence[DataRecord], only: str | None) -> None:
        self._store = store
        self._copies = copies
        self._records = records
        self._only = only
        self._net = _net_changes(records)
        self._made_by_processes = self._net.made | self._net.remade
        self._plan = DataPlan(modes=_modes_to_restore(store.root, records, only))

    def plan(self, tracked_then: Collection[str]) -> DataPlan:
        plan = self._plan
        old_files = {path for path in self._net.files if self._goes_back(path)}
        empty_folders = [f"{path}/" for path, change in plan.modes.items() if change.was_empty]
        needed = {*old_files, *tracked_then, *empty_folders}

        self._clear_inaccessible_paths()
        self._remove_uncommittable_files()
        self._remove_obstacles(needed, tracked_then)
        if not self._only:
            self._restore_new_files_that_are_gone(needed)
        for path in old_files.difference(plan.files):
            self._restore_file(path)
        self._drop_blocked_files()
        self._keep_databases_whole(old_files)

        plan.perhaps_users = self._files_perhaps_saved_by_user()
        if not self._only:
            plan.made = self._new_paths_that_stay()
        return plan

    def _is_new(self, path: str) -> bool:
        return disk.is_within(path, self._net.made)

    def _goes_back(self, path: str) -> bool:
        if self._only:
            return self._only in (path, database_of(path))
        return not self._is_new(path)

    def _clear_inaccessible_paths(self) -> None:
        for path, change in self._plan.modes.items():
            if change.after and not os.access(self._store.root / path, os.R_OK | os.W_OK):
                self._plan.cleared.add(path)

    def _remove_uncommittable_files(self) -> None:
        """Remove the tracked files that a process has made too large for history, or has put a secret in."""
        tracked = self._store.files
        for path in sorted(self._made_by_processes & tracked.keys()):
            is_old_data = path in self._net.files and not self._is_new(path)
            if self._only in (None, path) and not is_old_data and not self._store.holds(path, tracked[path]):
                self._remove(path)

    def _remove_obstacles(self, needed: set[str], tracked_then: Collection[str]) -> None:
        """Remove the untracked files that a process has put in the way of what comes back."""
        if not self._made_by_processes:
            return
        for path in _obstacles(self._store.root, needed, tracked_then):
            if disk.is_within(path, self._made_by_processes) and path not in self._store.files:
                self._remove(path)

    def _remove(self, path: str) -> None:
        """Plan to remove the file, but only if a copy of it is kept."""
        now = self._copies.copy_now(path)
        if now and self._copies.has_copy(now):
            self._plan.files[path] = DataChange(now, None)
            self._plan.cleared.add(path)
        elif path not in self._plan.cleared:
            self._plan.blocked.append(path)

    def _restore_new_files_that_are_gone(self, needed: set[str]) -> None:
        """Bring back the files that came later and that a process then removed, since they may be the user's."""
        taken = needed | disk.folders_above_all(needed)
        for path, change in self._net.latest.items():
            if change.after or not change.before or not self._is_new(path):
                continue
            if path in taken or path in self._store.files or not needed.isdisjoint(disk.folders_above(path)):
                continue
            if self._copies.is_lasting(change.before) and not os.path.lexists(self._store.root / path):
                self._plan.files[path] = DataChange(None, change.before)

    def _restore_file(self, path: str) -> None:
        """Plan to give the file its first version again, or note why it stays as it is."""
        then, left_by_run = self._net.files[path]
        if then and not self._copies.has_copy(then):
            self._plan.without_copy.append(path)
            return

        now = self._copies.copy_now(path)
        is_in_history = self._store.holds(path, self._store.files.get(path))
        if now == then or (is_in_history and then is None):
            return

        is_changed_by_user = not is_in_history and now not in (left_by_run, None)
        if is_changed_by_user and not self._only:
            self._plan.changed_by_user.append(path)
        elif now and not self._copies.has_copy(now):
            self._plan.blocked.append(path)
        else:
            self._plan.files[path] = DataChange(now, then)

    def _drop_blocked_files(self) -> None:
        """Take the files that cannot be written out of the plan."""
        files = self._plan.files
        leaving = {path for path, change in files.items() if change.after is None}
        leaving.update(self._store.files)
        for path, (now, then) in list(files.items()):
            if then and not self._copies.can_replace(path, now, then, leaving):
                del files[path]
                if not self._is_new(path):
                    self._plan.blocked.append(path)

    def _keep_databases_whole(self, old_files: set[str]) -> None:
        """Let a SQLite database go back together with its logs or not at all. A log from another time damages it."""
        plan = self._plan
        staying = {database_of(path) for path in (*plan.without_copy, *plan.changed_by_user, *plan.blocked)}
        databases = {database_of(path) for path in plan.files}
        for database in databases:
            logs = [database + ending for ending in SQLITE_LOGS]
            users_logs = [log for log in logs if log not in old_files and self._has_content(log)]
            if self._only and database not in staying:
                for log in users_logs:
                    self._remove(log)
            elif database in staying or users_logs:
                for path in (database, *logs):
                    if path in plan.files:
                        del plan.files[path]
                        plan.changed_by_user.append(path)

    def _has_content(self, path: str) -> bool:
        stamp = self._copies.stamp_of(path)
        return bool(stamp and stamp.size)

    def _files_perhaps_saved_by_user(self) -> list[str]:
        """Return the planned files that exist and that changed in the work tree. The user cannot write in a lane."""
        changed_in_work_tree = set(self._net.made)
        for record in self._records:
            if not record.has_landed:
                changed_in_work_tree.update(record.event.changes)

        # A database and its logs count as one file.
        databases = set()
        for path, change in self._plan.files.items():
            if change.before and path in changed_in_work_tree:
                databases.add(database_of(path))
        return [path for path in self._plan.files if database_of(path) in databases]

    def _new_paths_that_stay(self) -> list[str]:
        staying = self._net.made.difference(self._store.files, self._plan.files)
        return [path for path in sorted(staying) if _is_worth_naming(self._store.root, path)]


def _is_worth_naming(root: Path, path: str) -> bool:
    if not os.path.lexists(root / path):
        return False
    return is_dependency(path) or not is_disposable(root, path)


def _obstacles(root: Path, needed: Collection[str], tracked: Collection[str]) -> set[str]:
    """Return the files that are in the way of what comes back.

    Such a file is where a folder is needed, or where git has a file, or inside a folder where a file is needed.
    """
    obstacles = set()
    for path in (*disk.folders_above_all(needed), *tracked):
        found = disk.stamp(f"{root}/{path}")
        if found and not stat.S_ISDIR(found.mode):
            obstacles.add(path)
    for path in needed:
        if path.endswith("/"):
            continue
        found = disk.stamp(f"{root}/{path}")
        if found and stat.S_ISDIR(found.mode):
            obstacles.update(listing_of(root, path).files)
    return obstacles


def _modes_to_restore(root: Path, records: Sequence[DataRecord], only: str | None) -> ModeChanges:
    net: ModeChanges = {}
    for record in records:
        for path, change in record.event.modes.items():
            first = net.get(path, change)
            net[path] = first._replace(after=change.after)
    if only:
        missing_folders = [folder for folder in disk.folders_above(only) if not (root / folder).exists()]
        net = {path: net[path] for path in (only, *missing_folders) if path in net}
    return {path: _keeping_private(root, path, change) for path, change in net.items()}


def _keeping_private(root: Path, path: str, change: ModeChange) -> ModeChange:
    """Return the change without any access for others that the user has taken away since."""
    now = disk.stamp(f"{root}/{path}")
    if not now or not change.before or not change.after or now.mode == change.after:
        return change
    if not (_is_same_kind(change.before, now.mode) and _is_same_kind(change.after, now.mode)):
        return change
    taken_away = _GROUP_AND_OTHERS & ~now.mode
    return change._replace(before=change.before & ~taken_away)


def _is_same_kind(mode: int, other: int) -> bool:
    """Tell whether both modes are those of a file, both of a folder, and so on."""
    return stat.S_IFMT(mode) == stat.S_IFMT(other)
