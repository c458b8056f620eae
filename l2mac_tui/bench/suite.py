"""What a benchmark suite is made of."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from l2mac_tui.config.settings import Settings
from l2mac_tui.journal.state.run_state import State


@dataclass(frozen=True)
class Score:
    passed: int
    total: int
    measures: dict[str, int] = field(default_factory=dict)  # any other figures of the suite's


@dataclass(frozen=True)
class Work:
    """This is what a run has made, and what is needed to score it."""

    store: Path
    commit: str
    scratch: Path  # a folder that no builder can see
    settings: Settings
    review: Callable[[], Awaitable[State]]  # has a fresh reviewer judge a copy of the work


class Problem:
    """A problem is worked on in one folder. Each of its checkpoints is a new run there."""

    name: str
    tasks: dict[str, str]  # by checkpoint, in order
    may_install: bool = True  # whether --allow-network holds for its agents

    async def prepare(self, scratch: Path, settings: Settings) -> None:
        """Get ready to score. This comes before any request, so that nothing is paid for that cannot be scored."""

    def fill(self, store: Path) -> None:
        """Put in the files that the work starts with."""

    async def score(self, checkpoint: str, work: Work) -> Score:
        raise NotImplementedError


@dataclass(frozen=True)
class Suite:
    load: Callable[[Path], list[Problem]]
    measure: str  # what `passed` over `total` is called
    source: str  # where the user gets the data
    package: str = ""  # a Python package that has the hidden tests too
