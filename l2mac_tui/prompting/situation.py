"""Messages about how things stand around an agent: the files, failing tests, outside changes and conflicts."""

from collections import defaultdict
from collections.abc import Collection

from l2mac_tui.domains import prompt
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.prompting.assignment import digest, summaries_of
from l2mac_tui.prompting.pages import CONFLICTS_PATH, all_conflicts, fitted, share
from l2mac_tui.prompting.store_map import every_file, folder_summary
from l2mac_tui.text import brief_list, count, one_line

_RECENT_COMMITS = 30
_PATHS_PER_COMMIT = 8
_MOST_RECENT_SHOWN = 8
_LONGEST_FOLDER_SUMMARY = 1600


def old_failures(state: State) -> str:
    if not state.tests.known_failures or state.reviewing:
        return ""
    tests = brief_list(sorted(state.tests.known_failures), 4)
    return prompt("old_failures", tests=one_line(tests, 500))


def files(state: State, instruction: Instruction | None, paths: Collection[str], limit: int) -> str:
    """Say where the instruction's work starts, and list the files or, if there are too many, their folders."""
    if not paths:
        return "The store is empty."
    lines = []
    if instruction:
        lines += _starting_point(state, instruction)
    listing = every_file(paths, limit)
    if listing:
        lines.append(listing)
        return "\n".join(lines)
    lines.append(count(len(paths), "file"))
    lines.append(folder_summary(paths, min(limit, _LONGEST_FOLDER_SUMMARY)))
    recent = recently_changed(state)[:_MOST_RECENT_SHOWN]
    if recent:
        lines.append(f"Changed last: {one_line(', '.join(recent), 400)}")
    return "\n".join(lines)


def _starting_point(state: State, instruction: Instruction) -> list[str]:
    span = state.history.span_of(instruction.id)
    commit = span.old if span else state.position.head
    commit = state.history.rebased.get(commit, commit)
    lines = [f"Your work starts from commit {commit[:8]}."]
    if span and not state.position.agent and not instruction.completion:
        lines.append(f"Part of it is done already, in {brief_list(span.paths, 12)}.")
    return lines


def recently_changed(state: State) -> list[str]:
    """Return the files that the last commits added or changed, latest first."""
    paths = []
    for record in reversed(state.history.commits[-_RECENT_COMMITS:]):
        if not record.abandoned:
            changes = record.commit.changes[:_PATHS_PER_COMMIT]
            paths += [change.path for change in changes if change.mark != "D"]
    return list(dict.fromkeys(paths))


def outside_changes(state: State) -> str:
    paths_by_cause: defaultdict[str, list[str]] = defaultdict(list)
    for path, cause in state.position.changed_outside.items():
        paths_by_cause[cause].append(path)
    return "\n".join(prompt(f"user_{cause}", paths=brief_list(paths)) for cause, paths in paths_by_cause.items())


def arrivals(state: State) -> str:
    """Sum up the work of other instructions that a lane's files have taken in."""
    if not state.lane:
        return ""
    arrived = [state.registry.by_id[instruction_id] for instruction_id in dict.fromkeys(state.lane.arrived)]
    summaries = summaries_of(arrived)
    if not summaries:
        return ""
    return prompt("arrived", summaries=digest(summaries, share(state, 6, most=6000)))


def conflicts(state: State) -> str:
    if not state.conflicts:
        return ""
    shown = fitted(all_conflicts(state), share(state, 12, most=16_000), CONFLICTS_PATH)
    return prompt("conflicts", conflicts=shown)
