"""The stored form of events. docs/storage.md says how it may change."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from l2mac_tui.journal import events as ev

FORMAT_VERSION = 2

# The names on the left are in users' journals. A class may be renamed; its kind may not.
KINDS: dict[str, type[ev.Event]] = {
    "RunStarted": ev.RunStarted,
    "SettingsChanged": ev.SettingsChanged,
    "ModelDescribed": ev.ModelDescribed,
    "WindowLearned": ev.WindowLearned,
    "Spent": ev.Spent,
    "Edited": ev.Edited,
    "WordsRestored": ev.WordsRestored,
    "Deleted": ev.Deleted,
    "Moved": ev.Moved,
    "Skipped": ev.Skipped,
    "WaitsSet": ev.WaitsSet,
    "BreakpointSet": ev.BreakpointSet,
    "Noted": ev.Noted,
    "NoteRemoved": ev.NoteRemoved,
    "Commented": ev.Commented,
    "MarkedSeen": ev.MarkedSeen,
    "VersionsKept": ev.VersionsKept,
    "ReplanAsked": ev.ReplanAsked,
    "Planned": ev.Planned,
    "PlanSentBack": ev.PlanSentBack,
    "Revised": ev.Revised,
    "Reopened": ev.Reopened,
    "Resumed": ev.Resumed,
    "Paused": ev.Paused,
    "Halted": ev.Halted,
    "AgentStarted": ev.AgentStarted,
    "AgentRetired": ev.AgentRetired,
    "Told": ev.ControlMessage,
    "Replied": ev.Replied,
    "CallEnded": ev.CallEnded,
    "WriteBegan": ev.WriteBegan,
    "CommandBegan": ev.CommandBegan,
    "RollbackBegan": ev.RollbackBegan,
    "Settled": ev.Settled,
    "Committed": ev.Committed,
    "Integrated": ev.Integrated,
    "DataChanged": ev.DataChanged,
    "RolledBack": ev.RolledBack,
    "LeftOut": ev.LeftOut,
    "Checked": ev.Checked,
    "BlindSuiteAccepted": ev.BlindSuiteAccepted,
    "LostTestsShown": ev.LostTestsShown,
    "DoubtsShown": ev.DoubtsShown,
    "Completed": ev.Completed,
    "ReviewAsked": ev.ReviewAsked,
    "MendingChosen": ev.MendingChosen,
    "BatchBegan": ev.BatchBegan,
    "Reviewed": ev.Reviewed,
    "ReviewStopped": ev.ReviewStopped,
    "InLane": ev.InLane,
    "LaneOpened": ev.LaneOpened,
    "CaughtUp": ev.CaughtUp,
    "ConflictsShown": ev.ConflictsShown,
    "LandingBegan": ev.LandingBegan,
    "Landed": ev.Landed,
}
_KIND_OF = {event_class: kind for kind, event_class in KINDS.items()}


class TooNew(Exception):
    """A later release stored this."""


@cache
def _adapter(kind: str) -> TypeAdapter[ev.Event]:
    return TypeAdapter(KINDS[kind])


def encode(event: ev.Event) -> tuple[str, str]:
    """Its kind, and its fields as JSON. Raises an error for an event that could not be read back."""
    kind, data = _KIND_OF[type(event)], json.dumps(_fields_of(event), separators=(",", ":"))
    decode(kind, data)
    return kind, data


def _fields_of(event: ev.Event) -> Any:
    if isinstance(event, ev.InLane):
        return {"lane": event.lane, "kind": _KIND_OF[type(event.event)], "event": _fields_of(event.event)}
    return _adapter(_KIND_OF[type(event)]).dump_python(event, warnings=False)


def decode(kind: str, data: str) -> ev.Event:
    return _event_of(kind, json.loads(data))


def _event_of(kind: str, fields: dict[str, Any]) -> ev.Event:
    if kind not in KINDS:
        raise TooNew(kind)
    if KINDS[kind] is ev.InLane:
        return ev.InLane(fields["lane"], _event_of(fields["kind"], fields["event"]))
    try:
        return _adapter(kind).validate_python(_with_later_fields(kind, fields))
    except ValidationError as error:
        if all(problem["type"] in ("extra_forbidden", "literal_error") for problem in error.errors()):
            raise TooNew(kind) from error
        raise


def _with_later_fields(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Works out what format 1 left unsaid."""
    if kind in ("AgentStarted", "Spent") and fields["instruction"] is None:
        fields.setdefault("role", "planner")
    elif kind == "Committed" and "outside_edit" not in fields:
        label = fields["commit"]["label"]
        fields["outside_edit"] = label["origin"] == "user" and label["subject"].startswith("Outside edit")
    return fields
