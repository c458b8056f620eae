"""Follows the run's branch through the user's commits, merges and rebases.

The base is the commit that holds everything which is not the run's own work.
"""

from collections import defaultdict

from l2mac_tui.journal.records import Commit, Label, Upstream
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import merge_trees, rebased_commit
from l2mac_tui.store.records import INSTRUCTION_TRAILER, FoundCommit

_REFS_NOT_OF_A_RUN = ("--exclude=l2mac[/-]*", "--branches", "--exclude=*/l2mac[/-]*", "--remotes", "--tags")
# Work lands on a trunk. Any other branch that has the run's commits is taken for the user's backup or side line.
_TRUNK_NAMES = ("mai[n]", "maste[r]", "trun[k]", "develo[p]", "HEA[D]")  # git wants a pattern
_TRUNKS = (
    *(f"--glob=refs/heads/{name}" for name in _TRUNK_NAMES),
    *(f"--glob=refs/remotes/*/{name}" for name in _TRUNK_NAMES),
)
_SHORT_HASH = 7


def follow(objects: Objects, since: str, base: str, tip: str) -> tuple[FoundCommit, ...]:
    """Return the steps by which the branch came from `since` to `tip`."""
    repository = objects.repository
    if since == tip:
        return ()
    if not repository.is_ancestor(since, tip):
        return _follow_rewrite(objects, since, base, tip)

    descendants = set(repository.commits("--ancestry-path", f"{since}..{tip}"))
    first_parents = repository.commits("--first-parent", f"{since}..{tip}")
    new_commits = [commit for commit in first_parents if commit in descendants]
    own = _own_commits(objects, since, base, tip)
    shared = [commit for commit in new_commits if commit not in own]

    steps = []
    if shared:  # the branch was fast-forwarded, with no merge
        new_base = shared[-1]
        steps.append(_upstream_step(objects, since, base, new_base, new_base, f"Move on to {new_base[:_SHORT_HASH]}"))
        since = new_base
        base = new_base
    for commit in new_commits[len(shared) :]:
        label = objects.label_of(commit)
        merged_base = _base_after_merge(objects, commit, since, base)
        if merged_base:
            steps.append(_upstream_step(objects, since, base, commit, merged_base, label.subject))
            base = merged_base
        else:
            steps.append(FoundCommit(Commit(commit, label, objects.changes_between(since, commit))))
        since = commit
    return tuple(steps)


def has_writes_not_landed(objects: Objects, tip: str) -> bool:
    """Tell whether an instruction's commit is on no trunk yet."""
    return bool(objects.repository.commits("-1", f"--grep=^{INSTRUCTION_TRAILER}: ", tip, "--not", *_TRUNKS))


def _own_commits(objects: Objects, since: str, base: str, tip: str) -> set[str]:
    """Return the new commits that were made on the run's branch, and did not come from upstream."""
    if since == base:
        return _only_on_run_branches(objects, tip, since)
    return _not_landed(objects, tip, since)


def _only_on_run_branches(objects: Objects, tip: str, since: str) -> set[str]:
    return set(objects.repository.commits(tip, "--not", since, *_REFS_NOT_OF_A_RUN))


def _not_landed(objects: Objects, tip: str, since: str) -> set[str]:
    return set(objects.repository.commits(tip, "--not", since, *_TRUNKS))


def _base_after_merge(objects: Objects, commit: str, previous: str, base: str) -> str | None:
    """Return the new base if the commit merges a trunk, or a branch that has none of the run's work."""
    repository = objects.repository
    stored = objects.parsed(commit)
    if len(stored.parents) <= 1:
        return None
    new_base = None
    for parent in stored.parents:
        fork = repository.fork_of(previous, parent)
        if parent == previous or not fork:
            continue
        has_runs_work = not repository.is_ancestor(fork, base)
        if has_runs_work and _not_landed(objects, parent, fork):
            continue
        tree = objects.tree_of(parent)
        if not repository.is_ancestor(base, parent):
            fork_of_base = repository.fork_of(base, parent) or fork
            tree = merge_trees(objects, fork_of_base, base, parent, settled=commit).tree
        new_base = parent
        if tree != objects.tree_of(parent):
            new_base = objects.commit_like(stored, tree, (base, parent))
        base = new_base
    return new_base


def _follow_rewrite(objects: Objects, since: str, base: str, tip: str) -> tuple[FoundCommit, ...]:
    """Return the steps for a branch that no longer has `since`, as after a rebase, an amend or a reset."""
    repository = objects.repository
    old_commits = repository.commits("--first-parent", since, f"^{base}")
    new_commits = repository.commits("--first-parent", tip, f"^{since}")
    unshared = _only_on_run_branches(objects, tip, since)
    # Upstream may have picked some of the run's commits. If it has the tip too, only copies tell whose is what.
    candidates = new_commits
    if unshared:
        candidates = [commit for commit in new_commits if commit in unshared]
    copies = _find_copies(objects, old_commits, candidates)

    # If the run's first commit has a copy, whatever stands before the first copy is not the run's.
    is_first_copied = bool(old_commits) and old_commits[0] in copies.values()
    own = candidates
    if is_first_copied or not unshared:
        own = [commit for commit in candidates if commit in copies]
    new_base = tip
    if own:
        parents = objects.parsed(own[0]).parents
        new_base = parents[0] if parents else base
    if new_base in old_commits:  # only the run's later commits were rewritten
        new_base = base
    subject = f"Rebase onto {new_base[:_SHORT_HASH]}"
    if new_base == base:
        subject = "Rewrite the run's commits"

    # What follows the copy of the run's last commit was committed in the ordinary way.
    copied = [commit for commit in new_commits if commit in copies]
    last_rewritten = tip
    if copied and copies[copied[-1]] == since:
        last_rewritten = copied[-1]
    rewrite = _upstream_step(objects, since, base, last_rewritten, new_base, subject, copies)
    return rewrite, *follow(objects, last_rewritten, new_base, tip)


def _find_copies(objects: Objects, old_commits: list[str], new_commits: list[str]) -> dict[str, str]:
    """Map each new commit to the old one that it is a copy of.

    A rebase keeps each commit's author, date and message. Commits that are alike in these are paired from the end.
    """
    unpaired: defaultdict[tuple[bytes, bytes], list[str]] = defaultdict(list)
    for commit in old_commits:
        unpaired[objects.parsed(commit).identity].append(commit)
    copies = {}
    for commit in reversed(new_commits):
        alike = unpaired.get(objects.parsed(commit).identity)
        if alike:
            copies[commit] = alike.pop()
    return copies


def _upstream_step(
    objects: Objects, since: str, base: str, tip: str, new_base: str, subject: str, copies: dict[str, str] | None = None
) -> FoundCommit:
    """Describe a step from `since` to `tip` that may have moved the base."""
    expected = rebased_commit(objects, since, base, new_base).commit
    own_paths = tuple(objects.between(expected, tip))
    commit = Commit(tip, Label(subject, "user"), objects.changes_between(since, tip))
    return FoundCommit(commit, Upstream(new_base, own_paths, copies or {}))
