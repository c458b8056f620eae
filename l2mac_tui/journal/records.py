"""The values that events hold about commits, checks, models and domains.

They are part of the storage format, so the journal owns them and other packages import them from here.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# The keys are the names in the settings file. `Settings.from_stored` reads them.
StoredSettings = dict[str, Any]

Api = Literal["messages", "chat", "responses", "acp"]
_UNNAMED_PROVIDER = "anthropic"  # stored labels leave it out

# The description of a conflict has this between the parts of the file that it quotes.
CONFLICT_SEPARATOR = "\n…\n"

Origin = Literal["agent", "command", "user", "rollback"]


@dataclass(frozen=True, slots=True)
class Change:
    """A commit added, modified or deleted this file."""

    path: str
    mark: Literal["A", "M", "D"]
    lines: int = 0  # net growth
    words: int = 0


@dataclass(frozen=True, slots=True)
class Label:
    """A label is what a commit message says."""

    subject: str
    origin: Origin
    instruction: str | None = None


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    label: Label
    changes: tuple[Change, ...]

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]


@dataclass(frozen=True, slots=True)
class Upstream:
    """This is what a merge or a rebase of the run's branch did."""

    base: str
    own: tuple[str, ...]  # paths that are not simply the run's work on that base
    copies: dict[str, str]  # the commits that a rebase made, each with the one that it replaces


@dataclass(frozen=True, slots=True)
class Kept:
    """This commit, off the branch, backs up versions of files that would have been lost."""

    commit: str
    blobs: dict[str, str]  # by path
    why: Literal["staged", "overwritten"]


class Version(NamedTuple):
    """This is one version of a file that history does not hold."""

    digest: str  # the name of its copy; empty where none was made
    mode: int


class DataChange(NamedTuple):
    """A file that history does not hold has changed."""

    before: Version | None  # None if there was no file
    after: Version | None


class ModeChange(NamedTuple):
    """The mode of a file or a folder, as `stat` gives it, has changed."""

    before: int | None  # None for a new empty folder
    after: int | None  # None if it is gone, or was about to be replaced
    was_empty: bool = False


@dataclass(frozen=True, slots=True)
class Picture:
    """This is a picture as a model is sent it."""

    name: str
    data: str  # the name of the blob that has it, in base64
    media_type: str
    width: int
    height: int
    tokens: int
    size: int  # in bytes, as it is sent
    remark: str = ""  # how it differs from its file, or what page it shows

    @property
    def caption(self) -> str:
        details = f"{self.width}x{self.height}"
        if self.remark:
            details += f", {self.remark}"
        return f"{self.name} ({details})"


# tests: gives per-test results where it can.
# static: a type check or a lint.
# given: the user's or the domain's own. It passes by its exit status alone, and is never a known failure.
# final: like `given`, but for the last instruction only.
CheckKind = Literal["tests", "static", "given", "final"]

CheckStatus = Literal["passed", "failed", "timed_out", "not_run"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    """This is how one check ended."""

    name: str
    status: CheckStatus
    summary: str
    is_known_failure: bool = False  # it failed, but only as it did before the run
    kind: CheckKind = "tests"
    covers: bool = True  # whether it ran the work, and could have shown it to be broken
    is_reused: bool = False  # from an earlier round, since nothing that can affect it has changed
    blind: str = ""  # why it cannot see much of the code, if it cannot; see `checks/blindness.py`

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.status.replace('_', ' ')} ({self.summary})"

    @property
    def blindness(self) -> str:
        """Say in a sentence why it is blind."""
        if self.blind == self.summary:  # it stands for tests that no check runs
            return f"{self.blind[:1].upper()}{self.blind[1:]}."
        return f"`{self.name}` is blind: {self.blind}."

    @property
    def blocks(self) -> bool:
        return self.status in ("failed", "timed_out") and not self.is_known_failure


@dataclass(frozen=True, slots=True)
class Price:
    """Prices are in dollars per million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    requests: int = 0
    fresh: int = 0  # prompt tokens that had nothing to do with the cache
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cost: float = 0.0
    unpriced: int = 0  # tokens that `cost` leaves out because their price is unknown

    @property
    def prompt(self) -> int:
        return self.fresh + self.cache_write + self.cache_read

    @property
    def cache_share(self) -> float:
        return self.cache_read / self.prompt if self.prompt else 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.fresh + other.fresh,
            self.cache_write + other.cache_write,
            self.cache_read + other.cache_read,
            self.output + other.output,
            self.cost + other.cost,
            self.unpriced + other.unpriced,
        )


Tiers = tuple[tuple[int, Price], ...]  # each applies to prompts of more than so many tokens


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    window: int | None = None
    max_output: int | None = None
    thinking: bool = False
    provider: str = _UNNAMED_PROVIDER
    api: Api = "messages"
    efforts: tuple[str, ...] | None = None  # None if they are not stated
    prices: Tiers = ()
    leave_out: tuple[str, ...] = ()  # fields that its server refuses
    is_ollama: bool = False
    most_pictures: int | None = None  # in one request, if its server has a limit. With 0, it cannot see
    is_window_assumed: bool = False  # neither its server nor the user has stated it
    replies_to_results: bool = False  # its server refuses the user's words straight after a call's result

    @property
    def is_acp(self) -> bool:
        """Tell whether this is an agent of the user's own, whose command is `name`."""
        return self.api == "acp"

    @property
    def label(self) -> str:
        """Return the model's name as `--model` takes it."""
        return self.name if self.provider == _UNNAMED_PROVIDER else f"{self.provider}:{self.name}"


@dataclass(frozen=True, slots=True)
class Domain:
    """A domain has the prompts and checks for one kind of work.

    A run keeps a copy, so editing the domain's file cannot change the run.
    """

    name: str
    planner: str
    agent: str
    evaluator: Literal["code", "book", "none"]
    checks: tuple[str, ...]
    standing_files: tuple[str, ...]
    commands: bool
    measure: Literal["lines", "words"]
