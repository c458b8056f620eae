"""The part of the state that is about commits and files."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit, Kept, Upstream


@dataclass(slots=True)
class CommitRecord:
    seq: int
    commit: Commit
    parent: str
    abandoned: bool
    is_users: bool
    is_outside_edit: bool
    base: str
    upstream: Upstream | None
    has_landed: bool = False  # it was made in a lane, where the user cannot have written


@dataclass(slots=True)
class DataRecord:
    seq: int
    event: ev.DataChanged
    abandoned: bool
    has_landed: bool = False


class Span(NamedTuple):
    """Work between two commits, each on its base, in these paths."""

    old: str
    new: str
    paths: list[str]
    old_base: str = ""
    new_base: str = ""


@dataclass(slots=True)
class History:
    """Every commit, abandoned ones too."""

    base: str  # all that is not the run's own work. The user's merges and rebases move it
    commits: list[CommitRecord] = field(default_factory=list)
    commits_by: dict[str | None, list[CommitRecord]] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    kept: list[Kept] = field(default_factory=list)
    data: list[DataRecord] = field(default_factory=list)
    originals: dict[str, str] = field(default_factory=dict)  # for each commit that a rebase made, the one recorded
    rebased: dict[str, str] = field(default_factory=dict)  # for a recorded commit, the one that the branch has now
    is_landing: bool = False  # from `Landed` to the last event that is recorded with it

    def add(self, record: CommitRecord) -> None:
        self.commits.append(record)
        self.commits_by.setdefault(record.commit.label.instruction, []).append(record)

    def copy(self) -> "History":
        """For a lane, which adds its own commits."""
        by = {owner: list(records) for owner, records in self.commits_by.items()}
        return replace(
            self, commits=list(self.commits), commits_by=by, left_out=set(self.left_out), data=list(self.data)
        )

    def hash_now(self, record: CommitRecord) -> str:
        return record.commit.hash if record.upstream else self.rebased.get(record.commit.hash, record.commit.hash)

    def copies(self) -> list[tuple[int, str, str]]:
        """The versions of ignored data that were replaced: the event, the path and the copy's name."""
        changes = ((record.seq, *item) for record in self.data for item in record.event.changes.items())
        return [(seq, path, before.digest) for seq, path, (before, _) in changes if before and before.digest]

    def commits_of(self, instruction: str) -> list[CommitRecord]:
        """Without abandoned attempts."""
        return [record for record in self.commits_by.get(instruction, ()) if not record.abandoned]

    def work(self) -> list[CommitRecord]:
        """The instructions' commits, without abandoned attempts."""
        return [record for record in self.commits if record.commit.label.instruction and not record.abandoned]

    def files_of(self, instruction: str) -> list[str]:
        changes = (change for record in self.commits_of(instruction) for change in record.commit.changes)
        return list(dict.fromkeys(change.path for change in changes))

    def span_of(self, instruction: str) -> Span | None:
        if not (commits := self.commits_of(instruction)):
            return None
        first = commits[0]
        last = commits[-1]
        return Span(first.parent, last.commit.hash, self.files_of(instruction), first.base, last.base)
