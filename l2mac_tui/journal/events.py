"""What the journal holds. These classes are the storage format, and docs/storage.md says how it may change.

Long text is kept apart, as a blob that the event names, so that folding a long run stays quick.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeVar, dataclass_transform

from l2mac_tui.errors import FallbackCause, HaltKind
from l2mac_tui.journal.records import (
    CheckResult,
    Commit,
    DataChange,
    Domain,
    Kept,
    Label,
    ModeChange,
    ModelInfo,
    Picture,
    StoredSettings,
    Upstream,
    Usage,
)

Blob = str
RoleName = Literal["planner", "builder", "reviewer", "setup"]
Author = Literal["user", "planner", "agent", "control", "reviewer"]
StartReason = Literal["new", "overflow", "rejected", "edited", "settings", "fallback", "lost"]
Mark = Literal["unchanged", "unchecked", "accepted", "untested"]
LoosenedKind = Literal["test", "check", "untried"]
VerdictWord = Literal["works", "partly", "fails", "untested"]
# What a call does. Screens, reports and the fold go by this, and never by a tool's name.
CallKind = Literal[
    "read", "search", "diff", "write", "command", "checks", "complete", "plan", "revise", "review", "setup", "ask",
    "web", "skill", "server", "other",
]  # fmt: skip
NO_CALLS, CUT_OFF = "no calls", "cut off"  # the fingerprints of replies that ran nothing
_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True)
def frozen(cls: type[_Class]) -> type[_Class]:
    return dataclass(frozen=True, slots=True)(cls)


# Values that events hold


@frozen
class Requirement:
    id: str
    text: str


@frozen
class Outdated:
    """This is a requirement as it was before it was changed or removed, with what had been built for it."""

    id: str
    text: str
    instructions: tuple[str, ...]
    tests: tuple[str, ...]


@frozen
class TaskFile:
    """The run's task comes from this file."""

    path: str  # from the store's folder if it is in there, and otherwise whole
    fingerprint: str  # of the text that was read
    addition: str = ""  # the part of the task that came from a program's file


@frozen
class Draft:
    """A draft is an instruction as written, before the registry gives it an id."""

    title: str
    text: str
    covers: tuple[str, ...] = ()
    model: str | None = None
    reads: tuple[str, ...] = ()  # files, folders or globs for its agent's first message
    after: tuple[str, ...] | None = None  # the ids of those that it waits for; None means the one before it


@frozen
class Call:
    """An agent's reply asks for this call of a tool."""

    id: str
    name: str
    kind: CallKind


@frozen
class FileSeen:
    """This is what an agent knows of a file."""

    blob: str | None  # None if it knows that the file is gone
    lines: int | None = None  # how many it has read from the start; None means all


@frozen
class Verdict:
    """The reviewer judges one requirement so."""

    verdict: VerdictWord
    evidence: str
    screenshots: tuple[Picture, ...] = ()


@frozen
class Fault:
    """The reviewer has found this wrong with the work."""

    title: str
    text: str
    covers: tuple[str, ...]  # the requirements that it breaks
    retry: tuple[str, ...]  # what is reviewed again once it is fixed
    is_out_of_reach: bool = False  # nobody can fix it here, so it is only a remark


@frozen
class Mutant:
    """This is a small change to a line of new code, which a test ought to notice."""

    path: str
    line: int
    before: str  # the line
    after: str


@frozen
class Loosened:
    """The code passes this test or check only as it was changed. With `untried`, there was no way to tell."""

    name: str
    kind: LoosenedKind
    since: str  # the instruction before which it was stricter; empty means the whole run
    failure: str = ""  # of its earlier version, on the new code
    reason: str = ""  # the agent's reason for the change


@frozen
class Comment:
    """The user wrote this about some lines of a diff."""

    path: str
    first: int
    last: int
    is_removed: bool  # the lines are the earlier version's
    code: str
    text: str


# Base classes


class Event:
    __slots__ = ()


class KeptOnRollback(Event):
    """No rollback undoes such an event: it records money spent, settings, or what the user wrote."""

    __slots__ = ()


# The run, its settings and its cost


@frozen
class RunStarted(KeptOnRollback):
    """This is the first event of every journal."""

    task: str
    domain: Domain
    settings: StoredSettings
    requirements: tuple[Requirement, ...]
    branch: str
    base: str
    demo: bool = False
    task_file: TaskFile | None = None
    is_alone: bool = False  # one agent does it all, as a benchmark's baseline, and may add no instruction


@frozen
class Imported(KeptOnRollback):
    """The events before this one came from an exported run, and so from someone else."""


@frozen
class SettingsChanged(KeptOnRollback):
    """These settings replace all of the earlier ones."""

    settings: StoredSettings


@frozen
class ModelDescribed(KeptOnRollback):
    """A model's window, prices and abilities were looked up."""

    info: ModelInfo
    choice: str | None = None  # how the settings or an instruction name it; None means the run's model


@frozen
class WindowLearned(KeptOnRollback):
    """A request was too large for the server, so the model's context window is now taken to be this size."""

    tokens: int
    model: str = ""  # its label; empty means the run's model


@frozen
class Spent(KeptOnRollback):
    """A request used these tokens and this money.

    An ACP agent's tokens are estimated until it reports them. The difference is then added, and can be negative.
    """

    instruction: str | None
    usage: Usage
    role: RoleName = "builder"
    model: str = ""  # its label; empty means the run's model


@frozen
class Retrying(KeptOnRollback):
    """A request has failed, and will be sent again after so many seconds."""

    reason: str
    seconds: float
    attempt: int
    until: float  # the Unix time at which the wait ends


@frozen
class Resumed(Event):
    """The run began to take turns, for the first time or after a pause or a halt."""


@frozen
class Paused(Event):
    """The run stopped taking turns, with nothing wrong in it."""

    has_died: bool = False  # its process could not record this, so a later one has


@frozen
class Halted(Event):
    """The run cannot go on until the user has looked."""

    kind: HaltKind
    reason: str
    key_for: str | None = None  # the model, as the user chose it, whose key is missing or was refused


# The user's changes to the program


@frozen
class Edited(KeptOnRollback):
    """The user changed an instruction or, if the id is new, added one before `before` (None: at the end)."""

    instruction: str
    draft: Draft
    before: str | None = None


@frozen
class WordsRestored(Event):
    """An instruction got back the words of an attempt that the user kept.

    Unlike an edit, this is undone when that choice is.
    """

    instruction: str
    draft: Draft


@frozen
class Deleted(KeptOnRollback):
    """The user removed an instruction from the program."""

    instruction: str


@frozen
class Moved(KeptOnRollback):
    """The user moved an instruction to just before `before` (None: to the end)."""

    instruction: str
    before: str | None


@frozen
class Skipped(KeptOnRollback):
    """The user skipped an instruction, or took that back."""

    instruction: str
    skipped: bool


@frozen
class WaitsSet(KeptOnRollback):
    """The user chose which instructions this one waits for (None: the one before it)."""

    instruction: str
    after: tuple[str, ...] | None


@frozen
class BreakpointSet(KeptOnRollback):
    """The user set or cleared a breakpoint on an instruction."""

    instruction: str
    on: bool


@frozen
class Reopened(Event):
    """The user asked for a completed instruction to be run again."""

    instruction: str


# The user's notes and reading of the diff


@frozen
class Noted(KeptOnRollback):
    """The user wrote a note to the agents, or answered a question."""

    text: str
    question: str | None = None
    for_planner: bool = False  # otherwise it is a standing note, for every agent
    asked_by: str | None = None  # the instruction that asked, if other agents were at work too
    key: str = ""  # from a sender in another process, who may have to send it again


@frozen
class PicturesAttached(KeptOnRollback):
    """The user's words name these pictures. An agent that reads a picture's name is shown it."""

    pictures: tuple[Picture, ...]


@frozen
class NoteRemoved(KeptOnRollback):
    """The user withdrew the note with this index."""

    index: int


@frozen
class Commented(KeptOnRollback):
    """The user wrote, changed or removed a comment on the diff."""

    key: int
    comment: Comment | None  # None if it is deleted, or has become an instruction


@frozen
class MarkedSeen(KeptOnRollback):
    """The user marked this version of a file as seen, or took the mark off."""

    path: str
    version: str
    on: bool


# Plans


@frozen
class ReplanAsked(Event):
    """The user asked the planner for a new plan, in these words."""

    words: str
    task: str | None  # None if the task stays as it is
    requirements: tuple[Requirement, ...]  # all of them
    written: tuple[str, ...]  # the ids of those that the task and the words have as checklist lines
    task_file: TaskFile | None = None  # where the task comes from, from now on
    added: tuple[str, ...] = ()  # the ids of the requirements that are new in the task
    outdated: tuple[Outdated, ...] = ()
    other_changes: str = ""  # the task's other passages that went (-), came (+) or moved (~)


@frozen
class Planned(Event):
    """A plan was made, and replaces what is left of any earlier plan."""

    instructions: dict[str, Draft]
    author: Author
    requirements: tuple[Requirement, ...] = ()
    checks: tuple[str, ...] = ()  # test commands, which planners proposed before there was a setup agent
    standing_files: tuple[str, ...] = ()
    outdated: tuple[Outdated, ...] = ()  # the planner's own requirements that it has reworded or dropped


@frozen
class PlanSentBack(Event):
    """The plan left requirements uncovered, and went back to the planner.

    That happens only once. After it, the user is shown the gap.
    """


@frozen
class Revised(Event):
    """Someone other than the user or the planner added instructions before `before`, or reworded those that exist."""

    instructions: dict[str, Draft]
    before: str | None
    author: Author
    reason: str


# Agents and their messages


@frozen
class AgentStarted(Event):
    """A new agent began, with an empty context window."""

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
        """Return the name that the agent and its cost are filed under."""
        return self.instruction or self.role


@frozen
class AgentRetired(Event):
    """The agent can go no further, and a new one is to take over."""

    reason: StartReason


@frozen
class FellBack(Event):
    """A model got no further with this job, so the next one takes over. Both are named as the user chose them."""

    job: str
    choice: str
    label: str  # of the model that was left
    successor: str
    cause: FallbackCause
    detail: str = ""


@frozen
class PicturesRefused(Event):
    """The server would not take a request with all of this agent's pictures. From now on it is sent only its first."""

    most: int


@frozen
class ControlMessage(Event):
    """The control unit sent the agent a message."""

    kind: Literal["opening", "cycle", "news", "summarise"]
    text: Blob
    tokens: int
    notes: int  # how many of the user's notes the agent has now seen
    seen: dict[str, FileSeen] = field(default_factory=dict)  # the files that it holds whole
    pictures: tuple[Picture, ...] = ()  # `tokens` includes theirs
    rules: tuple[str, ...] = ()  # the paths of the rules and skills for single folders or files that it gives


@frozen
class Replied(Event):
    """The model answered a request."""

    content: Blob | None  # None if the reply was empty; it is then not sent back
    stop_reason: str
    calls: tuple[Call, ...]
    fingerprint: str  # of its calls, to notice repetition
    tokens: int
    total: int  # the size of the whole context, by the server's count
    max_tokens: int  # as the request had it, like the next two
    must_call: bool = False
    long_cache: bool = False
    commands_only_look: bool = False  # each of its commands only prints files, as `cat` and `grep` do


@frozen
class CallEnded(Event):
    """A call of a tool has its result, which the agent will read."""

    call: Call
    ok: bool
    text: Blob
    tokens: int
    seen: dict[str, FileSeen] = field(default_factory=dict)
    whole: Blob | None = None  # the full text, if `text` was cut to fit
    pictures: tuple[Picture, ...] = ()  # `tokens` includes theirs


# Changes to files. Git and the journal cannot change together, so an event says first what is about to happen.


@frozen
class WriteBegan(Event):
    """A tool is about to write, move or delete a file."""

    label: Label
    path: str
    blob: str | None
    result: CallEnded
    moved_from: str | None = None


@frozen
class CommandBegan(Event):
    """A process that may change files is about to run."""

    label: Label
    call: Call | None  # None for checks, which may be run again
    reaches_outside: bool = False  # it has no sandbox, or is a command that has the network


@frozen
class RollbackBegan(Event):
    """The files are about to go back to an earlier commit."""

    label: Label
    commit: str
    to: int | None  # the event to return to; None restores only the files
    only: str | None = None
    keep: tuple[str, ...] = ()
    base: str = ""  # the base that `commit` was made on
    data: dict[str, DataChange] = field(default_factory=dict)
    lanes: dict[str, int] | None = None  # as in `RolledBack`; with None, all that are open at `to` go back whole
    modes: dict[str, ModeChange] = field(default_factory=dict)  # each goes back to its `before`


@frozen
class Settled(Event):
    """What was begun ended without a commit."""


@frozen
class Committed(Event):
    """A commit was made.

    It is always last among the events recorded with it, so that it marks the moment just after the write.
    """

    commit: Commit
    maybe_users: bool = False  # made after checks or an interrupted command, which are not known to write anything
    outside_edit: bool = False  # it holds what the user had saved and not committed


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
    """The run went back to event `to`, abandoning the events since, but left the files in `kept` as they were."""

    to: int
    kept: tuple[str, ...] = ()
    lanes: dict[str, int] = field(default_factory=dict)  # lanes that go further back, each to its own event


@frozen
class LeftOut(Event):
    """These paths stay out of history: they are files that it cannot take, or nested repositories."""

    paths: tuple[str, ...]


@frozen
class VersionsKept(KeptOnRollback):
    """Versions of the user's files that would have been lost were backed up."""

    kept: Kept


# Checks and completion


@frozen
class Checked(Event):
    """A round of checks ended."""

    key: str  # the tree and the checks that this holds for
    results: tuple[CheckResult, ...]
    report: Blob
    gained: tuple[str, ...]  # tests that pass now, and did not when an instruction was last completed
    missing: tuple[str, ...]  # tests that once passed and do not now
    failing: tuple[str, ...]
    lint_errors: int | None
    baseline: bool = False
    known_problems: Blob | None = None  # the other failures that stay known, if the work is accepted as it is now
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
    is_refused: bool = False  # it cannot serve as the baseline, because a suite is blind

    @property
    def blocks(self) -> bool:
        return any(result.blocks for result in self.results)

    @property
    def lost(self) -> list[str]:
        """Return the tests that are gone, as opposed to failing or renamed."""
        return sorted({*self.missing, *self.vanished}.difference(self.failing, self.successors))


@frozen
class BlindSuiteAccepted(KeptOnRollback):
    """The user lets building begin although the checks see too little."""


@frozen
class LostTestsShown(Event):
    """The agent is being told that these tests have gone; a reason for removing tests covers only tests so shown."""

    tests: tuple[str, ...]


@frozen
class DoubtsShown(Event):
    """The agent is being told of tests that show nothing, or that it has loosened. It may then insist."""

    doubts: tuple[str, ...]


@frozen
class Completed(Event):
    """An instruction was completed, and its work accepted."""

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
    mutants_tried: int = 0
    surviving_mutants: tuple[Mutant, ...] = ()
    remark: str = ""  # what its agent wants the user to know


# The set-up


@frozen
class SetupBegan(Event):
    """The setup agent is to find a recipe, before any more building."""

    finding: Blob | None  # what was wrong with the checks; None if the user asked


@frozen
class RecipeTried(Event):
    """The setup agent submitted this recipe. Its commands get it from now on, whatever the verdict."""

    text: str


@frozen
class RecipeAccepted(KeptOnRollback):
    """The run goes by this recipe, until the user changes their own l2mac.toml."""

    text: str
    replaces: str  # the fingerprint of the user's file, which may be missing
    skipped: tuple[str, ...] = ()  # the checks and folders that it leaves out, and the user's file did not


@frozen
class SetupEnded(Event):
    """The setup agent's work is over. The baseline is taken again."""

    failures_are_own: bool = False  # the suite is blind only because the code fails its tests


# The review


@frozen
class ReviewAsked(Event):
    """A round of review was asked for, and begins when no instruction is left."""

    fix: bool
    requirements: tuple[str, ...] | None = None  # those that have been fixed; None means all


@frozen
class FixingChosen(Event):
    """The user chose whether to fix the faults of the review in hand, or those that the last one left."""

    fix: bool


@frozen
class BatchBegan(Event):
    """The reviewer began to judge these requirements."""

    requirements: tuple[str, ...]


@frozen
class Reviewed(Event):
    """The reviewer gave its verdicts on the batch in hand, with the faults that it found."""

    verdicts: dict[str, Verdict]
    faults: tuple[Fault, ...]


@frozen
class ReviewStopped(Event):
    """The user ended the review early."""


# Lanes


@frozen
class InLane(Event):
    """This wraps an event of an instruction that works in a checkout, beside others."""

    lane: str  # the instruction's id
    event: Event


@frozen
class LaneOpened(Event):
    """The instruction got a lane, which starts at the branch's last commit."""


@frozen
class CaughtUp(Event):
    """The lane's commits were rebased onto the branch."""

    base: str
    commits: dict[str, Commit]  # by the hash that each had. One that no longer changes anything is left out
    changed: tuple[str, ...]  # the files that now differ from those that the agent had
    conflicts: dict[str, str]  # by path: the lane's changes that were left out, for its agent to read
    lost_data: tuple[str, ...] = ()  # among those, files out of history


@frozen
class ConflictsShown(Event):
    """The agent has changed these files since their conflicts, and is being told of the parts that it passed over."""

    conflicts: dict[str, str]


@frozen
class LandingBegan(Event):
    """A lane's commits and data are about to go onto the branch."""

    parent: str
    commits: tuple[Commit, ...]
    data: dict[str, DataChange]
    results: tuple[CallEnded, ...]
    completed: Completed
    modes: dict[str, ModeChange] = field(default_factory=dict)  # the modes that the landing could lose


@frozen
class Landed(Event):
    """A lane's work reached the branch; its commits follow in the same batch, and then its completion."""

    instruction: str


# Earlier formats


@frozen
class Ignored(Event):
    """This stands for an event that a migration or an export has dropped, so that later events keep their numbers."""


Intent = WriteBegan | CommandBegan | RollbackBegan | LandingBegan
Message = ControlMessage | Replied | CallEnded


def unwrapped(event: Event) -> Event:
    """Return the event without the `InLane` around it, if it has one."""
    return event.event if isinstance(event, InLane) else event
