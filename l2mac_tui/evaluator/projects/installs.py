"""The product's own installs of a project's dependencies: only with permission, and only when they have changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.projects.project import Problem
from l2mac_tui.store.worktree import disk

# The tools write these, and they belong in the project.
LOCK_FILES = (
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "uv.lock",
    "poetry.lock", "Pipfile.lock", "Cargo.lock", "go.sum",
)  # fmt: skip


@dataclass(frozen=True)
class Stamp:
    """Remembers what an install was made from."""

    file: Path
    inputs: object

    @property
    def _digest(self) -> bytes:
        return hashlib.sha256(ascii(self.inputs).encode()).hexdigest().encode()

    def holds(self) -> bool:
        return disk.bytes_at(self.file.parent, self.file.name) == self._digest

    def set(self) -> None:
        disk.save(self.file, self._digest)


async def run_install(runner: Runner, what: str, script: str, folder: str, resources: Resources) -> Problem | None:
    """The caller has permission."""
    finished = await runner.shell(script, resources, folder=folder, network=True)
    return (
        None if finished.ok else Problem(f"Installing {what} failed ({finished.ending}):\n{excerpt(finished.output)}")
    )


async def install(runner: Runner, what: str, script: str, folder: str, resources: Resources) -> Problem | None:
    what = f"{what} for {folder}" if folder else what
    if not runner.settings.allow_network and not await runner.consent.given("install", what):
        return Problem(f"Installing {what} needs the network, which is not allowed.", refused=True)
    return await run_install(runner, what, script, folder, resources)
