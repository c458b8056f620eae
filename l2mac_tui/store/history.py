"""Questions about the store's contents and past. None of them changes the work tree."""

import os
from collections.abc import Collection, Sequence

from l2mac_tui.store.file_store import FileStore

_SHOWN_BYTES, _SCREEN_BYTES = 2_000_000, 20_000_000
_PATHS_PER_CALL = 1000
_NOT_CODE = ("*.md", "*.rst", "*.lock", "*-lock.json", "*-lock.yaml")


def patch(store: FileStore, old: str, new: str, paths: Sequence[str], *form: str) -> tuple[str, ...]:
    """The git command that prints it."""
    repository = store.repository
    options = ("--no-ext-diff", "--no-textconv", "--no-renames", f"--relative={repository.prefix}", *form)
    pathspecs = map(repository.pathspec, paths if len(paths) <= _PATHS_PER_CALL else [""])
    return "diff-tree", "-r", *options, old, new, "--", *pathspecs


def diff(
    store: FileStore, old: str, new: str, paths: Sequence[str] = ("",), *, renames: bool = False, in_full: bool = False
) -> str:
    """To be read, so a long one is cut. `in_full` is for the screen, which can take more and needs exact versions."""
    form = ["-p", "-M" if renames else "--no-renames", *(["--full-index"] if in_full else [])]
    limit = _SCREEN_BYTES if in_full else _SHOWN_BYTES
    output, _ = store.repository.first_bytes(limit, *patch(store, old, new, paths, *form))
    more = "\n[The diff goes on; l2mac-tui diff prints all of it.]" if len(output) == limit else ""
    return output.decode(errors="backslashreplace") + more


def blame(store: FileStore, commit: str, path: str, line: int) -> tuple[str, int]:
    """The commit that wrote a line (counted from 1), and the line's number in that commit."""
    options = ("--porcelain", "--no-textconv", "--ignore-revs-file=", "-L", f"{line},{line}")
    name, number, *_ = store.repository.line("blame", *options, commit, "--", store.repository.prefix + path).split()
    return name, int(number)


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
