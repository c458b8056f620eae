"""The part of the state that is one lane of a parallel run."""

from dataclasses import dataclass, field

from l2mac_tui.journal.records import DataChange
from l2mac_tui.journal.state.commits import CommitRecord, History
from l2mac_tui.journal.state.memory_of_tests import TestMemory
from l2mac_tui.journal.state.position import Position


@dataclass(slots=True)
class Lane:
    """A lane is an instruction at work in a checkout.

    It has the run's history and tests as of its base commit, and adds its own.
    """

    id: str  # the instruction's
    opened: int  # the number of the event before its first
    position: Position
    history: History
    tests: TestMemory
    base: str
    known_commits: int  # how many of the run's commits its base has
    known_completions: int  # how many instructions had been completed at its base
    data: dict[str, DataChange] = field(default_factory=dict)  # what its commands did to files out of history
    has_run_commands: bool = False  # since it last caught up
    arrived: list[str] = field(default_factory=list)  # instructions that it has caught up with, until its agent is told

    conflicts: dict[str, str] = field(default_factory=dict)  # by path: what was left out, until it changes that file
    changed_again: dict[str, str] = field(default_factory=dict)  # the same, once it has, though perhaps only in part
    has_new_conflicts: bool = False  # its agent has yet to be told
    conflicts_read: set[str] = field(default_factory=set)  # those that its agent had been sent when it last replied
    before_conflicts: list[str] = field(default_factory=list)  # its last commit each time that it met a conflict

    @property
    def commits(self) -> list[CommitRecord]:
        """Return the lane's own commits."""
        return self.history.commits[self.known_commits :]

    def is_same_as(self, other: "Lane | None") -> bool:
        """Tell whether the other is this same lane, with its agent at the same point."""
        if other is None:
            return False
        return self.opened == other.opened and self.position.agent == other.position.agent
