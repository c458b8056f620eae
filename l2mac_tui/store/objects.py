"""Blobs, trees and commits, written in this process: exact bytes, no filter, and the user's index plays no part."""

import hashlib
import io
import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from l2mac_tui.store.records import INSTRUCTION_TRAILER, ORIGIN_TRAILER, Change, Entry, Files, Label, Origin
from l2mac_tui.store.repository import Repository, split_paths
from l2mac_tui.text import one_line, sendable

Edits = Mapping[str, Entry | None]
Differences = Mapping[str, tuple[Entry | None, Entry | None]]

_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_FOLDER = b"40000"
NESTED_REPOSITORY = "160000"
_ORIGINS: tuple[Origin, ...] = ("agent", "command", "rollback")


def blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def _lines_and_words(data: bytes) -> tuple[int, int]:
    return (0, 0) if b"\0" in data else (len(data.splitlines()), len(data.split()))


class Objects:
    def __init__(self, repository: Repository) -> None:
        from gitdb import LooseObjectDB

        self._repository = repository
        self._database = LooseObjectDB(str(repository.common_dir / "objects"))

    def read(self, name: str) -> bytes:
        return self._repository.read_object(name)

    def write(self, kind: str, data: bytes) -> str:
        from gitdb import IStream

        return str(self._database.store(IStream(kind.encode(), len(data), io.BytesIO(data))).binsha.hex())

    def tree_of(self, commit: str) -> str:
        return self.read(commit)[5:45].decode()

    def files(self, commit: str) -> Files:
        """The store's files in a commit, by their path in the store."""
        repository, files = self._repository, {}
        for item in split_paths(repository.git("ls-tree", "-r", "-z", commit, "--", repository.pathspec())):
            about, _, path = item.partition("\t")
            mode, _, blob = about.split()
            if mode != NESTED_REPOSITORY:
                files[path.removeprefix(repository.prefix)] = Entry(mode, blob)
        return files

    def between(self, old: str, new: str) -> Differences:
        """The store's files that differ between two commits."""
        repository = self._repository
        query = ("diff-tree", "-r", "-z", "--no-renames", old, new, "--", repository.pathspec())
        items, differences = split_paths(repository.git(*query)), {}
        for about, path in zip(items[::2], items[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = about[1:].split()
            if NESTED_REPOSITORY not in (old_mode, new_mode):
                before = Entry(old_mode, old_blob) if int(old_mode) else None
                after = Entry(new_mode, new_blob) if int(new_mode) else None
                differences[path.removeprefix(repository.prefix)] = (before, after)
        return differences

    def changes(self, differences: Differences) -> tuple[Change, ...]:
        blobs = [entry.blob for pair in differences.values() for entry in pair if entry]
        sizes = dict(zip(blobs, map(_lines_and_words, self._repository.read_objects(blobs)), strict=True))
        changes = []
        for path, (before, after) in differences.items():
            (old_lines, old_words), (lines, words) = (sizes[e.blob] if e else (0, 0) for e in (before, after))
            kind: Literal["A", "M", "D"] = "D" if not after else "M" if before else "A"
            changes.append(Change(path, kind, lines - old_lines, words - old_words))
        return tuple(changes)

    def label_of(self, commit: str) -> Label:
        message = self.read(commit).partition(b"\n\n")[2].decode(errors="replace")
        origin: Origin = next((name for name in _ORIGINS if f"\n{ORIGIN_TRAILER}: {name}\n" in message), "user")
        owner = re.search(rf"^{INSTRUCTION_TRAILER}: (\S+)$", message, re.MULTILINE)
        return Label(one_line(message.partition("\n")[0]), origin, owner[1] if owner else None)

    def commit(self, parent: str | None, edits: Edits, message: str) -> str:
        """A commit of the parent's tree with `edits` applied. No branch moves."""
        prefixed = {os.fsencode(self._repository.prefix + path): entry for path, entry in edits.items()}
        tree = self._edit_tree(self.tree_of(parent) if parent else None, prefixed) or self.write("tree", b"")
        config = self._repository.config
        name, email = (re.sub(r"[<>\n]", "", config.get(f"user.{key}", "")).strip() for key in ("name", "email"))
        who = f"{name or 'l2mac-tui'} <{email or 'l2mac-tui@localhost'}> {int(time.time())} {time.strftime('%z')}"
        parents = f"parent {parent}\n" if parent else ""
        text = f"tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{message}".replace("\0", "")
        return self.write("commit", sendable(text).encode())

    def _edit_tree(self, tree: str | None, edits: Mapping[bytes, Entry | None]) -> str | None:
        rows = {name: (mode, sha) for mode, name, sha in _TREE_ENTRY.findall(self.read(tree) if tree else b"")}
        deeper: defaultdict[bytes, dict[bytes, Entry | None]] = defaultdict(dict)
        for path, entry in edits.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                deeper[name][rest] = entry
            elif entry:
                rows[name] = (entry.mode.encode(), bytes.fromhex(entry.blob))
            elif name in rows and rows[name][0] != _FOLDER:
                del rows[name]
        for name, inner in deeper.items():
            mode, sha = rows.get(name, (b"", b""))
            if subtree := self._edit_tree(sha.hex() if mode == _FOLDER else None, inner):
                rows[name] = (_FOLDER, bytes.fromhex(subtree))
            elif mode == _FOLDER:
                del rows[name]
        # Git orders a folder as if its name ended with a slash.
        order = sorted(rows, key=lambda name: name + b"/" if rows[name][0] == _FOLDER else name)
        data = b"".join(b"%s %s\0%s" % (rows[name][0], name, rows[name][1]) for name in order)
        return self.write("tree", data) if rows else None
