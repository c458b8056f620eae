"""Follows the run's branch through the user's commits, merges and rebases.

The base is the commit that holds everything which is not the run's own work.
"""

from collections import defaultdict

from l2mac_tui.journal.records import Commit, Label, Upstream
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import combined, rebased_commit
from l2mac_tui.store.records import INSTRUCTION_TRAILER, FoundCommit

_NOT_OF_A_RUN = ("--exclude=l2mac[/-]*", "--branches", "--exclude=*/l2mac[/-]*", "--remotes", "--tags")
# Where work lands. Any other branch that has the run's commits is taken for the user's backup or side line.
_TRUNKS = tuple(
    f"--glob=refs/{place}/{name}"
    for place in ("heads", "remotes/*")
    for name in ("mai[n]", "maste[r]", "trun[k]", "develo[p]", "HEA[D]")  # git wants a pattern
)


def follow(objects: Objects, since: str, base: str, tip: str) -> tuple[FoundCommit, ...]:
    """How the branch came from `since` to `tip`."""
    repository = objects.repository
    if since == tip:
        return ()
    if not repository.is_ancestor(since, tip):
        return _rewritten(objects, since, base, tip)
    descendants = set(repository.commits("--ancestry-path", f"{since}..{tip}"))
    line = [name for name in repository.commits("--first-parent", f"{since}..{tip}") if name in descendants]
    own = _unshared(objects, tip, since) if since == base else _not_landed(objects, tip, since)
    found_commits: list[FoundCommit] = []
    if shared := [name for name in line if name not in own]:  # the branch was moved forward, with no merge
        found_commits.append(
            _found_commit(objects, since, base, shared[-1], shared[-1], f"Move on to {shared[-1][:7]}")
        )
        since = base = shared[-1]
    for name in line[len(shared) :]:
        label = objects.label_of(name)
        if merged := _base_after(objects, name, since, base):
            found_commits.append(_found_commit(objects, since, base, name, merged, label.subject))
            base = merged
        else:
            found_commits.append(FoundCommit(Commit(name, label, objects.changes_between(since, name))))
        since = name
    return tuple(found_commits)


def _unshared(objects: Objects, tip: str, since: str) -> set[str]:
    """The commits that only runs' branches have."""
    return set(objects.repository.commits(tip, "--not", since, *_NOT_OF_A_RUN))


def _not_landed(objects: Objects, tip: str, *known: str) -> set[str]:
    return set(objects.repository.commits(tip, "--not", *known, *_TRUNKS))


def has_writes_not_landed(objects: Objects, tip: str) -> bool:
    return bool(objects.repository.commits("-1", f"--grep=^{INSTRUCTION_TRAILER}: ", tip, "--not", *_TRUNKS))


def _base_after(objects: Objects, merge: str, before: str, base: str) -> str | None:
    """None unless the commit merges a trunk, or a branch that has none of the run's work."""
    repository = objects.repository
    stored = objects.parsed(merge)
    new_base = None
    for other in stored.parents if len(stored.parents) > 1 else ():
        fork = repository.fork_of(before, other)
        if (
            other == before
            or not fork
            or (not repository.is_ancestor(fork, base) and _not_landed(objects, other, fork))
        ):
            continue
        tree = objects.tree_of(other)
        if not repository.is_ancestor(base, other):
            tree, _ = combined(objects, repository.fork_of(base, other) or fork, base, other, merge)
        base = new_base = other if tree == objects.tree_of(other) else objects.commit_like(stored, tree, (base, other))
    return new_base


def _rewritten(objects: Objects, since: str, base: str, tip: str) -> tuple[FoundCommit, ...]:
    repository = objects.repository
    old = repository.commits("--first-parent", since, f"^{base}")
    line = repository.commits("--first-parent", tip, f"^{since}")
    unshared = _unshared(objects, tip, since)
    # Upstream may have picked some of the run's commits. If it has the tip too, only copies tell whose is what.
    candidates = [name for name in line if name in unshared] if unshared else line
    copies = _copies(objects, old, candidates)
    is_whole = bool(old) and old[0] in copies.values()  # then whatever stands before the first copy is not the run's
    first = next((name for name in candidates if name in copies or (unshared and not is_whole)), None)
    new_base = next(iter(objects.parsed(first).parents), base) if first else tip
    new_base = base if new_base in old else new_base  # only the run's later commits were rewritten
    subject = "Rewrite the run's commits" if new_base == base else f"Rebase onto {new_base[:7]}"
    # What follows the copy of the run's last commit was committed in the ordinary way.
    last = next((name for name in reversed(line) if name in copies), tip)
    last = last if copies.get(last) == since else tip
    return _found_commit(objects, since, base, last, new_base, subject, copies), *follow(objects, last, new_base, tip)


def _copies(objects: Objects, old: list[str], new: list[str]) -> dict[str, str]:
    """A rebase keeps each commit's author, date and message. Alike ones are paired from the end."""
    waiting: defaultdict[tuple[bytes, bytes], list[str]] = defaultdict(list)
    for name in old:
        waiting[objects.parsed(name).identity].append(name)
    return {name: alike.pop() for name in reversed(new) if (alike := waiting.get(objects.parsed(name).identity))}


def _found_commit(
    objects: Objects, since: str, base: str, tip: str, new_base: str, subject: str, copies: dict[str, str] | None = None
) -> FoundCommit:
    own = objects.between(rebased_commit(objects, since, base, new_base).commit, tip)
    commit = Commit(tip, Label(subject, "user"), objects.changes_between(since, tip))
    return FoundCommit(commit, Upstream(new_base, tuple(own), copies or {}))
