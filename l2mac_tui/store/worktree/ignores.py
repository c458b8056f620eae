"""What stays out of history and away from agents: the project's ignored files, caches and likely secrets."""

import os
from pathlib import Path

from l2mac_tui.store.git.ignore_query import IgnoreQuery
from l2mac_tui.store.git.repository import Repository, join_paths, split_paths
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.cache_file import CacheFile
from l2mac_tui.store.worktree.name_rules import default_ignore_rules, original_of
from l2mac_tui.store.worktree.scan_cache import ScanCache


def _personal_rules(repository: Repository) -> bytes:
    """Return the user's own ignore rules, which hold for all of their repositories."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    default = Path(config_home, "git/ignore")
    file = Path(repository.config.get("core.excludesfile") or default).expanduser()
    if not file.is_file():
        return b""
    return file.read_bytes()


class Ignores:
    """Knows what is ignored. Paths are relative to the top of the repository.

    A protected path stays ignored even if an agent or a process takes away the rule that ignored it.
    """

    def __init__(self, repository: Repository, folder: Path, scans: ScanCache) -> None:
        self._repository = repository
        self._scans = scans
        self._protected_file = CacheFile(folder / "protected.json", list[str])
        self._protected = set(self._protected_file.load() or ())
        self.repositories: list[str] = []  # the nested ones that git did not track at the last listing
        self._changing = False
        # These are as the change began.
        self._ignored_before: list[str] = []
        self._rule_stamps: dict[str, disk.Stamp | None] = {}

        # Git takes only one such file, so ours must include the user's.
        exclude_file = folder / "exclude"
        disk.save(exclude_file, default_ignore_rules().encode() + _personal_rules(repository))
        repository.overrides["core.excludesFile"] = str(exclude_file)

    @property
    def protected(self) -> frozenset[str]:
        return frozenset(self._protected)

    def is_protected(self, path: str) -> bool:
        """Tell whether the path was ignored once, whatever .gitignore says now."""
        if path.rpartition("/")[2] == disk.DRAFT:
            return True
        return bool(self._protected) and disk.is_within(path, self._protected)

    def _ignored_by_rules(self, paths: list[str], ok: tuple[int, ...] = (0, 1)) -> set[str]:
        # The leading ./ keeps a name that starts with a colon from being read as pathspec magic.
        asked = join_paths([f"./{path}" for path in paths])
        found = self._repository.git("check-ignore", "--no-index", "-z", "--stdin", data=asked, ok=ok)
        return {path.removeprefix("./") for path in split_paths(found)}

    def is_ignored(self, path: str) -> bool:
        """Do what `ignored_among` does for one path, usually with no new process."""
        query = self._scans.answer("ignore query", lambda: IgnoreQuery(self._repository))
        for candidate in {path, original_of(path)}:
            by_rules = query.is_ignored(candidate)
            if by_rules is None:
                return bool(self.ignored_among([path]))
            if by_rules or self.is_protected(candidate):
                return True
        return False

    def ignored_among(self, paths: list[str]) -> set[str]:
        """Return those of the paths that are ignored, or that are backups of ignored files."""
        originals = {path: original_of(path) for path in paths}
        asked = sorted({*paths, *originals.values()})
        ignored = self._ignored_by_rules(asked) | set(filter(self.is_protected, asked))
        return {path for path in paths if path in ignored or originals[path] in ignored}

    def _listed_by_git(self) -> list[str]:
        ignored = self._scans.ignored()
        self.repositories = ignored.repositories
        return ignored.paths

    def _with_exposed(self, listed: list[str]) -> list[str]:
        """Add the protected paths that still exist, and that no rule ignores any longer."""
        unlisted = self._protected.difference(listed)
        exposed = [path for path in unlisted if os.path.lexists(self._repository.top / path)]
        return sorted(listed + exposed)

    def ignored_now(self) -> list[str]:
        return self._with_exposed(self._listed_by_git())

    def before_change(self) -> list[str]:
        """Protect and return all that is ignored now, before we do anything that could change the rules."""
        self._changing = True
        listed = self._listed_by_git()
        ignored = self._with_exposed(listed)
        self._remember(set(ignored))
        self._ignored_before = listed
        folders = ("", *disk.folders_above_all(listed))
        rule_files = [f"{self._repository.top}/{folder}/.gitignore" for folder in folders]
        rule_files.append(f"{self._repository.common_dir}/info/exclude")
        self._rule_stamps = {file: disk.stamp(file) for file in rule_files}
        return ignored

    def after_change(self) -> None:
        """Keep protecting only what our change exposed. The user is again free to stop ignoring the rest."""
        if self._changing and self._protected:
            self._remember(self._exposed_by_change())
        self._changing = False

    def _exposed_by_change(self) -> set[str]:
        has_same_rules = all(disk.stamp(file) == stamp for file, stamp in self._rule_stamps.items())
        exposed = set(self._protected)
        if has_same_rules:
            exposed.difference_update(self._ignored_before)
        if exposed:
            # Git gives up at a path that is now behind a link; the rest then stays protected.
            exposed -= self._ignored_by_rules(sorted(exposed), ok=(0, 1, 128))
        top = self._repository.top
        return {path for path in exposed if not disk.is_in_nested_repository(top, path)}

    def release(self, repository: str) -> None:
        """Stop protecting a nested repository that is still whole. Git keeps that out by itself."""
        if not self._changing and repository in self._protected:
            self._remember(self._protected - {repository})

    def protect(self, paths: list[str]) -> None:
        self._remember(self._protected.union(paths))

    def _remember(self, protected: set[str]) -> None:
        if protected != self._protected:
            self._protected_file.save(list(protected))
            self._protected = protected
