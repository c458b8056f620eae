"""What the user is looking at. The panes share it."""

from dataclasses import dataclass, field

from l2mac_tui.journal.events import Noted
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, Agent, State
from l2mac_tui.session.points import Point
from l2mac_tui.session.session import Session
from l2mac_tui.store.records import Files


@dataclass(frozen=True)
class Past:
    point: Point
    state: State
    files: Files


@dataclass
class View:
    session: Session
    past: Past | None = None
    picked: str | None = None  # a job; none follows the run
    unsaved: tuple[str, ...] = ()
    overview: list[str] = field(default_factory=list)  # the projects and their checks
    lane_files: tuple[str, Files] | None = None  # of a commit, for a lane that has no checkout now
    running_since: float | None = None  # by the monotonic clock

    @property
    def state(self) -> State:
        return self.past.state if self.past else self.session.state

    @property
    def as_selected(self) -> State:
        """As the selected instruction's lane has it, if it has one."""
        return self.state.in_lane(self.job)

    @property
    def is_on_lane(self) -> bool:
        return not self.past and self.job in self.state.lanes

    @property
    def files(self) -> Files:
        if self.past:
            return self.past.files
        if self.is_on_lane:
            if (files := self.session.files_in_lane(self.job)) is not None:
                return files
            if self.lane_files and self.lane_files[0] == self.as_selected.position.head:
                return self.lane_files[1]
        return self.session.history.files

    def is_unlanded(self, path: str) -> bool:
        return any(path in record.commit.paths for record in self.state.unlanded(self.job))

    @property
    def lacks_lane_files(self) -> bool:
        return self.is_on_lane and self.files is self.session.history.files

    @property
    def unsaved_here(self) -> tuple[str, ...]:
        """The user's edits, if the files that are shown are those of their folder."""
        return () if self.past or self.is_on_lane else self.unsaved

    @property
    def live_agent(self) -> Agent | None:
        """In the selected instruction's lane or, with none, in the work tree."""
        return self.session.state.in_lane(self.job).position.agent

    @property
    def queued(self) -> list[Noted]:
        """The user's messages that the agent at work has not been given yet."""
        state = self.session.state
        agent = self.live_agent
        return list(state.notes_for(agent.started.role, agent.notes).values()) if agent else []

    @property
    def has_review(self) -> bool:
        return bool(self.state.review.round) or self.state.settings.review

    @property
    def live_job(self) -> str:
        """Where the run is, or where it ended."""
        state = self.state
        if state.planning or not state.registry.instructions:
            return PLANNING
        if current := state.current:
            return current.id
        if state.review.round:
            return REVIEWING
        return (
            state.registry.completed[-1]
            if state.has_had_lanes and state.registry.completed
            else state.registry.instructions[-1].id
        )

    @property
    def job(self) -> str:
        """The id of the selected instruction, or the role of the planner or the reviewer."""
        picked = self.picked or ""
        is_there = (
            picked == PLANNING or picked in self.state.registry.by_id or (picked == REVIEWING and self.has_review)
        )
        return picked if is_there else self.live_job

    @property
    def instruction(self) -> Instruction | None:
        return self.state.registry.by_id.get(self.job)
