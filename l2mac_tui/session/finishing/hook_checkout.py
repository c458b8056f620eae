"""A disposable checkout in which the hooks see one commit staged, and the git folder that they may write to."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.credentials import secrets_held
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.errors import Halt
from l2mac_tui.session.finishing import hook_script
from l2mac_tui.session.finishing.squash import author_of
from l2mac_tui.store.checkouts import checkout
from l2mac_tui.store.checkouts.lane_store import LaneCheckout
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git import hook_repository
from l2mac_tui.store.git.hooks import COMMIT_EVENTS, Hooks
from l2mac_tui.store.git.objects import NESTED_REPOSITORY, message_bytes
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded
from l2mac_tui.workspace.checkouts import folder_of, share_with

_USERS_OBJECTS = Path("/git-objects")  # in the sandbox, where the throwaway git folder covers the user's
_OWN_HOOKS = Path("hooks")  # these two are in the throwaway git folder
_HOOKS_FROM_ELSEWHERE = Path("hooks-from-elsewhere")


class Staged(NamedTuple):
    script: str
    resources: Resources


class HookCheckout:
    """Use it only on the store's thread. Closing the session removes it, with all other checkouts."""

    def __init__(self, store: FileStore, hooks: Hooks, branch: str, left_out: set[str]) -> None:
        self._store = store
        self._hooks = hooks
        self._branch = branch
        self._left_out = left_out
        self._checkout = LaneCheckout(store, folder_of(store) / "hooks")
        self._git_dir = folder_of(store) / "hooks-git" / "git"

    def stage(self, commit: str, runner: Runner) -> Staged:
        """Point the runner at a copy in which the commit's changes are staged on its parent."""
        store = self._store
        copy = self._checkout
        copy.move_to(commit)
        copy.show_git(shown=False, at=copy.top)
        paths = share_with(copy, store, runner, commit, self._left_out, for_work=True)

        top = store.repository.top
        users_objects = _USERS_OBJECTS
        if runner.sandboxed:
            runner.store = self._with_own_git(paths)
        else:
            runner.store = paths
            self._detach_submodules()
            top = copy.top
            users_objects = store.repository.common_dir / "objects"
            disk.save(top / ".git", b"gitdir: %s\n" % bytes(self._git_dir))
        self._make_git_folder(commit, top, users_objects)

        script = hook_script.hook_script(self._hooks, top, self._folder_of_programs(top), self._required_events())
        return Staged(script, Resources(variables=self._identity(commit)))

    def _make_git_folder(self, commit: str, top: Path, users_objects: Path) -> None:
        repository = self._store.repository
        stored = self._store.objects.parsed(commit)
        checkout.clear(self._git_dir.parent)
        hook_repository.create(repository, self._git_dir, self._branch, stored.parents[0], users_objects)
        disk.save(self._git_dir / hook_script.MESSAGE_FILE, stored.message)
        left_out = [repository.prefix + path for path in self._left_out]
        hook_repository.stage(self._git_dir, self._checkout.git_dir, [*self._store.ignores.ignored_now(), *left_out])

        # A hook from elsewhere often ends by calling the repository's own.
        hook_repository.copy_hooks(repository, repository.common_dir / "hooks", self._git_dir / _OWN_HOOKS, top)
        if self._folder_of_programs(top) == _HOOKS_FROM_ELSEWHERE:
            hook_repository.copy_hooks(repository, self._hooks.folder, self._git_dir / _HOOKS_FROM_ELSEWHERE, top)

    def _folder_of_programs(self, top: Path) -> Path:
        repository = self._store.repository
        folder = self._hooks.folder
        if self._hooks.is_in_work_tree:
            return top / folder.relative_to(repository.top)
        if folder == repository.common_dir / "hooks":
            return _OWN_HOOKS
        return _HOOKS_FROM_ELSEWHERE

    def _required_events(self) -> list[str]:
        """Return the events whose program the user has outside history, so that every commit must find it."""
        events = [event for event in COMMIT_EVENTS if self._hooks.has_program(event)]
        return [event for event in events if not self._hooks.is_tracked(self._store.repository, "HEAD", event)]

    def _with_own_git(self, paths: StorePaths) -> StorePaths:
        """Show the throwaway git folder as `.git`. A variable would not do, since lint-staged and others drop it."""
        dot_git = paths.top / ".git"
        objects = self._store.repository.common_dir / "objects"
        mounts = [Mount(_USERS_OBJECTS, objects)]
        if not dot_git.is_dir():  # in a linked work tree, it is a file that names the git folder
            mounts.append(Mount(dot_git, content=b"gitdir: %s\n" % bytes(self._git_dir)))
            mounts.append(Mount(self._git_dir, self._git_dir, writable=True))
            return replace(paths, git_files=(*paths.git_files, *mounts))

        # Ours covers the user's. Only the submodules' repositories are shown again, with their logins still hidden.
        modules = dot_git / "modules"
        mounts.append(Mount(dot_git, self._git_dir, writable=True))
        mounts.append(Mount(modules, modules))
        for mount in paths.git_files:
            if mount.target.is_relative_to(modules) or not mount.target.is_relative_to(dot_git):
                mounts.append(mount)
        # The sandbox hides `hooks` in each of the git folders, so `.git` must not be among them.
        return replace(paths, git_folders=(objects,), git_files=tuple(mounts))

    def _detach_submodules(self) -> None:
        """Remove the links from the copies of submodules to their repositories. With no sandbox they lead nowhere."""
        root = self._checkout.root
        links = [f"{path}/.git" for path in self._store.nested_repositories]
        disk.remove(root, [link for link in links if (root / link).is_file()])

    def _identity(self, commit: str) -> dict[str, str]:
        """Return the variables by which git tells a hook who commits."""
        author = author_of(self._store.objects.parsed(commit))
        return {
            "GIT_AUTHOR_NAME": author.name,
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_AUTHOR_DATE": f"@{author.date}",
            "GIT_COMMITTER_NAME": author.name,
            "GIT_COMMITTER_EMAIL": author.email,
        }

    def events_begun(self) -> list[str]:
        lines = decoded(self._file(hook_script.EVENTS_FILE)).split()
        return [event for event in COMMIT_EVENTS if event in lines]

    def result(self, commit: str, runner: Runner) -> str:
        """Return the commit with the files and the message that the hooks have left."""
        objects = self._store.objects
        tree = decoded(self._file(hook_script.TREE_FILE)).strip()
        pack = self._file(hook_script.PACK_FILE)
        if not pack or not re.fullmatch(r"[0-9a-f]{40}", tree):
            raise Halt("checks", "The hooks staged more than a commit can take, or broke their repository.")
        if tree != objects.tree_of(commit):
            hook_repository.take_objects(objects.repository, pack)
            self._check_no_new_secret(commit, tree)

        stored = objects.parsed(commit)
        message = self._file(hook_script.MESSAGE_FILE)
        if message != stored.message:
            tidied = objects.repository.git("stripspace", data=message)
            if not tidied:
                raise Halt("checks", "The hooks left the commit's message empty.")
            stored = stored._replace(message=message_bytes(runner.variables.cut(decoded(tidied))))
        return objects.commit_like(stored, tree, stored.parents)

    def _check_no_new_secret(self, commit: str, tree: str) -> None:
        objects = self._store.objects
        for path, (before, after) in objects.differences(commit, tree).items():
            if not after or after.mode == NESTED_REPOSITORY:
                continue
            names = secrets_held(objects.read(after.blob))
            if before and before.mode != NESTED_REPOSITORY:
                names -= secrets_held(objects.read(before.blob))
            if names:
                raise Halt("checks", f"A hook wrote the value of {min(names)} into {path}.")

    def _file(self, name: str) -> bytes:
        return disk.bytes_at(self._git_dir, name)
