"""What the store reports about itself, as plain values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Origin = Literal["agent", "command", "user", "rollback"]
ORIGIN_TRAILER = "L2MAC-Origin"
INSTRUCTION_TRAILER = "L2MAC-Instruction"


class Entry(NamedTuple):
    """A file in a git tree."""

    mode: str
    blob: str


Files = dict[str, Entry]  # by their path in the store


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    mark: Literal["A", "M", "D"]
    lines: int = 0  # net growth
    words: int = 0


@dataclass(frozen=True, slots=True)
class Label:
    """What a commit message says."""

    subject: str
    origin: Origin
    instruction: str | None = None

    @property
    def message(self) -> str:
        owner = f"{INSTRUCTION_TRAILER}: {self.instruction}\n" if self.instruction else ""
        return f"{self.subject}\n\n{ORIGIN_TRAILER}: {self.origin}\n{owner}"


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    label: Label
    changes: tuple[Change, ...]

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]


@dataclass(frozen=True, slots=True)
class Survey:
    """How the store differs from the last commit that the journal knows."""

    commits: tuple[Commit, ...]
    unsaved: tuple[str, ...]
    oversized: tuple[str, ...]
