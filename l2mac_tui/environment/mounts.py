"""Guards very many files with few mounts, since each slows bubblewrap's start and it takes only so many."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk

_FEW = 100


@lru_cache(maxsize=1)  # it is the same from one command to the next
def read_only_mounts(root: Path, places: frozenset[str]) -> list[str]:
    """Return places that cover all of these. Where there are many, a folder stands for those in it."""
    # A link cannot be mounted, so only its folder can guard it.
    covered = {place.rpartition("/")[0] if os.path.islink(f"{root}/{place}") else place for place in places}  # noqa: PTH114
    for most_in_a_folder in (_FEW, 10, 1):
        if len(covered) > _FEW:
            covered = _with_folders_for_crowds(covered, most_in_a_folder)
    return sorted(place for place in covered if covered.isdisjoint(disk.folders_above(place)))


def _with_folders_for_crowds(places: set[str], most_in_a_folder: int) -> set[str]:
    """The deepest folders go first, so that as little as possible becomes read-only. The top never does."""
    by_folder: defaultdict[str, list[str]] = defaultdict(list)
    for place in places:
        by_folder[place.rpartition("/")[0]].append(place)
    for folder in sorted(disk.folders_above_all(places), key=lambda folder: -folder.count("/")):
        inside = by_folder.pop(folder, [])
        by_folder[folder.rpartition("/")[0]] += [folder] if len(inside) > most_in_a_folder else inside
    return set(by_folder[""])


def crowded_folders(secrets: Collection[Path]) -> dict[Path, list[Path]]:
    """Return the folders that are better hidden whole, each with the other entries that must then be shown again."""
    hidden = set(secrets)
    crowded = {}
    for folder, number in Counter(secret.parent for secret in secrets).items():
        if number > _FEW // 10 and len(secrets) > _FEW:
            others = [entry for entry in folder.iterdir() if entry not in hidden]
            if len(others) < number:
                crowded[folder] = others
    return crowded


def check_number(targets: Collection[Path]) -> None:
    if len(targets) > limits.MOUNTS:
        folder, _ = Counter(target.parent for target in targets).most_common(1)[0]
        raise Halt(
            "checks",
            f"The sandbox cannot guard so many separate files: over {limits.MOUNTS:,} ignored ones look secret or "
            f"have no copy, most of them in {folder}. Move them into one ignored folder, then resume.",
        )
