"""Works out when each instruction was at work. The clock stands still while the run does."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from l2mac_tui.journal import events as ev

Activity = Literal["working", "completing", "resolving"]


class Stretch(NamedTuple):
    start: float
    end: float
    activity: Activity


class _OpenStretch(NamedTuple):
    start: float
    activity: Activity


class Timeline:
    def __init__(self, timed: Iterable[tuple[float, ev.Event]]) -> None:
        """`timed` has the run's events, each with its time in seconds."""
        self.seconds = 0.0
        self.stretches: defaultdict[str, list[Stretch]] = defaultdict(list)  # by job
        self._open: dict[str, _OpenStretch] = {}  # by job
        self._resolving: set[str] = set()  # the jobs that have met a conflict
        self._main_job = ""  # the job in the work tree, as opposed to those in lanes
        self._resumed_at = 0.0

        previous_time = 0.0
        is_running = False
        for time, event in timed:
            # A killed run is paused only when it is next opened, so the time up to that event does not count.
            if is_running and not isinstance(event, ev.Paused | ev.Resumed):
                self.seconds += max(time - previous_time, 0)
            previous_time = time
            if isinstance(event, ev.Paused | ev.Halted | ev.Resumed):
                is_running = isinstance(event, ev.Resumed)
                self._resumed_at = self.seconds
                self._end_all()
            elif isinstance(event, ev.InLane):
                self._apply(ev.unwrapped(event), event.lane)
            else:
                self._apply(event, lane=None)
        self._end_all()

    @property
    def busy_seconds(self) -> float:
        """Return the time that all jobs took, added up."""
        total = 0.0
        for stretches in self.stretches.values():
            for stretch in stretches:
                total += stretch.end - stretch.start
        return total

    def _apply(self, event: ev.Event, lane: str | None) -> None:
        if isinstance(event, ev.AgentStarted) and not lane:
            self._end(self._main_job)
            self._main_job = event.job
        job = lane or self._main_job
        match event:
            case ev.Spent() if job not in self._open:
                self._begin_at_resume(job)
            case ev.Replied(calls=calls) if any(call.kind == "complete" for call in calls):
                self._begin(job, "completing")
            case ev.Replied() | ev.LaneOpened() | ev.AgentStarted() | ev.Resumed():
                self._begin(job, "working")
            case ev.CallEnded(call=ev.Call(kind="complete"), ok=False):
                self._begin(job, "working")
            case ev.CaughtUp() if event.conflicts:
                self._resolving.add(job)
            case ev.Completed(instruction) | ev.Skipped(instruction):
                self._resolving.discard(instruction)
                self._end(instruction)
            case ev.Halted() | ev.Planned() | ev.Reviewed():
                self._end(job)

    def _begin(self, job: str, activity: Activity) -> None:
        self._end(job)
        if activity == "working" and job in self._resolving:
            activity = "resolving"
        self._open[job] = _OpenStretch(self.seconds, activity)

    def _begin_at_resume(self, job: str) -> None:
        """Begin a stretch for a request that has just ended. It was sent when the run was resumed."""
        start = self._resumed_at
        earlier = self.stretches[job]
        if earlier:
            start = max(start, earlier[-1].end)
        self._open[job] = _OpenStretch(start, "working")

    def _end(self, job: str) -> None:
        if job in self._open:
            start, activity = self._open.pop(job)
            self.stretches[job].append(Stretch(start, self.seconds, activity))

    def _end_all(self) -> None:
        for job in list(self._open):
            self._end(job)
