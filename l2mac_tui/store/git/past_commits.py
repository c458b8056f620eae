"""Reads a repository's recent commits, and single files of a commit, to learn how its people work."""

import os
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import ORIGIN_TRAILER
from l2mac_tui.text import decoded

_MOST_COMMITS = 500
_MOST_BYTES = 5_000_000
_BEFORE_A_COMMIT = "\x1e"
_BETWEEN_FIELDS = "\x1f"


class PastCommit(NamedTuple):
    author: str
    subject: str
    body: str
    paths: tuple[str, ...]  # from the top


def past_commits(repository: Repository, tip: str) -> list[PastCommit]:
    """Return the latest commits up to `tip`, newest first, without merges and without a run's own."""
    query = (
        "log", f"-{_MOST_COMMITS}", "--no-merges", "--no-renames", "--no-follow", "--encoding=UTF-8", "-z",
        "--invert-grep", f"--grep=^{ORIGIN_TRAILER}: ", "--format=%x1e%an%x1f%s%x1f%b%x1f",
    )  # fmt: skip
    output, errors = repository.first_bytes(_MOST_BYTES, *query, "--name-only", tip, "--")
    if errors:  # a partial clone may lack the trees that tell which files changed
        output, _errors = repository.first_bytes(_MOST_BYTES, *query, tip, "--")

    commits = []
    for record in os.fsdecode(output).split(_BEFORE_A_COMMIT):
        fields = record.split(_BETWEEN_FIELDS)
        if len(fields) != len(PastCommit._fields):
            continue
        author, subject, body, names = fields
        paths = tuple(name for name in names.lstrip("\0\n").split("\0") if name)
        commits.append(PastCommit(author, subject.strip(), body, paths))
    return commits


class CommittedFiles:
    """The files of one commit, by their path from the repository's top."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._commit = commit

    def names_in(self, folder: str) -> list[str]:
        """Return the names in a folder. There are none if it does not exist."""
        listing = self._repository.git("ls-tree", "-z", "--name-only", f"{self._commit}:{folder}", ok=(0, 128))
        return split_paths(listing)

    def text(self, path: str) -> str:
        """Return a file's text, which is empty if the path is not that of a file."""
        data, _errors = self._repository.first_bytes(limits.INPUT_BYTES, "cat-file", "blob", f"{self._commit}:{path}")
        return decoded(data)
