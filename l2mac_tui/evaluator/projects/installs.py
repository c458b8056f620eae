"""Installs a project's dependencies: only with permission, and only when they have changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.environment.hints import host_hints
from l2mac_tui.environment.output import Finished
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.projects.project import Problem
from l2mac_tui.store.worktree import disk


@dataclass(frozen=True)
class Stamp:
    """A file that remembers what an install was made from."""

    file: Path
    inputs: object

    @property
    def _digest(self) -> bytes:
        return hashlib.sha256(ascii(self.inputs).encode()).hexdigest().encode()

    def is_current(self) -> bool:
        """Tell whether the file was saved with the same inputs."""
        return disk.bytes_at(self.file.parent, self.file.name) == self._digest

    def save(self) -> None:
        disk.save(self.file, self._digest)


async def run_install(runner: Runner, what: str, script: str, folder: str, resources: Resources) -> Problem | None:
    """Run an install, which can reach the package indexes. The caller must have permission already."""
    finished = await runner.shell(script, resources, folder=folder, reach="indexes")
    return problem_of(runner, what, finished)


def problem_of(runner: Runner, what: str, finished: Finished) -> Problem | None:
    if finished.ok:
        return None
    detail = f"Installing {what} failed ({finished.ending}):\n{excerpt(finished.output)}"
    return Problem("\n".join([detail, *host_hints(runner)]))


def not_allowed(what: str) -> Problem:
    return Problem(f"Installing {what} needs the network, which is not allowed.", refused=True)


def halt_if_refused(problem: Problem) -> None:
    if problem.refused:
        raise Halt("permission", f"{problem.detail} Allow it on the screen, or give --allow-network.")


async def install(runner: Runner, what: str, script: str, folder: str, resources: Resources) -> Problem | None:
    """Run an install if the settings or the user allow it."""
    if folder:
        what = f"{what} for {folder}"
    if not await runner.may_install(what):
        return not_allowed(what)
    return await run_install(runner, what, script, folder, resources)
