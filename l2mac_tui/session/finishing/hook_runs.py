"""Takes each commit of the finished branch through the repository's commit hooks."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from l2mac_tui.config.settings import Settings
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.hints import sandbox_hints
from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import bare_paths
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.preparation import prepare
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session.finishing import hook_tools
from l2mac_tui.session.finishing.branches import Branch, Passed
from l2mac_tui.session.finishing.hook_checkout import HookCheckout
from l2mac_tui.session.finishing.squash import Planned, Squashed
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.hooks import Hooks
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import merge_trees
from l2mac_tui.text import clip
from l2mac_tui.verification.installer import tree_of
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.secrets import guarded_variables

_OUTPUT_SHOWN = 8000  # bytes


class HookRefused(Halt):
    def __init__(self, reason: str, *, may_be_about_files: bool) -> None:
        super().__init__("checks", reason)
        self.may_be_about_files = may_be_about_files


class _Tools(NamedTuple):
    runner: Runner
    projects: list[Project]
    checkout: HookCheckout


class HookRuns:
    def __init__(
        self,
        workspace: MainWorkspace,
        state: State,
        settings: Settings,
        hooks: Hooks,
        branch: Branch,
        tell: Callable[[str], None],
    ) -> None:
        self._workspace = workspace
        self._state = state
        self._settings = settings
        self._hooks = hooks
        self._branch = branch
        self._tell = tell
        self._tools: _Tools | None = None

    async def pass_all(self, squashed: Squashed) -> str:
        """Return the last commit as the hooks have left it. Raise Halt if they refuse one."""
        tip = squashed.base
        taken_early: set[str] = set()
        for planned in squashed.commits:
            passed = await self._workspace.call(partial(self._passed_before, planned, tip))
            if not passed:
                passed = await self._pass_one(planned, tip, squashed.tip, taken_early)
                await self._workspace.call(partial(self._note, planned, passed))
            tip = passed.tip
            taken_early.update(passed.taken_early)
        return tip

    def _passed_before(self, planned: Planned, parent: str, store: FileStore) -> Passed | None:
        passed = self._branch.made.passed.get(planned.commit)
        if not passed or not store.repository.commit_named(passed.tip):  # git may have pruned it
            return None
        if passed.tip != parent and store.objects.parsed(passed.tip).parents != (parent,):
            return None
        return passed

    def _note(self, planned: Planned, passed: Passed, _store: FileStore) -> None:
        self._branch.note_passed(planned.commit, passed)

    async def _pass_one(self, planned: Planned, parent: str, final: str, taken_early: set[str]) -> Passed:
        call = self._workspace.call
        paths = await call(lambda store: set(store.objects.differences(planned.parent, planned.commit)))
        commit = await call(lambda store: _on_parent(store.objects, planned, parent, final, paths & taken_early))
        if not planned.change:  # git ran the hooks when the user made it
            return Passed(commit, [], [])
        try:
            return await self._run_hooks(commit, parent)
        except HookRefused as refusal:
            # If later work has fixed what the hook found, this commit would otherwise be refused for ever.
            changed_later = await call(lambda store: paths & store.objects.differences(planned.commit, final).keys())
            if not refusal.may_be_about_files or changed_later <= taken_early:
                raise
        self._tell("They refused it. Trying it with the final version of its files.")
        commit = await call(lambda store: _on_parent(store.objects, planned, parent, final, changed_later))
        passed = await self._run_hooks(commit, parent)
        return passed._replace(taken_early=sorted(changed_later))

    async def _run_hooks(self, commit: str, parent: str) -> Passed:
        call = self._workspace.call
        if commit == parent:
            return Passed(parent, [], [])
        runner, projects, checkout = await self._get_tools()
        subject = await call(lambda store: store.objects.label_of(commit).subject)
        self._tell(f"Running the commit hooks: {subject}")

        staged = await call(lambda _: checkout.stage(commit, runner))
        prepared = await prepare(runner, projects, needed=())
        for_hooks = await asyncio.to_thread(hook_tools.resources_for, self._hooks, runner.store.top)
        resources = staged.resources.over(for_hooks).over(prepared.resources)
        finished = await runner.shell(staged.script, resources, with_services=True)

        events = await call(lambda _: checkout.events_begun())
        if not finished.ok:
            raise _refusal(runner, finished, events, subject)
        result = await call(lambda store: _unless_empty(store.objects, checkout.result(commit, runner), parent))
        return Passed(result, events, [])

    async def _get_tools(self) -> _Tools:
        if self._tools:
            return self._tools
        if self._settings.sandbox:
            why = await asyncio.to_thread(bubblewrap.why_unavailable)
            if why:
                raise Refusal(f"There is no sandbox for the commit hooks: {why}. Pass --no-sandbox, or --no-hooks.")
        self._tools = await self._workspace.call(self._make_tools)
        return self._tools

    def _make_tools(self, store: FileStore) -> _Tools:
        state = self._state
        settings = self._settings
        tree = tree_of(state, store)
        variables = guarded_variables(store.repository, settings, state.history.base)
        variables = variables.without_keys(state.models, settings)
        runner = Runner(bare_paths(store), settings, variables, Consent(), recipe=tree.recipe)
        checkout = HookCheckout(store, self._hooks, self._branch.name, set(state.history.left_out))
        return _Tools(runner, find_projects(tree, settings), checkout)


def _on_parent(objects: Objects, planned: Planned, parent: str, final: str, from_final: set[str]) -> str:
    """Return the commit on a parent that the hooks may have changed, with some files as the commit `final` has them."""
    tree = objects.tree_of(planned.commit)
    if parent == planned.parent and not from_final:
        return planned.commit
    if parent != planned.parent:
        # A file with a conflict stays as the commit has it. The hooks then fix it again.
        tree = merge_trees(objects, planned.parent, planned.commit, parent, settled=planned.commit).tree
    if from_final:
        later = objects.differences(tree, final)
        tree = objects.edited_tree(tree, {path: later[path][1] for path in from_final if path in later})
    return _unless_empty(objects, objects.commit_like(objects.parsed(planned.commit), tree, (parent,)), parent)


def _unless_empty(objects: Objects, commit: str, parent: str) -> str:
    if objects.tree_of(commit) == objects.tree_of(parent):
        return parent
    return commit


def _refusal(runner: Runner, finished: Finished, events: list[str], subject: str) -> HookRefused:
    lines = [clip(finished.output.strip(), _OUTPUT_SHOWN)]
    about_tools = hook_tools.hints_about_tools(finished.output)
    lines += about_tools or sandbox_hints(runner, finished.output)
    if finished.timed_out:
        lines.append("A hook gets no input here. --command-timeout SECONDS gives it longer.")

    if not events:
        lines.append(f'The hooks could not start on "{subject}" ({finished.ending}).')
    elif finished.code is None:
        lines.append(f'The {events[-1]} hook did not end on "{subject}" ({finished.ending}).')
    else:
        lines.append(f'The {events[-1]} hook refused "{subject}" ({finished.ending}).')
    could_not_judge = finished.code is None or bool(about_tools or runner.refused_hosts)
    may_be_about_files = events == ["pre-commit"] and not could_not_judge
    return HookRefused("\n".join(filter(None, lines)), may_be_about_files=may_be_about_files)
