"""Works out where a pull request goes: the remote to push to, and the remote and branch to merge into.

It reads only what the repository already knows, and fetches nothing.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.store.git.repository import Repository

_TRUNKS = ("main", "master", "trunk", "develop")
_REMOTES_AS_GH_RANKS_THEM = ("upstream", "github", "origin")
_REMOTES_TO_PUSH_TO = ("fork", "origin")
_ADDRESS = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/@]*@)?(?P<ssh_host>[^/:]+):/?)"
    r"(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)
_MOST_BRANCHES_READ = 1000
_MOST_BRANCHES_COMPARED = 50


class Hosted(NamedTuple):
    """A repository on a server."""

    host: str
    owner: str
    name: str

    @property
    def as_gh_names_it(self) -> str:
        is_ssh_alias = "." not in self.host or self.host.startswith("github.com-")
        if is_ssh_alias:
            return f"{self.owner}/{self.name}"
        return f"{self.host.removeprefix('ssh.')}/{self.owner}/{self.name}"


@dataclass(frozen=True)
class Destination:
    push_remote: str
    base_branch: str  # empty if nothing tells, which leaves it to the server's default
    unpushed: int  # commits below the run's that the base branch lacks, and that the pull request therefore has too
    fork_owner: str = ""  # these two are set only if the branch is pushed to a fork
    base_repository: str = ""


def remote_names(repository: Repository) -> list[str]:
    found = (re.fullmatch(r"remote\.(.+)\.url", key) for key in repository.config)
    return [each[1] for each in found if each]


def is_trunk(repository: Repository, branch: str) -> bool:
    """Tell whether pull requests are merged into a branch of this name."""
    defaults = [_default_branch(repository, remote) for remote in remote_names(repository)]
    return branch in (*_TRUNKS, *defaults, repository.config.get(f"branch.{branch}.gh-merge-base"))


def _default_branch(repository: Repository, remote: str) -> str:
    folder = f"refs/remotes/{remote}/"
    return repository.line("symbolic-ref", "--quiet", f"{folder}HEAD", ok=(0, 1, 128)).removeprefix(folder)


def find_destination(repository: Repository, branch: str, base: str) -> Destination | None:
    """Return where a branch on the commit `base` goes, or None if no remote is plainly the right one."""
    config = repository.config
    remotes = remote_names(repository)
    base_remote = _base_remote(repository, remotes)
    if not base_remote:
        return None
    chosen = config.get(f"branch.{branch}.pushremote") or config.get("remote.pushdefault")
    push_remote = chosen or _first_among(_REMOTES_TO_PUSH_TO, remotes) or base_remote

    base_branch = config.get(f"branch.{branch}.gh-merge-base") or _base_branch(repository, base_remote, branch, base)
    base_tip = repository.commit_named(f"refs/remotes/{base_remote}/{base_branch}")
    unpushed = 0
    if base_tip:
        unpushed = _commits_between(repository, base_tip, base)

    target = _hosted_at(config.get(f"remote.{base_remote}.url", ""))
    source = _hosted_at(config.get(f"remote.{push_remote}.pushurl") or config.get(f"remote.{push_remote}.url", ""))
    if source and target and source.owner.lower() != target.owner.lower():
        return Destination(push_remote, base_branch, unpushed, source.owner, target.as_gh_names_it)
    return Destination(push_remote, base_branch, unpushed)


def _hosted_at(address: str) -> Hosted | None:
    found = _ADDRESS.fullmatch(address)
    if not found:
        return None
    return Hosted(found["host"] or found["ssh_host"], found["owner"], found["name"])


def _first_among(wanted: tuple[str, ...], names: list[str]) -> str:
    return next((name for name in wanted if name in names), "")


def _base_remote(repository: Repository, remotes: list[str]) -> str:
    config = repository.config
    for remote in remotes:
        if config.get(f"remote.{remote}.gh-resolved") == "base":  # `gh repo set-default` writes this
            return remote
    if len(remotes) == 1:
        return remotes[0]
    return _first_among((*_REMOTES_AS_GH_RANKS_THEM, config.get("remote.pushdefault", "")), remotes)


def _base_branch(repository: Repository, remote: str, branch: str, base: str) -> str:
    """Return the remote's branch from which the run began. The journal has only its commit."""
    folder = f"refs/remotes/{remote}/"
    theirs = _branches(repository, folder, but=branch)
    here = _branches(repository, "refs/heads/", f"--points-at={base}", but=branch)
    if not theirs:
        return _first_among(_TRUNKS, here)
    trunks = (_default_branch(repository, remote), *_TRUNKS)

    # A branch of the user's that still stands where the run began is the best sign.
    candidates = [name for name in (_name_on_remote(repository, each) for each in here) if name in theirs]
    if candidates:
        return _first_among(trunks, candidates) or candidates[0]

    unpushed = repository.commits(
        "--first-parent", base, "--not", *(folder + name for name in theirs[:_MOST_BRANCHES_READ])
    )
    last_pushed = base
    if unpushed:
        last_pushed = repository.commit_named(f"{unpushed[0]}^")
    if last_pushed:
        candidates = _branches(repository, folder, f"--contains={last_pushed}", but=branch)
    if not candidates:
        return _first_among(trunks, theirs)

    def distance(name: str) -> int:
        return _commits_between(repository, last_pushed, folder + name)

    return _first_among(trunks, candidates) or min(candidates[:_MOST_BRANCHES_COMPARED], key=distance)


def _name_on_remote(repository: Repository, local_branch: str) -> str:
    return repository.config.get(f"branch.{local_branch}.merge", local_branch).removeprefix("refs/heads/")


def _branches(repository: Repository, folder: str, *options: str, but: str) -> list[str]:
    """Return the names of the branches in a folder of refs, the latest first, without those of runs."""
    listing = repository.line("for-each-ref", "--format=%(refname)", "--sort=-committerdate", *options, folder)
    names = [ref.removeprefix(folder) for ref in listing.split("\n") if ref]
    return [name for name in names if name not in ("HEAD", but) and not name.startswith(("l2mac/", "l2mac-"))]


def _commits_between(repository: Repository, earlier: str, later: str) -> int:
    return int(repository.line("rev-list", "--count", f"{earlier}..{later}", "--"))
