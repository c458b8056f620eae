"""The stored form of events: a kind, which is the name of the class, and its fields as JSON."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from l2mac_tui.journal import events as ev

FORMAT_VERSION = 3
Fields = dict[str, Any]
Row = tuple[str, str]  # an event's kind and its JSON

_BASE_CLASSES = (ev.Event, ev.KeptOnRollback)
KINDS: dict[str, type[ev.Event]] = {
    name: value
    for name, value in vars(ev).items()
    if isinstance(value, type) and issubclass(value, ev.Event) and value not in _BASE_CLASSES
}


class TooNew(Exception):
    """A later release stored this."""


def is_too_new(error: Exception) -> bool:
    """Tell an unknown kind, setting or word, which a later release may have stored, from damage."""
    if isinstance(error, ValidationError):
        return all(problem["type"] in ("extra_forbidden", "literal_error") for problem in error.errors())
    return isinstance(error, TooNew)


@cache
def _adapter(kind: str) -> TypeAdapter[ev.Event]:
    return TypeAdapter(KINDS[kind])


def encode(event: ev.Event) -> Row:
    """Return the event's row. Raise an error for an event that could not be read back."""
    kind = type(event).__name__
    fields = _fields_of(event)
    event_of(kind, fields)
    return kind, json.dumps(fields, separators=(",", ":"))


def _fields_of(event: ev.Event) -> Fields:
    if isinstance(event, ev.InLane):
        return {"lane": event.lane, "kind": type(event.event).__name__, "event": _fields_of(event.event)}
    fields: Fields = _adapter(type(event).__name__).dump_python(event, warnings=False)
    return fields


def decode(kind: str, data: str) -> ev.Event:
    # Pydantic reads JSON itself in half the time, but refuses the lone surrogates that stand for a name's odd bytes.
    if KINDS.get(kind, ev.InLane) is ev.InLane or "\\ud" in data:
        return event_of(kind, json.loads(data))
    return _adapter(kind).validate_json(data)


def event_of(kind: str, fields: Fields) -> ev.Event:
    if kind not in KINDS:
        raise TooNew(kind)
    if KINDS[kind] is ev.InLane:
        return ev.InLane(fields["lane"], event_of(fields["kind"], fields["event"]))
    return _adapter(kind).validate_python(fields)
