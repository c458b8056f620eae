"""Turns the run's work into a branch for a pull request: one commit for each instruction, on the run's base."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.reports import account
from l2mac_tui.reports.pull_request import description
from l2mac_tui.reports.report import unlanded_work
from l2mac_tui.session.stored import StoredRun, follow_to
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.objects import Objects, message_bytes
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.text import count, one_line


@dataclass(frozen=True)
class Finished:
    branch: str
    news: str  # what to tell the user
    description: str  # for the pull request


class _Step(NamedTuple):
    """A stretch of the run's branch that becomes one commit."""

    owner: str | None  # an instruction's id, the hash of a commit that the user made, or None for their other changes
    last_commit: str
    message: str | None  # None keeps the commit's own message


class _Squashed(NamedTuple):
    tip: str
    commit_count: int


def finish(store: FileStore, stored: StoredRun, name: str | None) -> Finished:
    """Make the branch. This reads its own state from the journal, so it is safe on the git thread."""
    repository = store.repository
    state = stored.followed(store.objects).state
    if name is not None and not _is_branch_name(repository, name):
        raise Refusal(f"{name!r} cannot be the name of a branch.")

    squashed = _squash(store.objects, stored, state)
    if not squashed.commit_count:
        if unlanded_work(state):
            raise Refusal("No work has landed yet, so there is nothing to finish.")
        raise Refusal("The run has changed no file yet, so there is nothing to finish.")

    branch = name or repository.unused_branch(f"{state.start.branch}-final")
    _create_branch(repository, branch, squashed.tip)
    return Finished(branch, _news(state, branch, squashed.commit_count), description(state))


def _is_branch_name(repository: Repository, name: str) -> bool:
    if not name or name.startswith(("-", "@")):
        return False
    return repository.succeeds("check-ref-format", "--branch", name)


def _create_branch(repository: Repository, branch: str, tip: str) -> None:
    ref = f"refs/heads/{branch}"
    if repository.commit_named(ref) == tip:
        return
    # With an empty old value, git refuses to move a branch that exists.
    if not repository.succeeds("update-ref", ref, tip, ""):
        raise Refusal(f"The branch {branch} exists, or another is in its way. Choose another name.")


def _news(state: State, branch: str, commit_count: int) -> str:
    commits = count(commit_count, "commit")
    summary = (
        f"Made the branch {branch} with {commits}, one for each instruction and for changes of your own. "
        f"The work tree stays as it is. {unlanded_work(state)}"
    )
    return "\n".join([summary.rstrip(), *account.lines(state)])


def _squash(objects: Objects, stored: StoredRun, state: State) -> _Squashed:
    """Make one commit for each step. They have the run's dates, so finishing twice gives the same commits."""
    tip = _finished_base(objects, stored, state)
    commit_count = 0
    for step in _steps(objects, state):
        tree = _tree_on_base(objects, state, step.last_commit)
        if tree != objects.tree_of(tip):
            tip = _commit_step(objects, step, tree, parent=tip)
            commit_count += 1
    return _Squashed(tip, commit_count)


def _tree_on_base(objects: Objects, state: State, commit: str) -> str:
    """Return the commit's tree as it would be on the run's present base."""
    base = state.history.base
    head = state.position.head
    if commit == head:
        return objects.tree_of(head)
    fork = objects.repository.fork_of(commit, base) or base
    rebased = rebased_commit(objects, commit, fork, base, head)
    return objects.tree_of(rebased.commit)


def _commit_step(objects: Objects, step: _Step, tree: str, parent: str) -> str:
    original = objects.parsed(step.last_commit)
    if step.message:
        reworded = original._replace(message=message_bytes(step.message))
        return objects.commit_like(reworded, tree, (parent,))
    is_unchanged = original.parents == (parent,) and tree == objects.tree_of(step.last_commit)
    if is_unchanged:
        return step.last_commit
    return objects.commit_like(original, tree, (parent,))


def _steps(objects: Objects, state: State) -> list[_Step]:
    """Group the commits that the branch has now, so that what the user has amended or dropped stays gone."""
    history = state.history
    records = {record.commit.hash: record for record in history.commits if not record.upstream}
    from_upstream = {record.commit.hash for record in history.commits if record.upstream}
    steps: list[_Step] = []
    for commit in objects.repository.commits("--first-parent", state.position.head, f"^{history.base}"):
        record = records.get(history.originals.get(commit, commit))
        if record and record.abandoned:
            continue
        is_merge = commit in from_upstream and len(objects.parsed(commit).parents) > 1
        step = _step_for(objects, state, commit, record, is_merge=is_merge)

        # A step takes in its owner's earlier commits, with any outside edits, merges and restores among them.
        if len(steps) >= 2 and steps[-2].owner == step.owner and steps[-1].owner is None:
            del steps[-2:]
        if steps and steps[-1].owner == step.owner:
            del steps[-1]
        steps.append(step)
    return steps


def _step_for(objects: Objects, state: State, commit: str, record: CommitRecord | None, *, is_merge: bool) -> _Step:
    label = record.commit.label if record else objects.label_of(commit)
    instruction = state.registry.by_id.get(label.instruction or "")
    if instruction:
        summary = "Not completed."
        if instruction.completion:
            summary = instruction.completion.summary
        return _Step(instruction.id, commit, f"{one_line(instruction.title)}\n\n{summary}\n")

    is_outside_edit = record is not None and record.is_outside_edit
    if label.origin != "user" or is_merge or is_outside_edit:
        return _Step(None, commit, "Changes made by the user\n")
    return _Step(commit, commit, None)


def _finished_base(objects: Objects, stored: StoredRun, state: State) -> str:
    """Return the run's base or, if the run began on an earlier run's branch, that run in its finished form."""
    base = state.history.base
    earlier_runs = [other for other in stored.with_siblings() if other.number < stored.number]
    if not earlier_runs or not upstream.has_writes_not_landed(objects, base):
        return base
    for earlier in reversed(earlier_runs):
        with suppress(Refusal):
            run = earlier.followed(objects)
            seq = _moment_of_commit(run, state.start.base)
            if seq is not None and earlier.has_commits(run.state):
                run.view_at(seq)
                follow_to(run, objects, base)
                return _squash(objects, earlier, run.state).tip
    return base


def _moment_of_commit(run: MainRun, commit: str) -> int | None:
    """Return the event at which the run recorded the commit. For its last commit, return the end of the run."""
    history = run.state.history
    original = history.originals.get(commit, commit)
    seqs = [record.seq for record in history.commits if record.commit.hash in (commit, original)]
    if not seqs:
        return None
    if seqs[-1] < history.commits[-1].seq:
        return seqs[-1]
    return len(run.events)
