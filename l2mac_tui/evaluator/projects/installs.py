"""The product's own installs of a project's dependencies: only with permission, and only when they have changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.evaluator.checks.results import excerpt
from l2mac_tui.evaluator.processes.runner import Runner


@dataclass(frozen=True)
class Problem:
    detail: str
    refused: bool = False  # the user's doing, so not the agent's to mend


@dataclass(frozen=True)
class Stamp:
    """Remembers what an install was made from."""

    file: Path
    inputs: object

    @property
    def _digest(self) -> str:
        return hashlib.sha256(ascii(self.inputs).encode()).hexdigest()

    def holds(self) -> bool:
        return self.file.exists() and self.file.read_text() == self._digest

    def set(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(self._digest)


async def install(runner: Runner, what: str, script: str, writable: list[Path]) -> Problem | None:
    if not runner.settings.allow_network and not await runner.consent.given("install", what):
        return Problem(f"Installing {what} needs the network, which is not allowed.", refused=True)
    finished = await runner.run(["/bin/sh", "-c", script], network=True, writable=writable)
    if finished.ok:
        return None
    return Problem(f"Installing {what} failed ({finished.ending}):\n{excerpt(finished.output)}")
