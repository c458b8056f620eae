"""Finds the files out of history that a process must not read, also deep inside ignored folders."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.deny_rules import PathRules
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import (
    CACHE_MARKERS,
    has_cache_name,
    is_build_output,
    is_dependency,
    is_disposable,
    is_needed_by_programs,
    is_template,
    looks_secret,
    may_be_output,
)

_SECRET_SETTINGS = re.compile(
    r"^(\.envrc|client_secret.*\.json)$|(^|[._-])(secrets?|credentials?|passwords?|token)(\.(json|ya?ml|toml|txt|ini|pickle))?$",
    re.IGNORECASE,
)
_LOGIN = re.compile(rb"https?://[^/\s]+@")
_KEY_ENDINGS = (".pem", ".key", ".p12", ".pfx")
_MANY_FILES = 1000


class _Folder(NamedTuple):
    stamp: disk.Stamp
    subfolders: list[str]
    secrets: list[str]
    is_repository: bool


class Found(NamedTuple):
    secrets: list[str]
    holders: list[str]  # the ignored folders and nested repositories that have secrets inside them
    git_folders: list[str]  # of nested repositories, whose settings may hold logins


class SecretFiles:
    """Paths are relative to the top of the repository. A folder is read again only when its entries have changed."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._top = repository.top
        self._folders: dict[str, _Folder] = {}
        self._plain_files: set[str] = set()  # ignored paths that were files with ordinary names
        self._denied = PathRules()
        self.was_written_by_process: Callable[[str], bool] = lambda _: False  # for a path in the store

    def among(
        self, ignored: Collection[str], repositories: Collection[str], tracked: Files, denied: PathRules
    ) -> Found:
        """Find the secrets among the ignored paths, and inside ignored folders and nested repositories.

        What the team's rules deny is a secret too, whatever its name.
        """
        if denied is not self._denied:
            self._denied = denied
            self._folders = {}
            self._plain_files = set()
        found = Found(secrets=[], holders=[], git_folders=[])
        if len(self._plain_files) < _MANY_FILES:  # for so few, it is quick to see whether one has become a folder
            self._plain_files = set()
        for path in (*ignored, *repositories):
            if path in self._plain_files:
                continue
            if self._is_denied(path) or (looks_secret(path) and path not in repositories):
                found.secrets.append(path)
            elif not os.path.isdir(f"{self._top}/{path}"):  # noqa: PTH112 - there may be very many
                self._plain_files.add(path)
            elif not is_dependency(path) and not is_disposable(self._top, path):
                self._add_folder(path, tracked, found)
        if denied:  # a file can be out of history without being ignored, as when it is too large
            others = split_paths(
                self._repository.git("ls-files", "-z", "--full-name", "-o", "--exclude-standard", ":/")
            )
            found.secrets.extend(path for path in others if not path.endswith("/") and self._is_denied(path))
        for git_folder in found.git_folders:
            reflogs = f"{git_folder}/logs"
            if _reflogs_hold_login(self._top / reflogs):
                found.secrets.append(reflogs)
        return found

    def _is_denied(self, path: str) -> bool:
        return bool(self._denied.denial_of(path)) and not is_needed_by_programs(self._top, path)

    def _add_folder(self, folder: str, tracked: Files, found: Found) -> None:
        secrets = self._search(folder, found.git_folders)
        if may_be_output(folder):
            secrets = self._without_what_builds_need(folder, secrets, tracked)
        if secrets:
            found.secrets.extend(secrets)
            found.holders.append(folder)

    def _search(self, start: str, git_folders: list[str]) -> list[str]:
        """Return the secrets in a folder, and add to the list of `git_folders`."""
        by_repository: defaultdict[str, list[str]] = defaultdict(list)
        waiting = [(start, "")]  # each with the nested repository that it is in
        while waiting:
            path, repository = waiting.pop()
            folder = self._folder_at(path)
            if not folder:
                continue
            if folder.is_repository:
                git_folders.append(f"{path}/.git")
                repository = path
            by_repository[repository] += [f"{path}/{name}" for name in folder.secrets]
            waiting += [(f"{path}/{name}", repository) for name in folder.subfolders]
        secrets = []
        for repository, paths in by_repository.items():
            secrets += self._untracked(repository, paths)
        return secrets

    def _untracked(self, repository: str, paths: list[str]) -> list[str]:
        """Leave out what a nested repository tracks, such as the keys for its tests. That is part of its code."""
        if not repository or not paths:
            return paths
        listing = split_paths(self._repository.git("-C", repository, "ls-files", "-z", ok=(0, 128)))
        files = [f"{repository}/{path}" for path in listing]
        tracked = disk.folders_above_all(files).union(files)
        return [path for path in paths if path not in tracked]

    def _without_what_builds_need(self, folder: str, paths: list[str], tracked: Files) -> list[str]:
        """Leave out the keys, samples and copies that a build or a test makes, since it must replace them."""
        prefix = self._repository.prefix
        if is_build_output(folder):
            paths = [path for path in paths if not path.lower().endswith(_KEY_ENDINGS)]
        paths = [path for path in paths if not self.was_written_by_process(path.removeprefix(prefix))]
        if not paths:
            return []
        tracked_blobs = {entry.blob for entry in tracked.values()}
        secrets = []
        for path in paths:
            data = disk.bytes_at(self._top, path)
            is_copy_of_tracked_file = bool(data) and blob_hash(data) in tracked_blobs
            if not is_copy_of_tracked_file:
                secrets.append(path)
        return secrets

    def _folder_at(self, path: str) -> _Folder | None:
        stamp = disk.stamp(f"{self._top}/{path}")
        if not stamp or disk.is_too_deep(path) or not stat.S_ISDIR(stamp.mode):
            return None
        folder = self._folders.get(path)
        if not folder or folder.stamp != stamp:
            folder = self._read_folder(path, stamp)
        if disk.has_settled(stamp):  # or a change within the same tick of the clock would be missed
            self._folders[path] = folder
        return folder

    def _read_folder(self, path: str, stamp: disk.Stamp) -> _Folder:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(self._top / path) as listing:
            entries = list(listing)
        names = {entry.name for entry in entries}
        if not names.isdisjoint(CACHE_MARKERS):
            return _Folder(stamp, subfolders=[], secrets=[], is_repository=False)
        secrets = {name for name in names if _is_secret_inside_a_folder(name) or self._is_denied(f"{path}/{name}")}
        subfolders = []
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False) or entry.name == ".git" or entry.name in secrets:
                continue
            if not has_cache_name(entry.name, is_folder=True) and not is_dependency(entry.name):
                subfolders.append(entry.name)
        return _Folder(stamp, subfolders, sorted(secrets), is_repository=".git" in names)


def _is_secret_inside_a_folder(name: str) -> bool:
    """Judge more strictly than where an ignore rule names the file itself: data and code are full of such words."""
    if not looks_secret(name) or is_template(name):
        return False
    return looks_secret(name, surely=True) or bool(_SECRET_SETTINGS.search(name))


def _reflogs_hold_login(reflogs: Path) -> bool:
    """Look for a login in the reflogs, where `git pull` notes the address that it was given."""
    files = (reflogs / "HEAD", *reflogs.glob("refs/heads/**/*"))
    return any(_LOGIN.search(disk.bytes_at(file.parent, file.name)) for file in files)
