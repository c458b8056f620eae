"""Pushes the finished branch and opens its pull request. Each step can be done again, so a failure loses nothing."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.environment.output import Finished
from l2mac_tui.errors import Halt
from l2mac_tui.session.finishing.branches import Branch
from l2mac_tui.session.finishing.proposal import Proposal
from l2mac_tui.session.finishing.squash import Squashed
from l2mac_tui.session.finishing.users_programs import run_as_user
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import remotes, users_rights
from l2mac_tui.store.git.hooks import find_hooks
from l2mac_tui.store.git.remotes import Destination
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_needed_by_programs
from l2mac_tui.text import brief_list, clip, count, fingerprint

_OUTPUT_SHOWN = 4000  # bytes
_NOT_LOGGED_IN = 4  # gh's exit status
_ADDRESS = re.compile(r"https?://\S+/pull/\d+")
_ANY_ADDRESS = re.compile(r"^https?://\S+$", re.MULTILINE)
_NEEDS_A_LOGIN = re.compile(
    r"terminal prompts disabled|could not read (Username|Password)|Authentication failed|Permission denied \(|Host key"
)
_HAS_OTHER_COMMITS = re.compile(r"\((fetch first|non-fast-forward)\)")
_MAY_NOT_PUSH = re.compile(r"Permission to \S+ denied|error: 403")


class Published(NamedTuple):
    address: str
    news: list[str]


class _Problem(Exception):
    """A step has failed. The message says why, and what to do about it."""

    def __init__(self, reason: str, output: str = "", by_hand: list[list[str]] | None = None) -> None:
        super().__init__(reason)
        self.output = output
        self.by_hand = by_hand or []  # the commands that are left


@dataclass(frozen=True)
class Publication:
    """Everything that is needed to publish a branch. Carrying it out needs no store."""

    branch: str
    top: Path
    title: str
    body_file: Path
    destination: Destination | None
    remote_names: list[str]
    base: str  # the commit below the run's
    denied: list[str]  # files that the team keeps from agents, and that the user has not chosen to commit
    variables: dict[str, str]
    has_lfs_files: bool
    skips_hook: bool

    async def carry_out(self, again: str, seconds: float) -> Published:
        """Raise Halt if a step fails. `again` is the command that goes on from there."""
        try:
            destination = self._checked_destination()
            await self._push(destination, seconds)
            return await self._open(destination, seconds)
        except _Problem as problem:
            lines = [clip(problem.output, _OUTPUT_SHOWN)]
            lines.append(f"The branch {self.branch} is kept, and its description is in {self.body_file}")
            if problem.by_hand:
                lines.append(f"To do the rest by hand, in {self.top}:")
                lines += [f"  {shlex.join(words)}" for words in problem.by_hand]
            lines.append(f"{problem} Then go on with: {again}")
            raise Halt("store", "\n".join(filter(None, lines))) from None

    def _checked_destination(self) -> Destination:
        if not self.remote_names:
            raise _Problem("The repository has no remote. Add one with `git remote add origin URL`.")
        if not self.destination:
            names = brief_list(self.remote_names)
            raise _Problem(
                f"It is not clear which remote to push to: {names}. Run `git config remote.pushDefault NAME`."
            )
        if self.denied:
            rebase = shlex.join(["git", "rebase", "-i", self.base[:12], self.branch])
            raise _Problem(
                f"Nothing was pushed, since the branch has changes to {brief_list(self.denied)}, which the team's "
                f"deny rules hide. If others may see them, do the rest by hand. If not, take them out with `{rebase}`.",
                by_hand=[*self._push_commands(self.destination.push_remote), self._create_command(self.destination)],
            )
        return self.destination

    def _push_commands(self, remote: str) -> list[list[str]]:
        ref = f"refs/heads/{self.branch}"
        only_this_branch = ["--no-follow-tags", "--recurse-submodules=no"]
        push = ["git", "push", "--no-verify", "--set-upstream", *only_this_branch, "--", remote, f"{ref}:{ref}"]
        if self.has_lfs_files:  # git-lfs would upload them from its pre-push hook
            return [["git", "lfs", "push", remote, ref], push]
        return [push]

    def _create_command(self, destination: Destination) -> list[str]:
        words = ["gh", "pr", "create"]
        if destination.fork_owner:
            words += ["--repo", destination.base_repository, "--head", f"{destination.fork_owner}:{self.branch}"]
        else:
            words += ["--head", self.branch]
        if destination.base_branch:
            words += ["--base", destination.base_branch]
        return [*words, "--title", self.title, "--body-file", str(self.body_file)]

    async def _push(self, destination: Destination, seconds: float) -> None:
        commands = self._push_commands(destination.push_remote)
        for words in commands:
            finished = await run_as_user(words, self.top, self.variables, seconds)
            if not finished.ok:
                advice = self._advice_on_push(destination.push_remote, finished)
                reason = f"The push to {destination.push_remote} failed ({finished.ending}). {advice}"
                raise _Problem(reason, finished.output, [*commands, self._create_command(destination)])

    def _advice_on_push(self, remote: str, finished: Finished) -> str:
        if _HAS_OTHER_COMMITS.search(finished.output):
            switch = shlex.join(["git", "switch", self.branch])
            pull = shlex.join(["git", "pull", "--rebase", remote, self.branch])
            return (
                f"Its {self.branch} has other commits, and nothing is ever forced. "
                f"Give --branch another name, or take them in with `{switch} && {pull}`."
            )
        if _MAY_NOT_PUSH.search(finished.output):
            return "If you may not push there, make a fork with `gh repo fork --remote`."
        if _NEEDS_A_LOGIN.search(finished.output):
            return "Git needs a login. Use a terminal, where it can ask, or store one with `gh auth setup-git`."
        if finished.timed_out:
            return "Check the connection, or allow longer with --command-timeout SECONDS."
        return "Fix what git reports."

    async def _open(self, destination: Destination, seconds: float) -> Published:
        words = self._create_command(destination)
        pushed = f"Pushed {self.branch} to {destination.push_remote}"
        if not shutil.which("gh", path=self.variables["PATH"]):
            advice = "Install it from https://cli.github.com and run `gh auth login`."
            raise _Problem(f"{pushed}, but gh is not installed. {advice}", by_hand=[words])

        finished = await run_as_user(words, self.top, self.variables, seconds)
        addresses = _ADDRESS.findall(finished.output) or _ANY_ADDRESS.findall(finished.output)
        if finished.ok:
            into = f" into {destination.base_branch}" if destination.base_branch else ""
            news = [f"{pushed}, and opened a pull request{into}.", *self._remarks(destination)]
            return Published(addresses[-1] if addresses else finished.output, news)
        if addresses and "already exists" in finished.output:
            edit = shlex.join(["gh", "pr", "edit", addresses[-1], "--body-file", str(self.body_file)])
            news = [f"{pushed}. Its pull request exists already, and keeps its description. To replace that: {edit}"]
            return Published(addresses[-1], [*news, *self._remarks(destination)])

        advice = "Fix what gh reports."
        if finished.code == _NOT_LOGGED_IN or "gh auth login" in finished.output:
            advice = "Log in with `gh auth login`."
        raise _Problem(
            f"{pushed}, but gh opened no pull request ({finished.ending}). {advice}", finished.output, [words]
        )

    def _remarks(self, destination: Destination) -> list[str]:
        remarks = []
        if destination.unpushed:
            commits = count(destination.unpushed, "commit")
            remarks.append(f"It also has {commits} from before the run that {destination.base_branch} lacks.")
        if self.skips_hook:
            remarks.append("The pre-push hook did not run, since it could run an agent's code outside the sandbox.")
        return remarks


def plan_publication(
    store: FileStore, folder: Path, branch: Branch, squashed: Squashed, proposal: Proposal
) -> Publication:
    """Save the description in `folder`, and find out where the branch goes. Call this on the store's thread."""
    repository = store.repository
    body_file = folder / f"pull-request-{fingerprint(branch.name)[:8]}.md"
    disk.save(body_file, proposal.body.encode())
    changed = store.objects.between(squashed.base, branch.tip)
    return Publication(
        branch=branch.name,
        top=repository.top,
        title=proposal.title,
        body_file=body_file,
        destination=remotes.find_destination(repository, branch.name, squashed.base),
        remote_names=remotes.remote_names(repository),
        base=squashed.base,
        denied=_denied_files(store, squashed, branch.tip),
        variables=users_rights.users_variables(repository),
        has_lfs_files=bool(store.conversions.lfs.among(changed)),
        skips_hook=_has_own_pre_push_hook(store),
    )


def _denied_files(store: FileStore, squashed: Squashed, tip: str) -> list[str]:
    """Return the denied files that any commit writes, unless the user has committed them.

    A run saves the user's loose files without asking, and a push would publish them unseen.
    """
    rules = store.deny_rules.unreadable
    if not rules:
        return []
    objects = store.objects
    paths: set[str] = set()
    for commit in store.repository.commits("--no-merges", "--min-parents=1", tip, f"^{squashed.base}"):
        paths.update(path for path, (_before, after) in objects.differences(f"{commit}^", commit).items() if after)
    for planned in squashed.commits:
        if not planned.change:
            paths.difference_update(objects.differences(planned.parent, planned.commit))
    top = store.repository.top
    return sorted(path for path in paths if rules.denial_of(path) and not is_needed_by_programs(top, path))


def _has_own_pre_push_hook(store: FileStore) -> bool:
    hooks = find_hooks(store.repository)
    if hooks.commands.get("pre-push"):
        return True
    return hooks.has("pre-push") and b"git lfs pre-push" not in disk.bytes_at(hooks.folder, "pre-push")
