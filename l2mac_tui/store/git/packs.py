"""Carries commits to another repository, as one pack of git's objects."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from l2mac_tui import limits
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import one_line

HASH = re.compile(r"[0-9a-f]{40}")
# Old projects have commits with these flaws, which do no harm. Any other, such as a folder named .git, is refused.
_HARMLESS_FLAWS = (
    "badDate", "badDateOverflow", "badEmail", "badFilemode", "badName", "badTimezone", "missingEmail",
    "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail", "multipleAuthors", "zeroPaddedDate",
    "zeroPaddedFilemode",
)  # fmt: skip
_LONGEST_NAME = 255  # bytes
_LONGEST_PATH = 4000
_LONGEST_LISTING = 100_000_000  # bytes. A few small trees can stand for billions of files


class Item(NamedTuple):
    """One of git's objects, with a path at which it occurs. A commit has none."""

    name: str
    kind: str
    path: str


class BadPack(Exception):
    """The pack is whole, and still cannot be used."""


def _as_input(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _lines(repository: Repository, *args: str, given: Iterable[str]) -> list[str]:
    return os.fsdecode(repository.git(*args, data=_as_input(given))).split("\n")[:-1]


def commits_among(repository: Repository, names: Iterable[str]) -> set[str]:
    """Return those of these hashes that are commits in the repository."""
    lines = _lines(repository, "cat-file", "--batch-check=%(objectname) %(objecttype)", given=names)
    return {line.removesuffix(" commit") for line in lines if line.endswith(" commit")}


def parents_of(repository: Repository, commits: Collection[str]) -> dict[str, list[str]]:
    """Return each commit's parents, also where a shallow repository lacks them."""
    names = list(commits)
    parents = {}
    for name, data in zip(names, repository.read_objects(names), strict=True):
        lines = data.partition(b"\n\n")[0].decode(errors="replace").split("\n")
        parents[name] = [line.removeprefix("parent ") for line in lines if line.startswith("parent ")]
    return parents


def history_to_carry(repository: Repository, commits: Collection[str], base: str) -> dict[str, list[str]]:
    """Return the commits to pack, with their parents: all since `base`, and all that no remote has.

    Earlier history is left out. A clone can fetch it, and it may be large.
    """
    walk = ("rev-list", "--boundary", "--stdin")
    since_base = _lines(repository, *walk, given=[*commits, f"^{base}"])
    not_pushed = _lines(repository, *walk, "--not", "--remotes", given=commits)
    wanted = {line.removeprefix("-") for line in (*since_base, *not_pushed)}
    return parents_of(repository, wanted.union(commits))


def objects_of(repository: Repository, commits: Iterable[str], but_not_in: Iterable[str] = ()) -> list[Item]:
    """Return the commits, with their trees and blobs."""
    asked = [*commits, *(f"^{commit}" for commit in but_not_in)]
    walk = () if but_not_in else ("--no-walk",)
    listed = _lines(repository, "rev-list", "--objects", *walk, "--stdin", given=asked)
    described = _lines(repository, "cat-file", "--batch-check=%(objectname) %(objecttype) %(rest)", given=listed)
    return [Item(*line.split(" ", 2)) for line in described]


def contents_of(repository: Repository, items: list[Item]) -> Iterator[tuple[Item, bytes]]:
    """Yield the commits and blobs among the items, each with its bytes."""
    items = [item for item in items if item.kind != "tree"]
    return zip(items, repository.read_objects([item.name for item in items]), strict=True)


def write_pack(repository: Repository, items: Iterable[Item], file: Path) -> None:
    listing = (f"{item.name} {item.path}".rstrip() for item in items)
    stem = file.with_name("packed")
    [name] = _lines(repository, "-c", "pack.packSizeLimit=0", "pack-objects", "-q", str(stem), given=listing)
    stem.with_name(f"packed-{name}.pack").rename(file)
    for index in file.parent.glob("packed-*"):
        index.unlink()


def _is_too_long(path: str) -> bool:
    as_bytes = os.fsencode(path)
    return len(as_bytes) > _LONGEST_PATH or any(len(name) > _LONGEST_NAME for name in as_bytes.split(b"/"))


class CheckedPack:
    """Someone else's pack, checked by git in a repository of its own. `cut` are the commits that lack parents."""

    def __init__(self, pack: Path, cut: Collection[str], scratch: Path) -> None:
        scratch.mkdir()
        self.repository = Repository.create(scratch)
        self._cut = cut
        if cut:
            (self.repository.git_dir / "shallow").write_bytes(_as_input(cut))
        folder = self.repository.git_dir / "objects/pack"
        self._pack = pack.rename(folder / "pack-checked.pack")
        lenient = ",".join(f"{flaw}=ignore" for flaw in _HARMLESS_FLAWS)
        self._name = self.repository.line("index-pack", f"--strict={lenient}", str(self._pack))

    def check_can_be_checked_out(self, commit: str, prefix: str) -> None:
        """Raise BadPack if the commit's files would flood the disk, or if its store is not a folder."""
        listing, _errors = self.repository.first_bytes(_LONGEST_LISTING, "ls-tree", "-r", "-l", "-z", commit)
        if len(listing) == _LONGEST_LISTING:
            raise BadPack("its last commit has too many files")
        size = 0
        for row in split_paths(listing):
            about, _, path = row.partition("\t")
            if prefix.startswith(f"{path}/"):  # a link there would lead the run out of the repository
                raise BadPack(f"its store lies behind {path}, which is not a folder")
            mode, _kind, _name, stated_size = about.split()
            own_size = int(stated_size.replace("-", "0"))  # a submodule has none
            if _is_too_long(path) or (mode == disk.LINK and own_size > _LONGEST_PATH):
                raise BadPack(f"no disk could hold its file {one_line(path)}")
            size += own_size
        if size > limits.EXPORT_CHECKOUT_BYTES:
            raise BadPack(f"the files of its last commit are over the limit of {limits.EXPORT_CHECKOUT_BYTES:,} bytes")

    def cut_in(self, repository: Repository) -> dict[str, str]:
        """Return the commits that the repository would hold without a parent, each with one such parent."""
        parents = parents_of(self.repository, self._cut)
        wanted = {parent for each in parents.values() for parent in each}
        present = commits_among(repository, wanted) | commits_among(self.repository, wanted)
        return {commit: parent for commit, each in parents.items() for parent in each if parent not in present}

    def is_related_to(self, repository: Repository, commit: str) -> bool:
        """Tell whether the repository has any of the commit's history."""
        roots = self.repository.commits("--max-parents=0", commit)
        parents = parents_of(self.repository, roots).values()
        return bool(commits_among(repository, chain(roots, *parents)))

    def add_to(self, repository: Repository, cut: Collection[str], on_failure: ExitStack) -> None:
        folder = repository.common_dir / "objects/pack"
        folder.mkdir(exist_ok=True)
        if cut:
            shallow = repository.common_dir / "shallow"
            before = disk.bytes_at(shallow.parent, shallow.name)
            if before:
                on_failure.callback(disk.save, shallow, before)
            else:
                on_failure.callback(shallow.unlink, missing_ok=True)
            disk.save(shallow, _as_input(sorted({*before.decode().split(), *cut})))
        for suffix in (".pack", ".idx"):  # git looks at a pack only once it has its index
            target = folder / f"pack-{self._name}{suffix}"
            if not target.exists():
                on_failure.callback(target.unlink, missing_ok=True)
                disk.save(target, self._pack.with_suffix(suffix))

    def close(self) -> None:
        self.repository.close()
