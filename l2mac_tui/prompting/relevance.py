"""Which files of the store an instruction is about."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from l2mac_tui.store.reading.outlines import SOURCE_SUFFIXES

_MOST_NAMED = 40
_MOST_IDENTIFIERS = 30
_READ_CHARACTERS = 40_000
_PATH = re.compile(r"[\w@.+/\\\[\]-]++")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}+|[A-Z]{3,}+(?![a-z])")
_IDENTIFIER = re.compile(r"(`?)\b([A-Za-z_]\w{2,80}+)\b(\(?)", re.ASCII)
_IMPORT = re.compile(
    r"^[ \t]*+(?:import|from|use|mod|using|#include|require\w*+|\} from)\b.*|\brequire\(.*", re.MULTILINE
)
_TEST = re.compile(r"[._](test|spec)\.|(^|/)test_")
_MINOR = re.compile(r"(^|/)(tests?|__tests__|spec|docs?|examples?|vendor|third_party|migrations)/")
_SAY_NOTHING = {"test", "spec", "src", "lib", "the", "and", "for", "with"}
_PACKAGE_FILES = ("__init__", "index", "mod")
_DEFINES = 10
_IMPORTED = 8
_USUAL = 5
_WORD_IN_NAME = 4
_WORD_IN_FOLDER = 2
_BESIDE = 1


def _mentions(text: str) -> list[str]:
    text = text[:_READ_CHARACTERS]
    odd = (word.strip("`'\",;:()*") for word in text.split() if "/" in word)  # such as app/(shop)/$id.tsx
    words = (word.replace("\\", "/").rstrip(".").removeprefix("./") for word in (*odd, *_PATH.findall(text)))
    bare = (word[1:].split("]")[0] if word.startswith("[") and "]/" not in word else word for word in words)
    return list(dict.fromkeys(bare))


def named_files(text: str, files: Collection[str]) -> list[str]:
    """Those that it names by path, by an end of the path that no other file has, or as a Python module."""
    quoted = [span for span in re.findall(r"`([^`\n]{1,300}+)`", text[:_READ_CHARACTERS]) if span in files]
    for span in quoted:  # `my notes.md` does not name notes.md
        text = text.replace(f"`{span}`", "") if " " in span else text
    mentions = [word for word in _mentions(text) if "." in word or "/" in word or word.endswith("file")]
    endings = {word: [word, f"{word.replace('.', '/')}.py"] for word in mentions}
    by_name: dict[str, list[str]] = {posixpath.basename(ending): [] for each in endings.values() for ending in each}
    for path in files if by_name else ():
        if (alike := by_name.get(path.rpartition("/")[2])) is not None:
            alike.append(path)
    named = quoted
    for ending in (ending for each in endings.values() for ending in each):
        found = (
            [ending]
            if ending in files
            else [p for p in by_name[posixpath.basename(ending)] if p.endswith(f"/{ending}")]
        )
        named += found if len(found) == 1 else []
    return list(dict.fromkeys(named))[:_MOST_NAMED]


def folders_concerned(text: str, paths: Iterable[str]) -> list[str]:
    """Above these paths and those in the text, which need not exist yet. The outermost come first."""
    folders: set[str] = set()
    for path in (*paths, *(f"{word}/" for word in _mentions(text) if "/" in word)):
        parts = path.split("/")[:-1][:20]
        folders.update("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return sorted(folders, key=lambda folder: (folder.count("/"), folder))


def identifiers(text: str) -> list[str]:
    """Words that are written as code."""
    found = (
        name
        for tick, name, bracket in _IDENTIFIER.findall(text[:_READ_CHARACTERS])
        if tick or bracket or "_" in name or re.search("[a-z][A-Z]", name)
    )
    return list(dict.fromkeys(found))[:_MOST_IDENTIFIERS]


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}


@lru_cache(maxsize=50_000)
def _words_of_name(name: str) -> frozenset[str]:
    return frozenset(_words(name))


def _imports(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for line in _IMPORT.findall(text) for name in re.findall(r"[\w-]+", line)}


def ranked(
    files: Iterable[str],
    text: str,
    given: Mapping[str, str],
    definers: Mapping[str, set[str]],
    recent: Sequence[str],
    lately: Sequence[str],
) -> tuple[list[str], list[str]]:
    """The source files that have to do with the text or with the files given, best first; and the others.

    `lately` has the code that was written last: the next is likely to import what that does.
    """
    sources = [
        path for path in files if path.endswith(SOURCE_SUFFIXES) and path not in given and not _TEST.search(path)
    ]
    words = _words(text[:_READ_CHARACTERS]) - _SAY_NOTHING
    imported = _imports(given.values())
    usual = _imports(lately)
    near = {path.rpartition("/")[0] for path in given}
    # A clue is worth less the more files it points to.
    pointed = defaultdict(list, {(_DEFINES, name): list(paths) for name, paths in definers.items()})
    for path in sources:
        folder, _, name = path.rpartition("/")
        stem = name.partition(".")[0]
        parent = folder.rpartition("/")[2]
        module = parent if stem in _PACKAGE_FILES or name.endswith(".go") else stem
        if module in imported:
            is_surely = folder in near or (module == stem and parent in imported)
            pointed[_IMPORTED, path if is_surely else module].append(path)
        elif module in usual or (name == "conftest.py" and recent):
            pointed[_USUAL, module].append(path)
        for weight, part in ((_WORD_IN_NAME, stem), (_WORD_IN_FOLDER, folder)):
            for word in _words_of_name(part) & words:
                pointed[weight, word].append(path)
        if folder in near:
            pointed[_BESIDE, folder].append(path)
    scores: defaultdict[str, float] = defaultdict(float)
    for (weight, _), paths in pointed.items():
        for path in paths:
            scores[path] += weight / len(paths) ** 0.5
    age = {path: len(recent) - number for number, path in enumerate(recent)}
    minor = set(filter(_MINOR.search, sources))
    related = [path for path in sources if scores.get(path, 0) >= (2 if path in minor else 1)]
    related.sort(key=lambda path: -scores[path] * (0.5 if path in minor else 1))
    chosen = set(related)
    others = [path for path in sources if path not in chosen]
    others.sort(
        key=lambda path: (
            path in minor and "conftest" not in path,
            -scores.get(path, 0),
            -age.get(path, 0),
            path.count("/"),
        )
    )
    return related, others
