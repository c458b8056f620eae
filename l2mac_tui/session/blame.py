"""Finds the commit that wrote a line, also when a rollback has brought that line back."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.points import start_of_rollback
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.reading import queries


class Blame:
    """Copies what it needs of the run, so that it can search on the git thread while the run goes on."""

    def __init__(self, run: MainRun) -> None:
        state = run.state
        self._first_commit = state.start.base
        self._events = list(run.events)
        self._originals = dict(state.history.originals)
        records = [*state.history.commits, *(record for lane in state.lanes.values() for record in lane.commits)]
        self._records = {record.commit.hash: record for record in reversed(records)}
        self._known: dict[tuple[str, str], list[queries.Origin]] = {}

    def authors_of(self, store: FileStore, commit: str, path: str) -> list[CommitRecord | None]:
        """Return the commit that wrote each line of a file, or None for a line from before the run."""
        return [self._author_at(store, origin) for origin in self._origins(store, commit, path)]

    def author_of_line(self, store: FileStore, commit: str, path: str, line: int) -> CommitRecord | None:
        return self._author_at(store, self._origin_of(store, commit, path, line))

    def _author_at(self, store: FileStore, origin: queries.Origin | None) -> CommitRecord | None:
        while origin:
            record = self._records.get(self._originals.get(origin.commit, origin.commit))
            if record is None or record.commit.label.origin != "rollback":
                return record
            # A rollback only brings lines back, so the search goes on from the commit that it restored.
            origin = self._origin_of(store, self._restored_by(store, record), origin.path, origin.line)
        return None

    def _origin_of(self, store: FileStore, commit: str, path: str, line: int) -> queries.Origin | None:
        origins = self._origins(store, commit, path)
        return origins[line - 1] if line <= len(origins) else None

    def _origins(self, store: FileStore, commit: str, path: str) -> list[queries.Origin]:
        if commit == self._first_commit:
            return []
        if (commit, path) not in self._known:
            self._known[commit, path] = queries.blame(store, commit, path, since=self._first_commit)
        return self._known[commit, path]

    def _restored_by(self, store: FileStore, rollback: CommitRecord) -> str:
        began = self._events[start_of_rollback(self._events, rollback)]
        assert isinstance(began, ev.RollbackBegan)
        return rebased_commit(store.objects, began.commit, began.base or rollback.base, rollback.base).commit
