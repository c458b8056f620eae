"""Follows the run's branch through the user's commits, merges and rebases, and carries old commits to a new base.

The base is the commit that holds everything which is not the run's own work.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

from l2mac_tui.store import disk
from l2mac_tui.store.objects import Objects
from l2mac_tui.store.records import Arrival, Commit, Entry, Label, Upstream

_NOT_OF_A_RUN = ("--exclude=l2mac[/-]*", "--branches", "--exclude=*/l2mac[/-]*", "--remotes", "--tags")


def follow(objects: Objects, since: str, base: str, tip: str) -> tuple[Arrival, ...]:
    """How the branch came from `since` to `tip`."""
    repository = objects.repository
    if since == tip:
        return ()
    if not repository.is_ancestor(since, tip):
        return (_rewritten(objects, since, base, tip),)
    descendants = set(repository.commits("--ancestry-path", f"{since}..{tip}"))
    line = [name for name in repository.commits("--first-parent", f"{since}..{tip}") if name in descendants]
    arrivals: list[Arrival] = []
    if since == base and (shared := [name for name in line if name not in unshared(objects, tip, since)]):
        # With no commit of its own yet, the branch was moved on rather than merged.
        arrivals.append(_arrival(objects, since, base, shared[-1], shared[-1], {}))
        since = base = shared[-1]
        line = line[len(shared) :]
    for name in line:
        if merged := _base_after(objects, name, since, base):
            arrivals.append(_arrival(objects, since, base, name, merged, {}))
            base = merged
        else:
            arrivals.append(Arrival(Commit(name, objects.label_of(name), objects.changes_between(since, name))))
        since = name
    return tuple(arrivals)


def unshared(objects: Objects, tip: str, *known: str) -> set[str]:
    """The commits that only runs' branches have."""
    return set(objects.repository.commits(tip, "--not", *known, *_NOT_OF_A_RUN))


def _base_after(objects: Objects, merge: str, before: str, base: str) -> str | None:
    """None unless the commit merges a branch that has none of the run's work."""
    repository, stored, new_base = objects.repository, objects.parsed(merge), None
    for other in stored.parents if len(stored.parents) > 1 else ():
        fork = repository.fork_of(before, other)
        if other == before or not fork or not repository.is_ancestor(fork, base):
            continue
        tree = objects.tree_of(other)
        if not repository.is_ancestor(base, other):
            tree, _ = _combined(objects, fork, base, other, merge)
        base = new_base = other if tree == objects.tree_of(other) else objects.commit_like(stored, tree, (base, other))
    return new_base


def _rewritten(objects: Objects, since: str, base: str, tip: str) -> Arrival:
    """A rebase keeps each commit's author, date and message, which tell the new commits from upstream's."""
    repository = objects.repository
    old = repository.commits("--first-parent", since, f"^{base}")
    line = repository.commits("--first-parent", tip, f"^{since}")
    waiting: defaultdict[tuple[bytes, bytes], list[str]] = defaultdict(list)
    for name in old:
        waiting[objects.parsed(name).identity].append(name)
    copies = {name: alike.pop() for name in reversed(line) if (alike := waiting.get(objects.parsed(name).identity))}
    fork = repository.fork_of(since, tip)
    if fork in old:
        return _arrival(objects, since, base, tip, base, copies)
    ours = set(copies) if old and old[0] in copies.values() else {*copies, *unshared(objects, tip, since)}
    first = next((name for name in line if name in ours), None)
    parents = objects.parsed(first).parents if first else (tip,)
    return _arrival(objects, since, base, tip, parents[0] if parents else base, copies)


def _arrival(objects: Objects, since: str, base: str, tip: str, new_base: str, copies: dict[str, str]) -> Arrival:
    expected, _ = carried(objects, since, base, new_base)
    if len(objects.parsed(tip).parents) > 1 and not copies:
        subject = objects.label_of(tip).subject
    else:
        subject = "Rewrite the run's commits" if new_base == base else f"Rebase onto {new_base[:7]}"
    commit = Commit(tip, Label(subject, "user"), objects.changes_between(since, tip))
    return Arrival(commit, Upstream(new_base, tuple(objects.between(expected, tip)), copies))


def carried(objects: Objects, commit: str, base: str, new_base: str, settled: str = "") -> tuple[str, list[str]]:
    """The commit as it would be on the new base, and the paths (from the top) where the two conflict.

    Those come from `settled` or else stay as the commit has them.
    """
    if base == new_base:
        return commit, []
    tree, conflicts = _combined(objects, base, commit, new_base, settled or commit)
    return objects.commit_like(objects.parsed(commit), tree, tuple(dict.fromkeys((commit, new_base)))), conflicts


def _combined(objects: Objects, fork: str, ours: str, theirs: str, settled: str) -> tuple[str, list[str]]:
    own, conflicts = objects.differences(fork, ours), []
    edits: dict[str, Entry | None] = {}
    for path, (old, new) in objects.differences(fork, theirs).items():
        mine = own[path][1] if path in own else old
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


def _merged_file(objects: Objects, old: Entry, ours: Entry, theirs: Entry) -> Entry | None:
    if {old.mode, ours.mode, theirs.mode} - {disk.FILE, disk.PROGRAM}:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "old", "theirs")]
        for file, entry in zip(files, (ours, old, theirs), strict=True):
            file.write_bytes(objects.read(entry.blob))
        if not objects.repository.succeeds("merge-file", "-q", *map(str, files)):
            return None
        return Entry(theirs.mode if ours.mode == old.mode else ours.mode, objects.write("blob", files[0].read_bytes()))
