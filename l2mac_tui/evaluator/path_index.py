"""An index of a store's paths, so that a round of checks need not look at every path again.

A store may have 50,000 files, and a commit adds or removes few of them. So the index remembers the answer to each
question that it was asked, and the index of the next commit corrects those answers for the paths that differ.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

# Both kinds of function must depend on the path alone. Answers are remembered by function, so pass no lambda.
PathTest = Callable[[str], bool]
PathKey = Callable[[str], str | None]
Groups = Mapping[str, Sequence[str]]


class PathIndex:
    """Answers list their paths in the order in which the index was given them. An answer never changes."""

    def __init__(self, files: Mapping[str, object], earlier: Self | None = None) -> None:
        """Index the paths of `files`, reusing the answers of the `earlier` index where that is possible."""
        self._paths: list[str] = list(files)
        self._matches: dict[PathTest, Sequence[str]] = {}
        self._groups: dict[PathKey, Groups] = {}
        if earlier:
            self._reuse_answers(earlier, files)

    def matching(self, test: PathTest) -> Sequence[str]:
        """Return the paths that pass the test."""
        if test not in self._matches:
            self._matches[test] = list(filter(test, self._paths))
        return self._matches[test]

    def grouped(self, key_of: PathKey) -> Groups:
        """Return the paths by their key. A path whose key is None is left out."""
        if key_of not in self._groups:
            self._groups[key_of] = _group(self._paths, key_of)
        return self._groups[key_of]

    def _reuse_answers(self, earlier: Self, files: Mapping[str, object]) -> None:
        # A commit puts its new paths after the old ones. Comparing two lists is much quicker than comparing two sets.
        kept = earlier._paths
        removed: set[str] = set()
        if not self._starts_with(kept):
            removed = {path for path in kept if path not in files}
            kept = [path for path in kept if path not in removed]
            if not self._starts_with(kept):
                return  # the earlier answers are in another order
        added = self._paths[len(kept) :]

        for test, matches in earlier._matches.items():
            self._matches[test] = [*_without(matches, removed), *filter(test, added)]
        for key_of, groups in earlier._groups.items():
            self._groups[key_of] = _updated_groups(groups, key_of, removed, added)

    def _starts_with(self, paths: list[str]) -> bool:
        return self._paths[: len(paths)] == paths


def _group(paths: Collection[str], key_of: PathKey) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        key = key_of(path)
        if key is not None:
            groups.setdefault(key, []).append(path)
    return groups


def _without(paths: Sequence[str], removed: set[str]) -> Sequence[str]:
    if not removed:
        return paths
    return [path for path in paths if path not in removed]


def _updated_groups(groups: Groups, key_of: PathKey, removed: set[str], added: list[str]) -> Groups:
    """Return a copy that shares the groups that have not changed."""
    updated = dict(groups)
    for key in _group(removed, key_of):
        updated[key] = _without(updated[key], removed)
        if not updated[key]:
            del updated[key]
    for key, paths in _group(added, key_of).items():
        updated[key] = [*updated.get(key, ()), *paths]
    return updated
