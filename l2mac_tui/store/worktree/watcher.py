"""Says when the work tree may have changed. It is only a hint: git is asked what really did."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from l2mac_tui.store.file_store import FileStore

_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]
_MOST_WATCHES = 500  # each has a thread; changes beyond them are still found before the next turn

log = logging.getLogger(__name__)


class Watcher(events.FileSystemEventHandler):
    """Watches folders one by one, because a recursive watch would also cover every ignored tree."""

    def __init__(self, store: FileStore, changed: Callable[[], object]) -> None:
        self._store = store
        self._on_change = changed
        self._watches: dict[Path, ObservedWatch] = {}
        self._needs_refresh = True
        self._observer = Observer()
        self._observer.start()

    @property
    def folders(self) -> Iterable[Path]:
        return self._watches.keys()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory or os.fsdecode(event.src_path).endswith(".gitignore"):
            self._needs_refresh = True
        self._on_change()

    def refresh(self) -> None:
        """Follow new and removed folders. Call it on the store's thread."""
        if not self._needs_refresh:
            return
        self._needs_refresh = False
        wanted = set(self._unignored_folders())
        for folder in self._watches.keys() - wanted:
            self._unwatch(folder)
        # A folder that was deleted and then made again needs a new watch.
        dead_emitters = [emitter for emitter in self._observer.emitters if not emitter.is_alive()]
        for emitter in dead_emitters:
            self._unwatch(Path(emitter.watch.path))
        for folder in wanted - self._watches.keys():
            self._watch(folder)

    def _watch(self, folder: Path) -> None:
        try:
            self._watches[folder] = self._observer.schedule(self, str(folder), event_filter=_CHANGES)
        except OSError as error:
            log.debug("cannot watch %s: %s", folder, error)

    def _unwatch(self, folder: Path) -> None:
        self._observer.unschedule(self._watches.pop(folder))

    def _unignored_folders(self) -> list[Path]:
        """Return the folders to watch, the shallowest first."""
        found: list[Path] = []
        level = [self._store.root]
        while level and len(found) < _MOST_WATCHES:
            found += level
            level = self._unignored_subfolders(level)
        return found[:_MOST_WATCHES]

    def _unignored_subfolders(self, folders: list[Path]) -> list[Path]:
        top = self._store.repository.top
        by_path_from_top = {}
        for folder in folders:
            for subfolder in _subfolders_of(folder):
                by_path_from_top[subfolder.relative_to(top).as_posix()] = subfolder
        if not by_path_from_top:
            return []
        ignored = self._store.ignores.ignored_among(list(by_path_from_top))
        return [subfolder for path, subfolder in by_path_from_top.items() if path not in ignored]

    def stop(self) -> None:
        self._observer.stop()
        self._observer.join()


def _subfolders_of(folder: Path) -> list[Path]:
    """Return the subfolders, without links, git's own folder and nested repositories."""
    _, names, _ = next(os.walk(folder), ("", [], []))  # it yields nothing for a folder that cannot be read
    subfolders = []
    for name in names:
        subfolder = folder / name
        if name != ".git" and not subfolder.is_symlink() and not os.path.lexists(subfolder / ".git"):
            subfolders.append(subfolder)
    return subfolders
