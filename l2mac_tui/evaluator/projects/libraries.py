"""Finds the source of the projects' installed libraries, which agents may read and never write.

This runs outside the sandbox, and an agent can make links. So a path counts only by where it really leads.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.disk import folders_above
from l2mac_tui.store.worktree.name_rules import (
    LIBRARY_FOLDERS,
    SITE_PACKAGES,
    is_dependency,
    is_disposable,
    is_hidden_in_library,
)
from l2mac_tui.text import brief_list, one_line

_MAY_BE_LIBRARY = re.compile(rf"(^|/)({'|'.join(LIBRARY_FOLDERS)}|\.cargo/registry|go/pkg/mod)(/|$)")
_HOME = re.compile(r"(~|\$HOME)/")
_MOST_NAMED = 40
_LONGEST_VERSION = 40


def may_be_library(name: str) -> bool:
    return bool(_MAY_BE_LIBRARY.search(name.replace("\\", "/")))


class Libraries:
    def __init__(self, store: FileStore, projects: list[Project], home: Path) -> None:
        """`home` is what HOME is to the projects' processes."""
        self._store = store
        self._root = store.home.root
        self._projects = projects
        self._home = home
        self._installations = list(dict.fromkeys(project.installation for project in projects))

    def versions(self) -> str:
        """List the libraries that the projects name, with the version of each that is installed."""
        lines = []
        for installation in self._installations:
            versions, source = installation.installed(self._home)
            named = [f"{name} {one_line(version, _LONGEST_VERSION)}".strip() for name, version in versions.items()]
            if named:
                lines.append(f"{source}/: {brief_list(named, _MOST_NAMED)}")
        return "\n".join(lines)

    def locate(self, name: str) -> Path | None:
        """Return the library's file or folder that the name stands for, if there is one."""
        if "\0" in name:
            return None
        for candidate in self._candidates(posixpath.normpath(name.strip().replace("\\", "/"))):
            real_path = Path(os.path.realpath(candidate))
            if os.access(real_path, os.F_OK) and self._is_library(real_path):
                return real_path
        return None

    def _candidates(self, name: str) -> Iterator[Path]:
        """Yield the places on disk that a process could see under this name, the likeliest first."""
        in_home = _HOME.match(name)
        if in_home:
            yield self._home / name[in_home.end() :]
            return
        path = self._root / name
        for project in self._projects:
            stand_in = self._root / project.folder / SITE_PACKAGES
            if project.toolchain == "python" and path.is_relative_to(stand_in):
                for folder in project.installation.library_folders(self._home):
                    yield folder / path.relative_to(stand_in)
            for mount in project.installation.resources.mounts:
                if mount.source and path.is_relative_to(mount.target):
                    yield mount.source / path.relative_to(mount.target)
        yield self._store.root / name  # a lane may have its own
        yield path

    def _is_library(self, real_path: Path) -> bool:
        for folder in self._library_folders():
            if real_path.is_relative_to(folder):
                return not is_hidden_in_library(real_path.relative_to(folder).parts)

        cache = cache_of(self._root).resolve()
        if real_path.is_relative_to(cache):
            return _is_in_library_folder(real_path.relative_to(cache))
        top = self._store.home.repository.top
        if not real_path.is_relative_to(top) or os.path.relpath(real_path, self._root) in self._store.files:
            return False
        from_top = real_path.relative_to(top)
        return _is_in_library_folder(from_top) and self._is_in_ignored_dependencies(from_top.as_posix())

    def _is_in_ignored_dependencies(self, from_top: str) -> bool:
        """Go by the outermost folder that git ignores. One of data may have a subfolder with any name."""
        home = self._store.home
        outermost_first = [*folders_above(from_top), from_top]
        ignored = next(filter(home.ignores.is_ignored, outermost_first), None)
        if ignored is None:
            return False
        is_bundlers = f"/{ignored}".endswith("/vendor/bundle")
        return is_bundlers or is_dependency(ignored) or is_disposable(home.repository.top, ignored)

    def _library_folders(self) -> Iterator[Path]:
        """Yield the installations' own folders. A link is followed only as far as no agent can have made it."""
        fixed = [cache_of(self._root), Path.home()]
        for installation in self._installations:
            for folder in installation.library_folders(self._home):
                above = next((each for each in fixed if folder.is_relative_to(each)), Path("/"))
                yield above.resolve() / folder.relative_to(above)
                if folder.resolve().name == SITE_PACKAGES:
                    yield folder.resolve()


def _is_in_library_folder(relative: Path) -> bool:
    return not set(LIBRARY_FOLDERS).isdisjoint(relative.parts) and not is_hidden_in_library(relative.parts)
