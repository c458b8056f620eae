"""Rebases a commit by a three-way merge. Unlike git's own, it runs no merge driver."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.git.objects import Differences, Objects
from l2mac_tui.store.git.repository import split_paths
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk


class Rebased(NamedTuple):
    commit: str
    conflicts: list[str]  # paths from the top


class MergedTree(NamedTuple):
    tree: str
    conflicts: list[str]  # paths from the top


class MergedText(NamedTuple):
    data: bytes
    is_clean: bool


def rebased_commit(objects: Objects, commit: str, base: str, new_base: str, settled: str = "") -> Rebased:
    """Return the commit as it would be on the new base.

    A file with a conflict is taken from the commit `settled`, or else stays as the commit has it.
    """
    if base == new_base:
        return Rebased(commit, [])
    merged = merge_trees(objects, base, commit, new_base, settled or commit)
    parents: tuple[str, ...] = (commit,)
    if new_base != commit:
        parents = (commit, new_base)
    rebased = objects.commit_like(objects.parsed(commit), merged.tree, parents)
    return Rebased(rebased, merged.conflicts)


def merge_trees(objects: Objects, fork: str, ours: str, theirs: str, settled: str) -> MergedTree:
    """Merge two commits that grew from `fork`. A file with a conflict is taken from the commit `settled`."""
    our_changes = objects.differences(fork, ours)
    their_changes = objects.differences(fork, theirs)
    edits = _merge_renamed_files(objects, fork, ours, our_changes, their_changes)
    edits |= _merge_renamed_files(objects, fork, theirs, their_changes, our_changes)

    conflicts = []
    for path, (old, their_file) in their_changes.items():
        if path in edits:
            continue
        our_file = old
        if path in our_changes:
            _, our_file = our_changes[path]
        if our_file in (old, their_file):
            edits[path] = their_file
        elif merged := _merge_file(objects, old, our_file, their_file):
            edits[path] = merged
        else:
            conflicts.append(path)

    if conflicts:
        resolutions = objects.differences(ours, settled)
        for path in conflicts:
            if path in resolutions:
                _, edits[path] = resolutions[path]
    return MergedTree(objects.edited_tree(objects.tree_of(ours), edits), conflicts)


def _merge_renamed_files(
    objects: Objects, fork: str, side: str, changes: Differences, opposite_changes: Differences
) -> dict[str, Entry | None]:
    """Return the edits for files that one side moved and the opposite side changed."""
    deleted = (path for path, (_, new) in changes.items() if new is None)
    if not any(path in opposite_changes and opposite_changes[path][1] for path in deleted):
        return {}
    query = ("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", fork, side)
    fields = split_paths(objects.repository.git(*query))  # three for each rename: status, source and target
    edits: dict[str, Entry | None] = {}
    for source, target in zip(fields[1::3], fields[2::3], strict=True):
        old, changed = opposite_changes.get(source, (None, None))
        _, moved = changes[target]
        merged = _merge_file(objects, old, changed, moved)
        if merged:
            edits[source] = None
            edits[target] = merged
    return edits


def _merge_file(objects: Objects, old: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    """Return the merged file, or None if a version is missing or the merge is not clean."""
    if not old or not ours or not theirs:
        return None
    merged = merge_text(objects, old, ours, theirs)
    if not merged or not merged.is_clean:
        return None
    mode = theirs.mode if ours.mode == old.mode else ours.mode
    return Entry(mode, objects.write("blob", merged.data))


def merge_text(objects: Objects, old: Entry | None, ours: Entry, theirs: Entry, *options: str) -> MergedText | None:
    """Merge a file with `git merge-file` and these options. Return None for links and binary files."""
    entries = {"ours": ours, "old": old, "theirs": theirs}  # in the order that git takes them
    if any(entry and entry.mode not in (disk.FILE, disk.PROGRAM) for entry in entries.values()):
        return None
    contents = dict.fromkeys(entries, b"")
    for name, entry in entries.items():
        if entry:
            contents[name] = objects.read(entry.blob)
    if any(b"\0" in data for data in contents.values()):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in contents.items():
            Path(scratch, name).write_bytes(data)
        files = [str(Path(scratch, name)) for name in contents]
        is_clean = objects.repository.succeeds("merge-file", "-q", *options, *files)
        return MergedText(Path(scratch, "ours").read_bytes(), is_clean)
