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


def _refs_of(home: FileStore) -> str:
    return f"refs/l2mac/lanes/{home.branch.replace('/', '-')}/"


def release_lanes(home: FileStore, *, live: Collection[str], landed: Collection[str], keep_live: bool = False) -> None:
    """Delete the refs of lanes that are not live. Their commits that have not landed are kept, for an undo.

    With `keep_live`, the commits of live lanes are kept in the same way.
    """
    repository = home.repository
    folder = _refs_of(home)
    listing = repository.line("for-each-ref", "--format=%(refname) %(objectname)", folder)
    to_keep = []
    to_delete = []
    for line in listing.splitlines():
        lane, commit = line.removeprefix(folder).split()
        if lane in live:
            if keep_live:
                to_keep.append(commit)
            continue
        to_delete.append(lane)
        if lane not in landed:
            to_keep.append(commit)
    if to_keep:
        versions.hold(home, "Keep work that has not landed", tuple(to_keep))
    for lane in to_delete:
        repository.git("update-ref", "-d", folder + lane)


class SharedFiles(NamedTuple):
    """What the user's store has besides its history."""

    ignored: list[str]  # from the top
    paths: Collection[str]  # what a checkout may be given
    is_sandboxed: bool  # so that what is large can be mounted


class LaneCheckout(Checkout):
    """A checkout of the whole repository, since agents may read beyond the store, and git's rules may be above it."""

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
        rule_files = (
            theirs.git_dir / "info/sparse-checkout",
            theirs.common_dir / "info/exclude",
            theirs.common_dir / "info/attributes",
        )
        for source in rule_files:
            if source.is_file():
                disk.save(repository.git_dir / "info" / source.name, source.read_bytes())
        self._clean(repository)
        repository.git("read-tree", "--reset", "-u", commit)
        self.root.mkdir(parents=True, exist_ok=True)
        self.point_at(commit)

    def discard(self) -> None:
        """Delete the files in the background, which takes seconds in a large store. It can be used again at once."""
        with suppress(OSError):
            if self.top.exists():
                aside = self._folder.rename(tempfile.mkdtemp(dir=self._folder.parent))
                threading.Thread(target=shutil.rmtree, args=(aside, True), daemon=True).start()


class LaneStore(FileStore):
    """The store of a lane, starting from the commit `head`. A lane that is rebased gets a new one."""

    def __init__(self, home: FileStore, checkout: LaneCheckout, lane: str, head: str, to_share: SharedFiles) -> None:
        self.ignored_at_home = to_share.ignored
        self.shared = to_share.paths
        checkout.move_to(head)
        checkout.show_git(shown=not to_share.is_sandboxed, at=checkout.top)
        self.mounted = sharing.share_files(
            home, checkout, head, to_share.ignored, to_share.paths, mounting=to_share.is_sandboxed, for_work=True
        )
        cache_folder = checkout.git_dir / "l2mac"
        shutil.rmtree(cache_folder, ignore_errors=True)
        repository = Repository.beside(home.repository, checkout.top, checkout.git_dir)
        super().__init__(repository, cache_folder, "", head)
        self.home = home
        self.checkout_name = checkout.name
        self.outlines = home.outlines
        self._checkout = checkout
        self._ref = _refs_of(home) + lane
        self._leave_shared_files_alone()
        self._traces.accept(self._traces.now())
        self._hold(head)

    def _leave_shared_files_alone(self) -> None:
        """Keep whatever differs from the commit now out of the lane's commits, since it is not the lane's work."""
        prefix = self.repository.prefix
        home = self.home
        self.conversions.hidden |= home.conversions.hidden
        untracked = [prefix + path for path in self.shared if path not in self.files]
        self.ignores.protect([*home.ignores.protected, *untracked])
        unsaved, left_out = self.differing(self.status().paths)
        not_own = {*unsaved, *left_out, *self.mounted}
        self.conversions.hidden |= not_own & self.files.keys()
        self.ignores.protect([prefix + path for path in not_own - self.files.keys()])

    def _hold(self, commit: str) -> None:
        versions.hold(self.home, "Keep a lane's work until it lands", (commit,), ref=self._ref)

    def _move_branch(self, commit: str, reason: str) -> None:
        self._hold(commit)
        self._checkout.point_at(commit)
        self._traces.accept(self._traces.now())

    def check_not_overtaken(self) -> None:
        """Do nothing: nobody else works in a lane's checkout."""

    def check_branch(self, status: Status) -> None:
        """Do nothing: a lane has no branch."""

    def scan(self, since: str, base: str, *, quick: bool = False) -> Scan:
        if self._traces.are_new:
            # A command with no sandbox has used git. Only what it did to the files counts.
            self._checkout.point_at(self.head)
            self.repository.git("read-tree", "--reset", self.head)
            self._traces.accept(self._traces.now())
        return super().scan(since, base, quick=quick)

    def spelled(self, name: str) -> str:
        """Also accept a path under the user's store, since that is where the sandbox shows the checkout."""
        relative = name.removeprefix(f"{self.home.root}/")
        return super().spelled(relative or ".")
