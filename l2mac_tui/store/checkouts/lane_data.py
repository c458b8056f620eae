"""Files out of history that a lane's commands make or change. Its checkout is disposable, so they are copied."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.journal.records import DataChange
from l2mac_tui.store.backups.copies import SQLITE_LOGS, Copies, database_of
from l2mac_tui.store.backups.inventory import listing_of
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import is_build_output, is_log, is_tied_to_its_place

_BUILT_BYTES = 20_000_000  # of one folder of build output


class LaneCopies(Copies):
    def __init__(self, root: Path, folder: Path, home: Copies) -> None:
        super().__init__(root, folder)
        self._home = home
        self._known = {}
        self._stamps: dict[str, disk.Stamp] = {}
        self._shared: dict[str, disk.Stamp | None] = {}  # each as the user's store had it then

    def note(self, places: Iterable[str]) -> list[str]:
        """Returns the places of data that have too many files to follow."""
        self._stamps = {}
        crowded = []
        for place in places:
            listing = listing_of(self._root, place)
            is_built = is_build_output(place)
            if len(listing.files) > limits.COPY_FILES or not listing.is_whole:
                crowded += [] if is_built else [place]
            elif not (is_built and (listing.size > _BUILT_BYTES or is_tied_to_its_place(self._root / place))):
                self._stamps |= listing.files
        return crowded

    def fill(self, shared: Iterable[str], own: Mapping[str, DataChange]) -> None:
        """For a checkout that has just been made."""
        self.note(shared)
        self._shared = {path: self._home.stamp_of(path) for path in self._stamps}
        for path, (_, after) in own.items():
            if self.can_replace(path, None, after):
                self.replace(path, None, after)

    def made(self, places: Iterable[str]) -> tuple[dict[str, DataChange], list[str]]:
        """Since `note`: the changes to what the user's store has, and what is too large to keep."""
        earlier = self._stamps
        changes = {}
        lost = self.note(places)
        paths = [path for path in earlier if not self.stamp_of(path)]
        paths += [path for path, stamp in self._stamps.items() if earlier.get(path) != stamp]
        # A log is worthless without its own database, and would damage another.
        for path in dict.fromkeys([*paths, *(name for name in map(database_of, paths) if name in self._stamps)]):
            is_as_shared = path in self._shared and self._shared[path] == self._home.stamp_of(path)
            before = self._home.copy_now(path) if is_as_shared else None
            after = self.copy_now(path)
            if after and not after.digest:
                lost.append(path)
            else:
                changes[path] = DataChange(before, after)
                for version in filter(None, (before, after)):
                    self._folder.keep(version, "interim")
        return changes, lost


def to_land(store: FileStore, copies: Copies, data: Mapping[str, DataChange]) -> dict[str, DataChange]:
    """Without what has changed in the user's store too, except in builds and logs, where the last one wins."""
    now = {path: copies.copy_now(path) for path in data}
    changed = {path for path, change in data.items() if now[path] not in change}
    ignored = (path.removeprefix(store.repository.prefix) for path in store.ignores.ignored_now()) if changed else ()
    built = set(filter(is_build_output, ignored))
    clashing = {
        database_of(path) for path in changed if built.isdisjoint(disk.folders_above(path)) and not is_log(path)
    }
    logs = {path + suffix for path in data for suffix in SQLITE_LOGS} - data.keys()
    clashing |= {database_of(log) for log in logs if (stamp := copies.stamp_of(log)) and stamp.size}
    return {
        path: DataChange(now[path] if path in changed else before, after)
        for path, (before, after) in data.items()
        if database_of(path) not in clashing
    }
