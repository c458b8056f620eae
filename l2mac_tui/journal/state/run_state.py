"""The machine at one event. Only `fold` changes it."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Literal

from l2mac_tui.config.providers import DEFAULT_MODEL
from l2mac_tui.config.settings import Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import DataChange, ModelInfo, Usage
from l2mac_tui.journal.state.commits import CommitRecord, History, Span
from l2mac_tui.journal.state.copying import shallow_copy
from l2mac_tui.journal.state.instructions import Instruction, Registry
from l2mac_tui.journal.state.review import MOST_FIX_ROUNDS, WHOLE_TASK, Finding, Review

Proof = Literal["failed_before", "passed_before"]
Cause = Literal["edited", "restored", "landed"]
PLANNING = "planner"  # the planner's job, where a builder's is the id of its instruction
REVIEWING = "reviewer"
LARGEST_DEFAULT_WINDOW = 200_000
UNKNOWN_WINDOW = 8192


@dataclass(slots=True)
class Agent:
    """One context window. It only grows."""

    started: ev.AgentStarted
    messages: list[ev.Message] = field(default_factory=list)
    pending: list[ev.Call] = field(default_factory=list)
    seen: dict[str, ev.FileSeen] = field(default_factory=dict)
    checks: dict[str, ev.Checked] = field(default_factory=dict)  # how they stood as each call ended, by its id
    lost_in_results: set[str] = field(default_factory=set)  # tests that a result has reported as gone
    lost_read: set[str] = field(default_factory=set)  # those that it had been sent when it last replied
    doubts_in_results: set[str] = field(default_factory=set)  # the same, for doubts about its evidence
    doubts_read: set[str] = field(default_factory=set)
    turns: int = 0
    notes: int = 0
    summarising: bool = False
    retired: ev.StartReason | None = None
    model: ModelInfo = field(init=False)  # as it started, with what has been learned of it since

    key: str = ""  # no other agent in this store has it

    def __post_init__(self) -> None:
        self.model = self.started.model


@dataclass(slots=True)
class Allowance:
    """What the halts count. It starts again with each instruction, and when the user resumes from a halt."""

    turns: int = 0
    restarts_without_change: int = 0
    repeats: int = 0
    fingerprints: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Position:
    """Where one agent stands: its files, its context, what it has begun and how its checks went."""

    head: str
    agent: Agent | None = None
    intent: ev.Intent | None = None
    halt: ev.Halted | None = None
    halt_is_lifted: bool = False  # by a change to the setting that caused it
    allowance: Allowance = field(default_factory=Allowance)
    changed_outside: dict[str, Cause] = field(default_factory=dict)  # by path, until the agent is told
    checked: ev.Checked | None = None
    checks_reusable: bool = False
    changed_since_checks: set[str] = field(default_factory=set)  # by the user, so that `checked` may be out of date
    written_since_checks: set[str] = field(default_factory=set)  # by agents

    @property
    def unchecked(self) -> list[str]:
        return sorted(self.changed_since_checks | self.written_since_checks)


@dataclass(slots=True)
class TestMemory:
    """What the checks have shown over the run. It moves at the baseline and when an instruction completes."""

    baseline: ev.Checked | None = None
    known_problems: ev.Blob | None = None
    flaky: set[str] = field(default_factory=set)
    ever_passed: set[str] = field(default_factory=set)
    known_failures: set[str] = field(default_factory=set)
    per_test_results: bool = False
    evidence: dict[str, tuple[str, ...]] = field(default_factory=dict)
    failed_before: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of those, where they were tried
    untried: dict[str, str] = field(default_factory=dict)
    baseline_is_refused: bool = False  # the last try at one found a blind suite
    original: set[str] = field(default_factory=set)  # the tests from before the run, by their present ids
    skipped: set[str] = field(default_factory=set)  # before the run
    successors: dict[str, str] = field(default_factory=dict)  # from each id that an instruction changed to the present
    removed: dict[str, str] = field(default_factory=dict)  # with the reason
    empty: set[str] = field(default_factory=set)
    loosened: dict[str, ev.Loosened] = field(default_factory=dict)  # by name
    weakened_by: list[str] = field(default_factory=list)  # instructions after which a test asks less than it did
    is_compared: bool = True  # whether the tests from before those have met the code as it is

    def knows(self, test: str) -> bool:
        return test in self.ever_passed or test in self.known_failures or test in self.skipped

    def copy(self) -> "TestMemory":
        return shallow_copy(self)

    def proof_of(self, requirement: str) -> Proof | None:
        if not self.evidence.get(requirement) or requirement not in self.failed_before:
            return None
        return "failed_before" if self.failed_before[requirement] else "passed_before"


@dataclass(slots=True)
class Lane:
    """An instruction at work in a checkout. It has the run's history and tests as of its base, and adds its own."""

    id: str
    opened: int  # the event before its first
    position: Position
    history: History
    tests: TestMemory
    base: str
    known_commits: int  # how many of the run's its base has
    known_completions: int
    data: dict[str, DataChange] = field(default_factory=dict)  # what its commands did to files out of history
    conflicts: dict[str, str] = field(default_factory=dict)  # by path, until it changes that file
    changed_again: dict[str, str] = field(default_factory=dict)  # those that it has, perhaps only in some places
    has_run_commands: bool = False  # since it last caught up
    has_new_conflicts: bool = False  # its agent has yet to be told
    conflicts_read: set[str] = field(default_factory=set)  # those that it had been sent when it last replied
    before_conflicts: list[str] = field(default_factory=list)  # its last commit each time that it met one
    arrived: list[str] = field(default_factory=list)  # instructions that it has caught up with, until then

    @property
    def commits(self) -> list[CommitRecord]:
        return self.history.commits[self.known_commits :]

    def stands_as(self, other: "Lane | None") -> bool:
        return other is not None and (self.opened, self.position.agent) == (other.opened, other.position.agent)


@dataclass(slots=True)
class Spending:
    total: Usage = field(default_factory=Usage)
    by_job: dict[str, Usage] = field(default_factory=dict)  # by instruction, or by role for an agent with none
    by_model: dict[str, Usage] = field(default_factory=dict)


@dataclass(slots=True)
class Reading:
    """The user's own reading of the diff."""

    comments: dict[int, ev.Comment] = field(default_factory=dict)
    seen: set[tuple[str, str]] = field(default_factory=set)  # each a path and its version


@dataclass(slots=True)
class State:
    start: ev.RunStarted
    settings: Settings
    requirements: tuple[ev.Requirement, ...]
    position: Position
    history: History
    task: str
    users_requirements: set[str]  # the ids of those that the user wrote
    registry: Registry = field(default_factory=Registry)
    tests: TestMemory = field(default_factory=TestMemory)
    review: Review = field(default_factory=Review)
    reading: Reading = field(default_factory=Reading)
    spending: Spending = field(default_factory=Spending)
    agents: dict[str, list[Agent]] = field(default_factory=dict)  # by job, as spending is
    notes: list[ev.Noted] = field(default_factory=list)
    removed_notes: set[int] = field(default_factory=set)  # by their index
    models: dict[str, ModelInfo] = field(default_factory=dict)  # by choice
    learned_windows: dict[str, int] = field(default_factory=dict)  # by label
    lanes: dict[str, Lane] = field(default_factory=dict)  # until they land. That of a skipped instruction rests
    abandoned_lanes: set[str] = field(default_factory=set)
    has_had_lanes: bool = False
    accepts_blind_suite: bool = False
    lane: Lane | None = None  # only in what `in_lane` returns
    running: bool = False
    seq: int = 1

    def in_lane(self, name: str | None) -> "State":
        """The run as that instruction's lane has it, for this moment. With no such lane, the run itself."""
        if not (lane := self.lanes.get(name or "")):
            return self
        return replace(self, position=lane.position, history=lane.history, tests=lane.tests, lane=lane)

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
        if self.position.agent:
            state.position.agent = shallow_copy(self.position.agent)
        if self.lane:
            state.lane = shallow_copy(self.lane)
        return state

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
    def is_parallel(self) -> bool:
        return self.settings.parallel > 1 or self.lane is not None

    @property
    def conflicts(self) -> dict[str, str]:
        return self.lane.conflicts if self.lane else {}

    @property
    def runs_in_lanes(self) -> bool:
        """Whether the next turns are taken in lanes. An agent that began in the work tree ends there first."""
        if not (self.settings.parallel > 1 or self.lanes) or self.position.agent or self.planning:
            return False
        return (current := self.current) is not None and (self.settings.parallel > 1 or current.id in self.lanes)

    def unlanded(self, name: str) -> list[CommitRecord]:
        return self.lanes[name].commits if name in self.lanes else []

    def is_level(self, lane: Lane) -> bool:
        """Whether nothing has reached the branch since the lane's base."""
        return lane.base == self.position.head and lane.known_completions == len(self.registry.completed)

    def lane_asking(self, preferred: str | None = None) -> str | None:
        halts = {lane.id: lane.position.halt for lane in self.live_lanes}
        asking = [name for name, halt in halts.items() if halt and halt.kind == "question"]
        return preferred if preferred in asking else next(iter(asking), None)

    @property
    def halted_lane(self) -> Lane | None:
        """The one whose halt the run has stopped with, and so shows."""
        shown = self.position.halt
        return next((lane for lane in self.live_lanes if shown and lane.position.halt == shown), None)

    @property
    def lanes_halt(self) -> ev.Halted | None:
        """What stops a lane; a question first."""
        halts = [lane.position.halt for lane in self.live_lanes if lane.position.halt]
        return min(halts, key=lambda halt: halt.kind != "question", default=None)

    @property
    def planning(self) -> bool:
        return self.registry.planned_at is None or self.registry.replan is not None

    @property
    def plan_is_new(self) -> bool:
        """Whether there is a plan, and no instruction has started since it was made."""
        since = self.registry.replans[-1][0] if self.registry.replans else 0
        return not self.planning and not any(seq > since for item in self.registry.instructions for seq in item.starts)

    @property
    def whole_span(self) -> Span:
        return Span(self.history.base, self.position.head, [""])

    @property
    def rolling_back(self) -> bool:
        return isinstance(self.position.intent, ev.RollbackBegan)

    def notes_for(self, role: ev.RoleName, since: int = 0) -> dict[int, ev.Noted]:
        """By their index. What was said to the planner is for it alone."""
        notes = enumerate(self.notes[since:], since)
        return {
            n: note for n, note in notes if n not in self.removed_notes and (role == "planner" or not note.for_planner)
        }

    @property
    def current(self) -> Instruction | None:
        agent = self.position.agent
        if self.registry.replan or self.review.batch:
            return None
        if self.lane:
            return own if (own := self.registry.by_id[self.lane.id]).is_open else None
        if agent and agent.started.instruction:
            return self.registry.by_id[agent.started.instruction]
        return next(iter(self.ready() if self.lanes else self.registry.ready()), None)

    def ready(self) -> list[Instruction]:
        """Those that have a lane come first."""
        return sorted(self.registry.ready(), key=lambda item: item.id not in self.lanes)

    @property
    def edited_under_agent(self) -> bool:
        """Whether the agent was given other words than its instruction now has."""
        agent = self.position.agent
        if not (agent and agent.started.instruction):
            return False
        return agent.started.wording != self.registry.by_id[agent.started.instruction].wording

    @property
    def program_has_ended(self) -> bool:
        return not self.planning and self.current is None and not self.needs_closing

    @property
    def done(self) -> bool:
        return self.program_has_ended and not self.review_stage and not self.rolling_back

    @property
    def subjects(self) -> list[str]:
        """What the reviewer gives verdicts on."""
        return [requirement.id for requirement in self.requirements] or [WHOLE_TASK]

    def unjudged(self) -> list[str]:
        """In the round of review that was asked for."""
        scope = self.review.scope
        judged = self.review.judged
        wanted = self.subjects if scope is None else [name for name in scope if name in self.subjects]
        return [name for name in wanted if name not in judged]

    def fixed(self) -> list[Finding]:
        """Faults whose instruction is done, and that no reviewer has looked for again."""
        items = ((finding, self.registry.by_id.get(finding.instruction or "")) for finding in self.review.findings)
        return [finding for finding, item in items if item and item.status == "done" and finding.retried_in is None]

    @property
    def review_stage(self) -> Literal["judge", "fix", "again", "begin"] | None:
        """What the review does next, once no instruction is left."""
        review = self.review
        if review.batch or self.unjudged():
            return "judge"
        if review.is_on and review.fix and review.unfixed and review.fix_rounds < MOST_FIX_ROUNDS:
            return "fix"
        if review.is_on and self.fixed():
            return "again"
        return "begin" if self.settings.review and review.has_new_work else None

    @property
    def reviewing(self) -> bool:
        """Whether the reviewer takes the next turn."""
        return bool(self.review.batch) or (bool(self.unjudged()) and self.program_has_ended)

    @property
    def agent_is_due(self) -> bool:
        if self.lane:
            return self.current is not None
        return self.planning or self.current is not None or self.reviewing

    @property
    def review_is_unfinished(self) -> bool:
        is_fixing = any(item.is_open and self.review.fixes(item.id) for item in self.registry.instructions)
        return self.review_stage is not None or (self.review.is_on and is_fixing)

    @property
    def faults_are_new(self) -> bool:
        """Whether the reviewer's faults have just become instructions, and none of those has started."""
        items = (self.registry.by_id.get(f.instruction or "") for f in self.review.findings if f.retried_in is None)
        waiting = [item for item in items if item]
        return self.current in waiting and not any(item.starts for item in waiting)

    @property
    def needs_closing(self) -> bool:
        return self.tests.per_test_results and not self.registry.closing_added and bool(self.unproven())

    @property
    def passing(self) -> set[str]:
        checked = self.position.checked
        return self.tests.ever_passed.difference(checked.missing).union(checked.gained) if checked else set()

    @property
    def waits_on_blind_suite(self) -> bool:
        """Whether building has not begun because the checks could see too little."""
        return self.tests.baseline_is_refused and not (self.accepts_blind_suite or self.registry.started)

    def edited_by_user(self) -> set[str]:
        """Return the files that the user has changed since building began."""
        began = min((item.starts[0] for item in self.registry.instructions if item.starts), default=self.seq)
        began = min([began, *(lane.opened for lane in self.lanes.values())])
        records = (record for record in self.history.commits if record.seq > began and not record.abandoned)
        return {path for record in records if record.commit.label.origin == "user" for path in record.commit.paths}

    def may_go(self, tests: Collection[str], instruction: str) -> set[str]:
        """Return those of these lost tests that the user removed, or whose requirement they removed."""
        if not tests:
            return set()
        users = self.edited_by_user().difference(self.history.files_of(instruction))
        unneeded = self._tests_of_removed_requirements()
        return {test for test in tests if test in unneeded or test.partition("::")[0] in users}

    def _tests_of_removed_requirements(self) -> set[str]:
        present = {requirement.id for requirement in self.requirements}
        evidence = self.tests.evidence
        needed = {test for name in present for test in evidence.get(name, ())}
        return {test for name in evidence.keys() - present for test in evidence[name]} - needed

    def unproven(self) -> list[ev.Requirement]:
        passing = self.passing
        evidence = self.tests.evidence
        return [r for r in self.requirements if not (evidence.get(r.id) and passing.issuperset(evidence[r.id]))]

    def requirement_statuses(self) -> dict[str, Literal["shown", "open", "n/a"]]:
        """A requirement is shown only while every test that an agent linked to it passes."""
        if not self.tests.per_test_results:
            return {requirement.id: "n/a" for requirement in self.requirements}
        unproven = {requirement.id for requirement in self.unproven()}
        return {r.id: "open" if r.id in unproven else "shown" for r in self.requirements}

    def uncovered(self) -> list[str]:
        covered = {name for item in self.registry.instructions if item.status != "skipped" for name in item.covers}
        return [requirement.id for requirement in self.requirements if requirement.id not in covered]

    @property
    def choice(self) -> str:
        """The model of the agent that is due, as `--model` takes it: the instruction's, the role's or the run's."""
        if self.planning or self.reviewing:
            own = self.settings.planner_model if self.planning else self.settings.reviewer_model
        else:
            own = current.model if (current := self.current) else None
        return own or self.settings.model or ""

    def choice_of(self, model: ModelInfo) -> str:
        alike = [choice for choice, known in self.models.items() if known.label == model.label]
        return self.choice if self.choice in alike else next(iter(alike), model.label)

    def model_for(self, choice: str) -> ModelInfo:
        """Only its name is known until it has been looked up."""
        provider, name = self.settings.split(choice)
        return self.models.get(choice) or ModelInfo(name if choice else DEFAULT_MODEL, provider=provider)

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
        chosen = self.settings.context_window or min(model.window or UNKNOWN_WINDOW, LARGEST_DEFAULT_WINDOW)
        return min(chosen, model.window or chosen, self.learned_windows.get(model.label, chosen))

    @property
    def window(self) -> int:
        return self.window_of(self.model)

    @property
    def phase(self) -> Literal["planning", "running", "paused", "halted", "done"]:
        if self.done:
            return "done"
        if self.running:
            return "planning" if self.planning else "running"
        return "halted" if self.position.halt and not self.position.halt_is_lifted else "paused"
