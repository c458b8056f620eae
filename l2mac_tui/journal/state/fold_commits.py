"""How the state changes when a change to the files begins, is committed or is rolled back."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Commit
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.position import Allowance, Position
from l2mac_tui.journal.state.run_state import State


def begin(position: Position, intent: ev.Intent) -> None:
    position.intent = intent
    if isinstance(intent, ev.CommandBegan):
        position.checks_reusable = False


def add_commit(state: State, event: ev.Committed, abandoned: bool) -> None:
    commit = event.commit
    origin = commit.label.origin
    history = state.history
    position = state.position

    upstream = None
    if isinstance(event, ev.Integrated):
        upstream = event.upstream
        history.follow(upstream)
    is_undone = abandoned and not upstream  # no rollback undoes a merge or a rebase
    record = CommitRecord(
        seq=state.seq,
        commit=commit,
        parent=position.head,
        abandoned=is_undone,
        is_users=origin == "user" or event.maybe_users,
        is_outside_edit=event.outside_edit,
        base=history.base,
        upstream=upstream,
        has_landed=history.is_landing and origin != "user",
    )
    history.add(record)
    position.head = commit.hash

    # Going back returns to an earlier version of the files. Restoring files alone makes a new one, and then the
    # intent is still open.
    is_going_back = origin == "rollback" and not position.intent
    if commit.changes and not is_undone and not state.lane and not is_going_back:
        state.review.files_version += 1
    if not abandoned:
        _update_position(position, commit)


def _update_position(position: Position, commit: Commit) -> None:
    origin = commit.label.origin
    paths = commit.paths
    if origin == "user":
        position.note_outside_changes(paths, "edited")
        return

    intent = position.intent
    position.intent = None
    if isinstance(intent, ev.RollbackBegan) and intent.to is None:
        position.note_outside_changes(paths, "restored")
    elif origin != "rollback":
        position.allowance = Allowance(turns=position.allowance.turns)
        position.written_since_checks.update(paths)
    if origin == "command" and position.agent:
        for path in paths:
            position.agent.seen.pop(path, None)


def end_rollback(state: State, event: ev.RolledBack) -> None:
    state.running = False
    state.position.intent = None
    if event.kept:
        state.review.files_version += 1
        state.position.note_outside_changes(event.kept, "edited")
