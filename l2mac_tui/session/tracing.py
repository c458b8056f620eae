"""Finds the lines that stand for a requirement today, and the instruction behind a line. This runs on a git thread."""

import os
import re
from difflib import SequenceMatcher
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import trace
from l2mac_tui.session.blame import Blame
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_lock_file
from l2mac_tui.text import brief_list, count, decoded, one_line

_PLACE = re.compile(r"(?P<path>.+?):(?P<line>\d{1,9})(?:[-:]\d*)?:?")  # a column or a last line may follow
_MOST_FILES = 200


def lines_of(store: FileStore, blame: Blame, state: State, requirement: str) -> dict[str, list[int]]:
    """Return, by file, the lines that the requirement's instructions wrote and that nobody has changed since."""
    instructions = {item.id for item in state.builders_of(requirement)}
    head = state.position.head
    files = store.objects.files(head)
    lines = {}
    for path in [path for path in _with_moves(state, state.files_behind(requirement)) if path in files][:_MOST_FILES]:
        if is_lock_file(path):
            continue
        authors = enumerate(blame.authors_of(store, head, path), 1)
        numbers = [number for number, record in authors if record and record.commit.label.instruction in instructions]
        if numbers:
            lines[path] = numbers
    return lines


def _with_moves(state: State, paths: list[str]) -> list[str]:
    """Add the files that came as one of these went, since it may have been moved there."""
    found = dict.fromkeys(paths)
    for record in state.history.commits:
        changes = record.commit.changes
        if any(change.mark == "D" and change.path in found for change in changes):
            found |= dict.fromkeys(change.path for change in changes if change.mark == "A")
    return list(found)


def traced(store: FileStore, blame: Blame, state: State, subject: str) -> str:
    """Trace what the user has typed: a requirement's id, a file, or a file and a line."""
    subject = subject.strip()
    ids = [requirement.id for requirement in state.requirements]
    known = {name.lower(): name for name in (*(each.id for each in state.registry.outdated), *ids)}
    name = subject if subject in known.values() else known.get(subject.lower())
    if name:
        return trace.of_requirement(state, name, lines_of(store, blame, state, name))

    head = state.position.head
    files = store.objects.files(head)
    path = _in_store(store.root, subject)
    if path in files:
        return trace.of_file(state, path, blame.authors_of(store, head, path))
    place = _PLACE.fullmatch(subject)
    path = _in_store(store.root, place["path"]) if place else path
    if not place or path not in files:
        names = brief_list(ids, 20) or "none"
        raise Refusal(f"{one_line(subject)} is no requirement, and no file of the run. The requirements are: {names}.")

    committed = store.objects.read(files[path].blob)
    line = int(place["line"])
    text, committed_line = _as_committed(store, path, committed, line)
    if committed_line is None:
        return f"{path}:{line}  {one_line(text)}\nThis line is your own edit, which is not committed yet."
    return trace.of_line(state, f"{path}:{line}", text, blame.author_of_line(store, head, path, committed_line))


def _in_store(root: Path, typed: str) -> str:
    """Return the path from the store's folder. One that is not there may start at the current folder."""
    path = root / os.path.expanduser(typed)  # noqa: PTH111 (unlike Path's method, it never raises)
    if not os.path.lexists(path) and os.path.lexists(typed):
        path = Path(typed)
    return os.path.relpath(Path(os.path.realpath(path.parent), path.name), root)


def _as_committed(store: FileStore, path: str, committed: bytes, line: int) -> tuple[str, int | None]:
    """Return a line as the user's editor has it, and its number in the last commit if it is there."""
    old = _lines_in(committed)
    new = _lines_in(disk.bytes_at(store.root, path) or committed)
    if not 1 <= line <= len(new):
        raise Refusal(f"{path} has {count(len(new), 'line')}, counted from 1.")
    if old == new:
        return new[line - 1], line
    for block in SequenceMatcher(None, old, new).get_matching_blocks():
        if block.b < line <= block.b + block.size:
            return new[line - 1], line - block.b + block.a
    return new[line - 1], None


def _lines_in(data: bytes) -> list[str]:
    return decoded(data).removesuffix("\n").split("\n")
