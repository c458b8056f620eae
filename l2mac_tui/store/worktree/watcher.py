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
    events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent, events.FileMovedEvent,
    events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent,
]  # fmt: skip
_MOST_WATCHES = 500  # each has a thread; changes beyond them are still found before the next turn
log = logging.getLogger(__name__)


class Watcher(events.FileSystemEventHandler):
    """Watches folders one by one, because a recursive watch would also cover every ignored tree."""

    def __init__(self, store: FileStore, changed: Callable[[], object]) -> None:
        self._store = store
        self._changed = changed
        self._watches: dict[Path, ObservedWatch] = {}
        self._stale = True
        self._observer = Observer()
        self._observer.start()

    @property
    def folders(self) -> Iterable[Path]:
        return self._watches.keys()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._stale |= event.is_directory or os.fsdecode(event.src_path).endswith(".gitignore")
        self._changed()

    def refresh(self) -> None:
        """Follows new and removed folders. Called on the store's thread."""
        if not self._stale:
            return
        self._stale = False
        wanted = set(self._unignored_folders())
        for folder in self._watches.keys() - wanted:
            self._observer.unschedule(self._watches.pop(folder))
        for emitter in [emitter for emitter in self._observer.emitters if not emitter.is_alive()]:
            self._observer.unschedule(self._watches.pop(Path(emitter.watch.path)))  # deleted, then made again
        for folder in wanted - self._watches.keys():
            try:
                self._watches[folder] = self._observer.schedule(self, str(folder), event_filter=_CHANGES)
            except OSError as error:
                log.debug("cannot watch %s: %s", folder, error)

    def _unignored_folders(self) -> list[Path]:
        top = self._store.repository.top
        level = [self._store.root]
        found: list[Path] = []
        while level and len(found) < _MOST_WATCHES:
            found += level
            children = {
                child.relative_to(top).as_posix(): child
                for folder in level
                for name in next(os.walk(folder), ("", [], []))[1]
                if name != ".git" and not (child := folder / name).is_symlink() and not os.path.lexists(child / ".git")
            }
            ignored = self._store.ignores.ignored_among(list(children)) if children else set()
            level = [child for name, child in children.items() if name not in ignored]
        return found[:_MOST_WATCHES]

    def stop(self) -> None:
        self._observer.stop()
        self._observer.join()
