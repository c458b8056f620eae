"""Puts back what an agent's process has changed against the team's deny rules, where no mount could stop it."""

from l2mac_tui.domains import prompt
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


class DeniedChanges:
    """The process's commit stays in the history, so nothing is lost if a change was the user's after all."""

    def __init__(self, workspace: Workspace, runner: Runner, commit: Commit | None) -> None:
        self._workspace = workspace
        self._runner = runner
        self._commit = commit
        self._paths: list[str] = []

    async def find(self) -> None:
        commit = self._commit
        if commit and self._runner.store.denied.rules.used:
            self._paths = await self._workspace.call(lambda store: _denied_among(store, self._runner, commit.paths))

    @property
    def for_agent(self) -> str:
        if not self._paths:
            return ""
        return prompt("put_back", paths=brief_list(self._paths))

    async def put_back(self, run: Run) -> None:
        """Call this once the process's own commit has been recorded."""
        if not self._commit or not self._paths:
            return
        label = Label("Put back files that the team's rules deny", "command", self._commit.label.instruction)
        _, effects = await run_guarded(
            run, self._workspace, self._runner, label, None, lambda: self._workspace.call(self._restore)
        )
        self._workspace.end_command(effects)
        text = (
            f"Put back {brief_list(self._paths)}, which the team's rules deny. {self._commit.hash[:8]} has the change."
        )
        run.signal(Notice(text))

    def _restore(self, store: FileStore) -> None:
        assert self._commit
        differences = store.objects.between(f"{self._commit.hash}^", self._commit.hash)
        # Removals come first, since a new file may stand where a folder was.
        for path in sorted(self._paths, key=lambda path: differences[path][0] is not None):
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
