"""Questions about the store's contents and past. None of them changes the work tree."""

import os
from collections.abc import Collection, Sequence

from l2mac_tui.config.credentials import SHORTEST_SECRET
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository

_SHOWN_BYTES = 2_000_000
_SCREEN_BYTES = 20_000_000
_PATHS_PER_CALL = 1000
_NOT_CODE = ("*.md", "*.rst", "*.lock", "*-lock.json", "*-lock.yaml")
_NAME_REGISTRIES = (
    ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "uv.toml", "pyproject.toml", "Pipfile", "pip.conf", "pom.xml",
    "requirements*.txt", "requirements/*.txt", "*.gradle", "*.gradle.kts", "gradle.properties",
)  # fmt: skip
_GREP = ("grep", "-I", "-h", "-o", "--no-color", "--no-line-number", "--no-column")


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


def blame(store: FileStore, commit: str, path: str, line: int, since: str) -> tuple[str, int]:
    """The commit that wrote a line (counted from 1), and the line's number in that commit.

    The search ends at `since`. A partial clone does not have the files of earlier commits.
    """
    options = ("--porcelain", "--no-textconv", "--ignore-revs-file=", "-L", f"{line},{line}")
    if commit == since:
        return commit, line
    commits = (commit, f"^{since}")
    name, number, *_ = store.repository.line("blame", *options, *commits, "--", store.repository.prefix + path).split()
    return name, int(number)


def _grep(repository: Repository, texts: Collection[str], *where: str) -> set[str]:
    query = (*_GREP, "-F", "-f", "-", *where)
    found = repository.git(*query, data=os.fsencode("\n".join(texts)), ok=(0, 1)) if texts else b""
    return set(os.fsdecode(found).split("\n")).intersection(texts)


def words_found(store: FileStore, words: Collection[str], folder: str) -> set[str]:
    """Those of the words that a folder's files hold. Prose and lock files do not count."""
    others = (f":(exclude){name}" for name in _NOT_CODE)
    return _grep(store.repository, words, "--untracked", "-w", "--", store.repository.pathspec(folder), *others)


def texts_held(repository: Repository, texts: Collection[str], commit: str) -> set[str]:
    """A short text counts only as a whole word, since it may be a part of any hash."""
    short = {text for text in texts if len(text) < SHORTEST_SECRET}
    return _grep(repository, set(texts) - short, commit) | _grep(repository, short, "-w", commit)


def registry_addresses(repository: Repository, commit: str) -> list[str]:
    """Return the addresses in a commit's manifests and package settings."""
    files = (f":(glob)**/{name}" for name in _NAME_REGISTRIES)
    query = (*_GREP, "-E", "(https?:)?//[^/\"' ]+", commit, "--", *files)
    return os.fsdecode(repository.git(*query, ok=(0, 1))).split() if commit else []
