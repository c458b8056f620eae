"""A lane's files: a checkout that commits, with a repository of its own that writes to the user's objects.

The checkout is disposable. The commits are not, so a ref in the user's repository holds them until they land.
"""

import shutil
import tempfile
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.backups import versions
from l2mac_tui.store.checkouts import sharing
from l2mac_tui.store.checkouts.checkout import Checkout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.records import Scan, Status
from l2mac_tui.store.worktree import disk

_OF_THE_USERS = ("info/exclude", "info/attributes")
_SPARSE = "info/sparse-checkout"


def _refs_of(home: FileStore) -> str:
    return f"refs/l2mac/lanes/{home.branch.replace('/', '-')}/"


def release_lanes(home: FileStore, *, live: Collection[str], landed: Collection[str], keep_live: bool = False) -> None:
    """Deletes the refs of lanes that are not live. Commits that have not landed are kept, for an undo."""
    repository = home.repository
    folder = _refs_of(home)
    lines = repository.line("for-each-ref", "--format=%(refname) %(objectname)", folder).splitlines()
    held = dict(line.removeprefix(folder).split() for line in lines)
    if unlanded := tuple(held[lane] for lane in held if (keep_live if lane in live else lane not in landed)):
        versions.hold(home, "Keep work that has not landed", unlanded)
    for lane in held.keys() - set(live):
        repository.git("update-ref", "-d", folder + lane)


class SharedFiles(NamedTuple):
    """What the user's store has besides its history."""

    ignored: list[str]  # from the top
    places: Collection[str]  # what a checkout may be given
    is_sandboxed: bool  # so that what is large can be mounted


class LaneCheckout(Checkout):
    """Of the whole repository, since agents may read beyond the store and its rules stand above it."""

    kept = (*Checkout.kept, "node_modules/")

    def __init__(self, home: FileStore, folder: Path) -> None:
        super().__init__(home, folder)
        self.name = folder.name

    def _create(self) -> Repository:
        filler = super()._create()
        theirs = self._store.repository
        own = Repository.beside(theirs, self.top, filler.git_dir)
        own.overrides = filler.overrides | {"core.sparseCheckout": theirs.config.get("core.sparsecheckout", "false")}
        return own

    def _fill(self, repository: Repository, commit: str) -> None:
        theirs = self._store.repository
        for source, name in [(theirs.git_dir, _SPARSE), *((theirs.common_dir, name) for name in _OF_THE_USERS)]:
            if (source / name).is_file():
                disk.save(repository.git_dir / name, (source / name).read_bytes())
        self._clean(repository)
        repository.git("read-tree", "--reset", "-u", commit)
        self.root.mkdir(parents=True, exist_ok=True)
        self.point_at(commit)

    def discard(self) -> None:
        """In the background, since that takes seconds in a large store. It can be used again at once."""
        with suppress(OSError):
            if self.top.exists():
                aside = self._folder.rename(tempfile.mkdtemp(dir=self._folder.parent))
                threading.Thread(target=shutil.rmtree, args=(aside, True), daemon=True).start()


class LaneStore(FileStore):
    """As a commit has it. A lane that moves gets a new one."""

    def __init__(self, home: FileStore, checkout: LaneCheckout, lane: str, head: str, to_share: SharedFiles) -> None:
        self.ignored_at_home, self.shared, sandboxed = to_share
        checkout.move_to(head)
        checkout.show_git(shown=not sandboxed, at=checkout.top)
        self.mounted = sharing.share_files(
            home, checkout, head, to_share.ignored, to_share.places, mounting=sandboxed, for_work=True
        )
        shutil.rmtree(memos := checkout.git_dir / "l2mac", ignore_errors=True)
        super().__init__(Repository.beside(home.repository, checkout.top, checkout.git_dir), memos, "", head)
        self.home = home
        self.checkout_name = checkout.name
        self.outlines = home.outlines
        self._checkout = checkout
        self._ref = _refs_of(home) + lane
        self._leave_shared_files_alone()
        self._traces.accept(self._traces.now())
        self._hold(head)

    def _leave_shared_files_alone(self) -> None:
        """Whatever differs from the commit now is not the lane's work."""
        prefix = self.repository.prefix
        home = self.home
        self.conversions.hidden |= home.conversions.hidden
        self.ignores.protect(
            [*home.ignores.protected, *(prefix + place for place in self.shared if place not in self.files)]
        )
        unsaved, unfit = self.differing(self.status().paths)
        strangers = {*unsaved, *unfit, *self.mounted}
        self.conversions.hidden |= strangers & self.files.keys()
        self.ignores.protect([prefix + path for path in strangers - self.files.keys()])

    def _hold(self, commit: str) -> None:
        versions.hold(self.home, "Keep a lane's work until it lands", (commit,), ref=self._ref)

    def _move_branch(self, commit: str, reason: str) -> None:
        self._hold(commit)
        self._checkout.point_at(commit)
        self._traces.accept(self._traces.now())

    def give_way(self) -> None:
        """Nobody else works here."""

    def check_branch(self, status: Status) -> None:
        """It has none."""

    def scan(self, since: str, base: str, *, quick: bool = False) -> Scan:
        if self._traces.are_new:  # a command with no sandbox has used git. Only what it did to the files counts
            self._checkout.point_at(self.head)
            self.repository.git("read-tree", "--reset", self.head)
            self._traces.accept(self._traces.now())
        return super().scan(since, base, quick=quick)

    def spelled(self, name: str) -> str:
        """The sandbox shows the checkout in the store's place, so an agent may have seen that path."""
        return super().spelled(name.removeprefix(f"{self.home.root}/") or ".")
