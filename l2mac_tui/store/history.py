"""Questions about the store's contents and past. None of them changes the work tree."""

import os
import re
from collections.abc import Collection, Sequence

from l2mac_tui.errors import CallError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.repository import split_paths
from l2mac_tui.text import one_line

_SHOWN_BYTES = 2_000_000
_PATHS_PER_CALL = 1000
_MOST_MATCHES = 5000
_AROUND_MATCH = 110
_NOT_CODE = ("*.md", "*.rst", "*.lock", "*-lock.json", "*-lock.yaml")


def patch(store: FileStore, old: str, new: str, paths: Sequence[str], *form: str) -> tuple[str, ...]:
    """The git command that prints it."""
    repository = store.repository
    options = (*form, "--no-ext-diff", "--no-textconv", "--no-renames", f"--relative={repository.prefix}")
    pathspecs = map(repository.pathspec, paths if len(paths) <= _PATHS_PER_CALL else [""])
    return "diff-tree", "-r", *options, old, new, "--", *pathspecs


def diff(store: FileStore, old: str, new: str, paths: Sequence[str] = ("",)) -> str:
    """To be read, so a long one is cut."""
    output, _ = store.repository.first_bytes(_SHOWN_BYTES, *patch(store, old, new, paths, "-p"))
    more = "\n[The diff goes on; l2mac-tui diff prints all of it.]" if len(output) == _SHOWN_BYTES else ""
    return output.decode(errors="backslashreplace") + more


def blame(store: FileStore, commit: str, path: str, line: int) -> tuple[str, int]:
    """The commit that wrote a line (counted from 1), and the line's number in that commit."""
    options = ("--porcelain", "--no-textconv", "--ignore-revs-file=", "-L", f"{line},{line}")
    name, number, *_ = store.repository.line("blame", *options, commit, "--", store.repository.prefix + path).split()
    return name, int(number)


def search(store: FileStore, pattern: str, path: str) -> list[tuple[str, int, str]]:
    """Path, line number and the text around each match, in the files that git tracks."""
    repository, matches = store.repository, []
    query = ("grep", "-n", "-z", "-I", "-P", "--column", "--no-color", "--no-textconv", "--full-name", "-e", pattern)
    output, errors = repository.first_bytes(_SHOWN_BYTES, *query, "--", repository.pathspec(path))
    if errors and not output:
        raise CallError(f"The search failed: {one_line(errors)}. The pattern is a regular expression.")
    for name, number, column, line in re.findall(rb"([^\0]+)\0(\d+)\0(\d+)\0([^\n]*)\n?", output)[:_MOST_MATCHES]:
        start = max(int(column) - _AROUND_MATCH, 0) if len(line) > 2 * _AROUND_MATCH else 0
        end = start + 2 * _AROUND_MATCH
        before, after = "…" if start else "", "…" if len(line) > end else ""
        text = before + line[start:end].decode(errors="replace").rstrip() + after
        matches.append((os.path.relpath(os.fsdecode(name), repository.prefix or "."), int(number), text))
    return matches


def tracked_under(store: FileStore, path: str) -> list[str]:
    repository = store.repository
    found = split_paths(repository.git("ls-files", "-z", "--", repository.pathspec(path)))
    return [os.path.relpath(name, repository.prefix) for name in found] if repository.prefix else found


def tracked_at(store: FileStore, from_top: str) -> bool:
    return bool(store.repository.first_bytes(1, "ls-files", "--", f":(literal){from_top}")[0])


def _grep(store: FileStore, texts: Collection[str], *where: str) -> set[str]:
    query = ("grep", "-I", "-h", "-o", "-F", "--no-color", "--no-line-number", "--no-column", "-f", "-")
    found = store.repository.git(*query, *where, data=os.fsencode("\n".join(texts)), ok=(0, 1)) if texts else b""
    return set(os.fsdecode(found).split("\n")).intersection(texts)


def words_found(store: FileStore, words: Collection[str], folder: str) -> set[str]:
    """Those of the words that a folder's files hold. Prose and lock files do not count."""
    others = (f":(exclude){name}" for name in _NOT_CODE)
    return _grep(store, words, "--untracked", "-w", "--", store.repository.pathspec(folder), *others)


def texts_held(store: FileStore, texts: Collection[str], commit: str) -> set[str]:
    return _grep(store, texts, commit)
