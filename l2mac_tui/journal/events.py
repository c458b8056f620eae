"""What the journal holds. These classes are the storage format, and docs/storage.md says how it may change.

Long text is kept apart, as a blob that the event names, so that folding a long run stays quick.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeVar, dataclass_transform

from l2mac_tui.errors import HaltKind
from l2mac_tui.journal.records import (
    CheckResult,
    Commit,
    DataChange,
    Domain,
    Kept,
    Label,
    ModeChange,
    ModelInfo,
    StoredSettings,
    Upstream,
    Usage,
)

Blob = str
RoleName = Literal["planner", "builder", "reviewer"]
Author = Literal["user", "planner", "agent", "control", "reviewer"]
StartReason = Literal["new", "overflow", "rejected", "edited", "settings"]
Mark = Literal["unchanged", "unchecked", "accepted", "untested"]
LoosenedKind = Literal["test", "check", "untried"]
VerdictWord = Literal["works", "partly", "fails", "untested"]
# What a call does. Screens, reports and the fold go by this, and never by a tool's name.
CallKind = Literal[
    "read", "search", "diff", "write", "command", "checks", "complete", "plan", "revise", "review", "ask", "other"
]
NO_CALLS, CUT_OFF = "no calls", "cut off"  # the fingerprints of replies that ran nothing
_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True)
def frozen(cls: type[_Class]) -> type[_Class]:
    return dataclass(frozen=True, slots=True)(cls)


@frozen
class Requirement:
    id: str
    text: str


@frozen
class Draft:
    """An instruction as written, before the registry gives it an id."""

    title: str
    text: str
    covers: tuple[str, ...] = ()
    model: str | None = None
    reads: tuple[str, ...] = ()  # files, folders or globs for its agent's first message
    after: tuple[str, ...] | None = None  # the ids of those that it waits for; none: the one before it


@frozen
class Call:
    id: str
    name: str
    kind: CallKind


@frozen
class FileSeen:
    """What an agent knows of a file."""

    blob: str | None  # none: that it is gone
    lines: int | None = None  # how many it has read from the start; none: all


@frozen
class Verdict:
    verdict: VerdictWord
    evidence: str


@frozen
class Fault:
    title: str
    text: str
    covers: tuple[str, ...]  # the requirements that it breaks
    retry: tuple[str, ...]  # what is reviewed again once it is mended


@frozen
class Loosened:
    """A test or a check that the code passes only as it was changed. If `untried`, there was no way to tell."""

    name: str
    kind: LoosenedKind
    since: str  # the instruction before which it was stricter; empty: the whole run
    failure: str = ""  # of its earlier version, on the new code
    reason: str = ""  # the agent's


@frozen
class Comment:
    """The user's, on lines of a diff."""

    path: str
    first: int
    last: int
    is_removed: bool  # the lines are the earlier version's
    code: str
    text: str


class Event:
    __slots__ = ()


class KeptOnRollback(Event):
    """No rollback undoes it: money spent, settings, and what the user wrote."""

    __slots__ = ()


@frozen
class RunStarted(KeptOnRollback):
    task: str
    domain: Domain
    settings: StoredSettings
    requirements: tuple[Requirement, ...]
    branch: str
    base: str
    demo: bool = False


@frozen
class SettingsChanged(KeptOnRollback):
    settings: StoredSettings


@frozen
class ModelDescribed(KeptOnRollback):
    info: ModelInfo
    choice: str | None = None  # how the settings or an instruction name it; none: the run's model


@frozen
class WindowLearned(KeptOnRollback):
    tokens: int
    model: str = ""  # its label; empty: the run's model


@frozen
class Spent(KeptOnRollback):
    instruction: str | None
    usage: Usage
    role: RoleName = "builder"
    model: str = ""  # its label; empty: the run's model


@frozen
class WordsRestored(Event):
    """To those of an attempt that the user kept. Unlike an edit, it is undone with that choice."""

    instruction: str
    draft: Draft


@frozen
class Edited(KeptOnRollback):
    """The user changed an instruction or, if the id is new, added one before `before` (None: at the end)."""

    instruction: str
    draft: Draft
    before: str | None = None


@frozen
class Deleted(KeptOnRollback):
    instruction: str


@frozen
class Moved(KeptOnRollback):
    instruction: str
    before: str | None


@frozen
class Skipped(KeptOnRollback):
    instruction: str
    skipped: bool


@frozen
class WaitsSet(KeptOnRollback):
    instruction: str
    after: tuple[str, ...] | None


@frozen
class BreakpointSet(KeptOnRollback):
    instruction: str
    on: bool


@frozen
class Noted(KeptOnRollback):
    text: str
    question: str | None = None
    for_planner: bool = False  # otherwise it is a standing note, for every agent
    asked_by: str | None = None  # the instruction, where other agents were at work too


@frozen
class NoteRemoved(KeptOnRollback):
    index: int


@frozen
class Commented(KeptOnRollback):
    key: int
    comment: Comment | None  # none: it is deleted, or has become an instruction


@frozen
class MarkedSeen(KeptOnRollback):
    path: str
    version: str
    on: bool


@frozen
class VersionsKept(KeptOnRollback):
    kept: Kept


@frozen
class ReplanAsked(Event):
    words: str
    task: str | None  # none: it stays
    requirements: tuple[Requirement, ...]  # all of them
    written: tuple[str, ...]  # the ids of those that the task and the words have as checklist lines


@frozen
class Planned(Event):
    instructions: dict[str, Draft]
    author: Author
    requirements: tuple[Requirement, ...] = ()
    checks: tuple[str, ...] = ()  # commands that the planner proposed, for tests that detection did not reach
    standing_files: tuple[str, ...] = ()


@frozen
class PlanSentBack(Event):
    """It left requirements uncovered. That happens once; after it the gap is the user's to see."""


@frozen
class Revised(Event):
    """Instructions were added before `before`, or reworded where their ids exist; not by the user or the planner."""

    instructions: dict[str, Draft]
    before: str | None
    author: Author
    reason: str


@frozen
class Reopened(Event):
    instruction: str


@frozen
class Resumed(Event):
    pass


@frozen
class Paused(Event):
    pass


@frozen
class Halted(Event):
    kind: HaltKind
    reason: str


@frozen
class AgentStarted(Event):
    instruction: str | None  # only a builder has one
    reason: StartReason
    wording: str  # a fingerprint of the instruction as this agent read it
    model: ModelInfo
    window: int
    preamble: Blob  # system prompt and tools
    tokens: int
    progress: Blob | None = None
    role: RoleName = "builder"
    effort: str | None = None

    @property
    def job(self) -> str:
        """What its agents and its cost are filed under."""
        return self.instruction or self.role


@frozen
class AgentRetired(Event):
    reason: StartReason


@frozen
class ControlMessage(Event):
    kind: Literal["opening", "cycle", "news", "summarise"]
    text: Blob
    tokens: int
    notes: int  # how many of the user's notes the agent has now seen
    seen: dict[str, FileSeen] = field(default_factory=dict)  # the files that it holds whole


@frozen
class Replied(Event):
    content: Blob | None  # none: the reply was empty, and is not sent back
    stop_reason: str
    calls: tuple[Call, ...]
    fingerprint: str  # of its calls, to notice repetition
    tokens: int
    total: int  # the size of the whole context, by the server's count
    max_tokens: int  # as the request had it, like the next two
    must_call: bool = False
    long_cache: bool = False


@frozen
class CallEnded(Event):
    call: Call
    ok: bool
    text: Blob
    tokens: int
    seen: dict[str, FileSeen] = field(default_factory=dict)
    whole: Blob | None = None  # where the text was cut to fit


@frozen
class WriteBegan(Event):
    label: Label
    path: str
    blob: str | None
    result: CallEnded
    moved_from: str | None = None


@frozen
class CommandBegan(Event):
    label: Label
    call: Call | None  # none: checks, which may be run again
    reaches_outside: bool = False  # it has no sandbox, or is a command that has the network


@frozen
class RollbackBegan(Event):
    label: Label
    commit: str
    to: int | None  # the event to return to; none: files only
    only: str | None = None
    keep: tuple[str, ...] = ()
    base: str = ""  # the base that `commit` was made on
    data: dict[str, DataChange] = field(default_factory=dict)
    lanes: dict[str, int] | None = None  # as in `RolledBack`; none: all that are open at `to` go back whole
    modes: dict[str, ModeChange] = field(default_factory=dict)  # each goes back to its `before`


@frozen
class Settled(Event):
    """What was begun ended without a commit."""


@frozen
class Committed(Event):
    """Always last among the events recorded with it, so that it marks the moment just after the write."""

    commit: Commit
    maybe_users: bool = False  # made after checks or an interrupted command, which are not known to write anything
    outside_edit: bool = False  # of what the user had saved and not committed


@frozen
class Integrated(Committed):
    """The user merged or rebased."""

    upstream: Upstream = field(kw_only=True)


@frozen
class DataChanged(Event):
    """A process or a rollback changed what history does not hold: ignored files, permissions and empty folders."""

    changes: dict[str, DataChange]
    instruction: str | None  # only for an agent's command
    modes: dict[str, ModeChange] = field(default_factory=dict)
    made: tuple[str, ...] = ()  # new files and folders


@frozen
class RolledBack(Event):
    to: int
    kept: tuple[str, ...] = ()
    lanes: dict[str, int] = field(default_factory=dict)  # those that go further back, each to its own event


@frozen
class LeftOut(Event):
    """Files that history cannot take, and nested repositories."""

    paths: tuple[str, ...]


@frozen
class Checked(Event):
    key: str  # the tree and the checks that this holds for
    results: tuple[CheckResult, ...]
    report: Blob
    gained: tuple[str, ...]  # tests that pass now, and did not when an instruction was last completed
    missing: tuple[str, ...]  # tests that once passed and do not now
    failing: tuple[str, ...]
    lint_errors: int | None
    baseline: bool = False
    known_problems: Blob | None = None  # what other failures stay excused, if the work is accepted as it is now
    renamed: dict[str, str] = field(default_factory=dict)  # tests whose ids changed by themselves, old to new
    flaky: tuple[str, ...] = ()
    by_user: bool = False  # asked for outside any turn
    changed_under: tuple[str, ...] = ()  # files that changed while the checks ran
    seconds: float = 0
    details: Blob | None = None  # for each check, its `output`, and its `failures` by test
    skipped: tuple[str, ...] = ()  # only at the baseline
    vanished: tuple[str, ...] = ()  # tests that failed or were skipped before the run, and are gone or now skipped
    successors: dict[str, str] = field(default_factory=dict)  # tests that the instruction renamed or moved, old to new
    uncovered: tuple[str, ...] = ()  # the first few files of changed code that none of these checks can have run
    is_refused: bool = False  # as a baseline, because a suite is blind

    @property
    def blocks(self) -> bool:
        return any(result.blocks for result in self.results)

    @property
    def lost(self) -> list[str]:
        return sorted({*self.missing, *self.vanished}.difference(self.failing, self.successors))


@frozen
class BlindSuiteAccepted(KeptOnRollback):
    """The user lets building begin although the checks see too little."""


@frozen
class LostTestsShown(Event):
    """The agent is being told that these tests have gone. A reason for removing tests covers only such."""

    tests: tuple[str, ...]


@frozen
class DoubtsShown(Event):
    """The agent is being told of tests that show nothing, or that it has loosened. It may then insist."""

    doubts: tuple[str, ...]


@frozen
class Completed(Event):
    instruction: str
    summary: str
    marks: tuple[Mark, ...] = ()
    evidence: dict[str, tuple[str, ...]] = field(default_factory=dict)
    removed_tests: tuple[str, ...] = ()
    removed_tests_reason: str = ""
    # For each requirement whose tests were run on the earlier files, those that failed there.
    failed_before: dict[str, tuple[str, ...]] = field(default_factory=dict)
    untried: dict[str, str] = field(default_factory=dict)  # for the others, why not
    leaves_no_change: bool = False  # the files are as they were before the run's first write
    given_up: tuple[str, ...] = ()  # files in which its changes met a conflict, and were not made again
    given_up_reason: str = ""
    given_up_in: tuple[str, ...] = ()  # commits that have those changes. A ref keeps them
    withheld: tuple[str, ...] = ()  # files that are not committed as they are, since they hold a secret
    empty_tests: tuple[str, ...] = ()  # linked tests that any code would pass
    updated_tests: tuple[str, ...] = ()  # old tests that now expect new behaviour
    loosened: tuple[Loosened, ...] = ()
    restored: tuple[str, ...] = ()  # the names of those that were loosened, and no longer are
    weakens_tests: bool = False  # an old test asks less than it did, which can hide a later change
    answers_for_the_run: bool = False  # the tests from before each such instruction were run on this code


@frozen
class ReviewAsked(Event):
    """A round of review. It begins when no instruction is left."""

    fix: bool
    requirements: tuple[str, ...] | None = None  # none: all. Otherwise those that have been mended


@frozen
class FixingChosen(Event):
    """For the review in hand, or for the faults that the last one left."""

    fix: bool


@frozen
class BatchBegan(Event):
    requirements: tuple[str, ...]


@frozen
class Reviewed(Event):
    verdicts: dict[str, Verdict]
    faults: tuple[Fault, ...]


@frozen
class ReviewStopped(Event):
    pass


@frozen
class Ignored(Event):
    """Takes the place of an event that a migration has dropped, so that later events keep their numbers."""


@frozen
class InLane(Event):
    """An event of an instruction that works in a checkout, beside others."""

    lane: str  # the instruction's id
    event: Event


@frozen
class LaneOpened(Event):
    """At the branch's last commit."""


@frozen
class CaughtUp(Event):
    """The lane's commits were made again on top of the branch."""

    base: str
    commits: dict[str, Commit]  # by the hash that each had. One that no longer changes anything is left out
    changed: tuple[str, ...]  # the files that now differ from those that the agent had
    conflicts: dict[str, str]  # by path: the lane's changes that were left out, for its agent to read
    lost_data: tuple[str, ...] = ()  # among those, files out of history


@frozen
class ConflictsShown(Event):
    """The agent has changed these files since their conflicts, and is being told of the places that it passed over."""

    conflicts: dict[str, str]


@frozen
class LandingBegan(Event):
    parent: str
    commits: tuple[Commit, ...]
    data: dict[str, DataChange]
    results: tuple[CallEnded, ...]
    completed: Completed
    modes: dict[str, ModeChange] = field(default_factory=dict)  # those that it could lose


@frozen
class Landed(Event):
    """The lane's commits follow in the same batch, and then its completion."""

    instruction: str


Intent = WriteBegan | CommandBegan | RollbackBegan | LandingBegan
Message = ControlMessage | Replied | CallEnded


def unwrapped(event: Event) -> Event:
    return event.event if isinstance(event, InLane) else event
