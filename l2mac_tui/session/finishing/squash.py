"""Turns the run's many commits into one for each instruction, on the run's base. No branch moves."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.finishing.declared_style import style_of
from l2mac_tui.session.finishing.messages import Change, Wording
from l2mac_tui.session.finishing.ticket import read_ticket
from l2mac_tui.session.stored import StoredRun, follow_to
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.objects import ADDRESS_OF_NOBODY, Objects, StoredCommit, message_bytes
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.store.records import ORIGIN_TRAILER

USERS_TYPE = "chore"  # for the user's own changes, since nothing says what they are for
_AUTHOR = re.compile(r"author (?P<name>.*?) ?<(?P<email>.*)> (?P<date>.*)")


class Author(NamedTuple):
    name: str
    email: str
    date: str


class Planned(NamedTuple):
    """A commit of the finished branch, before any hook has seen it."""

    commit: str
    parent: str
    change: Change | None  # None for a commit that the user made, which keeps its message


class Squashed(NamedTuple):
    base: str
    commits: list[Planned]  # with those of the earlier runs that this one began on
    own_count: int  # how many are this run's
    wording: Wording

    @property
    def tip(self) -> str:
        if not self.commits:
            return self.base
        return self.commits[-1].commit


class _Step(NamedTuple):
    """A stretch of the run's branch that becomes one commit."""

    owner: str | None  # an instruction's id, the hash of a commit that the user made, or None for their other changes
    last_commit: str
    change: Change | None  # None keeps the commit's own message


def squash(objects: Objects, stored: StoredRun, state: State, branch: str, ends: Collection[str] = ()) -> Squashed:
    """Make one commit for each step. They have the run's dates, so finishing twice gives the same commits.

    `branch` is the name that the user has chosen, if any. It may name a ticket.
    A step never goes on past one of the run's commits in `ends`.
    """
    base, commits = _finished_base(objects, stored, state, branch)
    earlier_count = len(commits)
    tip = commits[-1].commit if commits else base
    wording = Wording(style_of(objects.repository, base), read_ticket(state.task, branch))
    for step in _steps(objects, state, ends):
        tree = _tree_on_base(objects, state, step.last_commit)
        if tree != objects.tree_of(tip):
            commits.append(_commit_step(objects, step, tree, tip, wording))
            tip = commits[-1].commit
    return Squashed(base, commits, len(commits) - earlier_count, wording)


def author_of(commit: StoredCommit) -> Author:
    found = _AUTHOR.match(commit.people.decode(errors="replace"))
    if not found:
        return Author("", ADDRESS_OF_NOBODY, "")
    return Author(found["name"], found["email"], found["date"])


def _tree_on_base(objects: Objects, state: State, commit: str) -> str:
    """Return the commit's tree as it would be on the run's present base."""
    base = state.history.base
    head = state.position.head
    if commit == head:
        return objects.tree_of(head)
    fork = objects.repository.fork_of(commit, base) or base
    rebased = rebased_commit(objects, commit, fork, base, head)
    return objects.tree_of(rebased.commit)


def _commit_step(objects: Objects, step: _Step, tree: str, parent: str, wording: Wording) -> Planned:
    original = objects.parsed(step.last_commit)
    if not step.change:
        is_unchanged = original.parents == (parent,) and tree == objects.tree_of(step.last_commit)
        if is_unchanged:
            return Planned(step.last_commit, parent, None)
        return Planned(objects.commit_like(original, tree, (parent,)), parent, None)

    change = step.change.with_files(objects.differences(parent, tree))
    author = author_of(original)
    signer = ""
    if author.email != ADDRESS_OF_NOBODY:
        signer = f"{author.name} <{author.email}>"
    reworded = original._replace(message=message_bytes(wording.message(change, signer)))
    return Planned(objects.commit_like(reworded, tree, (parent,)), parent, change)


def _steps(objects: Objects, state: State, ends: Collection[str]) -> list[_Step]:
    """Group the commits that the branch has now, so that what the user has amended or dropped stays gone."""
    history = state.history
    records = {record.commit.hash: record for record in history.commits if not record.upstream}
    from_upstream = {record.commit.hash for record in history.commits if record.upstream}
    ended: list[_Step] = []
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
        if commit in ends:
            ended += steps
            steps = []
    return ended + steps


def _step_for(objects: Objects, state: State, commit: str, record: CommitRecord | None, *, is_merge: bool) -> _Step:
    label = record.commit.label if record else objects.label_of(commit)
    instruction = state.registry.by_id.get(label.instruction or "")
    if instruction:
        summary = "Not completed."
        if instruction.completion:
            summary = instruction.completion.summary
        known_type = "fix" if instruction.author == "reviewer" else ""
        return _Step(instruction.id, commit, Change(instruction.title, summary, known_type=known_type))

    is_outside_edit = record is not None and record.is_outside_edit
    if label.origin != "user" or is_merge or is_outside_edit:
        return _Step(None, commit, Change("Changes made by the user", known_type=USERS_TYPE))

    # We wrote the message of the commit that saved the user's work before the run.
    trailer = f"{ORIGIN_TRAILER}: user"
    if objects.parsed(commit).message == message_bytes(f"{label.subject}\n\n{trailer}\n"):
        return _Step(commit, commit, Change(label.subject, trailer, known_type=USERS_TYPE))
    return _Step(commit, commit, None)


def _finished_base(objects: Objects, stored: StoredRun, state: State, branch: str) -> tuple[str, list[Planned]]:
    """Return the run's base. If the run began on an earlier run's branch, return that run's base and its commits."""
    base = state.history.base
    earlier_runs = [other for other in stored.with_siblings() if other.number < stored.number]
    if not earlier_runs or not upstream.has_writes_not_landed(objects, base):
        return base, []
    for earlier in reversed(earlier_runs):
        with suppress(Refusal):
            run = earlier.followed(objects)
            seq = _moment_of_commit(run, state.start.base)
            if seq is not None and earlier.has_commits(run.state):
                run.view_at(seq)
                follow_to(run, objects, base)
                squashed = squash(objects, earlier, run.state, branch)
                return squashed.base, squashed.commits
    return base, []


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
