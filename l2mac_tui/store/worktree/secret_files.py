"""Finds the files out of history that a process must not read, also deep inside ignored folders."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import (
    CACHE_MARKERS,
    has_cache_name,
    is_build_output,
    is_dependency,
    is_disposable,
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


class _Folder(NamedTuple):
    stamp: disk.Stamp
    subfolders: list[str]
    secrets: list[str]
    is_repository: bool


class Found(NamedTuple):
    secrets: list[str]
    holders: list[str]  # the places that have some inside them
    git_folders: list[str]  # of nested repositories, whose settings may hold logins


class SecretFiles:
    """Paths are relative to the top of the repository. A folder is read again only when its entries have changed."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._top = repository.top
        self._folders: dict[str, _Folder] = {}
        self._plain_files: set[str] = set()  # places that were files with ordinary names
        self.was_written_by_process: Callable[[str], bool] = lambda _: False  # for a path in the store

    def among(self, ignored: Collection[str], repositories: Collection[str], tracked: Files) -> Found:
        found = Found([], [], [])
        if len(self._plain_files) < 1000:  # for so few, it is quick to see whether one has become a folder
            self._plain_files = set()
        for place in (*ignored, *repositories):
            if place in self._plain_files:
                continue
            if looks_secret(place) and place not in repositories:
                found.secrets.append(place)
            elif not os.path.isdir(f"{self._top}/{place}"):  # noqa: PTH112 - there may be very many
                self._plain_files.add(place)
            elif not (is_dependency(place) or is_disposable(self._top, place)):
                inside = self._search(place, found.git_folders)
                if may_be_output(place):
                    inside = self._without_what_builds_need(place, inside, tracked)
                found.secrets.extend(inside)
                found.holders.extend([place] if inside else [])
        reflogs = (f"{folder}/logs" for folder in found.git_folders)
        found.secrets.extend(logs for logs in reflogs if _hold_a_login(self._top / logs))
        return found

    def _search(self, place: str, git_folders: list[str]) -> list[str]:
        """Return the secrets in a folder, and add to the list of `git_folders`."""
        by_repository: defaultdict[str, list[str]] = defaultdict(list)
        waiting = [(place, "")]
        while waiting:
            path, repository = waiting.pop()
            stamp = disk.stamp(f"{self._top}/{path}")
            if not stamp or disk.is_too_deep(path) or not stat.S_ISDIR(stamp.mode):
                continue
            known = self._folders.get(path)
            folder = known if known and known.stamp == stamp else self._read(path, stamp)
            if disk.has_settled(stamp):  # or a change within the same tick of the clock would be missed
                self._folders[path] = folder
            if folder.is_repository:
                git_folders.append(f"{path}/.git")
                repository = path
            by_repository[repository] += [f"{path}/{name}" for name in folder.secrets]
            waiting += [(f"{path}/{name}", repository) for name in folder.subfolders]
        return [path for repository, paths in by_repository.items() for path in self._untracked(repository, paths)]

    def _untracked(self, repository: str, paths: list[str]) -> list[str]:
        """What a nested repository tracks, such as the keys for its tests, is part of its code."""
        if not (repository and paths):
            return paths
        listing = split_paths(self._repository.git("-C", repository, "ls-files", "-z", ok=(0, 128)))
        files = [f"{repository}/{path}" for path in listing]
        tracked = disk.folders_above_all(files).union(files)
        return [path for path in paths if path not in tracked]

    def _without_what_builds_need(self, place: str, paths: list[str], tracked: Files) -> list[str]:
        """A build or a test must be able to replace the keys, samples and copies that it makes."""
        prefix = self._repository.prefix
        if is_build_output(place):
            paths = [path for path in paths if not path.lower().endswith(_KEY_ENDINGS)]
        paths = [path for path in paths if not self.was_written_by_process(path.removeprefix(prefix))]
        blobs = {entry.blob for entry in tracked.values()} if paths else set()
        contents = {path: disk.bytes_at(self._top, path) for path in paths}
        return [path for path in paths if not (contents[path] and blob_hash(contents[path]) in blobs)]

    def _read(self, path: str, stamp: disk.Stamp) -> _Folder:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(self._top / path) as listing:
            entries = list(listing)
        names = {entry.name for entry in entries}
        if not names.isdisjoint(CACHE_MARKERS):
            return _Folder(stamp, [], [], is_repository=False)
        secrets = {name for name in names if _is_secret_inside_a_folder(name)}
        subfolders = [
            entry.name
            for entry in entries
            if entry.is_dir(follow_symlinks=False) and entry.name != ".git" and entry.name not in secrets
            if not has_cache_name(entry.name, is_folder=True) and not is_dependency(entry.name)
        ]
        return _Folder(stamp, subfolders, sorted(secrets), is_repository=".git" in names)


def _is_secret_inside_a_folder(name: str) -> bool:
    """Fewer names count than where an ignore rule names the file itself, since data and code are full of such words."""
    if not looks_secret(name) or is_template(name):
        return False
    return looks_secret(name, surely=True) or bool(_SECRET_SETTINGS.search(name))


def _hold_a_login(logs: Path) -> bool:
    """`git pull` notes the address that it was given."""
    files = (logs / "HEAD", *logs.glob("refs/heads/**/*"))
    return any(_LOGIN.search(disk.bytes_at(file.parent, file.name)) for file in files)
