"""When each instruction was at work. The clock stands still while the run does."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from l2mac_tui.journal import events as ev

Activity = Literal["working", "completing", "resolving"]


class Stretch(NamedTuple):
    start: float
    end: float
    activity: Activity


class Timeline:
    def __init__(self, timed: Iterable[tuple[float, ev.Event]]) -> None:
        self.seconds = 0.0
        self.stretches: defaultdict[str, list[Stretch]] = defaultdict(list)  # by job
        self._open: dict[str, tuple[float, Activity]] = {}
        self._resolving: set[str] = set()
        self._job, self._resumed_at = "", 0.0  # the job in the work tree
        last = 0.0
        is_running = False
        for at, event in timed:
            if is_running and not isinstance(event, ev.Paused | ev.Resumed):  # a killed run pauses when it is opened
                self.seconds += max(at - last, 0)
            last = at
            if isinstance(event, ev.Paused | ev.Halted | ev.Resumed):
                is_running = isinstance(event, ev.Resumed)
                self._resumed_at = self.seconds
                self._end_all()
            else:
                self._note(event.lane if isinstance(event, ev.InLane) else None, ev.unwrapped(event))
        self._end_all()

    @property
    def busy_seconds(self) -> float:
        return sum(each.end - each.start for stretches in self.stretches.values() for each in stretches)

    def _end_all(self) -> None:
        for job in list(self._open):
            self._switch(job, None)

    def _switch(self, job: str, activity: Activity | None) -> None:
        if job in self._open:
            start, earlier = self._open.pop(job)
            self.stretches[job].append(Stretch(start, self.seconds, earlier))
        if activity:
            self._open[job] = (
                self.seconds,
                "resolving" if activity == "working" and job in self._resolving else activity,
            )

    def _note(self, lane: str | None, event: ev.Event) -> None:
        if isinstance(event, ev.AgentStarted) and not lane:
            self._switch(self._job, None)
            self._job = event.job
        job = lane or self._job
        match event:
            case ev.Spent() if job not in self._open:  # its request began when the run went on
                ended = self.stretches[job][-1].end if self.stretches[job] else 0
                self._open[job] = max(self._resumed_at, ended), "working"
            case ev.Replied(calls=calls):
                self._switch(job, "completing" if any(c.kind == "complete" for c in calls) else "working")
            case ev.LaneOpened() | ev.AgentStarted() | ev.Resumed() | ev.CallEnded(ev.Call(kind="complete"), False):
                self._switch(job, "working")
            case ev.CaughtUp() if event.conflicts:
                self._resolving.add(job)
            case ev.Completed(name) | ev.Skipped(name):
                self._resolving.discard(name)
                self._switch(name, None)
            case ev.Halted() | ev.Planned() | ev.Reviewed():
                self._switch(job, None)
