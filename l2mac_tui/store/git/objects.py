"""Blobs, trees and commits, written in this process: exact bytes, no filter, and the user's index plays no part."""

import io
import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from l2mac_tui.errors import StoreError
from l2mac_tui.journal.records import Change, Label, Origin
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.git.tree_rows import TreeRows
from l2mac_tui.store.records import INSTRUCTION_TRAILER, ORIGIN_TRAILER, Entry, Files
from l2mac_tui.text import one_line, printable, sendable

Edits = Mapping[str, Entry | None]
Differences = Mapping[str, tuple[Entry | None, Entry | None]]

ADDRESS_OF_NOBODY = "l2mac-tui@localhost"  # our commits have it where git does not know the user
NESTED_REPOSITORY = "160000"
_ORIGINS: tuple[Origin, ...] = ("agent", "command", "rollback")
_NOT_IN_A_NAME = re.compile(r"[<>\n]")
_PACK_AFTER_BYTES = 8_000_000
_MOST_REMEMBERED = 32
_LARGEST_REMEMBERED = 100_000
_BYTES_PER_OBJECT = 1000  # so that very many small ones are packed too


class StoredCommit(NamedTuple):
    parents: tuple[str, ...]
    people: bytes  # the lines for its author, its committer and the message's encoding
    message: bytes

    @property
    def identity(self) -> tuple[bytes, bytes]:
        """Return what a rebase leaves as it is: the author's line and the message."""
        author = self.people.partition(b"\n")[0]
        return author, self.message.strip()


def message_bytes(message: str) -> bytes:
    """Encode a commit message without control characters, which `git log` would send on to the terminal."""
    return printable(sendable(message)).encode()


class _Size(NamedTuple):
    lines: int = 0
    words: int = 0


def _size_of(data: bytes) -> _Size:
    if b"\0" in data:  # a binary file has neither
        return _Size()
    return _Size(len(data.splitlines()), len(data.split()))


def _entry_or_none(mode: str, blob: str) -> Entry | None:
    """Read one side of a difference. Git gives a mode of zero where there is no file."""
    if int(mode) == 0:
        return None
    return Entry(mode, blob)


def _kind_of_change(before: Entry | None, after: Entry | None) -> Literal["A", "M", "D"]:
    if not after:
        return "D"
    if not before:
        return "A"
    return "M"


def _origin_in(message: str) -> Origin:
    for origin in _ORIGINS:
        if f"\n{ORIGIN_TRAILER}: {origin}\n" in message:
            return origin
    return "user"


class Objects:
    def __init__(self, repository: Repository) -> None:
        from gitdb import LooseObjectDB

        self.repository = repository
        self._folder = repository.common_dir / "objects"
        self._database = LooseObjectDB(str(self._folder))
        self._loose: dict[str, str] = {}  # the path of each object that has not been packed
        self._loose_bytes = 0
        self._latest: dict[str, bytes] = {}  # each commit reads what the one before it wrote

    def read(self, name: str) -> bytes:
        if name in self._latest:
            return self._latest[name]
        return self.repository.read_object(name)

    def write(self, kind: str, data: bytes, path: str = "") -> str:
        """Store an object, and return its hash. The path helps git to find its other versions when it packs."""
        from gitdb import IStream

        stream = IStream(kind.encode(), len(data), io.BytesIO(data))
        name = str(self._database.store(stream).binsha.hex())
        self._loose[name] = path.rpartition("\n")[2]  # git is given one line for each object
        self._loose_bytes += len(data) + _BYTES_PER_OBJECT
        if len(data) <= _LARGEST_REMEMBERED:
            self._latest[name] = data
        if len(self._latest) > _MOST_REMEMBERED:
            oldest = next(iter(self._latest))
            del self._latest[oldest]
        return name

    def pack_if_due(self) -> None:
        """Pack only what was written here, so that the time does not depend on the size of the repository."""
        if self._loose_bytes < _PACK_AFTER_BYTES:
            return
        listing = "".join(f"{name} {path}\n" for name, path in reversed(self._loose.items()))
        self._loose = {}
        self._loose_bytes = 0
        with suppress(StoreError):  # they only stay loose
            self.repository.git("pack-objects", "-q", f"{self._folder}/pack/pack", data=os.fsencode(listing))
            self.repository.git("prune-packed", "-q")

    def parsed(self, commit: str) -> StoredCommit:
        head, _, message = self.read(commit).partition(b"\n\n")
        lines = head.split(b"\n")
        parents = tuple(line.removeprefix(b"parent ").decode() for line in lines if line.startswith(b"parent "))
        people = (line for line in lines if line.startswith((b"author ", b"committer ", b"encoding ")))
        return StoredCommit(parents, b"\n".join(people), message)

    def tree_of(self, commit: str) -> str:
        first_line = self.read(commit).partition(b"\n")[0]
        return first_line.removeprefix(b"tree ").decode()

    def files(self, commit: str) -> Files:
        """Return the store's files in a commit, by their path in the store."""
        repository = self.repository
        listing = repository.git("ls-tree", "-r", "-z", commit, "--", repository.pathspec())
        files = {}
        for item in split_paths(listing):
            about, _, path = item.partition("\t")
            mode, _, blob = about.split()
            if mode != NESTED_REPOSITORY:
                files[path.removeprefix(repository.prefix)] = Entry(mode, blob)
        return files

    def differences(self, old: str, new: str, *pathspecs: str) -> Differences:
        """Return what differs between two commits, submodules too, by its path from the top."""
        query = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--", *pathspecs)
        items = split_paths(self.repository.git(*query))
        differences = {}
        for about, path in zip(items[::2], items[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = about[1:].split()
            differences[path] = (_entry_or_none(old_mode, old_blob), _entry_or_none(new_mode, new_blob))
        return differences

    def between(self, old: str, new: str) -> Differences:
        """Return the store's files that differ between two commits."""
        files = {}
        for path, pair in self.differences(old, new, self.repository.pathspec()).items():
            is_submodule = any(entry and entry.mode == NESTED_REPOSITORY for entry in pair)
            if not is_submodule:
                files[path.removeprefix(self.repository.prefix)] = pair
        return files

    def changes_between(self, old: str, new: str) -> tuple[Change, ...]:
        return self.changes(self.between(old, new))

    def changes(self, differences: Differences) -> tuple[Change, ...]:
        """Return what happened to each file, and how many lines and words it gained."""
        sizes = self._sizes_in(differences)
        changes = []
        for path, (before, after) in differences.items():
            old = sizes[before.blob] if before else _Size()
            new = sizes[after.blob] if after else _Size()
            changes.append(Change(path, _kind_of_change(before, after), new.lines - old.lines, new.words - old.words))
        return tuple(changes)

    def _sizes_in(self, differences: Differences) -> dict[str, _Size]:
        blobs = []
        for pair in differences.values():
            blobs += [entry.blob for entry in pair if entry]
        sizes = {blob: _size_of(self._latest[blob]) for blob in blobs if blob in self._latest}
        to_read = [blob for blob in blobs if blob not in sizes]
        for blob, data in zip(to_read, self.repository.read_objects(to_read), strict=True):
            sizes[blob] = _size_of(data)
        return sizes

    def label_of(self, commit: str) -> Label:
        message = self.parsed(commit).message.decode(errors="replace")
        subject = one_line(message.partition("\n")[0])
        trailer = re.search(rf"^{INSTRUCTION_TRAILER}: (\S+)$", message, re.MULTILINE)
        instruction = trailer[1] if trailer else None
        return Label(subject, _origin_in(message), instruction)

    def from_top(self, edits: Edits) -> Edits:
        return {self.repository.prefix + path: entry for path, entry in edits.items()}

    def commit(self, parent: str | None, edits: Edits, message: str) -> str:
        """Write a commit of the parent's tree with `edits` applied to the store. No branch moves."""
        parent_tree = None
        parents: tuple[str, ...] = ()
        if parent:
            parent_tree = self.tree_of(parent)
            parents = (parent,)
        tree = self.edited_tree(parent_tree, self.from_top(edits))
        return self.new_commit(tree, parents, message)

    def new_commit(self, tree: str, parents: tuple[str, ...], message: str) -> str:
        """Write a commit in the user's name, dated now."""
        config = self.repository.config
        name = _NOT_IN_A_NAME.sub("", config.get("user.name", "")).strip() or "l2mac-tui"
        email = _NOT_IN_A_NAME.sub("", config.get("user.email", "")).strip() or ADDRESS_OF_NOBODY
        who = f"{name} <{email}> {int(time.time())} {time.strftime('%z')}"
        people = sendable(f"author {who}\ncommitter {who}").encode()
        return self.commit_like(StoredCommit((), people, message_bytes(message)), tree, parents)

    def commit_like(self, model: StoredCommit, tree: str, parents: tuple[str, ...]) -> str:
        """Write a commit with the model's people, dates and message. The same arguments give the same commit."""
        links = f"tree {tree}\n"
        for parent in parents:
            links += f"parent {parent}\n"
        return self.write("commit", links.encode() + model.people + b"\n\n" + model.message)

    def edited_tree(self, tree: str | None, edits: Edits) -> str:
        """Write the tree with the edits applied, and return its hash. Their paths are from the top."""
        by_bytes = {os.fsencode(path): entry for path, entry in edits.items()}
        return self._edit_tree(tree, by_bytes) or self.write("tree", b"")

    def _edit_tree(self, tree: str | None, edits: Mapping[bytes, Entry | None]) -> str | None:
        """Write the tree with the edits applied, and return its hash. Return None if nothing is left in it."""
        rows = TreeRows(self.read(tree) if tree else b"")
        deeper: defaultdict[bytes, dict[bytes, Entry | None]] = defaultdict(dict)
        for path, entry in edits.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                deeper[name][rest] = entry
            else:
                rows.set_file(name, entry)
        for name, inner_edits in deeper.items():
            rows.set_folder(name, self._edit_tree(rows.folder(name), inner_edits))
        data = rows.as_bytes()
        if not data:
            return None
        return self.write("tree", data)
