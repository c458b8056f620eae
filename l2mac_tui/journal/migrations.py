"""Reads the rows of earlier formats as today's events. No other module knows what those formats were like."""

import json
from collections.abc import Sequence

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import Fields, Row, event_of
from l2mac_tui.journal.state.fold import apply, can_apply, state_at

_RENAMED_KINDS = {"Told": "ControlMessage", "MendingChosen": "FixingChosen"}
_KINDS_OF_TOOLS: dict[str, ev.CallKind] = {
    "read_file": "read",
    "list_files": "search",
    "outline": "search",
    "search_files": "search",
    "show_diff": "diff",
    "write_file": "write",
    "edit_file": "write",
    "move_file": "write",
    "delete_file": "write",
    "run_command": "command",
    "run_checks": "checks",
    "complete_instruction": "complete",
    "submit_program": "plan",
    "revise_program": "revise",
    "submit_review": "review",
    "ask_user": "ask",
}


def migrate(rows: Sequence[Row]) -> list[ev.Event]:
    """Return one event for each row of a journal in format 1 or 2."""
    # Format 2 added its rows to those of format 1, so a journal of either number may hold both.
    events = []
    for kind, data in rows:
        fields = json.loads(data)
        _fill_in_format_1(kind, fields)
        kind = _rewrite_format_2(kind, fields)
        events.append(event_of(kind, fields))
    if _began_in_format_1(events[0]):
        return _without_stray_results(events)
    return events


def _fill_in_format_1(kind: str, fields: Fields) -> None:
    """Add what format 1 left unsaid."""
    if kind in ("AgentStarted", "Spent") and fields["instruction"] is None:
        fields.setdefault("role", "planner")
    if kind == "Committed" and "outside_edit" not in fields:
        label = fields["commit"]["label"]
        fields["outside_edit"] = label["origin"] == "user" and label["subject"].startswith("Outside edit")


def _rewrite_format_2(kind: str, fields: Fields) -> str:
    """Give the fields their present names, and return the event's present kind."""
    for call in _calls_in(kind, fields):
        call["kind"] = _KINDS_OF_TOOLS.get(call["name"], "other")
    if kind in ("RunStarted", "ReplanAsked", "Planned"):
        for requirement in fields.get("requirements", ()):
            requirement["text"] = requirement["text"].removeprefix("* ")  # from a box such as `[ ]*`
    if kind == "InLane":
        fields["kind"] = _rewrite_format_2(fields["kind"], fields["event"])
    elif kind in ("ReviewAsked", "MendingChosen"):
        _rename(fields, "mend", "fix")
    elif kind == "Checked":
        _rename(fields, "standings", "known_problems")
        for result in fields["results"]:
            _rename(result, "excused", "is_known_failure")
            _rename(result, "carried", "is_reused")
    return _RENAMED_KINDS.get(kind, kind)


def _calls_in(kind: str, fields: Fields) -> list[Fields]:
    if kind == "Replied":
        return list(fields["calls"])
    if kind in ("CallEnded", "CommandBegan") and fields["call"]:
        return [fields["call"]]
    if kind == "WriteBegan":
        return [fields["result"]["call"]]
    if kind == "LandingBegan":
        return [result["call"] for result in fields["results"]]
    return []


def _rename(fields: Fields, old: str, new: str) -> None:
    if old in fields:
        fields[new] = fields.pop(old)


def _began_in_format_1(start: ev.Event) -> bool:
    return isinstance(start, ev.RunStarted) and "parallel" not in start.settings


def _without_stray_results(events: list[ev.Event]) -> list[ev.Event]:
    """Drop what format 1 could store for an agent that had gone, as when its instruction had been skipped."""
    state = state_at(events, 1)
    kept = events[:1]
    for event in events[1:]:
        if not can_apply(state, event):
            event = ev.Ignored()
        kept.append(event)
        if isinstance(event, ev.RolledBack):
            state = state_at(kept, len(kept))
        else:
            apply(state, event)
    return kept
