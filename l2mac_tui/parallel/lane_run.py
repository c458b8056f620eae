"""One lane's view of the run."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import FromLane, Signal


class LaneRun:
    """A `Run` that puts the lane's name on all that it records and signals."""

    def __init__(self, main: Run, name: str) -> None:
        self.main = main
        self.name = name
        self.journal = main.journal

    @property
    def state(self) -> State:
        return self.main.state.in_lane(self.name)

    def record(self, *batch: ev.Event) -> None:
        self.main.record(*self._in_lane(batch))

    def record_paid(self, *batch: ev.Event) -> None:
        self.main.record_paid(*self._in_lane(batch))

    def signal(self, signal: Signal) -> None:
        self.main.signal(FromLane(self.name, signal))

    def _in_lane(self, batch: tuple[ev.Event, ...]) -> list[ev.InLane]:
        return [ev.InLane(self.name, event) for event in batch]
