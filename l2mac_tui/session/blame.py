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
        self._records = list(state.history.commits)
        for lane in state.lanes.values():
            self._records += lane.commits

    def author_of_line(self, store: FileStore, commit: str, path: str, line: int) -> CommitRecord | None:
        """Return the commit that wrote the line, or None for a line from before the run."""
        while True:
            blamed, line = queries.blame(store, commit, path, line, since=self._first_commit)
            record = self._record_of(blamed)
            if record is None or record.commit.label.origin != "rollback":
                return record
            # A rollback only brings lines back, so the search goes on from the commit that it restored.
            commit = self._restored_by(store, record)

    def _record_of(self, commit: str) -> CommitRecord | None:
        original = self._originals.get(commit, commit)
        for record in self._records:
            if record.commit.hash == original:
                return record
        return None

    def _restored_by(self, store: FileStore, rollback: CommitRecord) -> str:
        began = self._events[start_of_rollback(self._events, rollback)]
        assert isinstance(began, ev.RollbackBegan)
        return rebased_commit(store.objects, began.commit, began.base or rollback.base, rollback.base).commit
