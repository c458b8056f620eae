"""Puts back what an agent's process has changed against the team's deny rules, where no mount could stop it."""

from functools import partial

from l2mac_tui.environment.runner import Runner
from l2mac_tui.journal.records import Commit, Label
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_lock_file
from l2mac_tui.text import brief_list
from l2mac_tui.workspace.guarded_process import run_guarded
from l2mac_tui.workspace.protocols import Workspace


async def denied_changes(workspace: Workspace, runner: Runner, commit: Commit | None) -> list[str]:
    """Return the paths in a process's commit that it had no right to change."""
    if not commit or not runner.store.denied.rules.used:
        return []
    return await workspace.call(lambda store: _denied_among(store, runner, commit.paths))


async def put_back(run: Run, workspace: Workspace, runner: Runner, commit: Commit, paths: list[str]) -> None:
    """Undo the commit's changes to these paths, once it has been recorded.

    It stays in the history, so nothing is lost if a change was the user's after all.
    """
    label = Label("Put back files that the team's rules deny", "command", commit.label.instruction)
    restore = partial(_restore, commit.hash, paths)
    _, effects = await run_guarded(run, workspace, runner, label, None, lambda: workspace.call(restore))
    workspace.end_command(effects)
    run.signal(Notice(f"Put back {brief_list(paths)}, which the team's rules deny. {commit.hash[:8]} has the change."))


def _restore(commit: str, paths: list[str], store: FileStore) -> None:
    differences = store.objects.between(f"{commit}^", commit)
    # Removals come first, since a new file may stand where a folder was.
    for path in sorted(paths, key=lambda path: differences[path][0] is not None):
        old, new = differences[path]
        if not store.holds(path, new):
            continue
        if old is None:
            disk.remove(store.root, [path])
        elif not disk.is_blocked(store.root, path):
            disk.put(store.root, path, old.mode, store.conversions.to_disk(path, store.objects.read(old.blob)))


def _denied_among(store: FileStore, runner: Runner, paths: list[str]) -> list[str]:
    denied = runner.store.denied
    exempt = runner.writable_paths
    if runner.sandboxed:  # only the user can have changed these
        exempt.update(runner.store.names_of([*denied.read_only, *denied.hidden, *denied.rule_files]))
    if set(store.deny_rules.used).issuperset(denied.rules.used):  # the user may just have added a rule
        exempt.update(runner.store.names_of(denied.rule_files))
    found = []
    for path in paths:
        is_denied = denied.rules.against_changes_by_commands(store.from_top(path))
        if is_denied and not is_lock_file(path) and not disk.is_within(path, exempt):
            found.append(path)
    return found
