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

NESTED_REPOSITORY = "160000"
_ORIGINS: tuple[Origin, ...] = ("agent", "command", "rollback")
_PACK_AFTER_BYTES = 8_000_000
_REMEMBERED = 32
_LARGEST_REMEMBERED = 100_000
_BYTES_PER_OBJECT = 1000  # so that very many small ones are packed too


class StoredCommit(NamedTuple):
    parents: tuple[str, ...]
    people: bytes  # the lines for its author, its committer and the message's encoding
    message: bytes

    @property
    def identity(self) -> tuple[bytes, bytes]:
        """What a rebase leaves as it is."""
        return self.people.partition(b"\n")[0], self.message.strip()


def message_bytes(message: str) -> bytes:
    """`git log` would send control characters on to the terminal."""
    return printable(sendable(message)).encode()


def _lines_and_words(data: bytes) -> tuple[int, int]:
    return (0, 0) if b"\0" in data else (len(data.splitlines()), len(data.split()))


class Objects:
    def __init__(self, repository: Repository) -> None:
        from gitdb import LooseObjectDB

        self.repository = repository
        self._folder = repository.common_dir / "objects"
        self._database = LooseObjectDB(str(self._folder))
        self._loose: dict[str, str] = {}
        self._loose_bytes = 0
        self._latest: dict[str, bytes] = {}  # each commit reads what the one before it wrote

    def read(self, name: str) -> bytes:
        return self._latest[name] if name in self._latest else self.repository.read_object(name)

    def write(self, kind: str, data: bytes, path: str = "") -> str:
        """The path helps git to find the object's other versions when it packs."""
        from gitdb import IStream

        name = str(self._database.store(IStream(kind.encode(), len(data), io.BytesIO(data))).binsha.hex())
        self._loose[name] = path.rpartition("\n")[2]
        self._loose_bytes += len(data) + _BYTES_PER_OBJECT
        if len(data) <= _LARGEST_REMEMBERED:
            self._latest[name] = data
        if len(self._latest) > _REMEMBERED:
            del self._latest[next(iter(self._latest))]
        return name

    def pack_if_due(self) -> None:
        """Packs only what was written here, so that the time does not depend on the size of the repository."""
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
        parents = tuple(line[7:].decode() for line in lines if line.startswith(b"parent "))
        people = (line for line in lines if line.startswith((b"author ", b"committer ", b"encoding ")))
        return StoredCommit(parents, b"\n".join(people), message)

    def tree_of(self, commit: str) -> str:
        return self.read(commit)[5:45].decode()

    def files(self, commit: str) -> Files:
        """The store's files in a commit, by their path in the store."""
        repository = self.repository
        files = {}
        for item in split_paths(repository.git("ls-tree", "-r", "-z", commit, "--", repository.pathspec())):
            about, _, path = item.partition("\t")
            mode, _, blob = about.split()
            if mode != NESTED_REPOSITORY:
                files[path.removeprefix(repository.prefix)] = Entry(mode, blob)
        return files

    def differences(self, old: str, new: str, *pathspecs: str) -> Differences:
        """What differs between two commits, submodules too, by its path from the top."""
        query = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--", *pathspecs)
        items = split_paths(self.repository.git(*query))
        differences = {}
        for about, path in zip(items[::2], items[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = about[1:].split()
            before = Entry(old_mode, old_blob) if int(old_mode) else None
            differences[path] = (before, Entry(new_mode, new_blob) if int(new_mode) else None)
        return differences

    def between(self, old: str, new: str) -> Differences:
        """The store's files that differ between two commits."""
        return {
            path.removeprefix(self.repository.prefix): pair
            for path, pair in self.differences(old, new, self.repository.pathspec()).items()
            if not any(entry and entry.mode == NESTED_REPOSITORY for entry in pair)
        }

    def changes_between(self, old: str, new: str) -> tuple[Change, ...]:
        return self.changes(self.between(old, new))

    def changes(self, differences: Differences) -> tuple[Change, ...]:
        blobs = [entry.blob for pair in differences.values() for entry in pair if entry]
        sizes = {blob: _lines_and_words(self._latest[blob]) for blob in blobs if blob in self._latest}
        others = [blob for blob in blobs if blob not in sizes]
        sizes.update(zip(others, map(_lines_and_words, self.repository.read_objects(others)), strict=True))
        changes = []
        for path, (before, after) in differences.items():
            (old_lines, old_words), (lines, words) = (sizes[e.blob] if e else (0, 0) for e in (before, after))
            kind: Literal["A", "M", "D"] = "D" if not after else "M" if before else "A"
            changes.append(Change(path, kind, lines - old_lines, words - old_words))
        return tuple(changes)

    def label_of(self, commit: str) -> Label:
        message = self.parsed(commit).message.decode(errors="replace")
        origin: Origin = next((name for name in _ORIGINS if f"\n{ORIGIN_TRAILER}: {name}\n" in message), "user")
        owner = re.search(rf"^{INSTRUCTION_TRAILER}: (\S+)$", message, re.MULTILINE)
        return Label(one_line(message.partition("\n")[0]), origin, owner[1] if owner else None)

    def from_top(self, edits: Edits) -> Edits:
        return {self.repository.prefix + path: entry for path, entry in edits.items()}

    def commit(self, parent: str | None, edits: Edits, message: str) -> str:
        """A commit of the parent's tree with `edits` applied to the store. No branch moves."""
        tree = self.edited_tree(self.tree_of(parent) if parent else None, self.from_top(edits))
        return self.new_commit(tree, (parent,) if parent else (), message)

    def new_commit(self, tree: str, parents: tuple[str, ...], message: str) -> str:
        config = self.repository.config
        name, email = (re.sub(r"[<>\n]", "", config.get(f"user.{key}", "")).strip() for key in ("name", "email"))
        who = f"{name or 'l2mac-tui'} <{email or 'l2mac-tui@localhost'}> {int(time.time())} {time.strftime('%z')}"
        people = sendable(f"author {who}\ncommitter {who}").encode()
        return self.commit_like(StoredCommit((), people, message_bytes(message)), tree, parents)

    def commit_like(self, model: StoredCommit, tree: str, parents: tuple[str, ...]) -> str:
        """With the model's people, dates and message, so that the same arguments give the same commit."""
        links = "".join([f"tree {tree}\n", *(f"parent {parent}\n" for parent in parents)])
        return self.write("commit", links.encode() + model.people + b"\n\n" + model.message)

    def edited_tree(self, tree: str | None, edits: Edits) -> str:
        """The paths are from the top."""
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
        return self.write("tree", data) if data else None
