"""Asks git whether paths are ignored. One process answers many questions, which saves a sixth of a turn's time."""

import os

from l2mac_tui.store.git.repository import Repository

_FIELDS_IN_ANSWER = 4  # the rule's file, its line, its pattern, and the path


class IgnoreQuery:
    """Git reads each file of rules once. So after any change to the work tree, make a new query."""

    def __init__(self, repository: Repository) -> None:
        self._process = repository.start("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")

    def is_ignored(self, path: str) -> bool | None:
        """Return None if git has given up, as it does at a path behind a link."""
        answer = b""
        try:
            os.write(self._process.stdin.fileno(), os.fsencode(f"./{path}\0"))
        except BrokenPipeError:
            return None
        while answer.count(b"\0") < _FIELDS_IN_ANSWER:
            more = self._process.stdout.read1()
            if not more:
                return None
            answer += more
        pattern = answer.split(b"\0")[2]
        return bool(pattern) and not pattern.startswith(b"!")
