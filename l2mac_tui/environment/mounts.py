"""Guards very many files with few mounts, since each slows bubblewrap's start and it takes only so many."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk

_FEW_MOUNTS = 100  # up to this many, each path gets a mount of its own
_FOLDER_LIMITS = (100, 10, 1)  # a folder that holds more paths is mounted whole; they are tried in this order
_FEW_SECRETS_IN_A_FOLDER = 10


@lru_cache(maxsize=1)  # the arguments are the same from one command to the next
def read_only_mounts(root: Path, paths: frozenset[str]) -> list[str]:
    """Return paths that cover all of these. Where there are many, a folder stands for those in it."""
    targets = set()
    for path in paths:
        if os.path.islink(f"{root}/{path}"):  # noqa: PTH114
            targets.add(_folder_of(path))  # a link cannot be mounted, so only its folder can guard it
        else:
            targets.add(path)
    for limit in _FOLDER_LIMITS:
        if len(targets) > _FEW_MOUNTS:
            targets = _merge_into_folders(targets, limit)
    return sorted(path for path in targets if targets.isdisjoint(disk.folders_above(path)))


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _merge_into_folders(paths: set[str], limit: int) -> set[str]:
    """Replace the paths in a folder with the folder itself, wherever it holds more than `limit` of them.

    The deepest folders go first, so that as little as possible becomes read-only. The top folder never does.
    """
    by_folder: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[_folder_of(path)].append(path)
    deepest_first = sorted(disk.folders_above_all(paths), key=lambda folder: -folder.count("/"))
    for folder in deepest_first:
        inside = by_folder.pop(folder, [])
        if len(inside) > limit:
            inside = [folder]
        by_folder[_folder_of(folder)] += inside
    return set(by_folder[""])


def crowded_folders(secrets: Collection[Path]) -> dict[Path, list[Path]]:
    """Return the folders that are better hidden whole, each with the other entries that must then be shown again."""
    if len(secrets) <= _FEW_MOUNTS:
        return {}
    hidden = set(secrets)
    secrets_by_folder = Counter(secret.parent for secret in secrets)
    crowded = {}
    for folder, number in secrets_by_folder.items():
        if number <= _FEW_SECRETS_IN_A_FOLDER:
            continue
        other_entries = [entry for entry in folder.iterdir() if entry not in hidden]
        if len(other_entries) < number:
            crowded[folder] = other_entries
    return crowded


def check_mount_limit(guarded: Collection[Path], crowded: dict[Path, list[Path]]) -> None:
    """Halt the run if these paths, and the entries of the crowded folders, need too many mounts."""
    targets = list(guarded)
    for other_entries in crowded.values():
        targets += other_entries
    if len(targets) <= limits.MOUNTS:
        return
    fullest_folder, _ = Counter(target.parent for target in targets).most_common(1)[0]
    raise Halt(
        "checks",
        f"The sandbox cannot guard so many separate files: over {limits.MOUNTS:,} are denied, look secret or have no "
        f"copy, most of them in {fullest_folder}. Move them into one folder that is denied or ignored, then resume.",
    )
