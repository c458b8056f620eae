"""The run's work as a branch fit for a pull request: one commit for each instruction, on the run's base."""

from contextlib import suppress
from dataclasses import dataclass

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state import CommitRecord, State
from l2mac_tui.reports.narration import unchecked_changes
from l2mac_tui.reports.pull_request import description
from l2mac_tui.session.stored import StoredRun, follow_to
from l2mac_tui.store import upstream
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.objects import Objects, message_bytes
from l2mac_tui.text import count, one_line


@dataclass(frozen=True)
class Finished:
    branch: str
    news: str
    description: str


def _steps(state: State) -> list[tuple[CommitRecord, str | None]]:
    """The last commit of each step, and its message; none for a commit of the user's own, which keeps its message.

    Outside edits, merges and restores amid an instruction's commits are part of it.
    """
    steps: list[tuple[str | None, CommitRecord, str | None]] = []
    for record in state.history.commits:
        label = record.commit.label
        if record.abandoned:
            continue
        message: str | None
        if instruction := state.registry.by_id.get(label.instruction or ""):
            summary = instruction.completion.summary if instruction.completion else "Not completed."
            owner, message = label.instruction, f"{one_line(instruction.title)}\n\n{summary}\n"
        elif label.origin != "user" or record.is_outside_edit or record.upstream:
            owner, message = None, "Changes made by the user\n"
        else:
            owner, message = record.commit.hash, None
        if message and owner and [step[0] for step in steps[-2:]] == [owner, None]:
            steps.pop()
        if steps and steps[-1][0] == owner:
            steps.pop()
        steps.append((owner, record, message))
    return [(record, message) for _, record, message in steps]


def _squashed(objects: Objects, stored: StoredRun, state: State) -> tuple[str, int]:
    """Its last commit, and their number. Dates are the run's, so finishing twice gives the same commits."""
    base, made = state.history.base, 0
    tip = _without_earlier_writes(objects, stored, state)
    for record, message in _steps(state):
        tree = objects.tree_of(upstream.carried(objects, record.commit.hash, record.base, base, state.position.head)[0])
        model = objects.parsed(record.commit.hash)
        if tree == objects.tree_of(tip):
            continue
        model = model._replace(message=message_bytes(message)) if message else model
        is_in_place = not message and model.parents == (tip,) and tree == objects.tree_of(record.commit.hash)
        tip, made = record.commit.hash if is_in_place else objects.commit_like(model, tree, (tip,)), made + 1
    return tip, made


def _without_earlier_writes(objects: Objects, stored: StoredRun, state: State) -> str:
    """The base or, where the run began on an earlier run's branch, that run in its finished form."""
    base = state.history.base
    if not any(objects.label_of(name).instruction for name in upstream.unshared(objects, base)):
        return base
    for earlier in reversed([other for other in stored.others() if other.number < stored.number]):
        with suppress(Refusal):
            run = earlier.followed(objects)
            history = run.state.history
            began_at = history.originals.get(state.start.base, state.start.base)
            seqs = [r.seq for r in history.commits if r.commit.hash in (state.start.base, began_at)]
            if seqs and earlier.has_commits(run.state):
                run.state = run.state_at(seqs[-1] if seqs[-1] < history.commits[-1].seq else len(run.events))
                follow_to(run, objects, base)
                return _squashed(objects, earlier, run.state)[0]
    return base


def finish(store: FileStore, stored: StoredRun, name: str | None) -> Finished:
    repository, state = store.repository, stored.followed(store.objects).state
    if name is not None and (name[:1] in "-@" or not repository.succeeds("check-ref-format", "--branch", name)):
        raise Refusal(f"{name!r} cannot be the name of a branch.")
    tip, made = _squashed(store.objects, stored, state)
    if not made:
        raise Refusal("The run has changed no file yet, so there is nothing to finish.")
    branch = name or repository.unused_branch(f"{state.start.branch}-final")
    if repository.commit_named(f"refs/heads/{branch}") != tip and not repository.succeeds(
        "update-ref", f"refs/heads/{branch}", tip, ""
    ):
        raise Refusal(f"The branch {branch} exists, or another is in its way. Choose another name.")
    news = (
        f"Made the branch {branch} with {count(made, 'commit')}, one for each instruction and for changes of your own. "
        f"The work tree stays as it is.{unchecked_changes(state)}"
    )
    return Finished(branch, news, description(state))
