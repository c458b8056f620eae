"""What the store reports about itself, as plain values."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.journal.records import Commit, Label, Upstream

LONGEST_SUBJECT = 72
ORIGIN_TRAILER = "L2MAC-Origin"
INSTRUCTION_TRAILER = "L2MAC-Instruction"


class Entry(NamedTuple):
    """A file in a git tree."""

    mode: str
    blob: str


Files = dict[str, Entry]  # by their path in the store


def commit_message(label: Label) -> str:
    """Return the label's subject, with the trailers that mark a commit as ours."""
    lines = [label.subject, "", f"{ORIGIN_TRAILER}: {label.origin}"]
    if label.instruction:
        lines.append(f"{INSTRUCTION_TRAILER}: {label.instruction}")
    return "\n".join(lines) + "\n"


def blob_hash(data: bytes) -> str:
    """Return the name that git gives to a file with these bytes."""
    header = b"blob %d\0" % len(data)
    return hashlib.sha1(header + data, usedforsecurity=False).hexdigest()


class FoundCommit(NamedTuple):
    """A commit that was found on the run's branch."""

    commit: Commit
    upstream: Upstream | None = None


def paths_changed_by(found_commits: Iterable[FoundCommit]) -> list[str]:
    paths: list[str] = []
    for found in found_commits:
        paths += found.commit.paths
    return paths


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
class Scan:
    """How the store differs from the last commit that the journal knows."""

    status: Status
    found_commits: tuple[FoundCommit, ...]
    unsaved: tuple[str, ...]
    left_out: dict[str, str]  # paths that history cannot take, with the reason

    @property
    def never_committed(self) -> set[str]:
        """Return the paths that differ from the last commit, and that a commit would not take."""
        return {*self.left_out, *self.status.left_alone}
