"""Turns the run's work into a branch with one commit for each instruction and, if asked, into a pull request."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Halt, Refusal, StoreError
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account, pull_request
from l2mac_tui.reports.report import unlanded_work, unsent_comments
from l2mac_tui.session.finishing.branches import Branch, check_name
from l2mac_tui.session.finishing.hook_runs import HookRuns
from l2mac_tui.session.finishing.messages import publishable
from l2mac_tui.session.finishing.proposal import propose
from l2mac_tui.session.finishing.publishing import Publication, plan_publication
from l2mac_tui.session.finishing.squash import Squashed, squash
from l2mac_tui.session.stored import StoredRun
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.hooks import COMMIT_EVENTS, Hooks, find_hooks
from l2mac_tui.store.git.remotes import is_trunk
from l2mac_tui.store.git.users_rights import used_by_settings
from l2mac_tui.text import brief_list, count
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.runners import settings_for_processes


@dataclass(frozen=True)
class Extras:
    """What `finish` is to do besides making the branch. With none of these, it runs no program of anyone's."""

    hooks: bool = False
    pull_request: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the run's, for this once
    command: str = "l2mac-tui finish"  # as the user would give it again
    tell: Callable[[str], None] = lambda _: None  # is given each line of progress


@dataclass(frozen=True)
class Finished:
    branch: str
    news: str  # what to tell the user
    description: str  # for the pull request
    account: str = ""  # what the run has built, which the description says too
    address: str = ""  # of the pull request, if one was asked for

    @property
    def news_with_account(self) -> str:
        """Return what to tell a user who is not shown the description."""
        return f"{self.news}\n{self.account}"


class _Plan(NamedTuple):
    state: State
    squashed: Squashed
    branch: Branch
    hooks: Hooks | None  # those that are to run


async def finish(workspace: MainWorkspace, stored: StoredRun, name: str | None, extras: Extras) -> Finished:
    plan = await workspace.call(partial(_plan, stored, name, extras))
    settings = settings_for_processes(plan.state).changed(extras.settings)
    if not _is_made_already(plan, extras):
        await _make_branch(workspace, plan, settings, extras)
    finished = await workspace.call(partial(_describe, plan))
    if not extras.pull_request:
        return finished

    extras.tell(finished.news_with_account)
    publication = await workspace.call(partial(_plan_publication, stored, plan))
    published = await publication.carry_out(extras.command, settings.command_timeout)
    return Finished(finished.branch, "\n".join(published.news), finished.description, address=published.address)


def _plan(stored: StoredRun, name: str | None, extras: Extras, store: FileStore) -> _Plan:
    """Write the commits. This reads its own state from the journal, so it is safe on the git thread."""
    repository = store.repository
    state = stored.followed(store.objects).state
    if name is not None:
        check_name(repository, name)
    branch = Branch(repository, stored.path.parent, name or repository.unused_branch(f"{state.start.branch}-final"))
    if extras.pull_request and is_trunk(repository, branch.name):
        raise Refusal(f"A push to {name} would need no pull request. Give --branch another name.")

    store.git_settings.without_logins([])  # from now on, git's logins are cut out of every text
    squashed = squash(store.objects, stored, state, name or "", branch.made.proposed)
    if not squashed.own_count:
        if unlanded_work(state):
            raise Refusal("No work has landed yet, so there is nothing to finish.")
        raise Refusal("The run has changed no file yet, so there is nothing to finish.")

    if extras.hooks or extras.pull_request:
        _check_settings_are_the_users(store, state, squashed)
    if extras.hooks:
        hooks = find_hooks(repository)
        if hooks.may_run_on(repository, squashed.tip):
            return _Plan(state, squashed, branch, hooks)
    return _Plan(state, squashed, branch, None)


def _check_settings_are_the_users(store: FileStore, state: State, squashed: Squashed) -> None:
    """Refuse if an agent may have had a say in which programs git runs outside the sandbox, or in what hooks see."""
    changed = set(store.objects.differences(squashed.base, squashed.tip))
    for record in state.history.data:
        paths = [*record.event.changes, *record.event.made]
        changed.update(store.repository.prefix + path for path in paths)
    used = used_by_settings(store.repository, changed)
    if used:
        raise Refusal(
            f"The run changed {brief_list(used)}, which git's settings use, so it could make git run any program. "
            "Roll that back. Or read it, run `finish` without --pr and --hooks, and push the branch yourself."
        )


def _is_made_already(plan: _Plan, extras: Extras) -> bool:
    """Tell whether an earlier `finish` has made the branch that is wanted now."""
    branch = plan.branch
    if not branch.has_work_of(plan.squashed.tip):
        return False
    lacks_hooks = plan.hooks is not None and not branch.made.has_passed_hooks
    if branch.is_as_we_left_it:
        return not lacks_hooks
    # The user has reworded or signed its commits, or added some. A pull request takes the branch as it is now.
    if extras.pull_request and lacks_hooks:
        raise Refusal(
            f"You have changed the branch {branch.name}, so the hooks cannot rewrite it. "
            f"To push it as it is: {extras.command} --no-hooks"
        )
    return extras.pull_request


async def _make_branch(workspace: MainWorkspace, plan: _Plan, settings: Settings, extras: Extras) -> None:
    branch = plan.branch
    planned_tip = plan.squashed.tip
    branch.check_is_free(planned_tip)
    tip = planned_tip
    if plan.hooks:
        runs = HookRuns(workspace, plan.state, settings, plan.hooks, branch, extras.tell)
        try:
            tip = await runs.pass_all(plan.squashed)
        except StoreError:
            raise
        except Halt as halt:
            raise Halt(halt.kind, f"{halt}\n{_advice_after_hooks(plan, extras)}") from halt
        if tip == plan.squashed.base:
            raise Refusal("The hooks have undone all of the run's changes, so there is nothing to finish.")

    has_passed_hooks = plan.hooks is not None
    may_move = extras.hooks or extras.pull_request
    await workspace.call(
        lambda _: branch.point_at(tip, planned_tip, has_passed_hooks=has_passed_hooks, may_move=may_move)
    )


def _advice_after_hooks(plan: _Plan, extras: Extras) -> str:
    words = [word for word in shlex.split(extras.command) if word != "--hooks"]
    without_hooks = shlex.join([*words, "--no-hooks"])
    return (
        f"The work is safe on {plan.state.start.branch}. Fix it there, yourself or with `replan`, "
        f"and run: {extras.command}\nThe commit hooks did not pass. To go on without them: {without_hooks}"
    )


def _describe(plan: _Plan, store: FileStore) -> Finished:
    state = plan.state
    branch = plan.branch
    about_hooks = _about_hooks(plan, store)
    if branch.is_as_we_left_it:
        earlier_count = len(plan.squashed.commits) - plan.squashed.own_count
        all_count = len(store.repository.commits(branch.tip, f"^{plan.squashed.base}"))
        commits = count(max(all_count - earlier_count, 1), "commit")
        summary = f"Made the branch {branch.name} with {commits}."
    else:
        summary = f"The branch {branch.name} stays as you have changed it."
    summary += f" The work tree stays on {state.start.branch}. {unlanded_work(state)}"
    news = [summary.rstrip(), *unsent_comments(state), *about_hooks, *account.concern_lines(state)]
    description = publishable(pull_request.description(state, about_hooks))
    return Finished(branch.name, "\n".join(news), description, account.paragraph(state))


def _about_hooks(plan: _Plan, store: FileStore) -> list[str]:
    """Say which hooks have passed, and how the branch differs from what the checks saw."""
    branch = plan.branch
    sentences = []
    if branch.made.has_passed_hooks and branch.is_as_we_left_it:
        events: set[str] = set()
        taken_early: set[str] = set()
        for planned in plan.squashed.commits:
            passed = branch.made.passed[planned.commit]
            events.update(passed.events)
            taken_early.update(passed.taken_early)
        if events:
            names = [event for event in COMMIT_EVENTS if event in events]
            sentences.append(f"The commit hooks passed: {', '.join(names)}.")
        if taken_early:
            paths = brief_list(sorted(taken_early))
            sentences.append(f"They refused an early version of {paths}, so that commit has the final one.")

    changed = list(store.objects.differences(plan.squashed.tip, branch.tip))
    if changed and branch.is_as_we_left_it:
        sentences.append(f"The hooks changed {brief_list(changed)}, and the checks have not run on that.")
    elif changed:
        sentences.append(f"Later commits changed {brief_list(changed)}, and the checks have not run on that.")
    return sentences


def _plan_publication(stored: StoredRun, plan: _Plan, store: FileStore) -> Publication:
    objects = store.objects
    squashed = plan.squashed
    branch = plan.branch
    is_as_checked = objects.tree_of(branch.tip) == objects.tree_of(squashed.tip)
    proposal = propose(objects, plan.state, squashed, _about_hooks(plan, store), is_as_checked=is_as_checked)
    branch.note_proposed(plan.state.position.head)
    return plan_publication(store, stored.path.parent, branch, squashed, proposal)
