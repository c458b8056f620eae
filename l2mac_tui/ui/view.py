"""Holds what the user is looking at. The panes share it."""

from dataclasses import dataclass, field

from l2mac_tui.journal.events import Noted
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, SETTING_UP, State
from l2mac_tui.program.task_changes import Changes
from l2mac_tui.session.points import Point
from l2mac_tui.session.shown_run import ShownRun
from l2mac_tui.session.watched import Watched
from l2mac_tui.store.records import Files

SUMMARY = "summary"  # the last row of a finished run


@dataclass(frozen=True)
class Past:
    """Holds the run as it was at an earlier point, while the user browses it."""

    point: Point
    state: State
    files: Files


@dataclass
class View:
    """A job is a row of the Instructions pane: an instruction's id, or the role of another agent."""

    shown: ShownRun
    past: Past | None = None
    picked: str | None = None  # the job that the user selected; with None the selection follows the run
    unsaved: tuple[str, ...] = ()  # the paths that differ from the last commit
    overview: list[str] = field(default_factory=list)  # the projects and their checks
    lane_files: tuple[str, Files] | None = None  # a commit and its files, for a lane that has no checkout now
    task_changes: Changes = field(default_factory=Changes)  # those that the run's task file has
    running_since: float | None = None  # by the monotonic clock

    @property
    def session(self) -> Watched:
        return self.shown.session

    @property
    def state(self) -> State:
        if self.past:
            return self.past.state
        return self.session.state

    @property
    def job(self) -> str:
        """Return the selected job."""
        if self.picked and self._has_job(self.picked):
            return self.picked
        return self.live_job

    def _has_job(self, job: str) -> bool:
        if job == PLANNING or job in self.state.registry.by_id:
            return True
        if job == SETTING_UP:
            return self.has_setup
        if job == SUMMARY:
            return self.has_summary
        return job == REVIEWING and self.has_review

    @property
    def live_job(self) -> str:
        """Return the job that the run is at, or at which it ended."""
        state = self.state
        registry = state.registry
        if self.has_summary:
            return SUMMARY
        if state.setting_up or state.is_only_setup:
            return SETTING_UP
        if state.planning or not registry.instructions:
            return PLANNING
        current = state.current
        if current:
            return current.id
        if state.review.round:
            return REVIEWING
        if state.has_had_lanes and registry.completed:  # lanes can finish in any order
            return registry.completed[-1]
        return registry.instructions[-1].id

    @property
    def instruction(self) -> Instruction | None:
        return self.state.registry.by_id.get(self.job)

    @property
    def has_setup(self) -> bool:
        state = self.state
        return bool(state.setup.began or state.setup.accepted) or SETTING_UP in state.agents

    @property
    def has_summary(self) -> bool:
        return self.state.done and not self.state.is_only_setup

    @property
    def has_review(self) -> bool:
        return bool(self.state.review.round) or self.state.settings.review

    @property
    def as_selected(self) -> State:
        """Return the state as the selected instruction's lane sees it, if it has a lane."""
        return self.state.in_lane(self.job)

    @property
    def is_on_lane(self) -> bool:
        return not self.past and self.job in self.state.lanes

    @property
    def files(self) -> Files:
        """Return the files to show: those of the past, of the selected lane, or of the run's branch."""
        if self.past:
            return self.past.files
        if self.is_on_lane:
            files = self._files_of_selected_lane()
            if files is not None:
                return files
        return self.session.history.files

    def _files_of_selected_lane(self) -> Files | None:
        checked_out = self.session.files_in_lane(self.job)
        if checked_out is not None:
            return checked_out
        if self.lane_files:
            commit, files = self.lane_files
            if commit == self.as_selected.position.head:
                return files
        return None

    @property
    def lacks_lane_files(self) -> bool:
        """Tell whether the selected lane's files have yet to be loaded into `lane_files`."""
        return self.is_on_lane and self.files is self.session.history.files

    def is_unlanded(self, path: str) -> bool:
        """Tell whether the selected lane has a change to the file that is not on the run's branch yet."""
        return any(path in record.commit.paths for record in self.state.unlanded(self.job))

    @property
    def unsaved_here(self) -> tuple[str, ...]:
        """Return the user's uncommitted edits, if the files that are shown are those of their folder."""
        if self.past or self.is_on_lane:
            return ()
        return self.unsaved

    @property
    def live_agent(self) -> Agent | None:
        """Return the agent at work in the selected instruction's lane or, if it has none, in the work tree."""
        return self.session.state.in_lane(self.job).position.agent

    @property
    def queued(self) -> list[Noted]:
        """Return the user's messages that the agent at work has not been given yet."""
        agent = self.live_agent
        if not agent:
            return []
        notes = self.session.state.notes_for(agent.started.role, agent.notes)
        return list(notes.values())
