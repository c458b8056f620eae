"""Ranks the store's source files by how much they have to do with an instruction.

This runs for every agent, over every file. So what a path alone tells is worked out once, and cached.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from l2mac_tui.prompting.mentions import READ_CHARACTERS
from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES

_WORD = re.compile(r"[A-Z]?[a-z]{2,}+|[A-Z]{3,}+(?![a-z])")
_IMPORT = re.compile(
    r"^[ \t]*+(?:import|from|use|mod|using|#include|require\w*+|\} from)\b.*|\brequire\(.*", re.MULTILINE
)
_TEST = re.compile(r"[._](test|spec)\.|(^|/)test_")
_MINOR = re.compile(r"(^|/)(tests?|__tests__|spec|docs?|examples?|vendor|third_party|migrations)/")
_COMMON_WORDS = {"test", "spec", "src", "lib", "the", "and", "for", "with"}
_PACKAGE_FILES = ("__init__", "index", "mod")

# The weight of each kind of clue.
_DEFINES_IDENTIFIER = 10
_IMPORTED_BY_GIVEN = 8
_IMPORTED_LATELY = 5
_WORD_IN_NAME = 4
_WORD_IN_FOLDER = 2
_BESIDE_GIVEN = 1

_MINOR_FACTOR = 0.5
_LEAST_RELATED_SCORE = 1

_Clue = tuple[int, str]  # its weight, and the name or word that it comes from


@dataclass(slots=True)
class _Folder:
    path: str
    name: str
    words: tuple[str, ...]
    is_minor: bool  # it holds tests, docs, examples or the like


@dataclass(slots=True)
class _SourceFile:
    path: str
    folder: _Folder
    stem: str
    module: str  # the name by which other files import it
    words: tuple[str, ...]  # of its stem
    depth: int
    is_conftest: bool
    comes_last: bool  # among the unrelated files


def ranked(
    files: Iterable[str],
    text: str,
    given: Mapping[str, str],
    definers: Mapping[str, set[str]],
    recent: Sequence[str],
    latest_code: Sequence[str],
) -> tuple[list[str], list[str]]:
    """Return the source files that have to do with the text or the given files, and the others. Both are best first.

    `given` has the text of the files that the agent gets anyway, and `definers` has the files that define each
    identifier in the text. `recent` has the paths that were changed last, latest first. `latest_code` has the code
    that was written last, since the next is likely to import what that does.
    """
    sources = [source for source in map(_source_file, files) if source and source.path not in given]
    clues = {(_DEFINES_IDENTIFIER, name): list(paths) for name, paths in definers.items()}
    clues |= _clues_from_paths(sources, text, given, latest_code, has_changes=bool(recent))
    scores = _scores(clues)
    recency = {path: len(recent) - index for index, path in enumerate(recent)}

    related: dict[str, float] = {}
    # Nearly all of the others share a few ranks, so it is quicker to sort the ranks than the files.
    others_by_rank: defaultdict[tuple[bool, float, int, int], list[str]] = defaultdict(list)
    for source in sources:
        path = source.path
        score = scores.get(path, 0)
        weighted_score = score * _MINOR_FACTOR if source.folder.is_minor else score
        if weighted_score >= _LEAST_RELATED_SCORE:
            related[path] = weighted_score
        else:
            rank = (source.comes_last, -score, -recency.get(path, 0), source.depth)
            others_by_rank[rank].append(path)

    others = []
    for rank in sorted(others_by_rank):
        others += others_by_rank[rank]
    return sorted(related, key=lambda path: -related[path]), others


def by_shared_words(subject: str, texts: Sequence[str]) -> list[int]:
    """Return the indexes of the texts that share words with the subject, best first. A rare word counts for more."""
    wanted = set(_words_in(subject[:READ_CHARACTERS])) - _COMMON_WORDS
    words = [set(_words_in(text[:READ_CHARACTERS])) for text in texts]
    uses = Counter(word for each in words for word in each & wanted)
    scores = [sum(1 / uses[word] for word in sorted(each & wanted)) / (len(each) + 1) ** 0.25 for each in words]
    return sorted((index for index, score in enumerate(scores) if score), key=lambda index: -scores[index])


def _clues_from_paths(
    sources: list[_SourceFile], text: str, given: Mapping[str, str], latest_code: Sequence[str], *, has_changes: bool
) -> dict[_Clue, list[str]]:
    """Return the files that each clue points to."""
    words = set(_words_in(text[:READ_CHARACTERS])) - _COMMON_WORDS
    imported = _imported_names(given.values())
    imported_lately = _imported_names(latest_code)
    given_folders = {path.rpartition("/")[0] for path in given}

    clues: defaultdict[_Clue, list[str]] = defaultdict(list)
    for source in sources:
        folder = source.folder
        if source.module in imported:
            # Many files may have the module's name. One whose folder fits too gets a clue to itself.
            is_certain = folder.path in given_folders or (source.module == source.stem and folder.name in imported)
            name = source.path if is_certain else source.module
            clues[_IMPORTED_BY_GIVEN, name].append(source.path)
        elif source.module in imported_lately or (source.is_conftest and has_changes):
            clues[_IMPORTED_LATELY, source.module].append(source.path)
        for word in source.words:
            if word in words:
                clues[_WORD_IN_NAME, word].append(source.path)
        for word in folder.words:
            if word in words:
                clues[_WORD_IN_FOLDER, word].append(source.path)
        if folder.path in given_folders:
            clues[_BESIDE_GIVEN, folder.path].append(source.path)
    return clues


def _scores(clues: Mapping[_Clue, list[str]]) -> dict[str, float]:
    """Add up the clues for each file. A clue is worth less the more files it points to."""
    scores: defaultdict[str, float] = defaultdict(float)
    for (weight, _), paths in clues.items():
        for path in paths:
            scores[path] += weight / len(paths) ** 0.5
    return scores


# The cache has no bound, since one that is smaller than the store forgets each path just before it is needed again.
@cache
def _source_file(path: str) -> _SourceFile | None:
    """Return what the path tells about a source file, or None for a test or any other file."""
    if not path.endswith(SOURCE_SUFFIXES) or _TEST.search(path):
        return None
    folder_path, _, name = path.rpartition("/")
    folder = _folder(folder_path)
    stem = name.partition(".")[0]
    is_imported_by_folder = stem in _PACKAGE_FILES or name.endswith(".go")
    return _SourceFile(
        path=path,
        folder=folder,
        stem=stem,
        module=folder.name if is_imported_by_folder else stem,
        words=_words_in(stem),
        depth=path.count("/"),
        is_conftest=name == "conftest.py",
        comes_last=folder.is_minor and "conftest" not in path,
    )


@cache
def _folder(path: str) -> _Folder:
    name = path.rpartition("/")[2]
    return _Folder(path, name, _words_in(path), is_minor=bool(_MINOR.search(f"{path}/")))


def _words_in(text: str) -> tuple[str, ...]:
    """Return each word once, in lower case and without a plural s."""
    return tuple({word.lower().removesuffix("s") for word in _WORD.findall(text)})


def _imported_names(texts: Iterable[str]) -> set[str]:
    names = set()
    for text in texts:
        for line in _IMPORT.findall(text):
            names.update(re.findall(r"[\w-]+", line))
    return names
