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
    abandoned: bool  # a rollback has undone it
    is_users: bool  # it holds changes that are, or may be, the user's
    is_outside_edit: bool  # it holds what the user had saved and not committed
    base: str
    upstream: Upstream | None  # only for the user's merge or rebase
    has_landed: bool = False  # it was made in a lane, where the user cannot have written


@dataclass(slots=True)
class DataRecord:
    seq: int
    event: ev.DataChanged
    abandoned: bool
    has_landed: bool = False


class Span(NamedTuple):
    """A span is the work between two commits, each on its own base, in these paths."""

    old: str
    new: str
    paths: list[str]
    old_base: str = ""
    new_base: str = ""


class DataCopy(NamedTuple):
    """This names the copy of an ignored file's version that was replaced."""

    seq: int  # the event that replaced it
    path: str
    digest: str


@dataclass(slots=True)
class History:
    """The history has every commit, the abandoned ones too."""

    base: str  # the commit with all that is not the run's own work. The user's merges and rebases move it
    commits: list[CommitRecord] = field(default_factory=list)
    commits_by: dict[str | None, list[CommitRecord]] = field(default_factory=dict)  # by instruction
    left_out: set[str] = field(default_factory=set)  # paths that history cannot take
    kept: list[Kept] = field(default_factory=list)
    data: list[DataRecord] = field(default_factory=list)
    originals: dict[str, str] = field(default_factory=dict)  # for each commit that a rebase made, the one recorded
    rebased: dict[str, str] = field(default_factory=dict)  # for a recorded commit, the one that the branch has now
    is_landing: bool = False  # from `Landed` to the last event that is recorded with it

    def add(self, record: CommitRecord) -> None:
        self.commits.append(record)
        self.commits_by.setdefault(record.commit.label.instruction, []).append(record)

    def follow(self, upstream: Upstream) -> None:
        """Take in the user's merge or rebase."""
        self.base = upstream.base
        for copy, replaced in upstream.copies.items():
            original = self.originals.get(replaced, replaced)
            self.originals[copy] = original
            self.rebased[original] = copy

    def copy(self) -> "History":
        """Return a copy to which a lane can add its own commits."""
        return replace(
            self,
            commits=list(self.commits),
            commits_by={instruction: list(records) for instruction, records in self.commits_by.items()},
            left_out=set(self.left_out),
            data=list(self.data),
        )

    def hash_now(self, record: CommitRecord) -> str:
        """Return the hash that the commit has on the branch, after any rebases."""
        recorded = record.commit.hash
        if record.upstream:
            return recorded
        return self.rebased.get(recorded, recorded)

    def copies(self) -> list[DataCopy]:
        """Return the replaced versions of ignored files that have a copy, oldest first."""
        copies = []
        for record in self.data:
            for path, change in record.event.changes.items():
                if change.before and change.before.digest:
                    copies.append(DataCopy(record.seq, path, change.before.digest))
        return copies

    def commits_of(self, instruction: str) -> list[CommitRecord]:
        """Return the instruction's commits, without abandoned attempts."""
        return [record for record in self.commits_by.get(instruction, ()) if not record.abandoned]

    def work(self) -> list[CommitRecord]:
        """Return the commits of all instructions, without abandoned attempts."""
        return [record for record in self.commits if record.commit.label.instruction and not record.abandoned]

    def files_of(self, instruction: str) -> list[str]:
        """Return the files that the instruction changed, in the order of their first change."""
        paths = []
        for record in self.commits_of(instruction):
            paths += record.commit.paths
        return list(dict.fromkeys(paths))

    def edited_by_user_after(self, seq: int) -> set[str]:
        paths: set[str] = set()
        for record in self.commits:
            if record.seq > seq and not record.abandoned and record.commit.label.origin == "user":
                paths.update(record.commit.paths)
        return paths

    def span_of(self, instruction: str) -> Span | None:
        commits = self.commits_of(instruction)
        if not commits:
            return None
        first = commits[0]
        last = commits[-1]
        return Span(first.parent, last.commit.hash, self.files_of(instruction), first.base, last.base)
