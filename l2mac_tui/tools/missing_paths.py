"""The errors for a path that does not exist. Each suggests the paths that the agent may have meant."""

from difflib import get_close_matches
from pathlib import PurePosixPath

from l2mac_tui.errors import CallError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk

_MAX_COMPARED_FILES = 2000
_MAX_SUGGESTIONS = 3


def no_such_file(store: FileStore, path: str) -> CallError:
    name = PurePosixPath(path).name
    similar = [known for known in store.files if known.endswith(f"/{name}") or known == name]
    if not similar:
        similar = get_close_matches(path, list(store.files)[:_MAX_COMPARED_FILES], cutoff=0.8)
    return _with_suggestions(f"There is no file {path}.", similar)


def no_such_file_or_folder(store: FileStore, as_given: str, path: str) -> CallError:
    files = list(store.files)[:_MAX_COMPARED_FILES]
    candidates = sorted({*files, *disk.folders_above_all(files)})
    similar = [known for known in candidates if known.endswith(f"/{path}")]
    if not similar:
        similar = get_close_matches(path, candidates, cutoff=0.75)
    return _with_suggestions(f"There is no file or folder {as_given}.", similar)


def _with_suggestions(message: str, similar: list[str]) -> CallError:
    if similar:
        message += f" Did you mean {' or '.join(similar[:_MAX_SUGGESTIONS])}?"
    return CallError(message)
