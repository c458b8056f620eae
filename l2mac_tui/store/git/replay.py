"""Makes a lane's commits again on another commit. Where both changed the same lines, the other's stay."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from l2mac_tui.journal.records import BETWEEN_PLACES, Commit
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import combined, merged_text
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, shorten

_CONTEXT_LINES = 3
_LONGEST_ACCOUNT = 200_000
_MARKED = ("--diff3", "-L", "yours", "-L", "before", "-L", "landed")
_CONFLICT = re.compile(r"^<{7} yours\r?$.*?^>{7} landed\r?$", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"^(?:<{7} yours|\|{7} before|={7}|>{7} landed)\r?$\n?", re.MULTILINE)


class Replayed(NamedTuple):
    commits: dict[str, Commit]  # by the hash that each had
    head: str
    conflicts: dict[str, str]  # by path, what was left out


def replayed(objects: Objects, base: str, commits: Sequence[Commit], onto: str) -> Replayed:
    """Each commit is merged whole, so one that a later one undoes causes no conflict."""
    if onto == base:
        return Replayed({commit.hash: commit for commit in commits}, commits[-1].hash if commits else base, {})
    made = {}
    head = onto
    conflicts = dict[str, str]()
    for commit in commits:
        tree, conflicts = _merged(objects, base, commit.hash, onto)
        if tree != objects.tree_of(head):
            name = objects.commit_like(objects.parsed(commit.hash), tree, (head,))
            made[commit.hash] = Commit(name, commit.label, objects.changes_between(head, name))
            head = name
    if commits:
        conflicts |= _displaced(objects, base, commits[-1].hash, onto)
    prefix = objects.repository.prefix
    return Replayed(made, head, {path.removeprefix(prefix): text for path, text in conflicts.items()})


def _merged(objects: Objects, base: str, ours: str, theirs: str) -> tuple[str, dict[str, str]]:
    tree, paths = combined(objects, base, ours, theirs, theirs)
    if not paths:
        return tree, {}
    own = objects.differences(base, ours)
    others = objects.differences(base, theirs)
    edits = {}
    accounts = {}
    for path in paths:
        (old, mine) = own[path]
        landed = others[path][1]
        if mine and landed and (kept := merged_text(objects, old, mine, landed, "--theirs")):
            edits[path] = Entry(landed.mode, objects.write("blob", kept.data))
            marked = merged_text(objects, old, mine, landed, *_MARKED) or kept
            accounts[path] = _conflicts_in(decoded(marked.data))
        elif not mine:
            accounts[path] = "You deleted or moved this file, and it has been changed meanwhile. It is back."
        else:
            fate = "cannot be merged line by line, so the landed version stays" if landed else "has been deleted"
            accounts[path] = f"This file {fate}. {_version(objects, mine)}"
    return objects.edited_tree(tree, edits), accounts


def _conflicts_in(marked: str) -> str:
    parts = []
    for found in _CONFLICT.finditer(marked):
        before = marked[: found.start()].splitlines(keepends=True)[-_CONTEXT_LINES:]
        after = marked[found.end() :].split("\n", _CONTEXT_LINES + 1)[: _CONTEXT_LINES + 1]
        parts.append("".join(before) + found[0] + "\n".join(after).rstrip())
    return shorten(BETWEEN_PLACES.join(parts), _LONGEST_ACCOUNT)


def still_left_out(account: str, text: str) -> list[str]:
    """The places in a file's conflicts that are as they landed, and whose own lines are nowhere else in it either."""
    now = _lines(text)
    left = []
    whole = "\n".join(["", *now, ""])
    present = set(now)
    for place in account.split(BETWEEN_PLACES):
        if len(parts := _MARKER.split(place)) == 5:
            above, yours, before, landed, below = map(_lines, parts)
            as_landed = "\n".join(["", *above[-1:], *landed, *below[:1], ""])
            own = {line for line in set(yours).difference(above, before, landed, below) if re.search(r"\w", line)}
            is_untouched = as_landed in whole and (above or whole.startswith(as_landed))
            if is_untouched and (below or whole.endswith(as_landed)) and own.isdisjoint(present):
                left.append(place)
    return left


def _lines(text: str) -> list[str]:
    """Without what moving one may change."""
    return [stripped for line in text.split("\n") if (stripped := line.strip().rstrip(","))]


def _version(objects: Objects, entry: Entry) -> str:
    data = objects.read(entry.blob)
    if b"\0" in data:
        return f"Yours is git's object {entry.blob}."
    return f"Yours was:\n{shorten(decoded(data), _LONGEST_ACCOUNT)}"


def _displaced(objects: Objects, base: str, ours: str, theirs: str) -> dict[str, str]:
    """Our files whose path, or a folder on it, the other side has given to the opposite kind."""
    files = {path for path, (_, new) in objects.differences(base, theirs).items() if new}
    folders = disk.folders_above_all(files)
    return {
        path: f"A file and a folder now have the same name, and the landed one stays. {_version(objects, new)}"
        for path, (_, new) in objects.differences(base, ours).items()
        if new and (path in folders or not files.isdisjoint(disk.folders_above(path)))
    }
