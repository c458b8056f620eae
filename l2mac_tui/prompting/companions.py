"""Finds the files that an agent would read beside those that it is to change: their tests, fixtures and siblings."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from l2mac_tui.evaluator.suites.file_kinds import is_code, is_named_as_test, suffix_of
from l2mac_tui.prompting import mentions

_MARKS_OF_A_TEST = re.compile(r"^test_|[._-](test|spec)$|Tests?$")
_NO_MODEL = ("__init__", "__main__", "conftest", "index", "mod", "setup")  # such files are unlike their neighbours
_MOST_TESTS = 4
_MOST_SIBLINGS = 3
_MOST_FILES_SEARCHED = 200


def _stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _nearness(path: str, other: str) -> int:
    return len(set(path.split("/")[:-1]).intersection(other.split("/")[:-1]))


def tests_of(paths: Sequence[str], files: Collection[str], text_of: Callable[[str], str]) -> list[str]:
    """Return the test file that is named after each file of code or, in a small store, that mentions it most."""
    code = [path for path in paths if is_code(path)][:_MOST_TESTS]
    if not code:
        return []
    stems = [_stem_of(path) for path in code]
    # The pattern spares a closer look at nearly every path.
    may_match = re.compile("|".join(map(re.escape, stems)))
    candidates = [path for path in filter(may_match.search, files) if is_named_as_test(path)]
    tests = []
    for path, stem in zip(code, stems, strict=True):
        named_so = [test for test in candidates if _MARKS_OF_A_TEST.sub("", _stem_of(test)) == stem]
        if named_so:
            tests.append(max(named_so, key=lambda test: _nearness(test, path)))
        elif len(files) <= _MOST_FILES_SEARCHED and stem not in _NO_MODEL:
            mention = re.compile(rf"\b{re.escape(stem)}\b")
            uses = {test: len(mention.findall(text_of(test))) for test in files if is_named_as_test(test)}
            tests += [test for test, number in Counter(uses).most_common(1) if number]
    return tests


def fixtures_for(paths: Iterable[str], files: Collection[str]) -> list[str]:
    """Return each conftest.py that tests at these paths would get, nearest first."""
    folders = mentions.folders_concerned(
        "", [path for path in paths if path.endswith(".py") and is_named_as_test(path)]
    )
    candidates = [f"{folder}/conftest.py" for folder in (*reversed(folders), "tests")]
    return [path for path in dict.fromkeys([*candidates, "conftest.py"]) if path in files]


def to_be_made(subject: str, files: Collection[str], existing: Collection[str]) -> list[str]:
    """Return the files of code or tests that the text names, and that are not there yet."""
    names = {posixpath.basename(path) for path in existing}
    paths = [path for path in mentions.possible_paths(subject) if is_code(path) or is_named_as_test(path)]
    return [path for path in paths if path not in files and posixpath.basename(path) not in names]


def siblings_of(new: Iterable[str], files: Collection[str], given: Collection[str], recent: Sequence[str]) -> list[str]:
    """Return a file to copy the style from, for each kind of new file of which the agent is given no example."""
    kinds = dict.fromkeys(map(_kind_of, new))
    for path in given:
        if _stem_of(path) not in _NO_MODEL:
            kinds.pop(_kind_of(path), None)
    siblings = []
    for kind in list(kinds)[:_MOST_SIBLINGS]:
        folder, _, _ = kind
        nearby = (path for path in (*recent, *files) if path.startswith(folder))
        sibling = next((path for path in nearby if _kind_of(path) == kind and _stem_of(path) not in _NO_MODEL), None)
        if sibling:
            siblings.append(sibling)
    return siblings


def _kind_of(path: str) -> tuple[str, str, bool]:
    return posixpath.dirname(path), suffix_of(path), is_named_as_test(path)
