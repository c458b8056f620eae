"""Describes the store to a sandbox: what to show, what to hide, and what a process may only read."""

import hashlib
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import platformdirs

from l2mac_tui.config.settings import APP, Settings
from l2mac_tui.environment.denied_paths import DeniedPaths, denied_paths
from l2mac_tui.environment.mounts import read_only_mounts
from l2mac_tui.environment.resources import Mount
from l2mac_tui.store.checkouts.lane_store import LaneStore
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading import queries
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_build_output, looks_secret, may_be_output
from l2mac_tui.text import decoded

MOST_SHARED = 200  # each is a mount
BEHIND_STAND_INS = Path("/original")  # here a process can still read the folders that stand-ins cover


@dataclass(frozen=True)
class StorePaths:
    root: Path
    top: Path  # the repository's top folder
    git_folders: tuple[Path, ...]
    secrets: tuple[Path, ...] = ()
    env_files: tuple[Path, ...] = ()  # the secrets that the user named
    builds_with_secrets: tuple[Path, ...] = ()  # ignored build folders into which a secret has been copied
    read_only: tuple[Path, ...] = ()
    stand_ins: tuple[Mount, ...] = ()  # folders of ours that are mounted over old build output
    ignores_case: bool = False  # true if the store's disk ignores letter case
    checkout: Path | None = None  # processes work in this copy, and the sandbox shows it at the store's path
    shared: tuple[Path, ...] = ()  # paths of the store itself that are mounted in the checkout
    shared_writable: tuple[Path, ...] = ()
    checkout_name: str = ""  # set for a lane, which has environments of its own
    git_files: tuple[Mount, ...] = ()  # git's settings without logins, and a lane's own HEAD and index
    denied: DeniedPaths = field(default_factory=DeniedPaths)

    @property
    def root_on_disk(self) -> Path:
        """Return where the files that a process works on are."""
        return self.checkout or self.root

    @property
    def stand_in_folder(self) -> Path:
        return cache_of(self.root) / "stand-ins"

    @property
    def stand_in_targets(self) -> list[Path]:
        return [mount.target for mount in self.stand_ins]

    def on_disk(self, path: Path) -> Path:
        """Return where the file is that a process sees at this path."""
        if path.is_relative_to(self.root):
            return self.root_on_disk / path.relative_to(self.root)
        return path

    def names_of(self, paths: Collection[Path]) -> list[str]:
        """Return the paths relative to the store's root."""
        return [os.path.relpath(path, self.root) for path in paths]


def cache_of(root: Path) -> Path:
    """Return the folder in which a store's environments are kept."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return platformdirs.user_cache_path(APP) / name


def bare_paths(store: FileStore) -> StorePaths:
    """Return only where the store is. It hides nothing, so no process of the project's may be given it."""
    repository = store.home.repository
    return StorePaths(
        root=repository.root,
        top=repository.top,
        git_folders=(repository.common_dir, repository.git_dir),
        checkout=store.root if isinstance(store, LaneStore) else None,
        checkout_name=store.checkout_name,
    )


def paths_of(store: FileStore, ignored: list[str], settings: Settings) -> StorePaths:
    """Return where the store is, and the secrets to hide. The `ignored` paths start at the repository's top."""
    if isinstance(store, LaneStore):
        home = store.home
        ignored = home.ignores.ignored_now() if home.repository.prefix else store.ignored_at_home
        paths = _in_lane(_paths_of_home(home, ignored, settings), store)
    else:
        paths = _paths_of_home(store, ignored, settings)
    return replace(paths, denied=denied_paths(store, ignored, settings.writable))


def _paths_of_home(store: FileStore, ignored: list[str], settings: Settings) -> StorePaths:
    top = store.repository.top
    found = store.secrets(ignored)
    lifted = {store.from_top(path) for path in settings.writable}
    secrets = [top / path for path in found.secrets if looks_secret(path) or not _is_lifted(store, path, lifted)]
    named_files = [*settings.env_files(store.root), *map(Path, settings.mcp_config)]
    env_files = [file for file in named_files if _is_ignored(file, top, ignored)]
    git_settings = store.git_settings.without_logins(top / path for path in found.git_folders)
    return replace(
        bare_paths(store),
        secrets=tuple(dict.fromkeys(secrets + env_files)),
        env_files=tuple(env_files),
        ignores_case=store.letter_case.is_ignored,
        builds_with_secrets=tuple(top / path for path in found.holders if _is_build_output_of(store, path)),
        git_files=tuple(Mount(file, content=text) for file, text in git_settings.items()),
    )


def _is_lifted(store: FileStore, path: str, lifted: set[str]) -> bool:
    """Tell whether only a deny rule hides the path, and the user has lifted that."""
    return bool(store.deny_rules.unreadable.denial_of(path)) and disk.is_within(path, lifted)


def _is_build_output_of(store: FileStore, path_from_top: str) -> bool:
    return path_from_top.startswith(store.repository.prefix) and is_build_output(path_from_top)


def _is_ignored(file: Path, top: Path, ignored: list[str]) -> bool:
    return disk.is_within(os.path.relpath(file, top), set(ignored))


def _in_lane(paths: StorePaths, lane: LaneStore) -> StorePaths:
    home = lane.home
    git_files = [_without_reftable(mount) for mount in paths.git_files]
    for name in ("HEAD", "index"):
        target = home.repository.git_dir / name
        if target.exists():
            git_files.append(Mount(target, source=lane.repository.git_dir / name))
    return replace(
        paths,
        checkout=lane.root,
        shared=tuple(home.root / path for path in lane.mounted[:MOST_SHARED]),
        checkout_name=lane.checkout_name,
        git_files=tuple(git_files),
    )


def _without_reftable(git_settings: Mount) -> Mount:
    """Make git read HEAD from its file. With reftable, it would ignore a lane's HEAD and show the branch's."""
    content = git_settings.content or b""
    return replace(git_settings, content=content.replace(b'refstorage = "reftable"', b'refstorage = "files"'))


def hidden_paths(paths: StorePaths) -> set[str]:
    """Return the secrets that are inside the store, relative to its root."""
    inside = [secret for secret in paths.secrets if secret.is_relative_to(paths.root)]
    return set(paths.names_of(inside))


def with_guards(paths: StorePaths, guarded: frozenset[str]) -> StorePaths:
    """Return `paths` with the `guarded` ones made read-only or, where a build may have to write, behind a stand-in."""
    if paths.checkout:
        return paths
    root = paths.root
    covered = read_only_mounts(root, guarded)
    outputs = [name for name in covered if name in guarded and may_be_output(name)]
    # A hidden file cannot be removed, so a build could not clean up around it.
    outputs += [name for name in paths.names_of(paths.builds_with_secrets) if name not in outputs]
    folders = [name for name in outputs if (root / name).is_dir() and not disk.is_repository(root, name)]

    read_only = [root / name for name in covered if name not in folders]
    stand_ins = [Mount(root / name, paths.stand_in_folder / name, writable=True) for name in folders]
    return replace(paths, read_only=tuple(read_only), stand_ins=tuple(stand_ins))


def shareable(
    store: FileStore, ignored: list[str], left_out: Collection[str], paths: StorePaths, *, with_secrets: bool = False
) -> set[str]:
    """Return the store's paths that are not committed, and that a checkout may be given."""
    prefix = store.repository.prefix
    names = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)}
    names.update(path.rstrip("/") for path in left_out)
    names.update(store.nested_repositories)
    withheld = paths.env_files if with_secrets else paths.secrets
    return names.difference(paths.names_of(withheld))


def registry_addresses(store: FileStore, commit: str, was_made: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Return texts with the addresses that the project's settings name at the commit, or in an ignored .npmrc.

    `was_made` tells whether the run made a file. Such a file is not read.
    """
    repository = store.repository
    ignored = store.ignores.ignored_now()
    texts = list(queries.registry_addresses(repository, commit))
    for path in ignored:
        is_npmrc = path.rpartition("/")[2] == ".npmrc"
        if is_npmrc and not was_made(path.removeprefix(repository.prefix)):
            texts.append(decoded(disk.bytes_at(repository.top, path)))
    return texts


def guards_of(paths: StorePaths) -> frozenset[object]:
    """Return what a process would be kept from. A file that replaces a hidden one counts as new: it loses its cover."""
    guards: set[object] = set()
    for path in (*paths.secrets, *paths.read_only, *paths.stand_in_targets, *paths.denied.hidden):
        with suppress(OSError):
            guards.add((path, path.lstat().st_ino))
    return frozenset(guards)
