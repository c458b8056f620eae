"""The files, folders and identifiers that a text mentions."""

import posixpath
import re
from collections.abc import Collection, Iterable

READ_CHARACTERS = 40_000  # the rest of a longer text is not searched
_MOST_FILES = 40
_MOST_IDENTIFIERS = 30
_DEEPEST_FOLDER = 20
_PATH = re.compile(r"[\w@.+/\\\[\]-]++")
_IN_BACKTICKS = re.compile(r"`([^`\n]{1,300}+)`")
_IDENTIFIER = re.compile(r"(`?)\b([A-Za-z_]\w{2,80}+)\b(\(?)", re.ASCII)
_TO_CHANGE = re.compile(
    r"(?:\b(?:edit|change|extend|update|modify|fix|rewrite|into|to|(?:add|register|wire|implement)\b[^.\n]{0,80}?\bin)"
    r"|(?:^|[.:;] )in) `?([\w@+/.-]+\.\w+)",
    re.IGNORECASE | re.MULTILINE,
)
_CAMEL_CASE = re.compile("[a-z][A-Z]")


def named_files(text: str, files: Collection[str]) -> list[str]:
    """Return the files that the text names by path, by an end of the path that no other file has, or as a module."""
    named = [span for span in _IN_BACKTICKS.findall(text[:READ_CHARACTERS]) if span in files]
    for span in named:
        if " " in span:  # `my notes.md` does not name notes.md
            text = text.replace(f"`{span}`", "")

    endings = []
    for word in possible_paths(text):
        if "." in word or "/" in word or word.endswith("file"):
            as_python_module = word.replace(".", "/") + ".py"
            endings += [word, as_python_module]

    paths_by_name = _paths_by_name(files, names={posixpath.basename(ending) for ending in endings})
    for ending in endings:
        if ending in files:
            named.append(ending)
            continue
        with_same_name = paths_by_name[posixpath.basename(ending)]
        matches = [path for path in with_same_name if path.endswith(f"/{ending}")]
        if len(matches) == 1:
            named += matches
    return list(dict.fromkeys(named))[:_MOST_FILES]


def files_to_change(text: str, named: Collection[str]) -> list[str]:
    """Return those of the named files that the text says to change, as in "Add a route to app.py" or "In db.py, …"."""
    found = (match[1] for match in _TO_CHANGE.finditer(text[:READ_CHARACTERS]))
    return named_files(" ".join(found), named)


def _paths_by_name(files: Iterable[str], names: set[str]) -> dict[str, list[str]]:
    if not names:
        return {}
    paths_by_name: dict[str, list[str]] = {name: [] for name in names}
    for path in files:
        name = path.rpartition("/")[2]
        if name in names:
            paths_by_name[name].append(path)
    return paths_by_name


def possible_paths(text: str) -> list[str]:
    text = text[:READ_CHARACTERS]
    # A word with a slash may have characters that _PATH lacks, as app/(shop)/$id.tsx does.
    words = [word.strip("`'\",;:()*") for word in text.split() if "/" in word]
    words += _PATH.findall(text)
    paths = []
    for word in words:
        path = word.replace("\\", "/").rstrip(".").removeprefix("./")
        if path.startswith("[") and "]/" not in path:  # a Markdown link, and not a folder such as [id]/
            path = path[1:].partition("]")[0]
        paths.append(path)
    return list(dict.fromkeys(paths))


def folders_concerned(text: str, paths: Iterable[str]) -> list[str]:
    """Return the folders above these paths and in the text, outermost first. They need not exist yet."""
    # The text does not say whether a path is a file or a folder, so each is taken for a folder.
    in_text = [f"{path}/" for path in possible_paths(text) if "/" in path]
    folders = set()
    for path in (*paths, *in_text):
        parts = path.split("/")[:-1]
        for depth in range(1, min(len(parts), _DEEPEST_FOLDER) + 1):
            folders.add("/".join(parts[:depth]))
    return sorted(folders, key=lambda folder: (folder.count("/"), folder))


def identifiers(text: str) -> list[str]:
    """Return the words that are written as code."""
    names = []
    for backtick, name, bracket in _IDENTIFIER.findall(text[:READ_CHARACTERS]):
        if backtick or bracket or "_" in name or _CAMEL_CASE.search(name):
            names.append(name)
    return list(dict.fromkeys(names))[:_MOST_IDENTIFIERS]
