"""Finds the files out of history that a process must not read, also deep inside ignored folders."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.store import disk
from l2mac_tui.store.ignores import (
    CACHE_MARKERS,
    has_cache_name,
    is_dependency,
    is_disposable,
    is_template,
    looks_secret,
    may_be_output,
)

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

    def __init__(self, top: Path) -> None:
        self._top = top
        self._folders: dict[str, _Folder] = {}
        self._plain_files: set[str] = set()  # places that were files with ordinary names

    def among(self, ignored: Collection[str], repositories: Collection[str]) -> Found:
        found = Found([], [], [])
        earlier, self._folders = self._folders, {}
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
                known = len(found.secrets)
                self._search(place, earlier, found)
                if len(found.secrets) > known:
                    found.holders.append(place)
        return found

    def _search(self, place: str, earlier: dict[str, _Folder], found: Found) -> None:
        # Builds and other people's repositories have keys for their tests, which they need.
        waiting = [(place, not may_be_output(place))]
        while waiting:
            path, hides_keys = waiting.pop()
            stamp = disk.stamp(f"{self._top}/{path}")
            if not stamp or disk.is_too_deep(path) or os.path.islink(f"{self._top}/{path}"):  # noqa: PTH114
                continue
            known = earlier.get(path)
            folder = known if known and known.stamp == stamp else self._read(path, stamp)
            if disk.has_settled(stamp):  # or a change within the same tick of the clock would be missed
                self._folders[path] = folder
            if folder.is_repository:
                found.git_folders.append(f"{path}/.git")
                hides_keys = False
            names = (name for name in folder.secrets if hides_keys or not name.lower().endswith(_KEY_ENDINGS))
            found.secrets.extend(f"{path}/{name}" for name in names)
            waiting += [(f"{path}/{name}", hides_keys) for name in folder.subfolders]

    def _read(self, path: str, stamp: disk.Stamp) -> _Folder:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(self._top / path) as listing:
            entries = list(listing)
        names = {entry.name for entry in entries}
        if not names.isdisjoint(CACHE_MARKERS):
            return _Folder(stamp, [], [], is_repository=False)
        secrets = {name for name in names if looks_secret(name, surely=True) and not is_template(name)}
        subfolders = [
            entry.name
            for entry in entries
            if entry.is_dir(follow_symlinks=False) and entry.name != ".git" and entry.name not in secrets
            if not has_cache_name(entry.name, is_folder=True) and not is_dependency(entry.name)
        ]
        return _Folder(stamp, subfolders, sorted(secrets), is_repository=".git" in names)
