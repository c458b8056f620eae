"""Questions about the store's contents and past. None of them changes the work tree."""

import codecs
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from l2mac_tui.config.credentials import SHORTEST_SECRET
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository, split_paths

_SHOWN_BYTES = 2_000_000
_SCREEN_BYTES = 20_000_000
_MOST_PATHS_PER_CALL = 1000
_NOT_CODE = ("*.md", "*.rst", "*.lock", "*-lock.json", "*-lock.yaml")
_FILES_THAT_NAME_REGISTRIES = (
    ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "uv.toml", "pyproject.toml", "Pipfile", "pip.conf", "pom.xml",
    "requirements*.txt", "requirements/*.txt", "*.gradle", "*.gradle.kts", "gradle.properties",
)  # fmt: skip
_HUNK = re.compile(rb"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_BLAMED_LINES = re.compile(rb"^([0-9a-f]{40,}) (\d+) (\d+) (\d+)\n(?:.*\n)*?filename (.*)$", re.MULTILINE)
_ADDRESS = "(https?:)?//[^/\"' ]+"
_GREP_MATCHES_ONLY = ("grep", "-I", "-h", "-o", "--no-color", "--no-line-number", "--no-column")


def patch(store: FileStore, old: str, new: str, paths: Sequence[str], *form: str) -> tuple[str, ...]:
    """Return the arguments that make git print the patch between two commits."""
    repository = store.repository
    options = ("--no-ext-diff", "--no-textconv", "--no-renames", f"--relative={repository.prefix}", *form)
    if len(paths) > _MOST_PATHS_PER_CALL:
        paths = [""]  # the whole store
    pathspecs = [repository.pathspec(path) for path in paths]
    return "diff-tree", "-r", *options, old, new, "--", *pathspecs


def diff(
    store: FileStore, old: str, new: str, paths: Sequence[str] = ("",), *, renames: bool = False, in_full: bool = False
) -> str:
    """Return a diff to read, so a long one is cut.

    `in_full` is for the screen, which can take more and needs the exact versions.
    """
    options = ["-p"]
    if renames:
        options.append("-M")
    else:
        options.append("--no-renames")
    limit = _SHOWN_BYTES
    if in_full:
        options.append("--full-index")
        limit = _SCREEN_BYTES
    output, _ = store.repository.first_bytes(limit, *patch(store, old, new, paths, *options))
    text = output.decode(errors="backslashreplace")
    if len(output) == limit:
        text += "\n[The diff goes on; l2mac-tui diff prints all of it.]"
    return text


def old_names(store: FileStore, old: str, new: str) -> dict[str, str]:
    """Return the earlier path of each file that was renamed between two commits."""
    query = patch(store, old, new, [""], "-M", "--diff-filter=R", "--name-status", "-z")
    words = split_paths(store.repository.git(*query))  # a mark, the old path and the new one, for each file
    return dict(zip(words[2::3], words[1::3], strict=True))


def added_lines(store: FileStore, old: str, new: str, paths: Sequence[str]) -> dict[str, set[int]]:
    """Return, for each of these files, the numbers of its lines that the old commit lacks. A moved file is not new."""
    earlier = old_names(store, old, new) if paths else {}
    added: dict[str, set[int]] = {}
    for path in paths:
        both = list({earlier.get(path, path), path})
        output = store.repository.git(*patch(store, old, new, both, "-M", "-U0", "--text"))
        added[path] = set()
        for start, length in _HUNK.findall(output):
            added[path].update(range(int(start), int(start) + int(length or 1)))
    return added


class Origin(NamedTuple):
    """This is where a line was written."""

    commit: str
    path: str
    line: int


def blame(store: FileStore, commit: str, path: str, since: str) -> list[Origin]:
    """Return the origin of each line of a file.

    The search ends at `since`, because a partial clone does not have the files of earlier commits.
    """
    repository = store.repository
    options = ("--incremental", "--no-textconv", "--ignore-revs-file=")
    output = repository.git("blame", *options, commit, f"^{since}", "--", repository.prefix + path)
    origins = {}
    for digest, first_there, first, length, name in _BLAMED_LINES.findall(output):
        if name.startswith(b'"'):
            name = codecs.escape_decode(name[1:-1])[0]
        path_there = os.fsdecode(name).removeprefix(repository.prefix)
        for offset in range(int(length)):
            origins[int(first) + offset] = Origin(digest.decode(), path_there, int(first_there) + offset)
    return [origins[line] for line in sorted(origins)]


def _texts_found(repository: Repository, texts: Collection[str], *grep_arguments: str) -> set[str]:
    if not texts:
        return set()
    query = (*_GREP_MATCHES_ONLY, "-F", "-f", "-", *grep_arguments)
    output = repository.git(*query, data=os.fsencode("\n".join(texts)), ok=(0, 1))
    return set(os.fsdecode(output).split("\n")).intersection(texts)


def words_found(store: FileStore, words: Collection[str], folder: str) -> set[str]:
    """Return the words that a folder's files hold. Prose and lock files do not count."""
    repository = store.repository
    excludes = [f":(exclude){name}" for name in _NOT_CODE]
    return _texts_found(repository, words, "--untracked", "-w", "--", repository.pathspec(folder), *excludes)


def texts_held(repository: Repository, texts: Collection[str], commit: str) -> set[str]:
    """Return the texts that a commit holds. A short one counts only as a whole word, since any hash may contain it."""
    short_texts = {text for text in texts if len(text) < SHORTEST_SECRET}
    long_texts = set(texts) - short_texts
    return _texts_found(repository, long_texts, commit) | _texts_found(repository, short_texts, "-w", commit)


def registry_addresses(repository: Repository, commit: str) -> list[str]:
    """Return the addresses in a commit's manifests and package settings."""
    if not commit:
        return []
    pathspecs = [f":(glob)**/{name}" for name in _FILES_THAT_NAME_REGISTRIES]
    output = repository.git(*_GREP_MATCHES_ONLY, "-E", _ADDRESS, commit, "--", *pathspecs, ok=(0, 1))
    return os.fsdecode(output).split()
