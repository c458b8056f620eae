"""The machine at one event. Only `fold` changes it."""

from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.config.settings import DEFAULT_MODEL, Settings
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.database import fingerprint
from l2mac_tui.llm.protocol import ModelInfo, Usage
from l2mac_tui.store.records import Commit

Status = Literal["pending", "active", "done", "skipped"]
LARGEST_DEFAULT_WINDOW = 200_000
UNKNOWN_WINDOW = 8192


@dataclass(slots=True)
class Revision:
    author: ev.Author
    reason: str
    before: str


@dataclass(slots=True)
class Instruction:
    id: str
    title: str
    text: str
    covers: tuple[str, ...]
    author: ev.Author
    status: Status = "pending"
    breakpoint: bool = False
    starts: list[int] = field(default_factory=list)  # the event just before each time it became active
    completion: ev.Completed | None = None
    checked: ev.Checked | None = None
    tests_passing: int | None = None
    revisions: list[Revision] = field(default_factory=list)

    @property
    def wording(self) -> str:
        return fingerprint(f"{self.title}\n{self.text}")

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "active")


@dataclass(slots=True)
class Agent:
    """One context window. It only grows."""

    started: ev.AgentStarted
    messages: list[ev.Message] = field(default_factory=list)
    pending: list[ev.Call] = field(default_factory=list)
    seen: dict[str, ev.FileSeen] = field(default_factory=dict)
    turns: int = 0
    notes: int = 0
    summarising: bool = False
    retired: ev.StartReason | None = None


@dataclass(slots=True)
class CommitRecord:
    seq: int
    commit: Commit
    parent: str
    abandoned: bool
    is_users: bool


@dataclass(slots=True)
class Allowance:
    """What the halts count. It starts again with each instruction, and when the user resumes from a halt."""

    turns: int = 0
    restarts_without_change: int = 0
    repeats: int = 0
    fingerprints: set[str] = field(default_factory=set)


@dataclass(slots=True)
class State:
    start: ev.RunStarted
    settings: Settings
    requirements: tuple[ev.Requirement, ...]
    head: str
    seq: int = 1
    # The instruction registry.
    planned_at: int | None = None
    instructions: list[Instruction] = field(default_factory=list)
    by_id: dict[str, Instruction] = field(default_factory=dict)
    ids_given: int = 0
    # The position.
    running: bool = False
    halt: ev.Halted | None = None
    intent: ev.Intent | None = None
    agent: Agent | None = None
    agents: dict[str | None, list[Agent]] = field(default_factory=dict)
    allowance: Allowance = field(default_factory=Allowance)
    idle_instructions: int = 0  # in a row: added by an agent, and completed with no change
    notes: list[ev.Noted] = field(default_factory=list)
    changed_outside: dict[str, str] = field(default_factory=dict)  # path to cause, until the agent is told
    # The evaluator's memory.
    checked: ev.Checked | None = None
    checks_reusable: bool = False
    changed_since_checks: set[str] = field(default_factory=set)  # by the user, so that `checked` may be out of date
    has_baseline: bool = False
    ever_passed: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)
    per_test_results: bool = False
    evidence: dict[str, tuple[str, ...]] = field(default_factory=dict)
    closing_added: bool = False
    # What no rollback undoes.
    commits: list[CommitRecord] = field(default_factory=list)
    commits_by: dict[str | None, list[CommitRecord]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    usage_by: dict[str | None, Usage] = field(default_factory=dict)
    model: ModelInfo | None = None
    learned_window: int | None = None
    left_out: set[str] = field(default_factory=set)

    @property
    def planning(self) -> bool:
        return self.planned_at is None

    @property
    def current(self) -> Instruction | None:
        if self.agent and self.agent.started.instruction:
            return self.by_id[self.agent.started.instruction]
        return next((instruction for instruction in self.instructions if instruction.is_open), None)

    @property
    def edited_under_agent(self) -> bool:
        """Whether the agent was given other words than its instruction now has."""
        started = self.agent and self.agent.started
        return bool(started and started.instruction and started.wording != self.by_id[started.instruction].wording)

    @property
    def done(self) -> bool:
        return not self.planning and self.current is None and not self.needs_closing

    @property
    def needs_closing(self) -> bool:
        return self.per_test_results and not self.closing_added and bool(self.unproven())

    @property
    def passing(self) -> set[str]:
        return self.ever_passed.difference(self.checked.missing).union(self.checked.gained) if self.checked else set()

    def unproven(self) -> list[ev.Requirement]:
        passing = self.passing
        return [
            r for r in self.requirements if not (self.evidence.get(r.id) and passing.issuperset(self.evidence[r.id]))
        ]

    def uncovered(self) -> list[str]:
        covered = {name for item in self.instructions if item.status != "skipped" for name in item.covers}
        return [requirement.id for requirement in self.requirements if requirement.id not in covered]

    @property
    def model_name(self) -> str:
        return self.model.name if self.model else self.settings.model or DEFAULT_MODEL

    @property
    def window(self) -> int:
        stated = self.model.window if self.model else None
        chosen = self.settings.context_window or min(stated or UNKNOWN_WINDOW, LARGEST_DEFAULT_WINDOW)
        return min(chosen, stated or chosen, self.learned_window or chosen)

    @property
    def phase(self) -> Literal["planning", "running", "paused", "halted", "done"]:
        if self.done:
            return "done"
        if self.running:
            return "planning" if self.planning else "running"
        return "halted" if self.halt else "paused"

    def number_of(self, instruction: str | None) -> int | None:
        return next((number for number, item in enumerate(self.instructions, 1) if item.id == instruction), None)

    def id_after(self, instruction: Instruction) -> str | None:
        following = self.instructions[self.number_of(instruction.id) :]
        return following[0].id if following else None

    def new_ids(self, drafts: list[ev.Draft]) -> dict[str, ev.Draft]:
        return {f"i{number}": draft for number, draft in enumerate(drafts, self.ids_given + 1)}

    def drafts(self) -> list[ev.Draft]:
        """The program as it would be written down for another run."""
        return [ev.Draft(item.title, item.text, item.covers) for item in self.instructions if item.status != "skipped"]

    def commits_of(self, instruction: str) -> list[CommitRecord]:
        """Without abandoned attempts."""
        return [record for record in self.commits_by.get(instruction, ()) if not record.abandoned]

    def files_of(self, instruction: str) -> list[str]:
        changes = (change for record in self.commits_of(instruction) for change in record.commit.changes)
        return list(dict.fromkeys(change.path for change in changes))

    def span_of(self, instruction: str) -> tuple[str, str, list[str]] | None:
        """The commits before and after an instruction's work, and the paths that it changed between them."""
        commits = self.commits_of(instruction)
        return (commits[0].parent, commits[-1].commit.hash, self.files_of(instruction)) if commits else None
