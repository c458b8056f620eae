"""Makes a lane's commits again on another commit. Where both changed the same lines, the other's stay."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from l2mac_tui.journal.records import CONFLICT_SEPARATOR, Commit
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.rebase import merge_text, merge_trees
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, shorten

_CONTEXT_LINES = 3
_LONGEST_REPORT = 200_000
_WITH_MARKERS = ("--diff3", "-L", "yours", "-L", "before", "-L", "landed")
_CONFLICT = re.compile(r"^<{7} yours\r?$.*?^>{7} landed\r?$", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(r"^(?:<{7} yours|\|{7} before|={7}|>{7} landed)\r?$\n?", re.MULTILINE)
_PARTS_OF_A_CONFLICT = 5  # the lines above, the three versions, and the lines below


class Replayed(NamedTuple):
    commits: dict[str, Commit]  # by the hash that each had
    head: str
    conflicts: dict[str, str]  # by path, a report of what was left out


def replayed(objects: Objects, base: str, commits: Sequence[Commit], onto: str) -> Replayed:
    """Replay the commits. Each is merged as a whole tree, so a change that a later one undoes causes no conflict."""
    if not commits:
        return Replayed({}, onto, {})
    last = commits[-1].hash
    if onto == base:
        return Replayed({commit.hash: commit for commit in commits}, last, {})

    new_commits = {}
    head = onto
    reports: dict[str, str] = {}
    for commit in commits:
        tree, reports = _merge_in_favour_of_landed(objects, base, commit.hash, onto)
        if tree == objects.tree_of(head):
            continue
        new_head = objects.commit_like(objects.parsed(commit.hash), tree, (head,))
        new_commits[commit.hash] = Commit(new_head, commit.label, objects.changes_between(head, new_head))
        head = new_head
    reports |= _file_and_folder_conflicts(objects, base, last, onto)
    prefix = objects.repository.prefix
    conflicts = {path.removeprefix(prefix): report for path, report in reports.items()}
    return Replayed(new_commits, head, conflicts)


def _merge_in_favour_of_landed(objects: Objects, base: str, ours: str, landed: str) -> tuple[str, dict[str, str]]:
    """Return the merged tree, and a report for each file in which something of ours was left out."""
    tree, conflicts = merge_trees(objects, base, ours, landed, settled=landed)
    if not conflicts:
        return tree, {}
    our_changes = objects.differences(base, ours)
    landed_changes = objects.differences(base, landed)
    edits = {}
    reports = {}
    for path in conflicts:
        old, our_file = our_changes[path]
        _, landed_file = landed_changes[path]
        if not our_file:
            reports[path] = "You deleted or moved this file, and it has been changed meanwhile. It is back."
        elif not landed_file:
            reports[path] = f"This file has been deleted. {_quote_our_version(objects, our_file)}"
        elif merged := merge_text(objects, old, our_file, landed_file, "--theirs"):
            edits[path] = Entry(landed_file.mode, objects.write("blob", merged.data))
            marked = merge_text(objects, old, our_file, landed_file, *_WITH_MARKERS) or merged
            reports[path] = _quote_conflicts(decoded(marked.data))
        else:
            our_version = _quote_our_version(objects, our_file)
            reports[path] = f"This file cannot be merged line by line, so the landed version stays. {our_version}"
    return objects.edited_tree(tree, edits), reports


def _file_and_folder_conflicts(objects: Objects, base: str, ours: str, landed: str) -> dict[str, str]:
    """Report our files that have a landed folder at their path, or a landed file where they need a folder."""
    landed_files = {path for path, (_, new) in objects.differences(base, landed).items() if new}
    landed_folders = disk.folders_above_all(landed_files)
    reports = {}
    for path, (_, our_file) in objects.differences(base, ours).items():
        if not our_file:
            continue
        if path in landed_folders or not landed_files.isdisjoint(disk.folders_above(path)):
            our_version = _quote_our_version(objects, our_file)
            reports[path] = f"A file and a folder now have the same name, and the landed one stays. {our_version}"
    return reports


def _quote_our_version(objects: Objects, entry: Entry) -> str:
    data = objects.read(entry.blob)
    if b"\0" in data:
        return f"Yours is git's object {entry.blob}."
    return f"Yours was:\n{shorten(decoded(data), _LONGEST_REPORT)}"


def _quote_conflicts(marked: str) -> str:
    """Return each conflict in a text with conflict markers, and a few lines around it."""
    quotes = []
    for conflict in _CONFLICT.finditer(marked):
        above = marked[: conflict.start()].splitlines(keepends=True)[-_CONTEXT_LINES:]
        line_count = _CONTEXT_LINES + 1  # the first is the empty rest of the marker's line
        below = marked[conflict.end() :].split("\n", line_count)[:line_count]
        quotes.append("".join(above) + conflict[0] + "\n".join(below).rstrip())
    return shorten(CONFLICT_SEPARATOR.join(quotes), _LONGEST_REPORT)


def still_left_out(account: str, text: str) -> list[str]:
    """Return the conflicts in a file's report that its text has not resolved.

    There the file is still as it landed, and the lane's own lines are nowhere else in it either.
    """
    lines = _bare_lines(text)
    whole = _joined(lines)
    present = set(lines)
    unresolved = []
    for conflict in account.split(CONFLICT_SEPARATOR):
        parts = _MARKER.split(conflict)
        if len(parts) != _PARTS_OF_A_CONFLICT:
            continue
        above, yours, before, landed, below = map(_bare_lines, parts)
        as_landed = _joined(above[-1:] + landed + below[:1])
        if as_landed not in whole:
            continue
        # A conflict with no line above it was at the start of the file, and one with none below at the end.
        if not above and not whole.startswith(as_landed):
            continue
        if not below and not whole.endswith(as_landed):
            continue
        only_yours = set(yours).difference(above, before, landed, below)
        own_lines = {line for line in only_yours if re.search(r"\w", line)}
        if own_lines.isdisjoint(present):
            unresolved.append(conflict)
    return unresolved


def _bare_lines(text: str) -> list[str]:
    """Return the lines that are not blank, without the indentation and commas that moving one may change."""
    lines = [line.strip().rstrip(",") for line in text.split("\n")]
    return [line for line in lines if line]


def _joined(lines: list[str]) -> str:
    """Put a line break around each line, so that only whole lines match."""
    return "\n".join(["", *lines, ""])
