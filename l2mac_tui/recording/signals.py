"""What front ends hear besides events: passing news that is not worth storing."""

from dataclasses import dataclass

from l2mac_tui.journal.events import Event, InLane
from l2mac_tui.llm.model_protocol import Delta


@dataclass(frozen=True)
class Working:
    """The control unit is now waiting for this. The signal also ends any streaming."""

    what: str  # empty when it has stopped


@dataclass(frozen=True)
class Waiting:
    """Something takes longer than the user would expect."""

    what: str  # empty when the wait is over


@dataclass(frozen=True)
class Output:
    """A running process has printed this."""

    text: str


@dataclass(frozen=True)
class Notice:
    """The user should be shown this message."""

    text: str


@dataclass(frozen=True)
class Unsaved:
    """These files now differ from the last commit."""

    paths: tuple[str, ...]


@dataclass(frozen=True)
class EnvironmentChanged:
    """A service or a process in the background has started, printed or ended, or a host was refused."""


@dataclass(frozen=True)
class DriveChanged:
    """The run has come to rest, or a pause was asked for or taken back, or another process owns it now."""


@dataclass(frozen=True)
class FromLane:
    """A lane has sent this signal. It wraps a signal as `InLane` wraps an event."""

    lane: str
    signal: "Signal"


Signal = Event | Delta | Working | Waiting | Output | Notice | Unsaved | EnvironmentChanged | DriveChanged | FromLane


def with_lane(signal: Signal) -> tuple[str | None, Signal]:
    """Return the lane that the signal came from, if any, and the signal without its wrapper."""
    if isinstance(signal, InLane):
        return signal.lane, signal.event
    if isinstance(signal, FromLane):
        return signal.lane, signal.signal
    return None, signal
