"""Notices the user's own git commands, which go first."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from l2mac_tui.errors import StoreError
from l2mac_tui.store.worktree import disk

_CHANGING_VERBS = {
    "add", "am", "checkout", "cherry-pick", "commit", "merge", "mv", "pull", "rebase", "reset", "restore", "revert",
    "rm", "stash", "switch", "update-index", "update-ref",
}  # fmt: skip
_OPTIONS_WITH_A_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")


class Overtaken(StoreError):
    """Another git command has come between. Once its result is adopted, the work can be tried again."""


class UserAtWork(StoreError):
    def __init__(self, verb: str) -> None:
        super().__init__(f"Your git {verb} is still running. Finish it, then resume.")
        self.verb = verb


def command_at_work(top: Path) -> str | None:
    """Return the git command that is changing this work tree now, as a commit does while it waits for its message."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # macOS raises the last two for a protected process
            if process.name() == "git" and Path(process.cwd()) == top:  # git moves to the top as it starts
                words = process.cmdline()
                verb = _verb_of(words)
                only_reads = verb == "stash" and ("show" in words or "list" in words)
                if verb in _CHANGING_VERBS and not only_reads:
                    return verb
    return None


def _verb_of(words: list[str]) -> str:
    """Return the first word of a git command line that is neither an option nor an option's value."""
    for previous, word in pairwise(words):
        if not word.startswith("-") and previous not in _OPTIONS_WITH_A_VALUE:
            return word
    return ""


class Traces:
    """The files in which git's commands leave a trace. Looking at them is cheap enough to do before every write."""

    def __init__(self, git_dir: Path) -> None:
        self._index = f"{git_dir}/index"
        self._others = [f"{git_dir}/{name}" for name in ("HEAD", "COMMIT_EDITMSG", "ORIG_HEAD", "index.lock")]
        self._seen: dict[str, disk.Stamp | None] = {}

    def now(self) -> dict[str, disk.Stamp | None]:
        return {path: disk.stamp(path) for path in (self._index, *self._others)}

    @property
    def are_new(self) -> bool:
        return self.now() != self._seen

    def accept(self, stamps: dict[str, disk.Stamp | None]) -> None:
        """Stop counting these stamps as new."""
        self._seen = stamps

    def accept_index(self) -> None:
        """Accept the index as it is now, after a change of our own."""
        self._seen = self._seen | {self._index: disk.stamp(self._index)}
