"""Questions about the store's contents and past. None of them changes the work tree."""

import os
import re
from collections.abc import Sequence

from l2mac_tui.errors import CallError
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.objects import blob_hash
from l2mac_tui.store.records import Entry
from l2mac_tui.store.repository import split_paths
from l2mac_tui.text import one_line

_SHOWN_BYTES = 2_000_000
_PATHS_PER_CALL = 1000
_MOST_MATCHES = 5000
_AROUND_MATCH = 110


def diff(store: FileStore, old: str, new: str, paths: Sequence[str] = ("",)) -> str:
    repository = store.repository
    options = ("-p", "--no-ext-diff", "--no-textconv", "--no-renames", f"--relative={repository.prefix}")
    pathspecs = map(repository.pathspec, paths if len(paths) <= _PATHS_PER_CALL else [""])
    output, _ = repository.first_bytes(_SHOWN_BYTES, "diff-tree", *options, old, new, "--", *pathspecs)
    more = "\n[The diff goes on; git diff shows all of it.]" if len(output) == _SHOWN_BYTES else ""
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
        text = "…" * bool(start) + line[start:end].decode(errors="replace").strip() + "…" * (len(line) > end)
        matches.append((os.path.relpath(os.fsdecode(name), repository.prefix or "."), int(number), text))
    return matches


def tracked_under(store: FileStore, path: str) -> list[str]:
    repository = store.repository
    found = split_paths(repository.git("ls-files", "-z", "--", repository.pathspec(path)))
    return [os.path.relpath(name, repository.prefix) for name in found] if repository.prefix else found


def squash(store: FileStore, origin: str, base: str, steps: Sequence[tuple[str, str]], branch: str) -> tuple[str, int]:
    """A new branch off `origin` with a commit for each (commit, message) that changed a file: its name and size.

    `base` is `origin` with the files as they were checked out. Where git had given one CRLF line ends, they go again.
    """
    objects, tip, previous, made = store.objects, origin, base, 0
    converted = objects.between(origin, base)
    for commit, message in steps:
        edits = {path: new for path, (_, new) in objects.between(previous, commit).items()}
        for path in edits.keys() & converted.keys():
            if entry := edits[path]:
                edits[path] = Entry(entry.mode, objects.write("blob", objects.read(entry.blob).replace(b"\r\n", b"\n")))
        if edits:
            tip, made = objects.commit(tip, edits, message), made + 1
        previous = commit
    name = store.repository.unused_branch(branch)
    if made:
        store.repository.git("update-ref", f"refs/heads/{name}", tip, "")
    return name, made


def converted_on_checkout(store: FileStore) -> list[str]:
    """Files that differ from their blobs only by the CRLF line ends that git's settings gave them."""
    repository, found = store.repository, []
    for item in split_paths(repository.git("ls-files", "--eol", "-z", "--", repository.pathspec())):
        about, _, name = item.partition("\t")
        path = name.removeprefix(repository.prefix)
        if about.split()[:2] == ["i/lf", "w/crlf"] and path in store.files:
            as_stored = (store.root / path).read_bytes().replace(b"\r\n", b"\n")
            if blob_hash(as_stored) == store.files[path].blob:
                found.append(path)
    return found
