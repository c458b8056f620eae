"""The run's work as a branch fit for a pull request: one commit for each instruction, on the run's base."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account
from l2mac_tui.reports.pull_request import description
from l2mac_tui.reports.report import unlanded_work
from l2mac_tui.session.stored import StoredRun, follow_to
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import upstream
from l2mac_tui.store.git.objects import Objects, message_bytes
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.text import count, one_line


@dataclass(frozen=True)
class Finished:
    branch: str
    news: str
    description: str


class _Step(NamedTuple):
    owner: str | None  # an instruction, a commit of the user's own, or none for their other changes
    commit: str  # its last
    message: str | None  # none: the commit keeps its own


def _steps(objects: Objects, state: State) -> list[_Step]:
    """From the commits that the branch has now, so that what the user has amended or dropped stays gone."""
    history = state.history
    records = {record.commit.hash: record for record in history.commits if not record.upstream}
    merges = {record.commit.hash for record in history.commits if record.upstream}
    steps: list[_Step] = []
    for name in objects.repository.commits("--first-parent", state.position.head, f"^{history.base}"):
        record = records.get(history.originals.get(name, name))
        if record and record.abandoned:
            continue
        label = record.commit.label if record else objects.label_of(name)
        is_merge = name in merges and len(objects.parsed(name).parents) > 1
        if item := state.registry.by_id.get(label.instruction or ""):
            summary = item.completion.summary if item.completion else "Not completed."
            step = _Step(item.id, name, f"{one_line(item.title)}\n\n{summary}\n")
        elif label.origin != "user" or is_merge or (record and record.is_outside_edit):
            step = _Step(None, name, "Changes made by the user\n")
        else:
            step = _Step(name, name, None)
        # It takes in its owner's earlier commits, with any outside edits, merges and restores among them.
        for joined in ([step.owner, None], [step.owner]):
            if [earlier.owner for earlier in steps[-len(joined) :]] == joined:
                del steps[-len(joined) :]
        steps.append(step)
    return steps


def _squashed(objects: Objects, stored: StoredRun, state: State) -> tuple[str, int]:
    """Its last commit, and their number. Dates are the run's, so finishing twice gives the same commits."""
    base = state.history.base
    head = state.position.head
    made = 0
    tip = _without_earlier_writes(objects, stored, state)
    for _, commit, message in _steps(objects, state):
        fork = objects.repository.fork_of(commit, base) or base
        tree = objects.tree_of(head if commit == head else rebased_commit(objects, commit, fork, base, head).commit)
        model = objects.parsed(commit)
        if tree == objects.tree_of(tip):
            continue
        model = model._replace(message=message_bytes(message)) if message else model
        is_in_place = not message and model.parents == (tip,) and tree == objects.tree_of(commit)
        tip = commit if is_in_place else objects.commit_like(model, tree, (tip,))
        made = made + 1
    return tip, made


def _without_earlier_writes(objects: Objects, stored: StoredRun, state: State) -> str:
    """The base or, where the run began on an earlier run's branch, that run in its finished form."""
    base = state.history.base
    earlier_runs = [other for other in stored.with_siblings() if other.number < stored.number]
    if not (earlier_runs and upstream.has_writes_not_landed(objects, base)):
        return base
    for earlier in reversed(earlier_runs):
        with suppress(Refusal):
            run = earlier.followed(objects)
            history = run.state.history
            began_at = history.originals.get(state.start.base, state.start.base)
            seqs = [r.seq for r in history.commits if r.commit.hash in (state.start.base, began_at)]
            if seqs and earlier.has_commits(run.state):
                run.stand_at(seqs[-1] if seqs[-1] < history.commits[-1].seq else len(run.events))
                follow_to(run, objects, base)
                return _squashed(objects, earlier, run.state)[0]
    return base


def finish(store: FileStore, stored: StoredRun, name: str | None) -> Finished:
    repository = store.repository
    state = stored.followed(store.objects).state
    if name is not None and (name[:1] in "-@" or not repository.succeeds("check-ref-format", "--branch", name)):
        raise Refusal(f"{name!r} cannot be the name of a branch.")
    tip, made = _squashed(store.objects, stored, state)
    if not made:
        why = "No work has landed" if unlanded_work(state) else "The run has changed no file"
        raise Refusal(f"{why} yet, so there is nothing to finish.")
    branch = name or repository.unused_branch(f"{state.start.branch}-final")
    if repository.commit_named(f"refs/heads/{branch}") != tip and not repository.succeeds(
        "update-ref", f"refs/heads/{branch}", tip, ""
    ):
        raise Refusal(f"The branch {branch} exists, or another is in its way. Choose another name.")
    unlanded = f" {unlanded_work(state)}".rstrip()
    news = (
        f"Made the branch {branch} with {count(made, 'commit')}, one for each instruction and for changes of your own. "
        f"The work tree stays as it is.{unlanded}"
    )
    news = "\n".join([news, *account.lines(state)])
    return Finished(branch, news, description(state))
