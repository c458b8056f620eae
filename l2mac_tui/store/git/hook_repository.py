"""A throwaway git folder in which hooks find one commit staged.

Hooks may write there, even its settings, so our own git never opens it. What they leave is read as plain data.
"""

import glob
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from l2mac_tui.store.git.hooks import COMMIT_EVENTS
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk

_SETTINGS_TO_COPY = ("user.name", "user.email", "core.autocrlf", "core.eol", "core.whitespace", "core.commentchar")
# A hook's own git commands must not set these off.
_OTHER_EVENTS = ("post-", "pre-push", "pre-rebase", "pre-merge-commit", "pre-auto-gc", "reference-transaction")


def create(users: Repository, folder: Path, branch: str, parent: str, users_objects: Path) -> None:
    """Make the git folder, with `branch` checked out at `parent`. Hooks see the user's objects at `users_objects`."""
    refs = users.line("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
    files = {
        "HEAD": f"ref: refs/heads/{branch}\n",
        f"refs/heads/{branch}": f"{parent}\n",
        "packed-refs": "".join(f"{line}\n" for line in refs.split("\n") if line),
        "objects/info/alternates": f"{users_objects}\n",
        "config": "[core]\n\trepositoryformatversion = 0\n\tbare = false\n[gc]\n\tauto = 0\n",
    }
    for name, text in files.items():
        disk.save(folder / name, os.fsencode(text))
    if (users.common_dir / "shallow").is_file():
        disk.save(folder / "shallow", users.common_dir / "shallow")
    for key, value in users.config.items():
        if key in _SETTINGS_TO_COPY or key.startswith("hooks."):  # git's sample hooks keep their options there
            users.git("config", "--file", str(folder / "config"), "--", key, value)


def stage(folder: Path, checkouts_git_dir: Path, never_staged: Iterable[str]) -> None:
    """Give the git folder a checkout's index. Even a hook's `git add --all` leaves out the `never_staged` paths."""
    for file in (checkouts_git_dir / "index", *checkouts_git_dir.glob("sharedindex.*")):
        shutil.copy2(file, folder / file.name)
    rules = [f"/{glob.escape(path)}\n" for path in never_staged]
    disk.save(folder / "info/exclude", os.fsencode("".join(rules)))


def copy_hooks(users: Repository, source: Path, target: Path, top_for_hooks: Path) -> None:
    """Copy a folder of hooks that is outside the work tree, with the files that they may need beside them."""
    if not source.is_dir():
        return
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name.startswith(_OTHER_EVENTS) or entry.suffix == ".sample" or entry.name == ".git":
            continue
        if entry.is_symlink():
            destination = Path(os.path.normpath(source / entry.readlink()))
            if destination.is_relative_to(users.top) and not destination.is_relative_to(users.common_dir):
                # It leads to a file that an agent may have made a link of, so only the sandbox may follow it.
                (target / entry.name).symlink_to(top_for_hooks / destination.relative_to(users.top))
                continue
        if entry.is_dir():
            shutil.copytree(entry, target / entry.name, symlinks=True)
        elif entry.name in COMMIT_EVENTS and entry.is_file():
            shutil.copy2(entry, target / entry.name)
        else:
            with suppress(OSError):  # a hook that needs the file says so
                shutil.copy2(entry, target / entry.name)


def take_objects(users: Repository, pack: bytes) -> None:
    """Store what hooks have staged. Git checks it as strictly as a stranger's push, which may hold no `.git` folder."""
    users.git("unpack-objects", "-q", "--strict", data=pack)
