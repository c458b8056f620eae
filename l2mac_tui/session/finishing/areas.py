"""Chooses a commit's scope or area, from what the repository's history has called the same files."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence

from l2mac_tui.evaluator.suites.file_kinds import is_code, is_for_tests
from l2mac_tui.session.finishing.style import Example, Style
from l2mac_tui.store.worktree import disk

_MOST_PATHS = 50
_NAMED_IN_THE_PATH = 3  # so many times does an example count if its name is also that of the file or a folder
_CONTAINERS = ("src", "lib", "source", "packages", "internal", "pkg", "app", "apps", "crates")


def scope_for(style: Style, paths: Sequence[str]) -> str:
    """Return the scope for a Conventional Commit. It may be empty, unless the repository demands one."""
    is_needed = style.scope_use == "always"
    if style.scope_use == "never" and not style.allowed_scopes:
        return ""
    main = _main_paths(paths)
    allowed = style.allowed_scopes
    examples = [example for example in style.examples if example.name or not is_needed]
    if allowed:
        examples = [example for example in examples if example.name in ("", *allowed)]
    known = [*allowed, *(example.name for example in examples)]

    scope = _by_examples(examples, main, _is_same_file)
    if scope is None:
        scope = _named_in_paths(known, main) or _by_examples(examples, main, _is_same_folder) or ""
    if scope or not is_needed or allowed:
        return scope
    return _name_from_path(main[0])


def area_for(style: Style, paths: Sequence[str]) -> str:
    """Return the area for a subject such as `parser: accept tabs`."""
    main = _main_paths(paths)
    examples = [example for example in style.examples if example.name]
    known = [example.name for example in examples]
    folder = _common_folder(main)
    if folder and _are_folders(examples):
        return folder
    area = _by_examples(examples, main, _is_same_file)
    if area:
        return area
    return _named_in_paths(known, main) or _by_examples(examples, main, _is_same_folder) or _name_from_path(main[0])


def _main_paths(paths: Sequence[str]) -> list[str]:
    """Return the paths that a change is about. Tests, documents and lock files usually only go with it."""
    not_tests = [path for path in paths if not is_for_tests(path)]
    code = [path for path in not_tests if is_code(path)]
    return list(code or not_tests or paths)[:_MOST_PATHS]


def _is_same_file(path: str, other: str) -> bool:
    return path == other


def _is_same_folder(path: str, other: str) -> bool:
    folder = path.rpartition("/")[0]
    return bool(folder) and folder not in _CONTAINERS and folder == other.rpartition("/")[0]


def _by_examples(examples: Sequence[Example], paths: list[str], is_alike: Callable[[str, str], bool]) -> str | None:
    """Return the name that most commits on such paths have, or None if there is no such commit."""
    votes: defaultdict[str, float] = defaultdict(float)
    for example in examples:
        main = _main_paths(example.paths)
        for path in paths:
            alike = sum(is_alike(path, other) for other in main)
            if not alike:
                continue
            weight = alike / len(main)
            if _is_named_in(example.name, path) and example.name not in _CONTAINERS:
                weight *= _NAMED_IN_THE_PATH
            votes[example.name] += weight
    return max(votes, key=votes.__getitem__, default=None)


def _is_named_in(name: str, path: str) -> bool:
    without_suffix = posixpath.splitext(path)[0]
    return bool(name) and f"/{name.lower()}/" in f"/{without_suffix.lower()}/"


def _named_in_paths(names: Sequence[str], paths: list[str]) -> str:
    def fit(name: str) -> tuple[int, bool, int]:
        return sum(_is_named_in(name, path) for path in paths), name not in _CONTAINERS, len(name)

    named = [name for name in dict.fromkeys(names) if any(_is_named_in(name, path) for path in paths)]
    return max(named, key=fit, default="")


def _are_folders(examples: Sequence[Example]) -> bool:
    """Tell whether most areas are the whole path of a folder, as in Go projects."""
    folders = [example.name in disk.folders_above_all(example.paths) for example in examples]
    return any("/" in example.name for example in examples) and sum(folders) > len(folders) / 2


def _common_folder(paths: list[str]) -> str:
    folders = [posixpath.dirname(path) for path in paths]
    return posixpath.commonpath(folders) or folders[0]


def _name_from_path(path: str) -> str:
    """Return the first folder whose name says something, or else the file's own name."""
    *folders, file = path.split("/")
    telling = [folder for folder in folders if folder not in _CONTAINERS]
    if telling:
        return telling[0].lstrip(".")
    return posixpath.splitext(file)[0].lstrip(".")
