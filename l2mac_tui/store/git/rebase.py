"""Carries a commit to a new base by a three-way merge. Unlike git's own, it runs no merge driver."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.git.objects import Differences, Objects
from l2mac_tui.store.git.repository import split_paths
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk


class Rebased(NamedTuple):
    commit: str
    conflicts: list[str]  # from the top


class Merged(NamedTuple):
    data: bytes
    is_clean: bool


def rebased_commit(objects: Objects, commit: str, base: str, new_base: str, settled: str = "") -> Rebased:
    """The commit as it would be on the new base. Conflicts are as `settled` has them, or else as the commit does."""
    if base == new_base:
        return Rebased(commit, [])
    tree, conflicts = combined(objects, base, commit, new_base, settled or commit)
    parents = tuple(dict.fromkeys((commit, new_base)))
    return Rebased(objects.commit_like(objects.parsed(commit), tree, parents), conflicts)


def combined(objects: Objects, fork: str, ours: str, theirs: str, settled: str) -> tuple[str, list[str]]:
    """The tree, and its conflicts."""
    own = objects.differences(fork, ours)
    others = objects.differences(fork, theirs)
    conflicts = []
    edits = _across_renames(objects, fork, ours, own, others) | _across_renames(objects, fork, theirs, others, own)
    for path, (old, new) in others.items():
        mine = own[path][1] if path in own else old
        if path in edits:
            continue
        if mine in (old, new):
            edits[path] = new
        elif old and mine and new and (merged := _merged_file(objects, old, mine, new)):
            edits[path] = merged
        else:
            conflicts.append(path)
    if conflicts:
        resolved = objects.differences(ours, settled)
        edits |= {path: resolved[path][1] for path in conflicts if path in resolved}
    return objects.edited_tree(objects.tree_of(ours), edits), conflicts


def _across_renames(
    objects: Objects, fork: str, side: str, changes: Differences, opposite: Differences
) -> dict[str, Entry | None]:
    """For files that one side moved and the opposite side changed."""
    if not any(new is None and path in opposite and opposite[path][1] for path, (_, new) in changes.items()):
        return {}
    query = ("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", fork, side)
    items = split_paths(objects.repository.git(*query))
    edits = dict[str, Entry | None]()
    for source, target in zip(items[1::3], items[2::3], strict=True):
        (old, changed) = opposite.get(source, (None, None))
        moved = changes[target][1]
        if old and changed and moved and (merged := _merged_file(objects, old, changed, moved)):
            edits |= {source: None, target: merged}
    return edits


def _merged_file(objects: Objects, old: Entry, ours: Entry, theirs: Entry) -> Entry | None:
    if not (merged := merged_text(objects, old, ours, theirs)) or not merged.is_clean:
        return None
    return Entry(theirs.mode if ours.mode == old.mode else ours.mode, objects.write("blob", merged.data))


def merged_text(objects: Objects, old: Entry | None, ours: Entry, theirs: Entry, *options: str) -> Merged | None:
    """None for links and binary files. The options are those of git merge-file."""
    versions = (ours, old, theirs)
    if {entry.mode for entry in versions if entry} - {disk.FILE, disk.PROGRAM}:
        return None
    contents = [objects.read(entry.blob) if entry else b"" for entry in versions]
    if any(b"\0" in data for data in contents):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "old", "theirs")]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        is_clean = objects.repository.succeeds("merge-file", "-q", *options, *map(str, files))
        return Merged(files[0].read_bytes(), is_clean)
