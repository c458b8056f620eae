"""The store as a sandbox must know it: what to show, what to hide, and what a process may only read."""

import hashlib
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from l2mac_tui.config.settings import APP, Settings
from l2mac_tui.environment.mounts import read_only_mounts
from l2mac_tui.environment.resources import Mount
from l2mac_tui.store.checkouts.lane_store import LaneStore
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import is_build_output, may_be_output
from l2mac_tui.text import decoded

MOST_SHARED = 200  # each is a mount
BEHIND_STAND_INS = Path("/original")  # where a process can read what a stand-in has taken the place of


@dataclass(frozen=True)
class StorePaths:
    root: Path
    top: Path
    git_folders: tuple[Path, ...]
    secrets: tuple[Path, ...] = ()
    env_files: tuple[Path, ...] = ()  # those among the secrets that the user named
    builds_with_secrets: tuple[Path, ...] = ()  # ignored build folders into which one has been copied
    read_only: tuple[Path, ...] = ()
    stand_ins: tuple[Mount, ...] = ()  # folders of ours, in the place of old output
    ignores_case: bool = False  # its disk
    checkout: Path | None = None  # processes work in this copy, and the sandbox shows it in the store's place
    shared: tuple[Path, ...] = ()  # what it shows of the store itself there
    shared_writable: tuple[Path, ...] = ()
    checkout_name: str = ""  # for a lane, which has environments of its own
    git_files: tuple[Mount, ...] = ()  # settings without logins; and a lane's own HEAD and index

    @property
    def stand_in_folder(self) -> Path:
        return cache_of(self.root) / "stand-ins"

    def names_of(self, places: Collection[Path]) -> list[str]:
        return [os.path.relpath(place, self.root) for place in places]


def cache_of(root: Path) -> Path:
    """Where a store's environments are kept."""
    return platformdirs.user_cache_path(APP) / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def bare_paths(store: FileStore) -> StorePaths:
    """Return only where the store is. It hides nothing, so no process of the project's may be given it."""
    repository = store.home.repository
    git_folders = (repository.common_dir, repository.git_dir)
    checkout = store.root if isinstance(store, LaneStore) else None
    return StorePaths(
        repository.root, repository.top, git_folders, checkout=checkout, checkout_name=store.checkout_name
    )


def paths_of(store: FileStore, ignored: list[str], settings: Settings) -> StorePaths:
    if isinstance(store, LaneStore):
        return _paths_of_lane(store, settings)
    top = store.repository.top
    found = store.secrets(ignored)
    env_files = [file for file in settings.env_files(store.root) if _is_out_of_history(file, top, ignored)]
    git_settings = store.git_settings.without_logins(top / path for path in found.git_folders)
    return replace(
        bare_paths(store),
        secrets=tuple(dict.fromkeys([*(top / path for path in found.secrets), *env_files])),
        env_files=tuple(env_files),
        ignores_case=store.letter_case.is_ignored,
        builds_with_secrets=tuple(top / place for place in found.holders if _is_build_in(store, place)),
        git_files=tuple(Mount(file, content=text) for file, text in git_settings.items()),
    )


def _is_build_in(store: FileStore, from_top: str) -> bool:
    return from_top.startswith(store.repository.prefix) and is_build_output(from_top)


def _is_out_of_history(file: Path, top: Path, ignored: list[str]) -> bool:
    return disk.is_within(os.path.relpath(file, top), set(ignored))


def _paths_of_lane(store: LaneStore, settings: Settings) -> StorePaths:
    home = store.home
    paths = paths_of(home, home.ignores.ignored_now() if home.repository.prefix else store.ignored_at_home, settings)
    shown = (home.repository.git_dir / name for name in ("HEAD", "index"))
    own = [Mount(place, store.repository.git_dir / place.name) for place in shown if place.exists()]
    return replace(
        paths,
        checkout=store.root,
        shared=tuple(home.root / place for place in store.mounted[:MOST_SHARED]),
        checkout_name=store.checkout_name,
        git_files=(*map(_with_head_as_a_file, paths.git_files), *own),
    )


def _with_head_as_a_file(settings: Mount) -> Mount:
    """With reftable, git would pass over a lane's HEAD and show the branch's."""
    return replace(
        settings, content=(settings.content or b"").replace(b'refstorage = "reftable"', b'refstorage = "files"')
    )


def hidden_places(paths: StorePaths) -> set[str]:
    return set(paths.names_of([secret for secret in paths.secrets if secret.is_relative_to(paths.root)]))


def guarding(paths: StorePaths, places: frozenset[str]) -> StorePaths:
    """Return the paths with these places read-only or, where a build may have to write, behind a folder of ours."""
    if paths.checkout:
        return paths
    covered = read_only_mounts(paths.root, places)
    outputs = [place for place in covered if place in places and may_be_output(place)]
    # A hidden file cannot be removed, so a build could not clean up around it.
    outputs += [place for place in paths.names_of(paths.builds_with_secrets) if place not in outputs]
    outputs = [
        place for place in outputs if (paths.root / place).is_dir() and not disk.is_repository(paths.root, place)
    ]
    return replace(
        paths,
        read_only=tuple(paths.root / place for place in covered if place not in outputs),
        stand_ins=tuple(Mount(paths.root / place, paths.stand_in_folder / place, writable=True) for place in outputs),
    )


def shareable(
    store: FileStore, ignored: list[str], left_out: Collection[str], paths: StorePaths, *, with_secrets: bool = False
) -> set[str]:
    """Return the store's places out of history that a checkout may be given."""
    prefix = store.repository.prefix
    places = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)}
    places |= {place.rstrip("/") for place in left_out}
    places.update(store.nested_repositories)
    return places.difference(paths.names_of(paths.env_files if with_secrets else paths.secrets))


def registry_addresses(store: FileStore, commit: str, was_made: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Return texts with the addresses that the project's settings name at the commit, or in an ignored .npmrc."""
    prefix = store.repository.prefix
    ignored = (path for path in store.ignores.ignored_now() if path.rpartition("/")[2] == ".npmrc")
    own = (disk.bytes_at(store.repository.top, path) for path in ignored if not was_made(path.removeprefix(prefix)))
    return [*queries.registry_addresses(store.repository, commit), *map(decoded, own)]
