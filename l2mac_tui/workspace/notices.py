"""Words for what has happened to files that history does not hold."""

import shlex

from l2mac_tui.journal.records import DataChange, Kept
from l2mac_tui.text import brief_list, one_line


def describe_left_out(left_out: dict[str, str]) -> str:
    """Name the paths that cannot be committed, each with its reason."""
    items = [f"{one_line(path, 80)} ({why})" for path, why in left_out.items()]
    return f"Out of history: {brief_list(items)}"


def describe_data_changes(changes: dict[str, DataChange]) -> str:
    """Return a phrase such as "removed (a.db) and changed (b.db)"."""
    removed = [path for path, change in changes.items() if not change.after]
    changed = [path for path, change in changes.items() if change.after]
    parts = []
    if removed:
        parts.append(f"removed ({brief_list(removed)})")
    if changed:
        parts.append(f"changed ({brief_list(changed)})")
    return " and ".join(parts)


def describe_process_changes(changes: dict[str, DataChange], *, by_command: bool) -> str:
    """Say what a command or the checks did to the user's data, and whether that can be undone."""
    lost = [path for path, change in changes.items() if change.before and not change.before.digest]
    outlook = "A rollback brings back what was there."
    if lost:
        outlook = f"There is no copy of {brief_list(lost)}."
    process = "a command" if by_command else "the checks"
    return f"While {process} ran, files out of history were {describe_data_changes(changes)}. {outlook}"


def describe_kept(kept: Kept, paths: list[str]) -> str:
    """Say why versions of these files were kept, and how to see one."""
    what = "was overwritten while a process ran"
    if kept.why == "staged":
        what = "was staged and differs from the file"
    example = shlex.quote(f"{kept.commit[:10]}:./{paths[0]}")
    return f"Kept a version of {brief_list(paths, 4)} that {what}. To see it: git show {example}"
