"""What front ends hear besides events: passing news that is not worth storing."""

from dataclasses import dataclass

from l2mac_tui.journal.events import Event, InLane
from l2mac_tui.llm.protocol import Delta


@dataclass(frozen=True)
class Working:
    """What the control unit is waiting for now; "" when it has stopped. Ends any streaming."""

    what: str


@dataclass(frozen=True)
class Waiting:
    """For something that takes longer than the user would expect; "" when that is over."""

    what: str


@dataclass(frozen=True)
class Retrying:
    reason: str
    seconds: float
    attempt: int


@dataclass(frozen=True)
class Output:
    text: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Unsaved:
    """The files that differ from the last commit now."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class FromLane:
    """As `InLane` is for events."""

    lane: str
    signal: "Signal"


Signal = Event | Delta | Working | Waiting | Retrying | Output | Notice | Unsaved | FromLane


def with_lane(signal: Signal) -> tuple[str | None, Signal]:
    if isinstance(signal, InLane):
        return signal.lane, signal.event
    return (signal.lane, signal.signal) if isinstance(signal, FromLane) else (None, signal)
