"""What the store reports about itself, as plain values."""

import hashlib
from dataclasses import dataclass
from typing import Literal, NamedTuple

Origin = Literal["agent", "command", "user", "rollback"]
ORIGIN_TRAILER = "L2MAC-Origin"
INSTRUCTION_TRAILER = "L2MAC-Instruction"


class Entry(NamedTuple):
    """A file in a git tree."""

    mode: str
    blob: str


Files = dict[str, Entry]  # by their path in the store


def blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    mark: Literal["A", "M", "D"]
    lines: int = 0  # net growth
    words: int = 0


@dataclass(frozen=True, slots=True)
class Label:
    """What a commit message says."""

    subject: str
    origin: Origin
    instruction: str | None = None

    @property
    def message(self) -> str:
        owner = f"{INSTRUCTION_TRAILER}: {self.instruction}\n" if self.instruction else ""
        return f"{self.subject}\n\n{ORIGIN_TRAILER}: {self.origin}\n{owner}"


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    label: Label
    changes: tuple[Change, ...]

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]


@dataclass(frozen=True, slots=True)
class Upstream:
    """What a merge or a rebase of the run's branch did."""

    base: str
    own: tuple[str, ...]  # paths that are not simply the run's work on that base
    copies: dict[str, str]  # the commits that a rebase made, each with the one that it replaces


class Arrival(NamedTuple):
    """A commit that was found on the run's branch."""

    commit: Commit
    upstream: Upstream | None = None


@dataclass(frozen=True, slots=True)
class Kept:
    """A commit, off the branch, with versions of files that would have been lost."""

    commit: str
    blobs: dict[str, str]  # by path
    why: Literal["staged", "overwritten"]


class Version(NamedTuple):
    """Of a file that history does not hold."""

    digest: str  # the name of its copy; empty where none was made
    mode: int


class DataChange(NamedTuple):
    before: Version | None  # none: no file
    after: Version | None


class ModeChange(NamedTuple):
    """Of a file or a folder, as `stat` gives it."""

    before: int | None  # none: a new empty folder
    after: int | None  # none: it is gone, or was about to be replaced
    was_empty: bool = False


@dataclass(frozen=True, slots=True)
class Status:
    """What git says of the work tree."""

    branch: str
    tip: str
    paths: list[str]  # they may differ from the last commit
    left_alone: list[str]  # so may these, but git keeps them in a form of its own
    passed_over: dict[str, str]  # folders that history cannot take, with the reason
    conflicts: list[str]
    staged: Files  # versions that are neither committed nor on disk
    data_folders: list[str]  # the passed-over folders by their real paths


@dataclass(frozen=True, slots=True)
class Survey:
    """How the store differs from the last commit that the journal knows."""

    status: Status
    arrivals: tuple[Arrival, ...]
    unsaved: tuple[str, ...]
    left_out: dict[str, str]  # paths that history cannot take, with the reason

    @property
    def never_committed(self) -> set[str]:
        """The paths that differ from the last commit, and that a commit would not take."""
        return {*self.left_out, *self.status.left_alone}
