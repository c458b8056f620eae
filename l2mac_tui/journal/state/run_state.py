"""The whole state of a run at one event, and the questions that span its parts. Only the fold changes it."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Literal

from l2mac_tui.config.providers import DEFAULT_MODEL
from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.config.settings import Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import ModelInfo, Picture
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.commits import CommitRecord, History, Span
from l2mac_tui.journal.state.copying import shallow_copy
from l2mac_tui.journal.state.diff_comments import Reading
from l2mac_tui.journal.state.instructions import Instruction, Registry
from l2mac_tui.journal.state.lane import Lane
from l2mac_tui.journal.state.memory_of_tests import TestMemory
from l2mac_tui.journal.state.position import Position
from l2mac_tui.journal.state.review import MOST_FIX_ROUNDS, WHOLE_TASK, Finding, Review
from l2mac_tui.journal.state.setup import Setup
from l2mac_tui.journal.state.spending import Spending
from l2mac_tui.text import fingerprint

# These are the jobs of the planner, the reviewer and the setup agent. A builder's job is the id of its instruction.
PLANNING = "planner"
REVIEWING = "reviewer"
SETTING_UP = "setup"

LARGEST_DEFAULT_WINDOW = 200_000
UNKNOWN_WINDOW = 8192


@dataclass(slots=True)
class State:
    start: ev.RunStarted
    settings: Settings
    requirements: tuple[ev.Requirement, ...]
    position: Position
    history: History
    task: str
    users_requirements: set[str]  # the ids of those that the user wrote
    task_file: ev.TaskFile | None = None
    registry: Registry = field(default_factory=Registry)
    tests: TestMemory = field(default_factory=TestMemory)
    review: Review = field(default_factory=Review)
    setup: Setup = field(default_factory=Setup)
    reading: Reading = field(default_factory=Reading)
    spending: Spending = field(default_factory=Spending)
    agents: dict[str, list[Agent]] = field(default_factory=dict)  # by job
    notes: list[ev.Noted] = field(default_factory=list)
    replans_before_notes: list[int] = field(default_factory=list)  # how many there had been, for each note
    removed_notes: set[int] = field(default_factory=set)  # indexes into `notes`
    pictures: dict[str, Picture] = field(default_factory=dict)  # by name: those that the user has attached
    models: dict[str, ModelInfo] = field(default_factory=dict)  # by choice: the name as the user gave it
    learned_windows: dict[str, int] = field(default_factory=dict)  # by the model's label
    fallbacks: list[ev.FellBack] = field(default_factory=list)  # of every job
    lanes: dict[str, Lane] = field(default_factory=dict)  # until they land. A skipped instruction's lane stays, idle
    abandoned_lanes: set[str] = field(default_factory=set)
    has_had_lanes: bool = False
    accepts_blind_suite: bool = False
    was_imported: bool = False
    lane: Lane | None = None  # set only in what `in_lane` returns
    running: bool = False
    has_died: bool = False  # the last process that ran it did
    last_retry: ev.Retrying | None = None  # since the run was resumed
    seq: int = 1  # the number of the last event

    def snapshot(self) -> "State":
        """Return a copy for another thread, since the event loop goes on changing this one.

        It has the program, position, history, tests, review and notes. Other lanes and earlier agents are shared.
        """
        state = shallow_copy(self)
        state.registry = self.registry.copy()
        state.position = shallow_copy(self.position)
        state.history = self.history.copy()
        state.tests = self.tests.copy()
        state.review = deepcopy(self.review)
        state.setup = shallow_copy(self.setup)
        if self.position.agent:
            state.position.agent = shallow_copy(self.position.agent)
        if self.lane:
            state.lane = shallow_copy(self.lane)
        return state

    @property
    def runs_only_shipped_code(self) -> bool:
        """Tell whether this is the demo, which needs no sandbox. An imported one could hold any code."""
        return self.start.demo and not self.was_imported

    # How far the run has come

    @property
    def phase(self) -> Literal["planning", "running", "paused", "halted", "done"]:
        if self.done:
            return "done"
        if self.running:
            return "planning" if self.planning else "running"
        if self.position.halt and not self.position.halt_is_lifted:
            return "halted"
        return "paused"

    def wait_at(self, now: float) -> ev.Retrying | None:
        """Return the failure that the run is waiting out at that Unix time, if there is one."""
        retry = self.last_retry
        if self.running and retry and retry.until > now:
            return retry
        return None

    @property
    def planning(self) -> bool:
        return self.registry.planned_at is None or self.registry.replan is not None

    @property
    def setting_up(self) -> bool:
        """Tell whether the setup agent takes the next turn."""
        return self.setup.began is not None and not self.planning

    @property
    def is_only_setup(self) -> bool:
        """Tell whether `l2mac-tui setup` made this run, and it has been given no other work."""
        return bool(self.setup.began_at) and not self.planning and not self.registry.ids_given

    @property
    def unsaved_recipe(self) -> ev.RecipeAccepted | None:
        """Return the setup agent's recipe, if the run goes by it and the user's own file does not have it."""
        accepted = self.setup.accepted
        if not accepted or accepted.replaces == fingerprint(accepted.text):
            return None
        if RECIPE_FILE in self.history.edited_by_user_after(self.setup.accepted_at):
            return None
        return accepted

    @property
    def plan_is_new(self) -> bool:
        """Tell whether there is a plan, and no instruction has started since it was made."""
        if self.planning or self.setting_up:
            return False
        asked_at = 0
        if self.registry.replans:
            asked_at, _ = self.registry.replans[-1]
        return not self.registry.started_after(asked_at)

    @property
    def current(self) -> Instruction | None:
        """Return the instruction that is at work or, if none is, the one that comes next."""
        if self.registry.replan or self.review.batch or self.setup.began:
            return None
        if self.lane:
            own = self.registry.by_id[self.lane.id]
            return own if own.is_open else None
        agent = self.position.agent
        if agent and agent.started.instruction:
            return self.registry.by_id[agent.started.instruction]
        if self.lanes:
            return next(iter(self.ready()), None)
        return next(self.registry.ready(), None)

    def ready(self) -> list[Instruction]:
        """Return the instructions that wait for nothing. Those that have a lane come first."""
        if self.setup.began:
            return []
        return sorted(self.registry.ready(), key=lambda item: item.id not in self.lanes)

    @property
    def agent_is_due(self) -> bool:
        if self.lane:
            return self.current is not None
        return self.planning or self.setting_up or self.current is not None or self.reviewing

    @property
    def edited_under_agent(self) -> bool:
        """Tell whether the agent was given other words than its instruction now has."""
        agent = self.position.agent
        if not agent or not agent.started.instruction:
            return False
        instruction = self.registry.by_id[agent.started.instruction]
        return agent.started.wording != instruction.wording

    @property
    def rolling_back(self) -> bool:
        return isinstance(self.position.intent, ev.RollbackBegan)

    @property
    def program_has_ended(self) -> bool:
        if self.planning or self.setting_up:
            return False
        return self.current is None and not self.needs_closing

    @property
    def done(self) -> bool:
        return self.program_has_ended and not self.review_stage and not self.rolling_back

    @property
    def whole_span(self) -> Span:
        """Return all of the run's work, in every path."""
        return Span(self.history.base, self.position.head, [""])

    def notes_for(self, role: ev.RoleName, since: int = 0) -> dict[int, ev.Noted]:
        """Return the user's notes by their index. What was said to the planner is for it alone."""
        notes = {}
        for index, note in enumerate(self.notes[since:], since):
            is_for_role = role == "planner" or not note.for_planner
            if is_for_role and index not in self.removed_notes:
                notes[index] = note
        return notes

    # Lanes

    def in_lane(self, name: str | None) -> "State":
        """Return the run as that instruction's lane sees it at this moment. With no such lane, return the run."""
        lane = self.lanes.get(name or "")
        if lane is None:
            return self
        return replace(self, position=lane.position, history=lane.history, tests=lane.tests, lane=lane)

    @property
    def is_parallel(self) -> bool:
        return self.settings.parallel > 1 or self.lane is not None

    @property
    def runs_in_lanes(self) -> bool:
        """Tell whether the next turns are taken in lanes. An agent that began in the work tree ends there first."""
        opens_lanes = self.settings.parallel > 1
        if not opens_lanes and not self.lanes:
            return False
        if self.position.agent or self.planning:
            return False
        current = self.current
        if current is None:
            return False
        return opens_lanes or current.id in self.lanes

    @property
    def at_work_here(self) -> Instruction | None:
        """Return the instruction that is changing these files. While lanes run, the work tree has none."""
        if self.runs_in_lanes and not self.lane:
            return None
        return self.current

    @property
    def positions(self) -> list[Position]:
        return [self.position, *(lane.position for lane in self.lanes.values())]

    @property
    def live_lanes(self) -> list[Lane]:
        return [lane for name, lane in self.lanes.items() if self.registry.by_id[name].is_open]

    @property
    def conflicts(self) -> dict[str, str]:
        return self.lane.conflicts if self.lane else {}

    def unlanded(self, name: str) -> list[CommitRecord]:
        """Return the commits that are only in that instruction's lane."""
        if name not in self.lanes:
            return []
        return self.lanes[name].commits

    def is_up_to_date(self, lane: Lane) -> bool:
        """Tell whether nothing has reached the branch since the lane's base."""
        return lane.base == self.position.head and lane.known_completions == len(self.registry.completed)

    def lane_asking(self, preferred: str | None = None) -> str | None:
        """Return the id of a lane that has a question for the user: the preferred one if it has, or else the first."""
        asking = [lane.id for lane in self.live_lanes if lane.position.is_asking]
        if not asking:
            return None
        return preferred if preferred in asking else asking[0]

    @property
    def halted_lane(self) -> Lane | None:
        """Return the lane whose halt the run has stopped with, and so shows."""
        for lane in self.live_lanes:
            if lane.position.halt and lane.position.halt == self.position.halt:
                return lane
        return None

    @property
    def lanes_halt(self) -> ev.Halted | None:
        """Return a halt that stops some lane. A question comes before any other."""
        halts = [lane.position.halt for lane in self.live_lanes if lane.position.halt]
        return min(halts, key=lambda halt: halt.kind != "question", default=None)

    # The review

    @property
    def subjects(self) -> list[str]:
        """Return what the reviewer gives verdicts on."""
        if not self.requirements:
            return [WHOLE_TASK]
        return [requirement.id for requirement in self.requirements]

    def unjudged(self) -> list[str]:
        """Return the subjects that are left in the round of review that was asked for."""
        return self.review.unjudged(self.subjects)

    def fixed(self) -> list[Finding]:
        """Return the faults whose instruction is done, and that no reviewer has looked for again."""
        return [finding for finding, item in self._fixes_to_review() if item.status == "done"]

    def _fixes_to_review(self) -> list[tuple[Finding, Instruction]]:
        """Return each fault that no reviewer has looked for again, with the instruction that is to fix it."""
        fixes = []
        for finding in self.review.findings:
            item = self.registry.by_id.get(finding.instruction or "")
            if item and finding.retried_in is None:
                fixes.append((finding, item))
        return fixes

    @property
    def review_stage(self) -> Literal["judge", "fix", "again", "begin"] | None:
        """Return what the review does next, once no instruction is left."""
        review = self.review
        if review.batch or self.unjudged():
            return "judge"
        if review.is_on and review.fix and review.unfixed and review.fix_rounds < MOST_FIX_ROUNDS:
            return "fix"
        if review.is_on and self.fixed():
            return "again"
        if self.settings.review and review.has_new_work:
            return "begin"
        return None

    @property
    def reviewing(self) -> bool:
        """Tell whether the reviewer takes the next turn."""
        if self.review.batch:
            return True
        return bool(self.unjudged()) and self.program_has_ended

    @property
    def review_is_unfinished(self) -> bool:
        is_fixing = any(item.is_open and self.review.fixes(item.id) for item in self.registry.instructions)
        return self.review_stage is not None or (self.review.is_on and is_fixing)

    @property
    def is_at_breakpoint(self) -> bool:
        """Tell whether the next instruction has a breakpoint, and has not started."""
        following = self.current
        return following is not None and following.breakpoint and following.status == "pending"

    @property
    def faults_are_new(self) -> bool:
        """Tell whether the reviewer's faults have just become instructions, and none of those has started."""
        fixes = [item for _, item in self._fixes_to_review()]
        return self.current in fixes and not any(item.starts for item in fixes)

    # Tests and requirements

    @property
    def passing(self) -> set[str]:
        """Return the tests that passed in the latest checks."""
        checked = self.position.checked
        if not checked:
            return set()
        return self.tests.ever_passed.difference(checked.missing).union(checked.gained)

    @property
    def waits_on_blind_suite(self) -> bool:
        """Tell whether building has not begun because the checks could see too little."""
        if self.setup.began and self.setup.began.finding:
            return True
        return self.tests.baseline_is_refused and not self.accepts_blind_suite and not self.registry.started

    @property
    def needs_closing(self) -> bool:
        """Tell whether one last instruction is to be added, for the requirements that no test proves."""
        return self.tests.per_test_results and not self.registry.closing_added and bool(self.unproven())

    def unproven(self) -> list[ev.Requirement]:
        """Return the requirements that have no linked test, or one that does not pass."""
        passing = self.passing
        unproven = []
        for requirement in self.requirements:
            linked = self.tests.evidence.get(requirement.id)
            if not linked or not passing.issuperset(linked):
                unproven.append(requirement)
        return unproven

    def requirement_statuses(self) -> dict[str, Literal["shown", "open", "n/a"]]:
        """Return each requirement's status. It is shown only while every test that an agent linked to it passes."""
        ids = [requirement.id for requirement in self.requirements]
        if not self.tests.per_test_results:
            return dict.fromkeys(ids, "n/a")
        unproven = {requirement.id for requirement in self.unproven()}
        return {name: "open" if name in unproven else "shown" for name in ids}

    def builders_of(self, requirement: str) -> list[Instruction]:
        """Return the instructions that cover a requirement or linked a test to it, also in an earlier wording."""
        earlier = {name for each in self.registry.outdated if each.id == requirement for name in each.instructions}
        return [
            item
            for item in self.registry.instructions
            if requirement in item.covers
            or item.id in earlier
            or (item.completion and requirement in item.completion.evidence)
        ]

    def files_behind(self, requirement: str) -> list[str]:
        """Return the files that were changed for a requirement. Some may be gone."""
        paths = [path for item in self.builders_of(requirement) for path in self.history.files_of(item.id)]
        return list(dict.fromkeys(paths))

    def uncovered(self) -> list[str]:
        """Return the ids of the requirements that no instruction covers."""
        covered: set[str] = set()
        for item in self.registry.instructions:
            if item.status != "skipped":
                covered.update(item.covers)
        return [requirement.id for requirement in self.requirements if requirement.id not in covered]

    def edited_by_user(self) -> set[str]:
        """Return the files that the user has changed since building began."""
        starts = [item.starts[0] for item in self.registry.instructions if item.starts]
        starts += [lane.opened for lane in self.lanes.values()]
        return self.history.edited_by_user_after(min(starts, default=self.seq))

    @property
    def unneeded_tests(self) -> set[str]:
        """Return the tests that were linked only to requirements which have since been removed or changed."""
        return self.tests.not_needed_for({requirement.id for requirement in self.requirements})

    @property
    def left_over_tests(self) -> list[str]:
        """Return the tests of removed requirements that still pass, and so show that their code is still there."""
        if not self.tests.to_remove:
            return []
        return sorted(self.tests.to_remove & self.unneeded_tests & self.passing)

    def removable_tests(self, tests: Collection[str], instruction: str) -> set[str]:
        """Return those of these lost tests that the user removed, or whose requirement they removed."""
        if not tests:
            return set()
        users_files = self.edited_by_user().difference(self.history.files_of(instruction))
        unneeded = self.unneeded_tests
        return {test for test in tests if test in unneeded or test.partition("::")[0] in users_files}

    # Models

    @property
    def job(self) -> str:
        """Return the job of the agent that is due."""
        if self.planning:
            return PLANNING
        if self.setting_up:
            return SETTING_UP
        current = self.current
        return current.id if current else REVIEWING

    @property
    def first_choice(self) -> str:
        """Return the model that this job starts on: the instruction's or the role's own, or else the run's."""
        own = None
        if self.planning:
            own = self.settings.planner_model
        elif self.reviewing:
            own = self.settings.reviewer_model
        elif current := self.current:
            own = current.model
        return own or self.settings.model or ""

    @property
    def choices_left(self) -> list[str]:
        """Return the model of the agent that is due, and then those that it can still fall back on."""
        choices = self.settings.resolve_choices([self.first_choice])
        left_behind = {each.choice for each in self.position.fallbacks if each.job == self.job}
        # Nothing is left if the user has taken a fallback away.
        return [choice for choice in choices if choice not in left_behind] or choices[-1:]

    @property
    def has_fallback(self) -> bool:
        return len(self.choices_left) > 1

    @property
    def choice(self) -> str:
        """Return the model of the agent that is due, as `--model` takes it."""
        return self.choices_left[0]

    def choice_of(self, model: ModelInfo) -> str:
        """Return a name by which the user chose this model, and prefer the one that is in use."""
        choices = [choice for choice, known in self.models.items() if known.label == model.label]
        if not choices:
            return model.label
        return self.choice if self.choice in choices else choices[0]

    def model_for(self, choice: str) -> ModelInfo:
        """Return the chosen model. Only its name is known until it has been looked up."""
        provider, name = self.settings.split(choice)
        if choice in self.models:
            return self.models[choice]
        if not choice:
            name = DEFAULT_MODEL
        return ModelInfo(name, provider=provider)

    @property
    def model(self) -> ModelInfo:
        return self.model_for(self.choice)

    @property
    def run_model(self) -> ModelInfo:
        return self.model_for(self.settings.model or "")

    @property
    def effort(self) -> str | None:
        return self.settings.nearest_effort(self.model.efforts)

    def window_of(self, model: ModelInfo) -> int:
        """Return the context window to use: the setting or the default, within what the model is known to take."""
        default = min(model.window or UNKNOWN_WINDOW, LARGEST_DEFAULT_WINDOW)
        chosen = self.settings.context_window or default
        stated = chosen
        if model.window and not model.is_window_assumed:
            stated = model.window
        learned = self.learned_windows.get(model.label, chosen)
        return min(chosen, stated, learned)

    @property
    def window(self) -> int:
        return self.window_of(self.model)
