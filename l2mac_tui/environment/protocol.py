"""What an environment for a project's processes must offer. `Sandbox` and `Host` are the two."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.resources import Resources


@dataclass(frozen=True)
class Command:
    text: str  # for the shell
    folder: str  # inside the store
    resources: Resources
    users_variables: Mapping[str, str]
    seconds: float  # its time limit
    on_output: Callable[[str], None]
    network: bool = False
    tmp: Path | None = None  # a folder to show as /tmp, where the environment has one of its own


class Environment(Protocol):
    @property
    def root(self) -> Path:
        """Return where a process sees the store's files."""

    @property
    def home(self) -> Path:
        """Return what HOME is to a process."""

    async def open(self) -> None:
        """Start what commands need. `close` must follow, also if this fails."""

    async def run(self, command: Command) -> Finished:
        """Run a command to its end, or to its time limit."""

    def shows(self, path: Path) -> bool:
        """Tell whether a path outside the store was there for the last command."""

    async def close(self) -> None:
        """Remove all that `open` and the commands have left."""
