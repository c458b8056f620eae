"""Makes the finished branch, and remembers what it made, so that the same command can go on after a failure."""

from pathlib import Path
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree.cache_file import CacheFile


class Passed(NamedTuple):
    """What the hooks have made of one commit. A hook may give another result each time, so it is kept."""

    tip: str  # the parent, if nothing is left of the commit
    events: list[str]  # those whose hooks ran
    taken_early: list[str]  # files that it has in their final version, since the hooks refused its own


class Made(NamedTuple):
    """What `finish` has done for one branch."""

    planned_tip: str  # before any hook ran
    tip: str
    has_passed_hooks: bool
    passed: dict[str, Passed]  # by the planned commit
    proposed: tuple[str, ...] = ()  # the run's last commit at each `--pr`. Later work goes into new commits


def check_name(repository: Repository, name: str) -> None:
    if not name or name.startswith(("-", "@")) or not repository.succeeds("check-ref-format", "--branch", name):
        raise Refusal(f"{name!r} cannot be the name of a branch.")


class Branch:
    """Use it only on the store's thread."""

    def __init__(self, repository: Repository, folder: Path, name: str) -> None:
        self.name = name
        self._repository = repository
        self._ref = f"refs/heads/{name}"
        self._file = CacheFile(folder / "finished.json", dict[str, Made])
        self._all_made = self._file.load() or {}
        self.made = self._all_made.get(name) or Made("", "", has_passed_hooks=False, passed={})
        self.tip = repository.commit_named(self._ref)  # empty until the branch exists

    @property
    def is_as_we_left_it(self) -> bool:
        return self.tip == self.made.tip

    def has_work_of(self, planned_tip: str) -> bool:
        """Tell whether we made this branch from these very commits. The user may have changed it since."""
        return bool(self.tip) and self.made.planned_tip == planned_tip

    def check_is_free(self, planned_tip: str) -> None:
        """Refuse a branch that is someone else's, before any time is spent on hooks."""
        ours = {planned_tip, self.made.tip, *(passed.tip for passed in self.made.passed.values())}
        if self.tip and self.tip not in ours:
            raise self._taken()

    def note_passed(self, planned: str, passed: Passed) -> None:
        self.made.passed[planned] = passed
        self._save()

    def note_proposed(self, head: str) -> None:
        if head not in self.made.proposed:
            self.made = self.made._replace(proposed=(*self.made.proposed, head))
            self._save()

    def point_at(self, tip: str, planned_tip: str, *, has_passed_hooks: bool, may_move: bool) -> None:
        if tip != self.tip:
            if self.tip and not (may_move and self._can_move_to(tip, planned_tip)):
                raise self._taken()
            # Git refuses if the branch is no longer at the old value. An empty one means that it must not exist.
            if not self._repository.succeeds("update-ref", self._ref, tip, self.tip):
                raise self._taken()
        self.tip = tip
        self.made = self.made._replace(planned_tip=planned_tip, tip=tip, has_passed_hooks=has_passed_hooks)
        self._save()

    def _can_move_to(self, tip: str, planned_tip: str) -> bool:
        """Allow only a move that loses nothing: to more work, or to the same work once it has passed the hooks."""
        repository = self._repository
        work_tree = repository.line("for-each-ref", "--format=%(worktreepath)", self._ref)
        if work_tree:
            raise Refusal(f"The branch {self.name} is checked out in {work_tree}. Switch away, or choose another name.")
        if self.is_as_we_left_it and repository.is_ancestor(self.tip, tip):
            return True
        is_pushed = bool(repository.line("for-each-ref", f"--contains={self.tip}", "refs/remotes"))
        return self.tip == planned_tip and not is_pushed

    def _taken(self) -> Refusal:
        if self.tip and self.made.proposed:
            return Refusal(
                f"The branch {self.name} exists, and the run's commits no longer continue it. Nothing is ever forced. "
                "Choose another name, or make one with a plain `finish` and take its changes over yourself."
            )
        return Refusal(f"The branch {self.name} exists, or another is in its way. Choose another name.")

    def _save(self) -> None:
        self._all_made[self.name] = self.made
        self._file.save(self._all_made)
