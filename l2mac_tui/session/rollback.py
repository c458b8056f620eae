"""Makes a rollback, and holds the types that describe one. `rollback_preview` works out what it would change."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun
from l2mac_tui.session.data_rollback import DataPlan, plan_data
from l2mac_tui.session.points import Point
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.rebase import rebased_commit
from l2mac_tui.text import brief_list, count, one_line
from l2mac_tui.workspace.main_workspace import MainWorkspace

_MOST_FILES_LISTED = 200


@dataclass(frozen=True)
class Scope:
    """How much goes back."""

    files_only: bool = False  # the position and the agent's context stay
    only: str | None = None  # just this file goes back
    keep_mine: bool = False  # the user's own edits stay
    trust_commands: bool = False  # what changed during an agent's command counts as the command's work, not the user's


@dataclass(frozen=True)
class Preview:
    """What a rollback would change."""

    point: Point
    changes: dict[str, str]  # path to "restored", "removed", "brought back" or "permissions"
    mine: list[str]  # the changing paths that the user has edited
    perhaps_mine: list[str]  # the changing paths that the user may have edited while a process ran
    conflicts: list[str]  # the paths where going back drops what a merge or a rebase brought
    undone: list[Instruction]
    redone: list[Instruction]
    cost: float
    staying: dict[str, list[str]]  # the paths that cannot go back, by the sentence that says why
    reached_outside: bool  # a process could change what lies outside the store
    server_calls: list[str]  # the subjects of the MCP calls that could do so too

    def lines(self, scope: Scope) -> list[str]:
        """Describe the rollback above a prompt. What they must not miss comes last, where it stays in sight."""
        return self.file_lines(scope) + self.consequences(scope)

    def _kept(self, scope: Scope) -> set[str]:
        if scope.keep_mine:
            return {*self.mine, *self.perhaps_mine}
        return set()

    def consequences(self, scope: Scope) -> list[str]:
        if self.point.unlanded:
            lines = ["Only this instruction goes back. It has not landed, so your files stay as they are."]
        else:
            lines = self._users_work_lines(self._kept(scope))

        if scope.files_only or scope.only:
            lines.append("The position and the agent's context stay. The agent is told.")
        else:
            lines += self._instruction_lines()

        for reason, paths in self.staying.items():
            if paths:
                lines.append(f"{reason}: {brief_list(paths)}")
        if self.reached_outside:
            lines.append("Processes ran with the network or with no sandbox. What they did outside the store stays.")
        if self.server_calls:
            tools = brief_list(dict.fromkeys(self.server_calls))
            lines.append(f"MCP calls cannot be rolled back. What these did outside the store stays: {tools}")
        return lines

    def file_lines(self, scope: Scope) -> list[str]:
        if self.point.unlanded:
            return []
        kept = self._kept(scope)
        changes = [f"  {what:12} {path}" for path, what in self.changes.items() if path not in kept]
        heading = f"{count(len(changes), 'file')} will change"
        if not changes:
            return [heading]
        lines = [f"{heading}:", *changes[:_MOST_FILES_LISTED]]
        if len(changes) > _MOST_FILES_LISTED:
            lines.append(f"  and {len(changes) - _MOST_FILES_LISTED:,} more")
        return lines

    def _users_work_lines(self, kept: set[str]) -> list[str]:
        lines = []
        if self.mine and kept:
            lines.append(f"Your own edits stay as they are: {brief_list(self.mine)}")
        elif self.mine:
            lines.append(f"Your own edits go back too, and remain in the history: {brief_list(self.mine)}")
        if self.perhaps_mine and kept:
            paths = brief_list(self.perhaps_mine)
            lines.append(f"These changed while a process ran, perhaps by you, and stay as they are: {paths}")
        conflicts = [path for path in self.conflicts if path not in kept]
        if conflicts:
            lines.append(f"What you merged or rebased onto conflicts here, and goes too: {brief_list(conflicts)}")
        return lines

    def _instruction_lines(self) -> list[str]:
        lines = []
        if self.undone:
            titles = brief_list([item.title for item in self.undone])
            lines.append(f"Undone, wholly or in part: {titles} (cost ${self.cost:.2f}, which stays spent)")
        if self.redone:
            titles = brief_list([item.title for item in self.redone])
            lines.append(f"Comes back as done: {titles}")
        return lines


class UsersEdits(NamedTuple):
    certain: set[str]
    possible: set[str]  # these changed while a process ran


async def roll_back(run: MainRun, workspace: MainWorkspace, point: Point, scope: Scope) -> None:
    """Take the run back to the point. The caller has stopped the run and saved outside edits."""
    if point.unlanded and (scope.files_only or scope.only):
        raise Refusal("That work has not landed, so its files can only go back together with its agent.")
    intent = intent_of(run.state, point, scope)
    data = await data_plan_for(run.state, workspace, point, scope.only)
    keep = set(intent.keep)
    if scope.keep_mine and not scope.trust_commands:
        keep.update(data.perhaps_users)
    files = {path: change for path, change in data.files.items() if path not in keep}
    modes = {path: change for path, change in data.modes.items() if path not in keep}
    await workspace.perform(replace(intent, data=files, modes=modes))
    await workspace.release_lanes()


def intent_of(state: State, point: Point, scope: Scope) -> ev.RollbackBegan:
    """Return the event that begins the rollback. It does not yet say what happens to files out of history."""
    to_event = None
    if scope.only:
        subject = f"Roll back {scope.only} to {point.name}"
    elif scope.files_only:
        subject = f"Roll back files to {point.name}"
    else:
        subject = f"Roll back to {point.name}"
        to_event = point.seq

    keep: tuple[str, ...] = ()
    if scope.keep_mine:
        edits = users_edits_since(state, point, trust_commands=scope.trust_commands)
        keep = tuple(sorted(edits.certain | edits.possible))

    return ev.RollbackBegan(
        label=Label(one_line(subject), "rollback"),
        commit=point.commit,
        to=to_event,
        only=scope.only,
        keep=keep,
        base=point.base,
        lanes=point.lanes,
    )


def users_edits_since(state: State, point: Point, *, trust_commands: bool = False) -> UsersEdits:
    """Return the paths that the user has changed since the point, and those that they may have changed."""
    certain: set[str] = set()
    possible: set[str] = set()
    for record in reversed(state.history.commits):
        commit = record.commit
        if commit.hash == point.commit:
            break
        if commit.label.origin == "user":
            if record.upstream:
                certain.update(record.upstream.own)
            else:
                certain.update(commit.paths)
            continue
        if record.has_landed:
            continue
        if record.is_users or (commit.label.origin == "command" and not trust_commands):
            # A deleted file is not one that the user saved.
            possible.update(change.path for change in commit.changes if change.mark != "D")
    return UsersEdits(certain, possible - certain)


async def data_plan_for(state: State, workspace: MainWorkspace, point: Point, only: str | None) -> DataPlan:
    """Plan what a rollback to the point does with the files that git does not hold."""
    since = point.seq
    if only and point.made_at:
        since = point.made_at
    records = [record for record in state.history.data if record.seq > since]
    if not records:
        return DataPlan()
    base = state.history.base
    copies = workspace.backups.copies

    def plan(store: FileStore) -> DataPlan:
        target = rebased_commit(store.objects, point.commit, point.base, base).commit
        differences = store.objects.between(store.head, target)
        tracked_then = [path for path, (_, then) in differences.items() if then and only in (None, path)]
        return plan_data(store, copies, records, tracked_then, only)

    return await workspace.call(plan)
