"""The stored form of events. docs/storage.md says how it may change."""

import json
from functools import cache

from pydantic import TypeAdapter

from l2mac_tui.journal import events as ev

FORMAT_VERSION = 1

# The names on the left are in users' journals. A class may be renamed; its kind may not.
KINDS: dict[str, type[ev.Event]] = {
    "RunStarted": ev.RunStarted,
    "SettingsChanged": ev.SettingsChanged,
    "ModelDescribed": ev.ModelDescribed,
    "WindowLearned": ev.WindowLearned,
    "Spent": ev.Spent,
    "Edited": ev.Edited,
    "Deleted": ev.Deleted,
    "Moved": ev.Moved,
    "Skipped": ev.Skipped,
    "BreakpointSet": ev.BreakpointSet,
    "Noted": ev.Noted,
    "Planned": ev.Planned,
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
    "RolledBack": ev.RolledBack,
    "LeftOut": ev.LeftOut,
    "Checked": ev.Checked,
    "Completed": ev.Completed,
}
_KIND_OF = {event_class: kind for kind, event_class in KINDS.items()}


@cache
def _adapter(kind: str) -> TypeAdapter[ev.Event]:
    return TypeAdapter(KINDS[kind])


def encode(event: ev.Event) -> tuple[str, str]:
    """Its kind, and its fields as JSON. Raises ValueError for an event that could not be read back."""
    kind = _KIND_OF[type(event)]
    data = json.dumps(_adapter(kind).dump_python(event, warnings=False), separators=(",", ":"))
    decode(kind, data)
    return kind, data


def decode(kind: str, data: str) -> ev.Event:
    return _adapter(kind).validate_python(json.loads(data))
